"""Anthropic's messages, with signed thinking and prompt caching."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import msgspec

from sayso.agent.models.base import Delta, ToolSpec
from sayso.agent.models.history import sendable
from sayso.agent.models.remote import Call, Json, RemoteModel, Reply
from sayso.records.messages import Message, ModelMessage, ToolResult, Usage, UserMessage

_CACHE_UP_TO_HERE = {"cache_control": {"type": "ephemeral"}}
_THINKS_ON_A_BUDGET = re.compile(r"claude-[a-z]+-4(-[0-5])?(-\d{8})?$")
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class AnthropicModel(RemoteModel):
    """A model of Anthropic, or of any compatible server at `base_url`."""

    sdk = "anthropic"
    path = "/v1/messages"
    usual_context_tokens = 200_000
    other_credentials = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID")

    def _client(self, sdk: ModuleType, **options: str | None) -> Any:
        return sdk.AsyncAnthropic(**options)

    def request(self, instructions: str, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> tuple[Json, Reply]:
        reply_tokens = self.reply_tokens or 32_000
        body: Json = {"model": self.model, "max_tokens": reply_tokens, "stream": True}
        if thinking := self._thinking(reply_tokens):
            body["thinking"] = thinking
        if instructions.strip():
            body["system"] = [{"type": "text", "text": instructions} | _CACHE_UP_TO_HERE]
        if tools:
            body["tools"] = [{"name": t.name, "description": t.description, "input_schema": t.schema} for t in tools]
        # A signature holds only after the very prompt that led to it, so thinking is left out once that has changed.
        prompt = hashlib.sha256(msgspec.json.encode([self.name, instructions, tools]))
        turns: list[Json] = []
        for message in sendable(messages, "[A-Za-z0-9_-]+"):
            role, blocks = "assistant" if isinstance(message, ModelMessage) else "user", _blocks(message)
            if isinstance(message, ModelMessage) and message.provider.get("prompt") == prompt.hexdigest():
                for position, block in message.provider["thinking"]:
                    blocks.insert(position, block)
            prompt.update(json.dumps(blocks, sort_keys=True).encode())
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += blocks
        if turns:
            turns[-1]["content"][-1] |= _CACHE_UP_TO_HERE
        return body | {"messages": turns}, _Reply(prompt.hexdigest())

    def _thinking(self, reply_tokens: int) -> Json | None:
        if _THINKS_ON_A_BUDGET.match(self.model):
            return {"type": "enabled", "budget_tokens": reply_tokens // 4} if reply_tokens >= 4096 else None
        if re.match("claude-[a-z]", self.model):
            return {"type": "adaptive", "display": "summarized"}
        return None


def _blocks(message: Message) -> list[Json]:
    if isinstance(message, ToolResult):
        failed = message.is_error
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": message.text, "is_error": failed}]
    text = [{"type": "text", "text": message.text}] if message.text else []
    calls = () if isinstance(message, UserMessage) else message.calls
    return text + [{"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.arguments)} for c in calls]


class _Reply(Reply):
    def __init__(self, prompt: str) -> None:
        super().__init__()
        self._prompt = prompt
        self._blocks: dict[int, Json] = {}
        self._calls: dict[int, Call] = {}
        self._counts: dict[str, int] = {}
        self._stop_reason = ""

    def read(self, event: Json) -> Iterator[Delta]:
        match event:
            case {"type": "content_block_start", "index": index, "content_block": block}:
                self._blocks[index] = block
                if block["type"] == "tool_use":
                    self._calls[index] = Call(str(block.get("id") or ""), str(block["name"]))
                    self.calls.append(self._calls[index])
                elif text := block.get("text") or block.get("thinking"):
                    yield Delta(text, reasoning=block["type"] == "thinking")
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                yield from self._read_delta(index, delta)
            case {"type": "message_start", "message": {"usage": dict(counts)}}:
                self._counts = counts
            case {"type": "message_delta", "delta": delta}:
                self._stop_reason = delta.get("stop_reason") or self._stop_reason
                self._counts |= {name: count for name, count in (event.get("usage") or {}).items() if count}
            case {"type": "message_stop"}:
                self._finish()

    def _read_delta(self, index: int, delta: Json) -> Iterator[Delta]:
        block = self._blocks[index]
        match delta:
            case {"type": "text_delta", "text": str(text)}:
                yield Delta(text)
            case {"type": "thinking_delta", "thinking": str(text)}:
                block["thinking"] += text
                yield Delta(text, reasoning=True)
            case {"type": "signature_delta", "signature": str(signature)}:
                block["signature"] = signature
            case {"type": "input_json_delta", "partial_json": str(text)} if index in self._calls:
                self._calls[index].arguments.append(text)

    def _finish(self) -> None:
        match self._stop_reason:
            case "max_tokens" | "model_context_window_exceeded":
                self.ending = "cut off"
            case "refusal":
                self.ending = "refused"
            case "end_turn" | "tool_use" | "stop_sequence":
                self.ending = "whole"
            case reason:
                raise ValueError(f"the reply ended with {reason!r}")
        for index, call in self._calls.items():
            if not any(call.arguments):  # a compatible server may send the input whole, in the block's start
                call.arguments.append(json.dumps(self._blocks[index].get("input") or {}))
        input_tokens = sum(self._counts.get(name) or 0 for name in _INPUT_COUNTS)
        self.usage = Usage(input_tokens, self._counts.get("output_tokens") or 0)
        thinking = [
            [position, block]
            for position, block in enumerate(self._blocks.values())
            if block["type"] in ("thinking", "redacted_thinking")
        ]
        if thinking:
            self.provider = {"prompt": self._prompt, "thinking": thinking}
