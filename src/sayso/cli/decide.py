"""Commands that decide: approve, reject, skip, edit, cancel and reconcile. None of them runs a tool."""

from contextlib import suppress
from enum import StrEnum
from typing import Annotated, Any

from sayso import terminal
from sayso.cli import usage
from sayso.cli.common import ExitCode, Id, PolicyFile, Shared, print_json, say
from sayso.cli.waiting import next_step
from sayso.gate import Gate
from sayso.records import Principal, Request, State
from sayso.records.errors import InvalidInput, StillRehearsing
from sayso.settings import Limits
from sayso.terminal.fields import parse_field
from sayso.terminal.words import gist

Reason = Annotated[str, usage.Option("--reason", "-r", metavar="TEXT", help="Why: for the agent and the audit.")]


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    RETRY = "retry"


def approve(id: Id, *, shared: Shared) -> None:
    """Let a request run, once. It runs when its run is resumed, or by the program that waits for it."""
    with shared.ledger() as gate:
        try:
            request = gate.approve(gate.resolve(id, by=shared.by), by=shared.by)
        except StillRehearsing as early:
            raise StillRehearsing(f"{early} `sayso show {id}` waits for them.", early.request) from None
    _report(request, shared)


def reject(id: Id, reason: Reason = "", *, shared: Shared) -> None:
    """Refuse a request. The agent hears the reason, and the later calls of its turn are held back."""
    with shared.ledger() as gate:
        _report(gate.reject(gate.resolve(id, by=shared.by), by=shared.by, reason=reason), shared)


def skip(id: Id, *, shared: Shared) -> None:
    """Drop just this call, and let the task go on."""
    with shared.ledger() as gate:
        _report(gate.skip(gate.resolve(id, by=shared.by), by=shared.by), shared)


def cancel(
    id: Annotated[str, usage.Argument(metavar="ID", help="A request's or a run's id, or its first characters.")],
    reason: Reason = "",
    *,
    shared: Shared,
) -> None:
    """Withdraw a request that has not started, or end a run with all its requests."""
    from sayso.cli.wiring import cancel_run, find

    with shared.ledger() as gate:
        found = find(gate, id, shared.by)
        if isinstance(found, Request):
            _report(gate.cancel(found.id, by=shared.by, reason=reason), shared)
            return
        run = cancel_run(gate, found)
    if shared.json:
        print_json(run.document())
    else:
        say(f"Run {run.short_id} is {run.state}.")


def edit(
    id: Id,
    changes: Annotated[
        list[str] | None, usage.Argument(metavar="[FIELD=VALUE]...", help="New values. The other fields stay.")
    ] = None,
    arguments: Annotated[str | None, usage.Option(metavar="JSON", help="All the new arguments, as an object.")] = None,
    policy: PolicyFile = None,
    *,
    shared: Shared,
) -> None:
    """Replace a request with a changed one, which meets the policy again and waits. With no changes: $EDITOR."""
    from sayso.cli.wiring import equipped

    if changes and arguments is not None:
        raise usage.BadParameter("Give FIELD=VALUE or --arguments, not both.")
    old = _get(id, shared)
    with equipped(old, shared.db, shared.app, policy) as gate:
        given = _changed(old, changes, gate.limits) if changes else arguments
        request = _from_editor(gate, old, shared.by) if given is None else gate.edit(old.id, given, by=shared.by)
        request = gate.rehearse(request.id, by=request.owner)
    if shared.json:
        print_json(request.document())
        return
    terminal.show(request)
    say(f"Request {request.short_id} takes the place of {old.short_id}.\n{next_step(request, shared)}")


def reconcile(
    id: Id,
    outcome: Annotated[
        Outcome | None, usage.Option(help="What you found out. Left out, the tool's reconciler is asked.")
    ] = None,
    result: Annotated[str | None, usage.Option(metavar="TEXT", help="The result, if it succeeded.")] = None,
    reason: Reason = "",
    *,
    shared: Shared,
) -> None:
    """Settle an unknown outcome: it succeeded, it failed with nothing done, or it may be tried again."""
    from sayso.cli.wiring import equipped

    request = _get(id, shared)
    with shared.ledger() if outcome else equipped(request, shared.db, shared.app) as gate:
        finding: Any = outcome and outcome.value
        request = gate.reconcile(request.id, by=shared.by, outcome=finding, result=result, reason=reason)
    _report(request, shared)
    if request.state is State.UNKNOWN:
        raise usage.Exit(ExitCode.WAITING)


def _get(id: str, shared: Shared) -> Request:
    with shared.ledger() as gate:
        return gate.get(gate.resolve(id, by=shared.by), by=shared.by)


def _report(request: Request, shared: Shared) -> None:
    if shared.json:
        print_json(request.document())
        return
    say(f"{request.outcome}\n  {request.tool} {gist(request.arguments)}")
    if step := next_step(request, shared):
        say(step)


def _changed(request: Request, changes: list[str], limits: Limits) -> dict[str, Any]:
    arguments, changed = request.arguments, {}
    for change in changes:
        name, equals, text = change.partition("=")
        if not equals:
            raise usage.BadParameter(f"A change is FIELD=VALUE, not {change!r}.")
        if name not in arguments:
            raise InvalidInput(f"There is no field {name!r}. Nothing changed. The fields are: {', '.join(arguments)}.")
        if name in changed:
            raise InvalidInput(f"The field {name!r} is given twice. Nothing changed.")
        changed[name] = parse_field(name, text, arguments[name], limits)
    return arguments | changed


def _from_editor(gate: Gate, request: Request, by: Principal) -> Request:
    from sayso.terminal import device
    from sayso.terminal.editing import Editing

    if not terminal.interactive():
        raise usage.BadParameter("With no terminal for an editor, give FIELD=VALUE or --arguments.")
    if request.state in (State.PENDING, State.APPROVED):
        with suppress(EOFError):
            if edited := device.run(Editing(device.Terminal(), gate, request, by).all_fields()):
                return edited
    raise InvalidInput(f"Nothing changed. {request.outcome}")
