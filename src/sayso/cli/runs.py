"""`sayso run` and `sayso resume`: one task, which asks at a terminal and pauses anywhere else."""

import shlex
import sys
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from sayso import settings, terminal
from sayso.agent import Agent, models
from sayso.agent.takeover import wait_for_holder
from sayso.cli import coding, execute, usage
from sayso.cli.common import DEMO, EXEC, OWN_AGENTS, ExitCode, Model, Shared, load_app, open_gate, print_json, say, warn
from sayso.cli.waiting import conclude, is_relayed
from sayso.cli.wiring import equipped, find
from sayso.cli.wrapped import attend
from sayso.gate import Gate
from sayso.ledger.runs import Runs
from sayso.records import Principal, Request, State
from sayso.records.errors import InvalidInput, SetupError, Unavailable
from sayso.records.runs import Run, RunState
from sayso.terminal import device
from sayso.terminal.screen import RunScreen
from sayso.terminal.words import as_text

if TYPE_CHECKING:
    from sayso.adapters.frameworks import Wrapped

_Turn = Callable[["Agent | Wrapped", RunScreen], Awaitable[Run]]


class Mode(StrEnum):
    REACT = "react"
    PLAN = "plan"
    TEAM = "team"


def run(
    task: Annotated[list[str], usage.Argument(metavar="TASK", help="What to do; - reads it from standard input.")],
    mode: Annotated[Mode, usage.Option(help="Step by step, by a plan that you accept, or as a team.")] = Mode.REACT,
    model: Model = None,
    *,
    shared: Shared,
) -> None:
    """Give the agent one task. With no terminal, or with --json, it pauses at a request and exits with 3."""
    text = (sys.stdin.buffer.read().decode("utf-8-sig", "replace") if task == ["-"] else " ".join(task)).strip()
    if not text:
        raise usage.BadParameter("The task is empty.")

    def start(agent: "Agent | Wrapped", screen: RunScreen) -> Awaitable[Run]:
        if isinstance(agent, Agent):
            return agent.start(text, owner=shared.by, mode=mode.value, screen=screen)
        if mode is not Mode.REACT:
            raise usage.BadParameter("A framework's agent has no --mode.")
        return attend(agent, screen, agent.start(text, owner=shared.by))

    _work(start, settings.workspace(), model, shared)


def resume(
    id: Annotated[
        str | None, usage.Argument(metavar="[RUN]", help="A run, or one of its requests. Default: your latest.")
    ] = None,
    accept_version: Annotated[
        bool, usage.Option("--accept-version", help="Go on although the agent's version has changed.")
    ] = False,
    model: Model = None,
    *,
    shared: Shared,
) -> None:
    """Carry on a run from where it paused, in its own workspace, without asking the model again."""
    by = shared.by
    with shared.ledger() as gate:
        found = _latest(gate, by) if id is None else find(gate, id, by)
        if isinstance(found, Request) and found.origin.run:
            found = Runs(gate.ledger.db).get(found.origin.run, by=by)
        if isinstance(found, Run):
            found = wait_for_holder(gate, found, warn)
    if isinstance(found, Request):
        _execute_alone(found, shared)
    elif found.state is RunState.DONE and found.agent == EXEC:
        execute.report(found, shared.json)
    elif found.state.final:
        conclude(found, shared.json, shared.again, answered=False)
    elif shared.app is None and found.agent == EXEC:
        execute.proceed(found, by, shared.json, shared.db)
    elif shared.app is None and found.agent not in OWN_AGENTS:
        raise SetupError(f"Run {found.short_id} needs the code of its agent, {found.agent}: add --app MODULE:NAME.")
    else:
        run_id, is_demo = found.id, shared.app is None and found.agent == DEMO

        def carry_on(agent: "Agent | Wrapped", screen: RunScreen) -> Awaitable[Run]:
            if isinstance(agent, Agent):
                return agent.resume(run_id, by=by, accept_version=accept_version, screen=screen)
            return attend(agent, screen, agent.resume(run_id, by=by, accept_version=accept_version))

        _work(carry_on, Path(found.workspace or "."), model, shared, is_demo=is_demo)


def _latest(gate: Gate, by: Principal) -> Run:
    """This workspace's last unfinished run, or else the last one anywhere."""
    runs = Runs(gate.ledger.db)
    for place in (str(settings.workspace()), None):
        for latest in runs.latest(by=by, workspace=place, unfinished=True, limit=1):
            if place is None and latest.workspace:
                warn(f"Resuming run {latest.short_id} in {latest.workspace}.")
            return latest
    raise Unavailable(f"{by.name} has no unfinished run in {gate.ledger.db.name}.")


def _work(turn: _Turn, root: Path, model: str | None, shared: Shared, *, is_demo: bool = False) -> None:
    """Take one turn with the application's agent, or else with the coding agent in `root`."""
    by, json, app = shared.by, shared.json, shared.app
    speaks = sys.stdout.isatty() and not json  # or else the answer is printed once, at the end

    async def follow(gate: Gate, agent: "Agent | Wrapped") -> Run:
        screen = RunScreen(device.Terminal(), gate, by, asks=terminal.interactive() and not json, speaks=speaks)
        return await screen.follow(turn(agent, screen))

    async def work(gate: Gate) -> Run:
        if app is not None:
            return await follow(gate, _app_agent(app, model))
        if is_demo:
            from sayso.cli.demo import demo_agent
        made = demo_agent(gate, root) if is_demo else coding.coding_agent(gate, root, models.load(model))
        async with made as coder:
            for notice in coder.notices:
                warn(notice)
            return await follow(gate, coder.agent)

    aside = redirect_stdout(sys.stderr) if json else nullcontext()  # progress, and whatever a tool prints
    with aside, open_gate(shared.db, app=app, workspace=root) as gate:
        ended = device.run(work(gate))
    conclude(ended, json, shared.again, answered=speaks, model=f" --model {shlex.quote(model)}" if model else "")
    if is_demo and not json and ended.state is RunState.DONE:
        say(f"To take it all back: cd {shlex.quote(str(root))} && sayso undo")


def _app_agent(app: str, model: str | None) -> "Agent | Wrapped":
    from sayso.adapters.frameworks import Wrapped

    agent: object = load_app(app)
    if not isinstance(agent, Agent | Wrapped):
        raise InvalidInput(f"{app} is not an agent. To run a task, name the application's Agent, or what `wrap` gave.")
    if model:
        if isinstance(agent, Wrapped):
            raise usage.BadParameter("A framework's agent brings its own model, so leave out --model.")
        agent.model = models.load(model)
    return agent


def _execute_alone(request: Request, shared: Shared) -> None:
    """Execute a request that belongs to no run, such as an undo that had to wait."""
    if shared.app is None and (is_relayed(request) or not request.workspace):
        raise SetupError(f"Request {request.short_id} is executed by the program that proposed it, or with --app.")
    with equipped(request, shared.db, shared.app) as gate:
        request = gate.latest(request.id, by=shared.by)
        if request.state is State.PENDING and terminal.interactive() and not shared.json:
            request = terminal.ask(gate, request, shared.by)
        receipt = gate.execute(request.id, by=shared.by)
        request = gate.get(request.id, by=shared.by)
    if shared.json:
        print_json(request.document())
    else:
        say(as_text(receipt.result) if receipt.state is State.SUCCEEDED else request.outcome)
    if receipt.state is not State.SUCCEEDED:
        raise usage.Exit(ExitCode.WAITING if receipt.state is State.UNKNOWN else ExitCode.ERROR)
