"""A stored history, mended into one that a strict provider accepts."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from sayso.records.messages import Message, ModelMessage, ToolCall, ToolResult, UserMessage


def sendable(messages: Sequence[Message], valid_id: str) -> list[Message]:
    """The history with well-formed calls under unique ids, no blank text, and no two user messages in a row.

    An id is kept if it is new and matches the pattern `valid_id`. What is done to a message depends only on the
    messages before it, so a provider's cache of the history stays valid as it grows.
    """
    history: list[Message] = []
    for message in _with_unique_ids(messages, re.compile(valid_id)):
        if not message.text.strip():
            if isinstance(message, ModelMessage) and not message.calls:
                continue
            message = replace(message, text="" if isinstance(message, ModelMessage) else "(empty)")
        if isinstance(message, UserMessage) and history and isinstance(history[-1], UserMessage):
            message = UserMessage(f"{history.pop().text}\n\n{message.text}")
        history.append(message)
    return history


def is_object(text: str) -> bool:
    """Whether the text is one whole JSON object."""
    try:
        return isinstance(msgspec.json.decode(text), dict)
    except (ValueError, RecursionError):
        return False


def _with_unique_ids(messages: Sequence[Message], valid_id: re.Pattern[str]) -> Iterator[Message]:
    used: set[str] = set()
    unanswered: defaultdict[str, deque[str]] = defaultdict(deque)
    for message in messages:
        if isinstance(message, ModelMessage) and message.calls:
            calls = []
            for call in message.calls:
                id, number = call.id, len(used)
                while id in used or not valid_id.fullmatch(id):
                    id, number = f"call{number:05}", number + 1
                used.add(id)
                unanswered[call.id].append(id)
                calls.append(_well_formed(call, id))
            message = replace(message, calls=tuple(calls))
        elif isinstance(message, ToolResult) and unanswered[message.call_id]:
            message = replace(message, call_id=unanswered[message.call_id].popleft())
        yield message


def _well_formed(call: ToolCall, id: str) -> ToolCall:
    """Providers refuse a history that holds a malformed call, even one that their own model made."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"
    if is_object(call.arguments):
        return ToolCall(id, name, call.arguments)
    return ToolCall(id, name, msgspec.json.encode({"malformed_json": call.arguments}).decode())
