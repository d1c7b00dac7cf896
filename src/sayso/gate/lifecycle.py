"""The rules of a request's life that need no tool and no database."""

from collections.abc import Sequence

from sayso.records import Decision, Demand, Principal, Request, State
from sayso.records import errors as refusals

_REFUSALS = {
    State.PENDING: (refusals.ApprovalPending, "Decide with `sayso show {id}`, then `sayso approve {id}`."),
    State.UNKNOWN: (refusals.OutcomeUnknown, "Settle it with `sayso reconcile {id}` before anything is tried again."),
    State.DENIED: (refusals.Denied, ""),
    State.REJECTED: (refusals.Rejected, ""),
    State.SKIPPED: (refusals.Rejected, ""),
    State.SUPERSEDED: (refusals.Superseded, ""),
    State.EXPIRED: (refusals.Expired, "Propose it again if it is still wanted."),
    State.CANCELLED: (refusals.Closed, ""),
}


def refusal(request: Request) -> refusals.SaysoError:
    """Why the request, as it stands, cannot take the step that was asked of it."""
    if request.state is State.RUNNING:
        return refusals.InProgress(request.outcome)
    kind, advice = _REFUSALS.get(request.state, (refusals.AlreadyDecided, ""))
    return kind(f"{request.outcome} {advice.format(id=request.short_id)}".strip(), request)


def too_late(request: Request) -> refusals.SaysoError:
    """For the loser of a race to decide."""
    if request.state in (State.EXPIRED, State.DENIED):
        return refusal(request)
    return refusals.AlreadyDecided(request.outcome, request)


def is_overdue(request: Request, now: float) -> bool:
    due = request.deadline if request.state in (State.PENDING, State.APPROVED) else request.lease
    return due is not None and due <= now


def is_news(request: Request, version: int | None) -> bool:
    """Whether a wait is over: the request is past `version`, or with none it is no longer pending."""
    return request.state is not State.PENDING if version is None else request.version > version


def report_settles(request: Request, claim: int, reported: State) -> bool:
    """That the call happened outranks whatever was concluded meanwhile. Other news counts only for the last claim."""
    if reported is State.SUCCEEDED:
        return request.state is not State.SUCCEEDED
    in_doubt = request.state is State.UNKNOWN and reported is State.FAILED
    return claim == request.claims and (request.state is State.RUNNING or in_doubt)


def is_met(demands: Sequence[Demand], approvals: Sequence[Decision], owner: Principal) -> bool:
    """Whether the approvals fill every seat that the demands hold, with nobody in two seats."""
    if not demands:
        return bool(approvals)
    people = [approval.by for approval in approvals if approval.by and approval.by.name != owner.name]
    if sum(demand.quorum for demand in demands) > len(people):
        return False
    seats = [demand for demand in demands for _ in range(demand.quorum)]
    seated: dict[str, Demand] = {}

    def fill(seat: Demand, tried: set[str]) -> bool:
        """Seat a free person, or one whose own seat somebody else can take."""
        for person in people:
            if seat.admits(person) and person.name not in tried:
                tried.add(person.name)
                if person.name not in seated or fill(seated[person.name], tried):
                    seated[person.name] = seat
                    return True
        return False

    return all(fill(seat, set()) for seat in seats)
