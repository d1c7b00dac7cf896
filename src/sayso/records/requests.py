"""A request, from its proposal to its receipt."""

import time
from enum import StrEnum
from typing import Any

from msgspec import to_builtins
from msgspec.structs import asdict

from sayso.records.calls import Origin, Principal, Record
from sayso.records.effects import Risk
from sayso.records.reviews import Review
from sayso.records.text import short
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
    first_digest: str | None = None  # before an edit or a default factory changed it, so that a repeat finds it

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
    def digests(self) -> tuple[str, str]:
        """Of the call as it stands, and as it was first given."""
        return self.digest, self.first_digest or self.digest

    @property
    def short_id(self) -> str:
        return short(self.id)

    @property
    def approved_by(self) -> list[str]:
        """The names of the people who have approved it so far."""
        return [approval.by.name for approval in self.approvals if approval.by]

    def is_for(self, person: Principal) -> bool:
        """Whether `person` may see it: its owner, or one who may decide."""
        return person.name == self.owner.name or self.may_decide(person)

    def may_decide(self, person: Principal) -> bool:
        demands, is_owner = self.verdict.demands, person.name == self.owner.name
        if not demands:
            return is_owner
        return not is_owner and any(demand.admits(person) for demand in demands)

    @property
    def outcome(self) -> str:
        """One sentence on where it stands, and who or what put it there."""
        closing = self.closing or Decision(None, self.created)
        by = f" by {closing.by.name}" if closing.by else ""
        approvers = ", ".join(self.approved_by) or "the policy"
        match self.state:
            case State.PENDING:
                story = f"waits for {' and '.join(map(str, self.verdict.demands)) or self.owner.name} and has not run"
            case State.APPROVED:
                story = f"was approved by {approvers} and has not run yet"
            case State.RUNNING:
                story = f"was approved by {approvers} and is in progress"
            case State.SUCCEEDED:
                story = f"was approved by {approvers} and succeeded" if self.claims else "succeeded"
            case State.FAILED:
                story = "failed, and nothing happened"
            case State.UNKNOWN:
                story = "was started and its outcome is unknown: it may have taken effect"
            case State.EXPIRED:
                story = (
                    f"expired at {time.strftime('%H:%M on %Y-%m-%d', time.localtime(self.deadline))} and did not run"
                )
            case State.SUPERSEDED:
                story = f"was replaced with request {short(self.successor or '')}{by} and did not run"
            case _:
                story = f"was {self.state}{by} and did not run"
        cause = (self.receipt and self.receipt.error) or closing.reason
        return f"Request {self.short_id} {story}." + (f" Reason: {cause}" if cause else "")

    def document(self) -> dict[str, Any]:
        """The form that `--json` and the HTTP API give."""
        return {
            "id": self.id,
            "tool": self.tool,
            "arguments": self.arguments,
            "state": self.state.value,
            "risk": self.risk.value,
            "effect": self.review.effect.value,
            "reason": self.review.reason,
            "rules": list(self.review.rules),
            "preview": to_builtins(self.review.preview),
            "owner": self.owner.name,
            "context": self.context,
            "key": self.key,
            "run": self.origin.run,
            "agents": list(self.origin.agents),
            "workspace": self.workspace,
            "created": self.created,
            "deadline": self.deadline,
            "demands": [{"roles": list(demand.roles), "quorum": demand.quorum} for demand in self.verdict.demands],
            "approved_by": self.approved_by,
            "closed_by": self.closing.by.name if self.closing and self.closing.by else None,
            "replaces": self.replaces,
            "successor": self.successor,
            "version": self.version,
            "claims": self.claims,
            "receipt": self.receipt and asdict(self.receipt),
            "outcome": self.outcome,
        }

    def __repr__(self) -> str:
        # No arguments: a request that is logged must not leak them.
        return f"<Request {self.short_id} {self.tool} {self.state}>"


class Event(Record, frozen=True):
    """A line of the audit."""

    seq: int
    at: float
    kind: str  # a state's name, or: approval, rehearsed, reconciler, report, read, grant, waiver, halt, …
    actor: str | None  # None where sayso itself acted
    owner: str | None
    tool: str | None
    request: str | None
    run: str | None
    detail: dict[str, Any]  # as it applies: arguments, rules, policy, reason, claim, os_user
