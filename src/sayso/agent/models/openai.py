"""Chat completions, as OpenAI and the servers that imitate it speak them."""

import json
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from sayso.agent.models.base import Delta, ToolSpec
from sayso.agent.models.history import is_object, sendable
from sayso.agent.models.remote import Call, Json, RemoteModel, Reply
from sayso.records.messages import Message, ToolResult, Usage, UserMessage


class OpenAIModel(RemoteModel):
    """A model of OpenAI, or of any compatible server at `base_url`."""

    sdk = "openai"
    path = "/chat/completions"
    usual_context_tokens = 128_000

    def _client(self, sdk: ModuleType, **options: str | None) -> Any:
        return sdk.AsyncOpenAI(**options)

    def request(self, instructions: str, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> tuple[Json, Reply]:
        system = [{"role": "system", "content": instructions}] if instructions else []
        body: Json = {
            "model": self.model,
            "messages": system + [self._message(message) for message in sendable(messages, ".{1,40}")],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if tools:
            body["tools"] = [
                {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
                for t in tools
            ]
        if self.reply_tokens:  # OpenAI's reasoning models refuse the old name, and other servers ignore the new one
            other_server = self.base_url and "openai." not in self.base_url
            body["max_tokens" if other_server else "max_completion_tokens"] = self.reply_tokens
        return body, _Reply(self.name)

    def _message(self, message: Message) -> Json:
        if isinstance(message, UserMessage):
            return {"role": "user", "content": message.text}
        if isinstance(message, ToolResult):
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        sent: Json = {"role": "assistant", "content": message.text}
        # Reasoning goes back only to the model that gave it, in the field that it came in: others refuse the field.
        kept = message.provider if message.provider.get("model") == self.name else {}
        if "reasoning_field" in kept:
            sent[kept["reasoning_field"]] = message.reasoning
        if "reasoning_details" in kept:
            sent["reasoning_details"] = kept["reasoning_details"]
        if message.calls:
            sent["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                | kept.get(f"call {number}", {})
                for number, call in enumerate(message.calls)
            ]
        return sent


class _Reply(Reply):
    def __init__(self, model: str) -> None:
        super().__init__()
        self._model = model
        self._latest: dict[int | None, Call] = {}

    def read(self, event: Json) -> Iterator[Delta]:
        if usage := event.get("usage"):
            self.usage = Usage(int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0))
        for choice in event.get("choices") or ():
            yield from self._read_delta(choice.get("delta") or {})
            match choice.get("finish_reason"):
                case "length" | "model_length":
                    self.ending = "cut off"
                case "content_filter" | "sensitive":
                    self.ending = "refused"
                case "stop" | "tool_calls" | "function_call" | "eos" | "eos_token" | "stop_sequence" | "end_turn":
                    self.ending = self.ending or "whole"
                case str(reason) if reason:
                    raise ValueError(f"the reply ended with {reason!r}")

    def _read_delta(self, delta: Json) -> Iterator[Delta]:
        fields = [field for field in ("reasoning_content", "reasoning") if isinstance(delta.get(field), str)]
        if fields:  # a server that sends both repeats itself
            field = max(fields, key=lambda field: len(delta[field]))
            self._keep("reasoning_field", field)
            if delta[field]:
                yield Delta(delta[field], reasoning=True)
        if details := delta.get("reasoning_details"):  # OpenRouter's signed reasoning
            self._keep("reasoning_details", []).extend(details)
        if text := delta.get("content") or delta.get("refusal"):
            yield Delta(text if isinstance(text, str) else "".join(part.get("text", "") for part in text))
        for piece in delta.get("tool_calls") or ():
            self._read_call(piece)

    def _read_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        id, name = str(piece.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = self._latest.get(piece.get("index"))
        # Some servers give every call the same index, or none; others repeat the id and name in each piece.
        if call is None or (name and call.name and (id not in ("", call.id) or _follows_whole(call, arguments))):
            call = self._latest[piece.get("index")] = Call(id, name)
            self.calls.append(call)
        call.id, call.name = call.id or id, call.name or name
        call.arguments.append(arguments)
        if extra := piece.get("extra_content"):  # Gemini's signature of the thought behind a call
            self._keep(f"call {self.calls.index(call)}", {"extra_content": extra})

    def _keep(self, key: str, value: Any) -> Any:
        self.provider["model"] = self._model
        return self.provider.setdefault(key, value)


def _follows_whole(call: Call, arguments: str) -> bool:
    """Whether a new object starts after the call's own has ended."""
    return arguments.startswith(('{"', "{}")) and is_object("".join(call.arguments))
