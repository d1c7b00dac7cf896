"""How a run ends early: nothing of it may run later, and each of its calls still gets a result."""

from contextlib import suppress

from msgspec.structs import replace

from sayso.agent import wording
from sayso.agent.calls import OPEN, Calls, Outcome
from sayso.agent.journal import Journal
from sayso.agent.logs import Interim
from sayso.agent.plans import RUN_PLAN
from sayso.agent.transcript import Transcript
from sayso.gate import Gate
from sayso.ledger.runs import UNSETTLED, Runs
from sayso.records import Principal, Request, State
from sayso.records.errors import InProgress
from sayso.records.messages import ToolResult
from sayso.records.runs import Run, RunState

CANCELLED = "The task was cancelled."
_NEW_MESSAGE = "Its owner sent a new message instead of deciding."


def end(gate: Gate, journal: Journal, state: RunState, reason: str) -> Run:
    """Close the open requests of all the run's agents, answer the calls in its conversation, and release it."""
    calls = Calls(gate, journal.run)
    calls.cancel_all(reason)
    journal.save()
    transcript = journal.open()
    for place, call in transcript.unanswered:
        outcome = calls.abandon(f"{journal.run.id}/{place}", Outcome(State.CANCELLED, wording.ENDED))
        if call.name == RUN_PLAN.name and outcome.state is State.SUCCEEDED:  # accepted, and no more
            outcome = Outcome(State.CANCELLED, wording.describe_cut_short([]))
        transcript.add(ToolResult(call.id, outcome.text, is_error=outcome.state is not State.SUCCEEDED))
    return replace(journal.release(state, error=reason), pending=calls.with_pending().pending)


def after_losing(gate: Gate, run: Run, loss: InProgress) -> Run:
    """For a holder that lost its run. If that has ended, close what the holder has proposed since, and return it."""
    stored = Runs(gate.ledger.db).get(run.id, by=run.owner)
    if not stored.state.final:
        raise loss
    Calls(gate, run).cancel_all(stored.error)
    return stored


def make_way(gate: Gate, conversation: str, sender: Principal) -> None:
    """A new message closes the requests that wait for its sender, and ends the runs that wait for nothing else."""
    runs = Runs(gate.ledger.db)
    for run in runs.unfinished(conversation, by=sender):
        calls = Calls(gate, run)
        requests = calls.requests(*UNSETTLED)
        if not any(map(_outlasts_message, requests)):
            with suppress(InProgress):
                end(gate, Journal(runs.take(run, lease=gate.limits.lease_seconds)), RunState.CANCELLED, _NEW_MESSAGE)
                continue
        for request in requests:
            if request.state is State.PENDING and not _outlasts_message(request):
                calls.cancel(request, _NEW_MESSAGE)


def tell_of_waiting(gate: Gate, run: Run, transcript: Transcript) -> None:
    """Where an earlier run's calls are still open, let the model hear how each stands."""
    for earlier, place in transcript.open_places:
        request = gate.find(f"{earlier}/{place}", by=run.owner)
        known = request is not None and request.receipt is None  # a result reaches a model only past the guards
        transcript.add(Interim(wording.describe(request) if request and known else wording.UNANSWERED))


def _outlasts_message(request: Request) -> bool:
    if request.state not in OPEN:
        return True
    return bool(request.verdict.demands if request.state is State.PENDING else request.approvals)
