"""The only place where a tool's body runs."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from msgspec.structs import replace

from sayso.gate import callers, lifecycle, values
from sayso.gate.claims import require_owner
from sayso.gate.context import ToolContext
from sayso.gate.judging import NOWHERE, Given, Judged
from sayso.gate.outcomes import Outcomes
from sayso.gate.proposals import Along
from sayso.gate.tools import Tool
from sayso.records import Effect, Origin, Principal, Receipt, Request, Ruling, State
from sayso.records.errors import CallFailed, Conflict, LedgerError, Stopped, ToolFailed, UnknownTool

PATIENCE = 2.0  # seconds that a repeat waits for another executor's receipt
_RETRY_SECONDS = 0.2


class Acting(NamedTuple):
    """For whom a decorated function is called."""

    owner: Principal
    key: str | None = None
    context: dict[str, Any] | None = None


class Ending(NamedTuple):
    state: State
    result: Any = None
    error: str = ""
    raised: BaseException | None = None


acting: ContextVar[Acting | None] = ContextVar("sayso_acting", default=None)
# How each tool's body last ended, for the caller of a decorated function: a receipt holds only the JSON of it.
endings: ContextVar[dict[Tool, Ending] | None] = ContextVar("sayso_endings", default=None)


class Execution(Outcomes):
    def call(
        self,
        tool: str | Tool,
        arguments: Given,
        *,
        owner: Principal,
        key: str | None = None,
        context: dict[str, Any] | None = None,
        origin: Origin = NOWHERE,
        deps: Any = None,
        along: Along | None = None,
    ) -> Receipt:
        """Propose and execute. An allowed read is only checked, run and logged: it has no request.

        `along(request)` runs inside the commit that stores a new request. If it raises, nothing is stored or run.
        """
        judged = self._judge(tool, arguments, owner, context, origin)
        if judged.verdict.ruling is Ruling.ALLOW and judged.verdict.effect is Effect.READ:
            # A key may be held by a request from when the policy asked, and a rejection is never revived.
            earlier = key is not None and self.find(key, by=owner)
            if not earlier:
                return self._released(self._read(judged, deps))
        request = self._propose(judged, key, along)
        if request.state is State.PENDING:
            raise lifecycle.refusal(request)
        return self.execute(request.id, by=owner, deps=deps)

    def execute(self, id: str, *, by: Principal, deps: Any = None, wait: float = PATIENCE) -> Receipt:
        """Run an approved request, at most once. A repeat gets the first receipt.

        While another executor has it, this waits up to `wait` seconds and then raises `InProgress`. A request that
        is pending or closed raises the `RequestError` for its state. `deps` stands in for the gate's factory.
        """
        while True:
            request = self._expecting(State.APPROVED, id, by)
            require_owner(request, by)
            if request.state is State.RUNNING and wait > 0:
                request, wait = self.wait(id, by=by, timeout=wait, version=request.version), 0
            if request.receipt:
                return self._released(request.receipt)
            if request.state is not State.APPROVED:
                raise lifecycle.refusal(request)
            try:
                self._tool_of(request).require_runnable()
                judged = self._cleared(request, by)
                if callers.stopping():
                    raise Stopped(f"Request {request.short_id} was stopped before it started.")
            except (UnknownTool, Conflict, Stopped):
                if self.get(id, by=by).version == request.version:
                    raise
                continue  # it was recalled, not read, and another process has moved it on
            if judged:
                run = self._run_transaction if judged.tool.transactional else self._run_leased
                if receipt := run(request, judged, deps):
                    return self._released(receipt)

    def wait(self, id: str, *, by: Principal, timeout: float | None = None, version: int | None = None) -> Request:
        """Block until the request is past `version` (by default, until it is not pending), or for `timeout`."""
        end = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not lifecycle.is_news(request := self.get(id, by=by), version):
            if (left := end - time.monotonic()) <= 0 or callers.stopping():
                break
            woken = (callers.current.get() or callers.Caller()).child()
            with self.ledger.wakeups.waking(woken.stop, id, request.version):
                if self.get(id, by=by).version == request.version:
                    woken.stopping.wait(min(left, 60))
        return request

    def _read(self, judged: Judged, deps: Any) -> Receipt:
        tool, arguments, call, origin, verdict = judged
        known = {"owner": call.owner, "context": call.context, "origin": origin, "verdict": verdict}
        facts = {"arguments": values.for_audit(arguments.data, tool.secret), "policy": verdict.policy}
        self.ledger.audit.record_read(call.owner.name, tool.name, origin.run, facts)
        if tool.body is None:
            return Receipt(None, State.SUCCEEDED)

        def read() -> Receipt:
            ending = _invoke(judged, lambda: self._context(deps, **known), on_error=State.FAILED)
            _reraise_interruption(ending)
            error = ending.error and values.as_text(values.without_secrets(ending.error, arguments.data, tool.secret))
            return Receipt(None, ending.state, ending.result, error)

        return _within(tool.timeout, read, lambda error: Receipt(None, State.FAILED, error=error))

    def _run_leased(self, request: Request, judged: Judged, deps: Any) -> Receipt | None:
        ledger, lease = self.ledger, self.limits.lease_seconds
        if ledger.db.in_transaction:
            raise LedgerError(f"{request.tool} cannot start inside a transaction: its claim would not be on disk.")
        running = self._take(request, judged, lease, permission_only=False)
        if running is None:
            return None
        on_error = State.FAILED if judged.verdict.effect is Effect.READ else State.UNKNOWN
        known = {"deps": deps, "owner": judged.call.owner, "verdict": judged.verdict}

        def run() -> Receipt:
            with ledger.heartbeat.beating(lambda: ledger.requests.renew(running.id, self.now() + lease)):
                ending = _invoke(judged, lambda: self._context_of(running, **known), on_error)
                receipt = self._deliver(running, self._receipt(running, *ending[:3]))
            _reraise_interruption(ending)
            return receipt

        return _within(
            judged.tool.timeout,
            run,
            lambda error: self._deliver(running, self._receipt(running, on_error, None, error)),
        )

    def _run_transaction(self, request: Request, judged: Judged, deps: Any) -> Receipt | None:
        """The claim, the tool's change and the receipt are one commit, so after a crash none of them happened."""
        db = self.ledger.db
        with db.transaction() as connection:
            running = self._take(request, judged, self.limits.lease_seconds, permission_only=False)
            if running is None:
                return None
            known = {"deps": deps, "owner": judged.call.owner, "verdict": judged.verdict, "transaction": connection}
            ending = Ending(State.FAILED)
            try:
                with db.transaction(), db.lent(connection):
                    ending = _invoke(judged, lambda: self._context_of(running, **known), on_error=State.FAILED)
                    if ending.raised:
                        raise ToolFailed
            except ToolFailed:
                _reraise_interruption(ending)
            return self._record(running, running.claims, self._receipt(running, *ending[:3]))

    def _deliver(self, running: Request, receipt: Receipt) -> Receipt:
        """The tool has run, so its report waits out a database that is down, and then goes on in the background."""
        end = time.monotonic() + self.limits.lease_seconds
        while True:
            try:
                return self._record(running, running.claims, receipt)
            except LedgerError as error:
                if time.monotonic() >= end:
                    self._deliver_later(running, receipt)
                    told = f"The tool reported `{receipt.state}`, but that is not stored yet. {error}"
                    return Receipt(running.id, State.UNKNOWN, error=told)
            time.sleep(_RETRY_SECONDS)

    def _deliver_later(self, running: Request, receipt: Receipt) -> None:
        def attempt() -> None:
            self._record(running, running.claims, receipt)
            beat.stop()

        beat = self.ledger.heartbeat.beating(attempt)

    def _released(self, receipt: Receipt) -> Receipt:
        """As the result guards let it out. What is stored does not change."""
        if not self.guards.any_at("result"):
            return receipt
        try:
            guarded: Receipt = self.guards.apply("result", receipt, lambda old, new: replace(old, result=new))
        except Stopped as stop:
            raise Stopped(f"The call's receipt says `{receipt.state}`, but its result is withheld. {stop}") from stop
        return guarded


def _invoke(judged: Judged, context: Callable[[], ToolContext], on_error: State) -> Ending:
    assert judged.tool.body is not None
    outer = acting.set(Acting(judged.call.owner, context=judged.call.context))  # for tools that call tools
    try:
        ending = Ending(State.SUCCEEDED, judged.tool.body(judged.arguments.values, context))
    except BaseException as error:
        if isinstance(error, ToolFailed) and not isinstance(error, CallFailed):
            ending = Ending(State.FAILED, None, str(error) or "The tool did nothing.", error)
        else:
            ending = Ending(on_error, None, f"{type(error).__name__}: {error}".removesuffix(": "), error)
    finally:
        acting.reset(outer)
    if (seen := endings.get()) is not None:
        seen[judged.tool] = ending
    return ending


def _reraise_interruption(ending: Ending) -> None:
    if isinstance(ending.raised, KeyboardInterrupt | SystemExit):
        raise ending.raised


def _within(timeout: float | None, work: Callable[[], Receipt], late: Callable[[str], Receipt]) -> Receipt:
    """A thread cannot be killed: past the timeout the tool is asked to stop, and reports for itself if it ends."""
    if timeout is None:
        return work()
    caller = (callers.current.get() or callers.Caller()).child()
    try:
        return callers.in_thread(work, caller).result(timeout)
    except TimeoutError:
        return late(f"It did not finish within {timeout:g} s.")
    finally:
        caller.stop()
