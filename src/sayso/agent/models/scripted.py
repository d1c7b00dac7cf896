"""A model that follows a script, for tests and demonstrations."""

import inspect
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import Any

import msgspec

from sayso.agent.models.base import Delta, ToolSpec
from sayso.records import Record
from sayso.records.errors import ModelError
from sayso.records.messages import Message, ModelMessage, ToolCall

Parts = str | ToolCall | Sequence[str | ToolCall] | ModelMessage
Reply = Parts | Callable[[Sequence[Message]], Parts | Awaitable[Parts]]


class Asked(Record, frozen=True):
    """What a model was sent for one turn."""

    instructions: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A tool call in a script."""
    return ToolCall("", name, msgspec.json.encode(arguments).decode())


class ScriptedModel:
    """Gives its replies in order: each a text, a `call`, a list of those, or a function of the messages.

    The reply is chosen by the number of model messages in the history, so a script carries on in another process.
    A function may be async, and may raise `ModelError` to act out a provider's failure. `asked` holds what was sent.
    """

    name = "scripted"

    def __init__(self, *replies: Reply, context_tokens: int = 1_000_000) -> None:
        self.replies = replies
        self.context_tokens = context_tokens
        self.asked: list[Asked] = []

    def warm(self) -> None:
        """There is nothing to load."""

    async def stream(
        self, instructions: str, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> AsyncGenerator[Delta | ModelMessage, None]:
        self.asked.append(Asked(instructions, tuple(messages), tuple(tools)))
        turn = list(map(type, messages)).count(ModelMessage)
        if turn >= len(self.replies):
            raise ModelError(f"The script has {len(self.replies)} replies, and was asked for reply {turn + 1}.")
        reply = self.replies[turn]
        parts = reply(messages) if callable(reply) else reply
        message = _message(await parts if inspect.isawaitable(parts) else parts, turn)
        if message.reasoning:
            yield Delta(message.reasoning, reasoning=True)
        for word in re.findall(r"\S+\s*|\s+", message.text):
            yield Delta(word)
        yield message


def _message(parts: Parts, turn: int) -> ModelMessage:
    if isinstance(parts, ModelMessage):
        return parts
    if isinstance(parts, str | ToolCall):
        parts = [parts]
    calls = [part for part in parts if isinstance(part, ToolCall)]
    return ModelMessage(
        text="".join(part for part in parts if isinstance(part, str)),
        calls=tuple(ToolCall(c.id or f"call_{turn}_{n}", c.name, c.arguments) for n, c in enumerate(calls)),
    )
