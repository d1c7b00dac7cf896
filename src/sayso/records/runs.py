"""A run: one task of one agent, from its start to its answer."""

from enum import StrEnum
from typing import Any

from sayso.records.calls import Origin, Principal, Record
from sayso.records.messages import Usage
from sayso.records.requests import Request
from sayso.records.text import short


class RunState(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"  # at a request
    FAILED = "failed"  # at an error, such as a provider's; it can be resumed
    DONE = "done"
    STOPPED = "stopped"  # by a limit or a guard
    CANCELLED = "cancelled"

    @property
    def final(self) -> bool:
        return self in (RunState.DONE, RunState.STOPPED, RunState.CANCELLED)


class Run(Record, frozen=True, kw_only=True):
    id: str
    owner: Principal
    agent: str
    version: str
    conversation: str
    workspace: str | None = None
    task: str = ""
    mode: str = "react"
    context: dict[str, Any] = {}
    created: float = 0.0

    state: RunState = RunState.RUNNING
    answer: str | None = None
    error: str = ""  # one plain line: why it failed or stopped, or why it paused with nothing to decide
    turns: int = 0  # of the model, in all of the run's agents
    usage: Usage = Usage()
    pending: list[Request] = []  # what waits for a person: a decision, or an unknown outcome. Never stored.

    @property
    def short_id(self) -> str:
        return short(self.id)

    def origin(self, *agents: str) -> Origin:
        """For a call of this run, so that a decision on it wakes the run."""
        return Origin(agents or (self.agent,), self.id, self.conversation)

    def document(self) -> dict[str, Any]:
        """The JSON form, for `--json` and HTTP."""
        pending = [request.document() for request in self.pending]
        document = {"run": self.id, "state": self.state.value, "pending": pending, "answer": self.answer}
        return document | ({"error": self.error} if self.error else {})

    def __repr__(self) -> str:
        return f"<Run {self.short_id} {self.agent} {self.state}>"
