"""`sayso undo`: show what taking back a turn would restore, then restore it."""

from typing import Annotated

from sayso import settings, terminal
from sayso.cli import usage
from sayso.cli.common import As, Db, ExitCode, Json, Roles, again, open_gate, principal, print_json, say, warn
from sayso.cli.waiting import announce
from sayso.cli.wiring import coding_tools
from sayso.records import State


def undo(
    which: Annotated[str, usage.Argument(metavar="[list | N]", help="List the turns, or pick one by number.")] = "",
    yes: Annotated[bool, usage.Option("--yes", "-y", help="Do not ask. Later changes still stay.")] = False,
    overwrite: Annotated[bool, usage.Option("--overwrite", help="Also restore files that changed later.")] = False,
    json: Json = False,
    db: Db = None,
    as_: As = None,
    roles: Roles = None,
) -> None:
    """Take back the last turn that changed this workspace. An undo is a turn too, so a second one redoes."""
    root, by = settings.workspace(), principal(as_, roles)
    with open_gate(db, workspace=root) as gate, coding_tools(gate, root) as workspace:
        if which == "list":
            print_json(workspace.undo.list()) if json else say(workspace.undo.listing())
            return
        request = gate.propose("undo", {"turn": workspace.undo.find(which).id, "overwrite": overwrite}, owner=by)
        asks = terminal.interactive() and not (yes or json)
        if request.state is State.PENDING and asks:
            request = terminal.ask(gate, request, by)
        elif request.state is State.PENDING and yes:
            if not json:
                terminal.show(request)
            request = gate.approve(request.id, by=by)
        if request.state is State.PENDING:
            options = again(db, None, by)
            resume = f"sayso resume {request.short_id}{options}"
            print_json(request.document()) if json else announce([request], resume, options, boxes=not asks)
            raise usage.Exit(ExitCode.WAITING)
        receipt = gate.execute(request.id, by=by)
        if json:
            print_json(gate.get(request.id, by=by).document())
        elif receipt.state is State.SUCCEEDED:
            say(receipt.result)
        if receipt.state is not State.SUCCEEDED:
            warn(receipt.error)
            raise usage.Exit(ExitCode.ERROR)
