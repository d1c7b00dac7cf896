"""What the providers share: settings, the request, and the ways in which a reply can end."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterator, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, Literal

from sayso.agent.models.base import Delta, ToolSpec
from sayso.records.errors import ModelError, SetupError
from sayso.records.messages import Message, ModelMessage, ToolCall, Usage
from sayso.records.text import visible

Json = dict[str, Any]


class Call:
    """A tool call, as its pieces arrive."""

    def __init__(self, id: str, name: str) -> None:
        self.id, self.name = id, name
        self.arguments: list[str] = []


class Reply(ABC):
    """Gathers the events of one stream into a message."""

    def __init__(self) -> None:
        self.deltas: list[Delta] = []
        self.calls: list[Call] = []
        self.usage = Usage()
        self.provider: Json = {}
        self.ending: Literal["whole", "cut off", "refused"] | None = None

    @abstractmethod
    def read(self, event: Json) -> Iterator[Delta]:
        """Take in an event, and yield the text and reasoning that it carries."""

    def message(self, model: str) -> ModelMessage:
        """The whole reply. Calls come only from one that the model finished: a part of a plan is not the plan."""
        text = _joined([delta.text for delta in self.deltas if not delta.reasoning])
        if self.ending is None:
            raise ModelError(f"The reply from {model} broke off, and none of it ran.")
        if self.ending == "refused":
            raise ModelError(f"The provider of {model} withheld the reply, and none of it ran.")
        if self.ending == "cut off":
            if self.calls or not text.strip():
                raise ModelError(
                    f"The reply from {model} was cut off at its token limit, and none of it ran. "
                    "Ask for smaller steps, or raise SAYSO_REPLY_TOKENS."
                )
            text += "\n\n[The reply was cut off at the model's token limit.]"
        calls: dict[str, ToolCall] = {}
        for number, call in enumerate(self.calls):
            id = call.id
            while not id or id in calls:
                id += f"_{number}"
            calls[id] = ToolCall(id, call.name, _joined(call.arguments).strip() or "{}")
        reasoning = _joined([delta.text for delta in self.deltas if delta.reasoning])
        return ModelMessage(text, tuple(calls.values()), reasoning, self.usage, self.provider)


class RemoteModel(ABC):
    """A model behind a provider's SDK. What is not given comes from the environment."""

    sdk: ClassVar[str]  # also the prefix of the model's name and, in capitals, of the SDK's variables
    path: ClassVar[str]
    usual_context_tokens: ClassVar[int]
    other_credentials: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        model: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        context_tokens: int | None = None,
        reply_tokens: int | None = None,
    ) -> None:
        self.model = model
        self.name = f"{self.sdk}:{model}"
        self.context_tokens = context_tokens or _count("SAYSO_CONTEXT_TOKENS") or self.usual_context_tokens
        self.reply_tokens = reply_tokens or _count("SAYSO_REPLY_TOKENS")
        self._key_variable, self._url_variable = f"{self.sdk.upper()}_API_KEY", f"{self.sdk.upper()}_BASE_URL"
        self.base_url = base_url or _setting(self._url_variable)
        self._key = api_key or _setting(self._key_variable)
        if self.base_url and not self.base_url.lower().startswith(("http://", "https://")):
            raise SetupError(f"{self._url_variable} must start with http:// or https://.")
        if self._key and not (self._key.isascii() and self._key.isprintable()):  # an HTTP library's error quotes it
            raise SetupError(f"{self._key_variable} holds a line break or another character that no key has.")
        if not self._key and not any(map(_setting, self.other_credentials)):
            if not self.base_url:
                raise SetupError(f"{self.name} needs {self._key_variable}, or {self._url_variable} for another server.")
            self._key = "no-key-set"  # a local server wants none, but the SDKs insist

    @abstractmethod
    def _client(self, sdk: ModuleType, **options: str | None) -> Any: ...

    @abstractmethod
    def request(self, instructions: str, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> tuple[Json, Reply]:
        """The body to send, and the reader of its reply."""

    def warm(self) -> None:
        import_module(self.sdk)

    async def stream(
        self, instructions: str, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> AsyncGenerator[Delta | ModelMessage, None]:
        sdk = await asyncio.to_thread(import_module, self.sdk)
        body, reply = self.request(instructions, messages, tools)
        try:
            # A client for each reply, as one belongs to an event loop. `post` takes and gives plain JSON, where the
            # typed methods would walk the whole history at each turn and build a pydantic model for each token.
            async with (
                self._client(sdk, api_key=self._key, base_url=self.base_url) as client,
                await client.post(
                    self.path, body=body, cast_to=object, stream=True, stream_cls=sdk.AsyncStream[object]
                ) as events,
            ):
                async for event in events:
                    for delta in reply.read(event):
                        reply.deltas.append(delta)
                        yield delta
        except Exception as error:  # the SDK's own errors, its HTTP library's, and events of the wrong shape
            raise ModelError(self._explain(error, sdk)) from error
        yield reply.message(self.name)

    def _explain(self, error: Exception, sdk: ModuleType) -> str:
        status = getattr(error, "status_code", 200)
        if isinstance(error, sdk.APIConnectionError):
            what, said = f"The connection to {self.name} at {error.request.url.host} failed", error.__cause__ or error
        elif isinstance(error, sdk.APIError):
            what, said = f"{self.name} answered with " + (f"error {status}" if status != 200 else "an error"), error
            said = _innermost(error.body) or said
        else:
            what, said = f"The exchange with {self.name} failed", error
        detail = str(said) or type(said).__name__
        if self._key and len(self._key) >= 8:  # some servers quote the key that they refuse
            detail = detail.replace(self._key, "[key]")
        detail = visible(" ".join(detail.split())[:300]).rstrip(".")
        return f"{what}: {detail}.{self._remedy(status, detail.lower())}"

    def _remedy(self, status: int, detail: str) -> str:
        if status in (401, 403):
            return f" Check {self._key_variable}."
        if status == 404:
            return f" Check SAYSO_MODEL and {self._url_variable}."
        if status in (400, 413) and ("context" in detail or "too long" in detail):
            return " Set SAYSO_CONTEXT_TOKENS to the model's context size, so that older turns are summarised in time."
        return ""


def _innermost(body: Any) -> Any:
    """The message in an error's body, which servers wrap in different ways."""
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = inner
    return body


def _joined(pieces: list[str]) -> str:
    """A stream may split a surrogate pair, or hold half of one, which could not be stored."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _setting(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _count(name: str) -> int | None:
    text = _setting(name)
    if text and not (text.isdecimal() and int(text)):
        raise SetupError(f"{name} must be a positive whole number, not {text!r}.")
    return int(text) if text else None
