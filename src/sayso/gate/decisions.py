"""What a person can do with a request. None of this is ever a tool."""

from msgspec import to_builtins
from msgspec.structs import replace

from sayso.gate import lifecycle
from sayso.gate.judging import Given
from sayso.gate.proposals import Proposals
from sayso.policy import Grants
from sayso.records import Decision, Edit, Principal, Request, State
from sayso.records.errors import AlreadyDecided, NotEligible, StillRehearsing


class Decisions(Proposals):
    """Repeating one's own decision changes nothing. Coming second to another raises `AlreadyDecided`."""

    def approve(self, id: str, *, by: Principal) -> Request:
        """Add an approval. The request is approved once its demands are met, and pending until then."""
        while True:
            request = self._expecting(State.PENDING, id, by)
            require_decider(request, by)
            if request.state in _STANDING and any(a.by and a.by.name == by.name for a in request.approvals):
                return request
            if request.state is not State.PENDING:
                raise lifecycle.too_late(request)
            if request.review.preview.rehearsing:
                raise StillRehearsing(f"Request {request.short_id} has no rehearsed changes to approve yet.", request)
            approvals = (*request.approvals, Decision(by, self.now()))
            met = lifecycle.is_met(request.verdict.demands, approvals, request.owner)
            state, kind = (State.APPROVED, "approved") if met else (State.PENDING, "approval")
            if approved := self._step(request, by, {}, kind, state=state, approvals=approvals):
                return approved

    def reject(self, id: str, *, by: Principal, reason: str = "") -> Request:
        """Refuse the call. One rejection ends it, whoever else has approved."""
        return self._decline(id, by, State.REJECTED, reason)

    def skip(self, id: str, *, by: Principal, reason: str = "") -> Request:
        """Drop just this call. Unlike a rejection, it lets the agent's other calls go on."""
        return self._decline(id, by, State.SKIPPED, reason)

    def cancel(self, id: str, *, by: Principal, reason: str = "") -> Request:
        """Withdraw a request that has not started, even an approved one. Its owner always may."""
        return self._decline(id, by, State.CANCELLED, reason)

    def edit(self, id: str, arguments: Given, *, by: Principal) -> Request:
        """Replace the request with one for these arguments, which meets the policy again and always waits."""
        while True:
            request = self.get(id, by=by)
            if request.state not in (State.PENDING, State.APPROVED):
                raise lifecycle.too_late(request)
            judged = self._judge_again(request, request.owner, arguments)
            edit = Edit(by, request.edit.original if request.edit else request.arguments)
            if old := self._replace(request, judged, by, "", edit=edit):
                return self.get(old.successor or "", by=request.owner)

    def grant(self, id: str, *, by: Principal) -> Request:
        """Approve, and allow what the request offers for the rest of its conversation in this process."""
        request = self.get(id, by=by)
        offer, conversation = request.verdict.offer, request.origin.conversation
        if offer is None or conversation is None or request.verdict.demands:
            raise NotEligible(f'"Approve all" cannot cover calls like request {request.short_id}. It still waits.')
        if request.state is not State.PENDING:
            raise AlreadyDecided(request.outcome, request)
        approved = self.approve(id, by=by)
        self.ledger.audit.record("grant", by.name, tool=offer.tool, conversation=conversation, grant=to_builtins(offer))
        held = self.grants(conversation, by=by)
        self._grants[by.name, conversation] = replace(held, granted=(*held.granted, offer))
        return approved

    def waive(self, conversation: str, *, by: Principal, on: bool) -> None:
        """Stop, or start again, asking `by` about plain writes and commands in one conversation."""
        if on:  # a waiver needs its record first; ending one must not depend on the ledger
            self.ledger.audit.record("waiver", by.name, conversation=conversation)
        self._grants[by.name, conversation] = replace(self.grants(conversation, by=by), waived=on)
        if not on:
            self.ledger.audit.record("waiver ended", by.name, conversation=conversation)

    def revoke(self, conversation: str, *, by: Principal) -> None:
        """End the conversation's grants and its waiver."""
        if self._grants.pop((by.name, conversation), Grants()) != Grants():
            self.ledger.audit.record("grants ended", by.name, conversation=conversation)

    def grants(self, conversation: str, *, by: Principal) -> Grants:
        return self._grants.get((by.name, conversation), Grants())

    def _decline(self, id: str, by: Principal, state: State, reason: str) -> Request:
        withdrawing = state is State.CANCELLED
        while True:
            request = self.get(id, by=by)
            if not withdrawing:
                require_decider(request, by)
            if request.state is state and request.closing and request.closing.by and request.closing.by.name == by.name:
                return request
            if not (request.state is State.PENDING or (withdrawing and request.state is State.APPROVED)):
                raise lifecycle.too_late(request)
            if declined := self._close_unrun(request, state, by, reason):
                return declined


# The states in which an approval that was given still stands.
_STANDING = frozenset({State.PENDING, State.APPROVED, State.RUNNING, State.UNKNOWN, State.SUCCEEDED, State.FAILED})


def require_decider(request: Request, by: Principal) -> None:
    if not request.may_decide(by):
        roles = sorted({role for demand in request.verdict.demands for role in demand.roles})
        raise NotEligible(
            f"Request {request.short_id} is decided by {' or '.join(roles)}, and never by its owner. Nothing changed."
        )
