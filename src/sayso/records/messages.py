"""A conversation as it is stored, the same for every provider.

Messages hold no cycles, so the garbage collector need not walk the thousands of a long conversation.
"""

from typing import Any

from sayso.records.calls import Record


class ToolCall(Record, frozen=True):
    id: str  # the model's own, which providers repeat: never a key
    name: str
    arguments: str  # the JSON text as the model wrote it, which may be malformed


class Usage(Record, frozen=True, gc=False):
    input_tokens: int = 0
    output_tokens: int = 0


class UserMessage(Record, frozen=True, tag="user", gc=False):
    text: str


class ModelMessage(Record, frozen=True, tag="model", gc=False):
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    usage: Usage = Usage()
    provider: dict[str, Any] = {}  # what a provider wants sent back as it came, such as signed thinking


class ToolResult(Record, frozen=True, tag="result", gc=False):
    call_id: str
    text: str
    is_error: bool = False


Message = UserMessage | ModelMessage | ToolResult
