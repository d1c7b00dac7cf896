"""Undo at a terminal: a request like any other, so the box shows what it will restore."""

from sayso.gate import Gate
from sayso.records import Origin, Principal, State
from sayso.records.errors import Superseded
from sayso.terminal.device import Terminal, interruptible
from sayso.terminal.dialog import Dialog
from sayso.terminal.words import as_text, one_line
from sayso.workspace import Workspace


async def undo(
    terminal: Terminal, gate: Gate, workspace: Workspace, by: Principal, which: str, conversation: str | None
) -> None:
    """Offer to take back the turn numbered `which`, or the last. Left unanswered, the offer is withdrawn."""
    arguments = {"turn": workspace.undo.find(which).id}
    request = await gate.aio.propose("undo", arguments, owner=by, origin=Origin(conversation=conversation))
    try:
        while (request := await Dialog(terminal, gate, request, by).run()).state is State.APPROVED:
            try:
                receipt = await interruptible(gate.aio.execute(request.id, by=by))
            except Superseded:  # the files changed while the box was open
                continue
            terminal.console.print(
                one_line(receipt.error or as_text(receipt.result)), style="red" if receipt.error else ""
            )
            return
        if request.state is State.DENIED:
            terminal.say(one_line(request.outcome), "red")
    finally:
        if (left := gate.get(request.id, by=by)).state is State.PENDING:
            gate.cancel(left.id, by=by)
