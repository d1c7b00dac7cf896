"""How a run comes to be held: begun from a task, or taken up again."""

from collections import deque

from msgspec.structs import replace

from sayso.agent import endings, logs
from sayso.agent.journal import Journal
from sayso.agent.memory import Memory
from sayso.agent.transcript import Transcript
from sayso.gate import Gate, values
from sayso.ledger.runs import Entry, Hold, Runs, check_agent
from sayso.records import Principal
from sayso.records.errors import InvalidInput, LimitExceeded
from sayso.records.messages import UserMessage
from sayso.records.runs import Run

_LONGEST_NAME = 200


def checked(gate: Gate, run: Run) -> Run:
    """A new run as it may be stored, its task as the input guards leave it. Raises `InvalidInput` or `Stopped`."""
    if not isinstance(run.owner, Principal):
        raise InvalidInput(f"The owner must be a Principal, not {type(run.owner).__name__}. Nothing ran.")
    name = run.conversation
    if not (isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise InvalidInput(f"A conversation's id is 1 to {_LONGEST_NAME} printable characters. Nothing ran.")
    context = values.as_object(run.context, "The context", gate.limits)[0] if run.context else {}
    return replace(run, context=context, task=_text(gate, gate.guards.apply("input", _text(gate, run.task))))


def begin(gate: Gate, run: Run, memory: Memory | None) -> tuple[Journal, Transcript]:
    """Store a new run with its first message, in one commit."""
    run, runs = checked(gate, run), Runs(gate.ledger.db)
    log, unsaved, entries = logs.conversation_log(run.conversation, run.owner), deque[Entry](), []
    if run.conversation != run.id:
        endings.make_way(gate, run.conversation, run.owner)
        entries = runs.entries(log)
    transcript = Transcript(log, run.id, logs.unpacked(entries), unsaved)
    endings.tell_of_waiting(gate, run, transcript)
    recalled = memory.remind(run.task, by=run.owner, told=transcript.messages) if memory else ""
    transcript.add(UserMessage(recalled + run.task))
    hold = runs.create(run, logs.packed(unsaved), lease=gate.limits.lease_seconds)
    unsaved.clear()
    return Journal(hold, unsaved), transcript


def take(
    gate: Gate, id: str, by: Principal, agent: str, version: str, workspace: str | None = None, *, accept_version: bool
) -> Hold | Run:
    """Hold a run for its owner, with the roles that they have now. One that has ended is returned as it is."""
    runs = Runs(gate.ledger.db)
    if (run := runs.get(id, by=by)).state.final:
        return run
    run = check_agent(replace(run, owner=by), agent, version, workspace, accept_version=accept_version)
    return runs.take(run, lease=gate.limits.lease_seconds)


def _text(gate: Gate, task: object) -> str:
    if not isinstance(task, str) or not task.strip():
        raise InvalidInput("A task is some text that says what to do. Nothing ran.")
    if len((text := values.as_text(task)).encode()) > (most := gate.limits.max_argument_bytes):
        raise LimitExceeded(f"The task passes the limit of {most:,} bytes (SAYSO_MAX_ARGUMENT_BYTES). Nothing ran.")
    return text
