"""What a run tells its screen. Every string here is untrusted text: a screen escapes it."""

from typing import Literal, Protocol

from sayso.records import Record, Request, State
from sayso.records.messages import Usage
from sayso.records.runs import Run

StepState = Literal["waiting", "running", "paused", "done", "failed", "held back"]


class Event(Record, frozen=True):
    agents: tuple[str, ...]  # the chain that led to it, outermost first. Agents of a plan or team work side by side.


class RunStarted(Event, frozen=True):
    """The first event of `start` and of `resume`."""

    run: Run


class Text(Event, frozen=True):
    """A piece of a model's reply. The pieces of one turn add up to all of it, the final answer included."""

    text: str
    reasoning: bool = False


class TurnEnded(Event, frozen=True):
    """A model's reply is complete."""

    usage: Usage  # of this turn; `Run.usage` has the sum


class CallStarted(Event, frozen=True):
    """A call is about to meet the gate. It has not been approved, and nothing of it has run."""

    key: str
    tool: str
    arguments: str  # JSON text as the model wrote it, which may be malformed


class CallFinished(Event, frozen=True):
    """A call has its one result: `failed` also covers invalid arguments, and `cancelled` a call held back."""

    key: str
    tool: str
    state: State
    text: str  # what the model is told
    request: Request | None = None  # if the call was held for a decision; after an edit, the one that took its place


class StepProgress(Record, frozen=True):
    id: str
    task: str
    state: StepState


class PlanProgress(Event, frozen=True):
    """A step changed its state."""

    step: StepProgress
    steps: tuple[StepProgress, ...]  # all of them, in the plan's order


class Compacted(Event, frozen=True):
    """Older messages were replaced by a summary."""

    messages: int


class Screen(Protocol):
    """Where a person follows a run. It gets one `ask` at a time, and no `show` until that returns."""

    def show(self, event: Event) -> None: ...

    async def ask(self, request: Request) -> None:
        """Offer a pending request for decision through the gate. If it is still pending afterwards, the run pauses."""
        ...
