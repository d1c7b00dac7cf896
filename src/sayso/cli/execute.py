"""`sayso exec`: one shell command behind the gate. It is a run with no model, so it pauses and resumes like any."""

import asyncio
import re
import sys
from codecs import getincrementaldecoder
from collections.abc import Awaitable, Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from sayso import settings, terminal
from sayso.agent.holding import holding
from sayso.cli import usage
from sayso.cli.common import (
    EXEC,
    As,
    Db,
    ExitCode,
    Json,
    Roles,
    again,
    command_line,
    open_gate,
    principal,
    print_json,
    warn,
)
from sayso.cli.waiting import conclude
from sayso.cli.wiring import coding_tools, notices
from sayso.gate import Gate
from sayso.ledger.runs import Hold, Runs, new_id
from sayso.records import Origin, Principal, Receipt, Request, State
from sayso.records.errors import ApprovalPending, Closed, InvalidInput, Superseded
from sayso.records.runs import Run, RunState
from sayso.records.text import visible
from sayso.terminal import device
from sayso.workspace import exit_status


class _Echo:
    """A command's output: spelt out for a terminal, and byte for byte for a file or a program."""

    def __init__(self) -> None:
        self.was_used = False
        self.failure: OSError | None = None
        self._decoder = getincrementaldecoder("utf-8")("backslashreplace")

    def __call__(self, data: bytes) -> None:
        self.was_used = True
        try:
            if sys.stdout.isatty():
                print(visible(self._decoder.decode(data)), end="")
            else:
                sys.stdout.buffer.write(data)
            sys.stdout.flush()
        except OSError as error:  # which ends the command, and is ours to report once its receipt is kept
            self.failure = error
            raise


def execute(
    command: Annotated[
        list[str],
        usage.Argument(metavar="COMMAND...", help="Its words, or one quoted line of shell.", verbatim=True),
    ],
    real: Annotated[bool, usage.Option("--real", help="Ask for a real run, not a rehearsal.")] = False,
    timeout: Annotated[int | None, usage.Option(min=1, metavar="SECONDS", help="Default: 120.")] = None,
    json: Json = False,
    db: Db = None,
    as_: As = None,
    roles: Roles = None,
) -> None:
    """Gate one shell command: rehearse it, ask, and keep what undo needs. Exits with 1 if the command fails."""
    root, by = settings.workspace(), principal(as_, roles)
    line = command_line(command)
    folder = Path.cwd().resolve().relative_to(root)
    options = {"cwd": folder.parts and str(folder), "real": real, "timeout": timeout}
    arguments = {"command": line} | {name: value for name, value in options.items() if value}
    run = Run(id=(id := new_id()), conversation=id, owner=by, agent=EXEC, version="1", workspace=str(root), task=line)
    try:
        stored = msgspec.json.encode(arguments).decode()
    except UnicodeEncodeError:
        raise InvalidInput("The command is not valid UTF-8. Nothing ran.") from None
    proceed(run, by, json, db, first=stored)


def proceed(run: Run, by: Principal, json: bool, db: str | None, *, first: str | None = None) -> None:
    """Take the run as far as it can go now. `first` holds the arguments of one that is not stored yet."""
    root, echo = Path(run.workspace or "."), _Echo()
    with open_gate(db, workspace=root) as gate, coding_tools(gate, root, None if json else echo) as workspace:
        runs, lease = Runs(gate.ledger.db), gate.limits.lease_seconds
        hold = runs.create(run, [(run.id, first)], lease=lease) if first else runs.take(run, lease=lease)
        asks = terminal.interactive() and not json
        steps = _see_through(gate, hold, notices(gate, workspace) if first else iter(()), asks=asks)
        run = device.run(device.interruptible(_record(gate, hold, steps)))
    if echo.failure:
        raise echo.failure
    if run.state is RunState.DONE:
        report(run, json, echoed=echo.was_used)
    else:
        conclude(run, json, again(db, None, by), answered=True)


def report(run: Run, json: bool, *, echoed: bool = False) -> None:
    """Print a finished command's output unless it was `echoed`, and apart from it what sayso has to add."""
    status = exit_status(run.answer)
    headline, _, output = (run.answer or "").partition("\n")
    if json:
        print_json(run.document() | {"status": status})
    elif not echoed:
        output, *notes = f"\n{output}".split("\n[sayso] ")
        if output[1:]:
            _Echo()(f"{output[1:]}\n".encode())
        if re.search(r"^\[[\d,]+ bytes left out]$", output, re.MULTILINE):
            notes.append("The middle of this stored output is left out. A run with --real prints all of it.")
        for note in notes:
            warn(note.replace("call it again with real=true", "run it again with --real"))
    if status:
        warn(f"The command ended with {headline}.")
        raise usage.Exit(ExitCode.ERROR)


async def _record(gate: Gate, hold: Hold, steps: Awaitable[Receipt | Request]) -> Run:
    """Release the run in the state that its steps end in."""
    async with holding(gate, hold):
        try:
            ending = await steps
        except (Closed, InvalidInput) as refusal:
            run = hold.release(RunState.STOPPED, error=str(refusal))
            if isinstance(refusal, InvalidInput):
                raise
            return run
        except (asyncio.CancelledError, device.Interrupted):
            request = gate.find(_key(hold.run), by=hold.run.owner)
            if request and request.state in (State.PENDING, State.APPROVED):
                gate.cancel(request.id, by=hold.run.owner)
            hold.release(RunState.CANCELLED)
            raise
        if isinstance(ending, Request):
            return hold.release(RunState.PAUSED, waiting=[ending])
        if ending.state is State.SUCCEEDED:
            return hold.release(RunState.DONE, answer=str(ending.result))
        return hold.release(RunState.STOPPED, error=ending.error)


async def _see_through(gate: Gate, hold: Hold, untold: Iterator[str], *, asks: bool) -> Receipt | Request:
    """The command's receipt, or the request at which it waits for a person."""
    run, by = hold.run, hold.run.owner
    while True:
        try:
            if request := gate.find(_key(run), by=by):
                receipt = await gate.aio.execute(request.id, by=by)
            else:
                arguments = hold.runs.entries(run.id)[0][1]
                origin = Origin((EXEC,), run.id)  # no conversation: "approve all" would end with this process
                receipt = await gate.aio.call("execute_command", arguments, owner=by, key=_key(run), origin=origin)
        except Superseded:
            continue
        except ApprovalPending as waiting:
            request = waiting.request
            for notice in untold:
                warn(notice)
            if asks:
                from sayso.terminal.dialog import Dialog

                request = await Dialog(device.Terminal(), gate, request, by).run()
            request = await gate.aio.rehearse(request.id, by=by)
            if request.state is State.PENDING:
                return request
        else:
            return gate.get(receipt.id, by=by) if receipt.id and receipt.state is State.UNKNOWN else receipt


def _key(run: Run) -> str:
    return f"exec:{run.id}"
