"""`sayso watch`: a terminal that decides for agents which run elsewhere."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress

from sayso import terminal
from sayso.cli.common import App, As, Db, Roles, open_ledger, principal
from sayso.cli.wiring import equipped
from sayso.gate import Gate
from sayso.records import Principal, Request
from sayso.records.errors import SetupError
from sayso.terminal.device import Interrupted, Terminal, interruptible
from sayso.terminal.dialog import Dialog
from sayso.terminal.words import one_line


def watch(db: Db = None, app: App = None, as_: As = None, roles: Roles = None) -> None:
    """Show each request that you can decide as it arrives, one box at a time, until Ctrl-C."""
    if not terminal.interactive():
        raise SetupError("`sayso watch` needs a terminal. In a script, use `sayso pending --json`.")
    with open_ledger(db, app) as gate, suppress(Interrupted):
        asyncio.run(interruptible(_watch(gate, principal(as_, roles), db, app)))


async def _watch(gate: Gate, by: Principal, db: str | None, app: str | None) -> None:
    screen = Terminal()
    screen.say(one_line(f"Watching {gate.ledger.db.name} for {by.name}. Ctrl-C ends it."), "dim")
    seen: set[str] = set()
    async for request in _arrivals(gate, by, seen):
        with ExitStack() as stack:
            deciding = gate
            if app is None:
                with suppress(SetupError):  # a broken policy stands in the way of an edit, not of a decision
                    deciding = stack.enter_context(equipped(request, db))
            seen.add((await Dialog(screen, deciding, request, by, executes=False).run()).id)
        screen.say("")


async def _arrivals(gate: Gate, by: Principal, seen: set[str]) -> AsyncIterator[Request]:
    async for _ in gate.aio.changes():
        waiting = await gate.aio.pending(by=by)
        seen &= {request.id for request in waiting}
        for request in waiting:
            if request.id not in seen and request.may_decide(by) and by.name not in request.approved_by:
                seen.add(request.id)
                yield request
