"""Commands that decide: approve, reject, skip, edit, cancel and reconcile. None of them runs a tool."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from sayso import terminal
from sayso.cli import usage
from sayso.cli.common import (
    App,
    As,
    Db,
    ExitCode,
    Id,
    Json,
    PolicyFile,
    Roles,
    open_ledger,
    principal,
    print_json,
    say,
)
from sayso.cli.waiting import next_step
from sayso.records import Principal, Request, State
from sayso.records.errors import InvalidInput, StillRehearsing
from sayso.terminal.words import gist, parse_field

if TYPE_CHECKING:
    pass

Reason = Annotated[str, usage.Option("--reason", "-r", metavar="TEXT", help="Why: for the agent and the audit.")]


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    RETRY = "retry"


def approve(id: Id, json: Json = False, db: Db = None, app: App = None, as_: As = None, roles: Roles = None) -> None:
    """Let a request run, once. It runs when its run is resumed, or by the program that waits for it."""
    by = principal(as_, roles)
    with open_ledger(db, app) as gate:
        try:
            request = gate.approve(gate.resolve(id, by=by), by=by)
        except StillRehearsing as early:
            raise StillRehearsing(f"{early} `sayso show {id}` waits for them.", early.request) from None
    _report(request, by, json, db, app)


def reject(
    id: Id, reason: Reason = "", json: Json = False, db: Db = None, app: App = None, as_: As = None, roles: Roles = None
) -> None:
    """Refuse a request. The agent hears the reason, and the later calls of its turn are held back."""
    by = principal(as_, roles)
    with open_ledger(db, app) as gate:
        _report(gate.reject(gate.resolve(id, by=by), by=by, reason=reason), by, json, db, app)


def skip(id: Id, json: Json = False, db: Db = None, app: App = None, as_: As = None, roles: Roles = None) -> None:
    """Drop just this call, and let the task go on."""
    by = principal(as_, roles)
    with open_ledger(db, app) as gate:
        _report(gate.skip(gate.resolve(id, by=by), by=by), by, json, db, app)


def cancel(
    id: Annotated[str, usage.Argument(metavar="ID", help="A request's or a run's id, or its first characters.")],
    reason: Reason = "",
    json: Json = False,
    db: Db = None,
    app: App = None,
    as_: As = None,
    roles: Roles = None,
) -> None:
    """Withdraw a request that has not started, or end a run with all its requests."""
    from sayso.cli.wiring import cancel_run, find

    by = principal(as_, roles)
    with open_ledger(db, app) as gate:
        found = find(gate, id, by)
        if isinstance(found, Request):
            _report(gate.cancel(found.id, by=by, reason=reason), by, json, db, app)
            return
        run = cancel_run(gate, found)
    if json:
        print_json(run.document())
    else:
        say(f"Run {run.short_id} is {run.state}.")


def edit(
    id: Id,
    changes: Annotated[
        list[str] | None, usage.Argument(metavar="[FIELD=VALUE]...", help="New values. The other fields stay.")
    ] = None,
    arguments: Annotated[str | None, usage.Option(metavar="JSON", help="All the new arguments, as an object.")] = None,
    json: Json = False,
    db: Db = None,
    policy: PolicyFile = None,
    app: App = None,
    as_: As = None,
    roles: Roles = None,
) -> None:
    """Replace a request with a changed one, which meets the policy again and waits. With no changes: $EDITOR."""
    from sayso.cli.wiring import equipped

    if changes and arguments is not None:
        raise usage.BadParameter("Give FIELD=VALUE or --arguments, not both.")
    by = principal(as_, roles)
    old = _get(id, by, db, app)
    given = arguments if arguments is not None else _changed(old, changes) if changes else _from_editor(old)
    with equipped(old, db, app, policy) as gate:
        request = gate.edit(old.id, given, by=by)
        request = gate.rehearse(request.id, by=request.owner)
    if json:
        print_json(request.document())
        return
    terminal.show(request)
    say(f"Request {request.short_id} takes the place of {old.short_id}.\n{next_step(request, by, db, app)}")


def reconcile(
    id: Id,
    outcome: Annotated[
        Outcome | None, usage.Option(help="What you found out. Left out, the tool's reconciler is asked.")
    ] = None,
    result: Annotated[str | None, usage.Option(metavar="TEXT", help="The result, if it succeeded.")] = None,
    reason: Reason = "",
    json: Json = False,
    db: Db = None,
    app: App = None,
    as_: As = None,
    roles: Roles = None,
) -> None:
    """Settle an unknown outcome: it succeeded, it failed with nothing done, or it may be tried again."""
    from sayso.cli.wiring import equipped

    by = principal(as_, roles)
    request = _get(id, by, db, app)
    with open_ledger(db, app) if outcome else equipped(request, db, app) as gate:
        finding: Any = outcome and outcome.value
        request = gate.reconcile(request.id, by=by, outcome=finding, result=result, reason=reason)
    _report(request, by, json, db, app)
    if request.state is State.UNKNOWN:
        raise usage.Exit(ExitCode.WAITING)


def _get(id: str, by: Principal, db: str | None, app: str | None) -> Request:
    with open_ledger(db, app) as gate:
        return gate.get(gate.resolve(id, by=by), by=by)


def _report(request: Request, by: Principal, json: bool, db: str | None, app: str | None) -> None:
    if json:
        print_json(request.document())
        return
    say(f"{request.outcome}\n  {request.tool} {gist(request.arguments)}")
    if step := next_step(request, by, db, app):
        say(step)


def _changed(request: Request, changes: list[str]) -> dict[str, Any]:
    arguments = dict(request.arguments)
    for change in changes:
        name, equals, text = change.partition("=")
        if not equals:
            raise usage.BadParameter(f"A change is FIELD=VALUE, not {change!r}.")
        if name not in arguments:
            raise InvalidInput(f"There is no field {name!r}. Nothing changed. The fields are: {', '.join(arguments)}.")
        arguments[name] = parse_field(name, text, arguments[name])
    return arguments


def _from_editor(request: Request) -> str:
    import asyncio

    from sayso.terminal.device import Terminal
    from sayso.terminal.editing import edit_all

    if not terminal.interactive():
        raise usage.BadParameter("With no terminal for an editor, give FIELD=VALUE or --arguments.")
    if (edited := asyncio.run(edit_all(Terminal(), request))) is None:
        raise InvalidInput(f"Nothing changed. {request.outcome}")
    return edited
