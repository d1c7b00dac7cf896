"""Say what waits for a person, and which commands carry on from there."""

import shlex
from collections.abc import Sequence

from sayso import terminal
from sayso.cli import usage
from sayso.cli.common import OWN_AGENTS, ExitCode, Shared, again, print_json, say, warn
from sayso.records import Principal, Request, State
from sayso.records.runs import Run, RunState
from sayso.records.text import short

_ADVICE = {
    State.PENDING: "In place of approve: show, reject, skip or edit.",
    State.UNKNOWN: "If you know what happened, add --outcome succeeded, failed or retry.",
}
_EXIT_CODES = {
    RunState.FAILED: ExitCode.ERROR,
    RunState.STOPPED: ExitCode.REFUSED,
    RunState.CANCELLED: ExitCode.REFUSED,
}


def conclude(run: Run, json: bool, options: str, *, answered: bool, model: str = "") -> None:
    """Say how a run stands, and leave with its exit code. `answered` if the person has already seen it unfold."""
    resume = f"sayso resume {run.short_id}{options}{model}"
    if json:
        print_json(run.document())
    elif run.pending:
        announce(run.pending, resume, options, boxes=not (answered and terminal.interactive()))
    elif run.answer and not answered:
        say(run.answer)
    if run.state is not RunState.DONE and (run.error or not run.pending):
        advice = "" if run.state.final or run.pending else f" To carry on: {resume}"
        warn(f"{run.error or f'Run {run.short_id} is {run.state}.'}{advice}")
    if run.state is not RunState.DONE:
        raise usage.Exit(_EXIT_CODES.get(run.state, ExitCode.WAITING))


def announce(requests: Sequence[Request], resume: str, options: str = "", *, boxes: bool = True) -> None:
    """Print each request's box, the commands that decide it, and last the one that continues."""
    for request in requests:
        if boxes or request.state is State.UNKNOWN:
            terminal.show(request)
    say("Paused. To carry on:")
    for request in requests:
        say(f"  {_deciding(request, request.owner, options)}")
    say(f"  {resume}")
    for advice in dict.fromkeys(_ADVICE[request.state] for request in requests if request.state in _ADVICE):
        say(advice)


def next_step(request: Request, shared: Shared) -> str:
    """What this person can do now about a request, or nothing if all is done."""
    by, app = shared.by, shared.app
    if request.state in (State.PENDING, State.UNKNOWN):
        if by.name in request.approved_by and request.state is State.PENDING:
            return "Your approval counts. It still waits for other approvers."
        return f"To decide: {_deciding(request, by, shared.again)}\n{_ADVICE[request.state]}"
    if request.state in (State.RUNNING, State.SUPERSEDED) or is_relayed(request):
        return ""  # another program has it in hand
    options = again(shared.db, app, request.owner)
    if request.origin.run:
        if request.receipt and not request.closing:
            return ""  # the run itself executed it, and so has moved on
        needs_code = "" if app or is_ours(request) else " --app MODULE:NAME"
        return f"To carry on: sayso resume {short(request.origin.run)}{options}{needs_code}"
    if request.state is State.APPROVED:
        if app or request.workspace:
            return f"To run it: sayso resume {request.short_id}{options}"
        return "It runs when the program that proposed it next executes it."
    return ""


def is_ours(request: Request) -> bool:
    """Whether one of the command line's own agents made it."""
    return any(agent in OWN_AGENTS for agent in request.origin.agents[:1])


def is_relayed(request: Request) -> bool:
    """Whether a hook or the MCP proxy made it. Their own process acts on the decision."""
    return "host" in request.context or "mcp_server" in request.context


def _deciding(request: Request, by: Principal, options: str) -> str:
    """A command with nothing after it, since not every shell takes a pasted comment."""
    command = f"sayso {'reconcile' if request.state is State.UNKNOWN else 'approve'} {request.short_id}{options}"
    if request.may_decide(by):
        return command
    return f"{command.partition(' --as ')[0]} --as NAME --role {shlex.quote(request.verdict.demands[0].roles[0])}"
