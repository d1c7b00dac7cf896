"""What the loop asks of a model."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any, Protocol

from sayso.records import Record
from sayso.records.messages import Message, ModelMessage


class ToolSpec(Record, frozen=True):
    name: str
    description: str
    schema: dict[str, Any]


class Delta(Record, frozen=True):
    """A piece of the reply, as it streams in."""

    text: str
    reasoning: bool = False


class Model(Protocol):
    name: str
    context_tokens: int

    def warm(self) -> None:
        """Load what the first reply needs, so that it starts sooner. It blocks: call it in a thread."""

    def stream(
        self, instructions: str, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> AsyncGenerator[Delta | ModelMessage, None]:
        """Yield the reply's pieces, and last the whole message. Raises `ModelError`."""
        ...
