"""A request, from its proposal to its receipt."""

from enum import StrEnum
from typing import Any

from sayso.records.calls import Origin, Principal, Record
from sayso.records.effects import Risk
from sayso.records.reviews import Review
from sayso.records.verdicts import Verdict


class State(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    RUNNING = "running"
    UNKNOWN = "unknown"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    DENIED = "denied"
    REJECTED = "rejected"
    SKIPPED = "skipped"
    SUPERSEDED = "superseded"
    EXPIRED = "expired"
    CANCELLED = "cancelled"

    @property
    def settled(self) -> bool:
        return self not in _UNSETTLED


_UNSETTLED = frozenset({State.PENDING, State.APPROVED, State.RUNNING, State.UNKNOWN})


class Decision(Record, frozen=True):
    by: Principal | None  # None where sayso itself acted, as at a deadline
    at: float
    reason: str = ""


class Receipt(Record, frozen=True):
    """The outcome of an execution: succeeded, failed (nothing happened) or unknown."""

    id: str | None  # the request's; None for an allowed read, which has no request
    state: State
    result: Any = None
    error: str = ""
    cut: bool = False  # the result was too large, and is now the start of its text


class Reconciled(Record, frozen=True):
    """What the outside system says of an operation. A reconciler that cannot tell returns None instead."""

    happened: bool
    result: Any = None


class Edit(Record, frozen=True):
    """How a request came to differ from the call that was first proposed."""

    by: Principal
    original: dict[str, Any]
    digest: str  # of the original call, so that repeating it finds the edit


class Request(Record, frozen=True, kw_only=True):
    """A call that the gate holds. Only the fields from `state` on ever change, and `review` once after a rehearsal."""

    id: str
    tool: str
    arguments: dict[str, Any]  # final, as JSON
    owner: Principal
    context: dict[str, Any] = {}
    origin: Origin = Origin()
    workspace: str | None = None
    key: str | None = None
    verdict: Verdict
    review: Review
    created: float
    deadline: float
    digest: str  # of the tool, arguments, context and workspace
    schema: str  # a fingerprint of the tool's parameters; empty if only the policy describes the tool
    secret: tuple[str, ...] = ()  # the fields that stay out of the audit and the logs
    replaces: str | None = None
    edit: Edit | None = None

    state: State
    version: int = 0  # counts its steps
    approvals: tuple[Decision, ...] = ()
    closing: Decision | None = None  # who closed it, or settled an unknown outcome, and why
    successor: str | None = None
    claims: int = 0
    lease: float | None = None  # while it runs: when its executor counts as lost
    permission_only: bool = False  # its claim only permits another program to run it, and so blocks no later call
    receipt: Receipt | None = None

    @property
    def risk(self) -> Risk:
        return self.review.risk

    @property
    def short_id(self) -> str:
        return self.id[:8]

    def __repr__(self) -> str:
        # No arguments: a request that is logged must not leak them.
        return f"<Request {self.short_id} {self.tool} {self.state}>"


class Event(Record, frozen=True):
    """A line of the audit."""

    seq: int
    at: float
    kind: str  # a state's name, or: approval, rehearsed, reconciler, late report, read, grant, waiver, halt, …
    actor: str | None  # None where sayso itself acted
    owner: str | None
    tool: str | None
    request: str | None
    run: str | None
    detail: dict[str, Any]  # as it applies: arguments, rules, policy, reason, claim, os_user
