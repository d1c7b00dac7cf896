"""A run's dealings with the gate. All of it blocks, so that one hop to a thread does all there is to do for a call."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from sayso.agent import wording
from sayso.agent.holding import RETRY_SECONDS
from sayso.gate import Gate, values
from sayso.ledger.runs import Runs
from sayso.records import Origin, Receipt, Record, Request, Ruling, State
from sayso.records.errors import (
    AlreadyDecided,
    ApprovalPending,
    Closed,
    Denied,
    Halted,
    InProgress,
    InvalidInput,
    NotEligible,
    OutcomeUnknown,
    StillRehearsing,
    Stopped,
    Superseded,
)
from sayso.records.messages import ToolCall
from sayso.records.runs import Run

Store = Callable[[Request | None], object]

OPEN = (State.PENDING, State.APPROVED)
_RAN = (State.SUCCEEDED, State.FAILED)
_REFUSED = (State.DENIED, State.REJECTED, State.EXPIRED, State.CANCELLED)


class Outcome(Record, frozen=True):
    """The one result of a call."""

    state: State
    text: str
    request: Request | None = None
    repeat: bool = False  # of a call that was rejected, or still waits

    @property
    def holds_back(self) -> bool:
        """Whether the later effects of the turn must not run. A skip or a failure drops just its own call."""
        return self.state in _REFUSED


class Paused(Exception):
    """The run can go no further for now. `retry` is for a cause that no request's change will tell of."""

    def __init__(self, *waiting: Request, reason: str = "", retry: float | None = None) -> None:
        super().__init__(reason)
        self.waiting, self.reason, self.retry = waiting, reason, retry


class Calls:
    """A call's key names its run, agent, turn and place, so a resumed run finds the request that it already made."""

    def __init__(self, gate: Gate, run: Run) -> None:
        self._gate, self._runs = gate, Runs(gate.ledger.db)
        self._run, self._owner = run, run.owner

    def attempt(self, key: str, call: ToolCall, origin: Origin, store: Store | None = None) -> Outcome | Request:
        """Take a call as far as it goes: to its outcome, or to a pending request. Raises `Paused`.

        `store(request)` runs in the commit of a new request, and `store(None)` before an earlier one goes on.
        """
        while True:
            try:
                return self._advance(key, call, origin, store)
            except Superseded:
                continue  # its successor has the key now
            except (ApprovalPending, Closed) as refusal:
                return self._conclude(refusal.request)
            except (Halted, InProgress) as error:
                raise Paused(reason=str(error), retry=RETRY_SECONDS) from None
            except Stopped as stop:
                return self.withdraw(key, Outcome(State.DENIED, str(stop)))
            except (NotEligible, OutcomeUnknown) as refusal:
                return self.withdraw(key, Outcome(State.DENIED, wording.describe_refusal(refusal)))
            except InvalidInput as error:
                return self.withdraw(key, Outcome(State.FAILED, wording.describe_refusal(error)))

    def _advance(self, key: str, call: ToolCall, origin: Origin, store: Store | None) -> Outcome | Request:
        gate, owner = self._gate, self._owner
        request = gate.find(key, by=owner)
        if request is not None and store:
            store(None)
        if request is not None and request.state is State.UNKNOWN:
            with suppress(AlreadyDecided):
                request = gate.reconcile(request.id, by=owner)  # asks the tool's reconciler, if it has one
        if request is None:
            if earlier := self._made_before(call):
                state = earlier.state if earlier.state.settled else State.CANCELLED
                return Outcome(state, wording.describe_repeat(earlier), repeat=True)
            receipt = gate.call(
                call.name, call.arguments, owner=owner, key=key, context=self._run.context, origin=origin, along=store
            )
        elif request.state in (State.APPROVED, State.RUNNING, *_RAN):  # a repeat gets the receipt, past the guards
            receipt = gate.execute(request.id, by=owner, wait=0)
        else:
            return self._conclude(self._spare_prompt(request))
        if receipt.id is not None and receipt.state is State.UNKNOWN:
            raise Paused(replace(gate.get(receipt.id, by=owner), state=State.UNKNOWN))
        return self._ran(receipt, request)

    def _ran(self, receipt: Receipt, request: Request | None) -> Outcome:
        if receipt.id is None:  # a read's result is the tool's own object, of any size
            receipt = replace(receipt, result=values.as_result(receipt.result, self._gate.limits)[0])
        if request is None:
            return Outcome(receipt.state, wording.describe_receipt(receipt))
        request = replace(request, state=receipt.state, receipt=receipt)
        return Outcome(receipt.state, wording.describe(request), request)

    def _conclude(self, request: Request) -> Outcome | Request:
        if request.state is State.PENDING:
            return request
        if not request.state.settled:
            raise Paused(request)
        return Outcome(request.state, wording.describe(request), request)

    def _made_before(self, call: ToolCall) -> Request | None:
        """The same call, if this task had it rejected, or an earlier task of the conversation still waits for it."""
        runs = self._runs
        earlier = self._load([*runs.request_ids(self._run.id, [State.REJECTED]), *runs.left_open(self._run)])
        if not any(request.tool == call.name for request in earlier):
            return None
        digest = self._gate.digest(call.name, call.arguments, owner=self._owner, context=self._run.context)
        return _twin(digest, earlier)

    def _spare_prompt(self, request: Request) -> Request:
        """Close a pending request if the same call, made by another agent of the task, has been rejected since."""
        if request.state is not State.PENDING or request.edit is not None:
            return request
        # Not its own agent's: whoever rejects the second of two like calls may well want the first.
        rejected = [other for other in self.requests(State.REJECTED) if other.origin != request.origin]
        if twin := _twin(request.digest, rejected):
            return self.cancel(request, f"The same call was answered before. {twin.outcome}")
        return request

    def needs_asking(self, id: str) -> Request | None:
        """The request as it is when its turn on the screen comes, unless something has settled it meanwhile."""
        gate, owner = self._gate, self._owner
        request = self._spare_prompt(gate.get(id, by=owner))
        if request.state is not State.PENDING:
            return None
        if request.replaces or request.verdict.offer not in gate.grants(self._run.conversation, by=owner).granted:
            return request
        # "Approve all" was given at another agent's box while this request waited for the screen.
        with suppress(AlreadyDecided, Closed, InvalidInput, NotEligible, StillRehearsing):
            today = gate.check(
                request.tool, request.arguments, owner=owner, context=request.context, origin=request.origin
            )
            if today.ruling is Ruling.ALLOW:
                gate.grant(id, by=owner)
                return None
        return request

    def propose_ahead(self, calls: Iterable[tuple[str, ToolCall]], origin: Origin) -> list[Request]:
        """Put the calls behind a pending one before people too, where no preview needs the earlier effects.

        A call that the policy allows is left alone: it would be approved, and could run before its turn.
        """
        gate, owner, context = self._gate, self._owner, self._run.context
        requests = []
        for key, call in calls:
            request = gate.find(key, by=owner)
            with suppress(InvalidInput, Stopped, NotEligible, OutcomeUnknown, Denied):  # its own turn will tell
                if request is None and gate.tools[call.name].preview is None and not self._made_before(call):
                    how: dict[str, Any] = {"owner": owner, "context": context, "origin": origin}
                    if gate.check(call.name, call.arguments, **how).ruling is Ruling.ASK:
                        request = gate.propose(call.name, call.arguments, key=key, **how)
                        if request.state is State.APPROVED and not request.approvals:
                            request = self.cancel(request, "The policy changed while it was proposed.")
            if request is not None and request.state is State.PENDING:
                requests.append(request)
        return requests

    def withdraw(self, key: str, outcome: Outcome) -> Outcome:
        """Make sure that a call never runs, and give `outcome`; or what became of it, if it is too late for that."""
        request = self._gate.find(key, by=self._owner)
        if request is None:
            return outcome
        if request.state not in OPEN:
            return self.look_up(request)
        request = self.cancel(request, outcome.text)
        return outcome if request.state is State.CANCELLED else self.look_up(request)

    def abandon(self, key: str, outcome: Outcome) -> Outcome:
        """As `withdraw`, for a call that other agents may have worked on. It tells of the effects they had."""
        for request in self.requests(*OPEN, beneath=key):
            self.cancel(request, outcome.text)
        outcome = self.withdraw(key, outcome)
        started = self.requests(State.SUCCEEDED, State.RUNNING, State.UNKNOWN, beneath=key)
        return Outcome(State.CANCELLED, wording.describe_cut_short(started)) if started else outcome

    def hold_back(self, key: str, refusals: set[State]) -> Outcome | None:
        """Withdraw an effect behind a refused call.

        None if it goes on: an owner who closes their own request does not close one that is before other approvers.
        """
        request = self._gate.find(key, by=self._owner)
        if refusals == {State.CANCELLED} and request is not None and request.verdict.demands:
            return None
        return self.withdraw(key, Outcome(State.CANCELLED, wording.HELD_BACK))

    def look_up(self, request: Request) -> Outcome:
        """What there is to say of a request as it stands. Nothing runs."""
        if request.state not in _RAN:
            return Outcome(request.state, wording.describe(request), request)
        try:
            return self._ran(self._gate.execute(request.id, by=self._owner), request)
        except Stopped as stop:
            return Outcome(request.state, str(stop), request)

    def cancel(self, request: Request, reason: str) -> Request:
        """Close an open request, or the edit that has replaced it. Returns it as it then is."""
        try:
            return self._gate.cancel(request.id, by=self._owner, reason=reason)
        except (AlreadyDecided, Closed) as late:
            if late.request.successor is None:
                return late.request
            return self.cancel(self._gate.get(late.request.successor, by=self._owner), reason)

    def cancel_all(self, reason: str) -> None:
        for request in self.requests(*OPEN):
            self.cancel(request, reason)

    def with_pending(self) -> Run:
        """The run, with the requests that now wait for a person."""
        return replace(self._run, pending=[request for request in self.waiting() if not request.state.settled])

    def waiting(self, *known: Request) -> list[Request]:
        """All of the run's requests that need a person, oldest first, and those `known` just as they were read."""
        rest = {request.id: request for request in known}
        ids = self._runs.request_ids(self._run.id, (State.PENDING, State.UNKNOWN))
        listed = [rest.pop(id) if id in rest else self._gate.get(id, by=self._owner) for id in ids]
        return [*listed, *rest.values()]

    def requests(self, *states: State, beneath: str = "") -> list[Request]:
        return self._load(self._runs.request_ids(self._run.id, states, beneath and f"{beneath}/"))

    def _load(self, ids: Iterable[str]) -> list[Request]:
        return [self._gate.get(id, by=self._owner) for id in ids]


def _twin(digest: str, requests: Iterable[Request]) -> Request | None:
    return next((request for request in requests if digest in (request.digest, request.first_digest)), None)
