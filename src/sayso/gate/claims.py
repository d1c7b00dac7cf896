"""The claim: every check once more, then the one step that lets a call start."""

from sayso.gate import lifecycle, values
from sayso.gate.judging import Judged, described
from sayso.gate.proposals import Proposals
from sayso.records import Principal, Request, Ruling, State
from sayso.records.errors import Halted, InvalidInput, LedgerError, NotEligible, UnknownTool


class Claims(Proposals):
    def claim(self, id: str, *, by: Principal, timeout: float, permission_only: bool = False) -> Request:
        """Take an approved request for another program to execute, once. It then calls `report`.

        With no report in `timeout` seconds the outcome is unknown, which blocks the same call until it is settled,
        unless the claim is `permission_only`.
        """
        if not 0 < timeout < float("inf"):
            raise InvalidInput(f"A claim lasts a positive number of seconds, not {timeout}. Nothing was claimed.")
        while True:
            request = self._expecting(State.APPROVED, id, by)
            require_owner(request, by)
            if request.state is not State.APPROVED:
                raise lifecycle.refusal(request)
            if self._tool_of(request).body:
                raise NotEligible(f"{request.tool} runs inside the gate, so no other program can claim it.")
            judged = self._cleared(request, by)
            if judged and (running := self._take(request, judged, timeout, permission_only=permission_only)):
                return running

    def _cleared(self, request: Request, by: Principal) -> Judged | None:
        """Today's view of an approved request, if it may start. If not, it is closed or replaced: read it again."""
        if request.digest != values.digest(request.tool, request.arguments, request.context, request.workspace):
            self._close_unrun(request, State.DENIED, None, "The stored call is not the one that was proposed.")
            return None
        try:
            judged = self._judge_again(request, by)
            if judged.verdict.ruling is Ruling.DENY:
                self._close_unrun(request, State.DENIED, None, judged.verdict.reason)
            elif doubt := self._doubt(request, judged):
                self._replace(request, judged, None, doubt)
            else:
                return judged
        except UnknownTool:
            raise
        except InvalidInput as error:
            self._close_unrun(request, State.CANCELLED, None, f"It can no longer run as it was approved. {error}")
        return None

    def _doubt(self, request: Request, judged: Judged) -> str:
        """Why the approvals that were given no longer cover the call; empty if they do."""
        tool, verdict = judged.tool, judged.verdict
        if tool.parameters.fingerprint != request.schema or judged.arguments.data != request.arguments:
            return "The tool's parameters have changed."
        if verdict.ruling is Ruling.ASK:
            if not lifecycle.is_met(verdict.demands, request.approvals, request.owner):
                return "The policy now demands more approvals."
            if verdict.risk.rank > request.risk.rank:
                return "The call is riskier than it was."
        binding = request.review.preview.binding
        if tool.is_stale and request.approvals:
            stale = described(tool, "is_stale", judged.arguments, lambda: self._context_of(request))
        else:
            stale = binding and self._preview(judged).binding != binding
        return "What it acts on has changed since it was shown." if stale else ""

    def _take(self, request: Request, judged: Judged, seconds: float, *, permission_only: bool) -> Request | None:
        """None if another step came first."""
        if request.deadline <= (now := self.now()):  # the checks took time
            return self._lapse(request) and None
        claim = request.claims + 1
        try:
            running = self._step(
                request,
                judged.call.owner,
                {"claim": claim, "policy": judged.verdict.policy},
                state=State.RUNNING,
                claims=claim,
                lease=now + seconds,
                permission_only=permission_only,
                closing=None,
                receipt=None,
            )
        except LedgerError as error:
            raise LedgerError(f"{error} Nothing ran.") from error
        halted = running is None and self.ledger.halts.covers(request.tool)
        if halted and self.get(request.id, by=request.owner).state is State.APPROVED:
            raise Halted(f"{request.tool} is halted, so request {request.short_id} did not start. See `sayso halt`.")
        return running


def require_owner(request: Request, by: Principal) -> None:
    if by.name != request.owner.name:
        raise NotEligible(f"Only its owner, {request.owner.name}, runs request {request.short_id}. Nothing ran.")
