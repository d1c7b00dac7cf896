"""How a claim ends: its executor's report, on time or late, or the settling of an unknown outcome."""

from typing import Any, Literal

from sayso.gate import lifecycle, values
from sayso.gate.claims import Claims, require_owner
from sayso.gate.decisions import require_decider
from sayso.gate.judging import described
from sayso.records import Decision, Principal, Receipt, Reconciled, Request, State
from sayso.records.errors import AlreadyDecided, InvalidInput, NotEligible

_REPORTABLE = (State.SUCCEEDED, State.FAILED, State.UNKNOWN)


class Outcomes(Claims):
    def report(
        self, id: str, *, by: Principal, claim: int, state: State | str, result: Any = None, error: str = ""
    ) -> Receipt:
        """Say how claim number `claim` ended: succeeded, failed (nothing happened) or unknown. Late is fine."""
        request = self.get(id, by=by)
        require_owner(request, by)
        if state not in _REPORTABLE:
            raise InvalidInput(f"A report says {', '.join(_REPORTABLE)}; not {str(state)[:40]!a}.")
        if not 0 < claim <= request.claims:
            raise InvalidInput(f"Request {request.short_id} has no claim {claim} to report on.")
        if self._tool_of(request).body:
            raise NotEligible(f"{request.tool} runs inside the gate, so no other program can report on it.")
        return self._record(request, claim, self._receipt(request, State(state), result, error))

    def reconcile(
        self,
        id: str,
        *,
        by: Principal,
        outcome: Literal["succeeded", "failed", "retry"] | None = None,
        result: Any = None,
        reason: str = "",
    ) -> Request:
        """Settle an unknown outcome as a person says, or with no `outcome` as the tool's reconciler finds.

        A retry keeps the id and needs a deadline that still holds. The request stays unknown if nobody can tell.
        """
        if outcome not in (None, "succeeded", "failed", "retry"):
            raise InvalidInput(f"The outcome is succeeded, failed or retry; not {str(outcome)[:40]!a}.")
        while True:
            request = self.get(id, by=by)
            if request.state is not State.UNKNOWN:
                raise AlreadyDecided(f"There is nothing to reconcile. {request.outcome}", request)
            if outcome is None:
                settled = self._ask_reconciler(request)
            else:
                require_decider(request, by)
                if outcome == "retry" and (request.deadline <= self.now() or request.permission_only):
                    raise InvalidInput(
                        f"The approval of request {request.short_id} has run out, so it cannot be retried. "
                        "If nothing happened, settle it as failed and propose it again."
                    )
                state = State.APPROVED if outcome == "retry" else State(outcome)
                settled = self._settle(request, state, by, result, self._fit_reason(reason))
            if settled:
                return settled

    def _ask_reconciler(self, request: Request) -> Request | None:
        tool = self._tool_of(request)
        if tool.reconciler is None:
            return request
        arguments = tool.parameters.accept(request.arguments, self.limits)
        try:
            finding = described(tool, "reconciler", arguments, lambda: self._context_of(request))
        except InvalidInput as error:
            return self._note(request, f"The reconciler cannot tell. {error}")
        if not isinstance(finding, Reconciled):
            return self._note(request, "The reconciler cannot tell.")
        if finding.happened:
            return self._settle(
                request, State.SUCCEEDED, None, finding.result, "The reconciler found that it happened."
            )
        absent = "The reconciler found no trace of it."
        if not tool.idempotent:  # a stalled executor, or a message still on its way, may yet do it
            return self._note(request, f"{absent} The tool is not idempotent, so a person decides on a retry.")
        state = State.APPROVED if request.deadline > self.now() else State.FAILED
        return self._settle(request, state, None, None, absent)

    def _note(self, request: Request, note: str) -> Request | None:
        """Keep a finding that settles nothing, once, for the person who will."""
        if request.receipt and request.receipt.error == note:
            return request
        receipt = Receipt(request.id, State.UNKNOWN, error=note)
        return self._step(request, None, {"reason": note}, "reconciler", receipt=receipt)

    def _settle(self, request: Request, state: State, by: Principal | None, result: Any, reason: str) -> Request | None:
        error = (reason or "It was found not to have happened.") if state is State.FAILED else ""
        receipt = None if state is State.APPROVED else self._receipt(request, state, result, error)
        facts = {"reconciled": True, "reason": reason, "claim": request.claims}
        return self._step(request, by, facts, state=state, receipt=receipt, closing=Decision(by, self.now(), reason))

    def _receipt(self, request: Request, state: State, result: Any = None, error: str = "") -> Receipt:
        kept, cut = values.as_result(result, self.limits)
        error = error and self._fit_reason(values.without_secrets(error, request.arguments, request.secret))
        return Receipt(request.id, state, kept, error, cut)

    def _record(self, request: Request, claim: int, receipt: Receipt) -> Receipt:
        """Store an executor's report, and give the receipt that stands. One that settles nothing is still audited."""
        while True:
            facts = {"claim": claim, "reason": receipt.error}
            if request.receipt == receipt:
                return receipt
            if lifecycle.report_settles(request, claim, receipt.state):
                facts["late"] = request.state is not State.RUNNING or claim != request.claims
                done = self._step(request, request.owner, facts, state=receipt.state, lease=None, receipt=receipt)
            else:
                result = None if request.secret else values.for_audit({"result": receipt.result}, ())["result"]
                done = self._step(request, request.owner, {**facts, "state": receipt.state, "result": result}, "report")
            if done:
                return done.receipt or receipt
            request = self.ledger.requests.get(request.id) or request
