"""The agent: a model and some of a gate's tools, with runs that pause at a request and resume in any process."""

import asyncio
import re
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, get_args

from sayso.agent import briefing, compaction, endings, logs, models, modes, plans, starts
from sayso.agent.calls import Calls
from sayso.agent.events import Screen
from sayso.agent.journal import Journal
from sayso.agent.loop import Role
from sayso.agent.memory import REMEMBER, Memory, remember_tool
from sayso.agent.own_tools import OwnTool, install
from sayso.agent.proceed import proceed
from sayso.agent.transcript import Transcript
from sayso.agent.worker import Worker
from sayso.gate import Gate
from sayso.ledger.runs import Entry, Hold, Runs, new_id
from sayso.records import Principal
from sayso.records.errors import InProgress, InvalidInput, SetupError, Unavailable
from sayso.records.runs import Run, RunState


class Agent:
    def __init__(
        self,
        model: models.Model | str,
        gate: Gate,
        *,
        name: str = "agent",
        description: str = "",
        instructions: str = "",
        version: str = "1",
        tools: Collection[str] | None = None,
        agents: Sequence["Agent"] = (),
        workspace: str | Path | None = None,
    ) -> None:
        """`tools` names those of the gate that the model is offered: by default all.

        Each of `agents` is offered as a tool too, under its name and `description`, and has no tool that this one
        lacks. Change `version` when paused runs must not simply go on. A `workspace` adds its AGENTS.md and memory.
        """
        self.model = models.load(model) if isinstance(model, str) else model
        self.gate, self.name, self.description = gate, name, description
        self.instructions = instructions
        self.tools = None if tools is None else (tools,) if isinstance(tools, str) else tuple(tools)
        self.agents = tuple(agents)
        changed = ", ".join(f"{agent.name} {agent.version}" for agent in self.agents if agent.version != "1")
        self.version: str = f"{version} ({changed})" if changed else str(version)  # a run holds its children's work too
        self.workspace = None if workspace is None else str(Path(workspace).resolve())
        self.memory = None if self.workspace is None else Memory(gate, self.workspace)
        self._notes = "" if self.workspace is None else briefing.project_notes(Path(self.workspace))
        self._children()  # a wrong setup fails now
        install(gate, plans.RUN_PLAN.name, plans.acceptance_tool)  # now, so that any process can amend a plan
        if self.memory:
            install(gate, REMEMBER, partial(remember_tool, gate))

    async def start(
        self,
        task: str,
        *,
        owner: Principal,
        context: dict[str, Any] | None = None,
        conversation: str | None = None,
        mode: modes.Mode = "react",
        screen: Screen | None = None,
    ) -> Run:
        """Work on a task until it is done, or waits for a person whom `screen` cannot ask.

        A provider's error gives a `failed` run, which can be resumed. Cancelling the caller cancels the run.
        """
        if mode not in get_args(modes.Mode):
            raise InvalidInput(f"The mode is one of {', '.join(get_args(modes.Mode))}; not {mode!r}.")
        id, role = new_id(), self._role()
        run = Run(
            id=id,
            owner=owner,
            agent=self.name,
            version=self.version,
            conversation=id if conversation is None else conversation,
            workspace=self.workspace,
            task=task,
            mode=mode,
            context=context or {},
        )
        try:
            begun = await self.gate.aio.run(starts.begin, self.gate, run, self.memory)
            return await proceed(self.gate, role, *begun, screen=screen)
        except asyncio.CancelledError:  # perhaps while the run was being stored or released
            with suppress(Unavailable):
                await self.cancel(id, by=owner)
            raise

    async def resume(
        self, run_id: str, *, by: Principal, accept_version: bool = False, screen: Screen | None = None
    ) -> Run:
        """Carry on from the call where a run stopped. Only its owner may. A run that has ended is returned as it is.

        Raises `InProgress` while another worker holds it, and `Conflict` if another version of the agent started it.
        """
        role = self._role()
        try:
            taken = await self.gate.aio.run(self._take, run_id, by, accept_version)
            return taken if isinstance(taken, Run) else await proceed(self.gate, role, *taken, screen=screen)
        except asyncio.CancelledError:
            with suppress(Unavailable):
                await self.cancel(run_id, by=by)
            raise

    async def get(self, run_id: str, *, by: Principal) -> Run:
        """One of `by`'s runs as it stands, by its id or a unique prefix."""
        return await self.gate.aio.run(lambda: Calls(self.gate, self._runs.get(run_id, by=by)).with_pending())

    async def cancel(self, run_id: str, *, by: Principal) -> Run:
        """End a run with all its agents and open requests. A call that has started is not undone."""

        def cancel() -> Run:
            run = self._runs.get(run_id, by=by)
            try:
                hold = self._runs.take(run, lease=self.gate.limits.lease_seconds, force=True)
            except InProgress:  # it has ended
                return Calls(self.gate, self._runs.get(run_id, by=by)).with_pending()
            return endings.end(self.gate, Journal(hold), RunState.CANCELLED, endings.CANCELLED)

        return await self.gate.aio.run(cancel)

    async def compact(self, conversation: str, *, by: Principal) -> int:
        """Summarise a conversation now, but for a turn that still waits. Gives the number of messages replaced."""
        log, unsaved = logs.conversation_log(conversation, by), deque[Entry]()
        stored = await self.gate.aio.run(lambda: self._runs.entries(log))
        unfinished = await self.gate.aio.run(lambda: self._runs.unfinished(conversation, by=by))
        waiting = unfinished[-1].id if unfinished else ""  # whose task is kept
        transcript = await self.gate.aio.run(lambda: Transcript(log, waiting, logs.unpacked(stored), unsaved))
        if cut := compaction.turn_start(transcript, len(transcript.messages)):
            await compaction.compact(transcript, self.model, cut)
            if not await self.gate.aio.run(self._runs.append_at, len(stored), stored[-1][0], unsaved[0]):
                raise InProgress("The conversation went on while it was being summarised, so it stays as it was.")
        return cut

    def worker(self, on_finish: Callable[[Run], object] | None = None) -> Worker:
        """For `async with`: resumes this agent's runs as soon as they are decided. Leaving finishes the calls in hand.

        `on_finish(run)`, sync or async, gets each run that ends or fails in this worker.
        """

        async def carry_on(hold: Hold, stopping: asyncio.Event) -> Run:
            return await proceed(self.gate, self._role(), Journal(hold), None, stopping=stopping)

        self._role()  # a wrong setup fails now, and not at the first decision
        return Worker(self.gate, self.name, self.version, carry_on, workspace=self.workspace, on_finish=on_finish)

    @property
    def _runs(self) -> Runs:
        return Runs(self.gate.ledger.db)

    def _children(self) -> dict[str, "Agent"]:
        """By their names as tools, which hold only the characters that every provider takes."""
        children: dict[str, Agent] = {}
        for agent in self.agents:
            if agent.gate is not self.gate:
                raise SetupError(f"The agent {agent.name} must use the same gate as {self.name}, which calls it.")
            name = re.sub(r"[^A-Za-z0-9_-]", "_", agent.name)[:64]
            if not name or name in children or name in self.gate.tools:
                raise SetupError(f"As a tool, the agent {agent.name!r} needs a name of its own: {name!r} is taken.")
            children[name] = agent
        return children

    def _role(self, allowed: Collection[str] | None = None) -> Role:
        """`allowed` are the tools of the agent that calls this one."""
        known = self.gate.tools
        if missing := set(self.tools or ()) - known.keys():
            raise SetupError(f"The agent {self.name} lists the tool {min(missing)!r}, which its gate does not have.")
        listed = known if self.tools is None else self.tools
        names = [name for name in listed if known[name].body and not isinstance(known[name], OwnTool)]
        names += [REMEMBER] if self.memory else []
        tools = {name: known[name] for name in names if allowed is None or name in allowed}
        delegates = {}
        for name, agent in self._children().items():
            # A fact is saved to the run's workspace, where a child of another would never recall it.
            rights = tools.keys() - ({REMEMBER} if agent.workspace != self.workspace else set())
            description = agent.description or f"Hand a task to the agent {agent.name}, and get its answer."
            delegates[name] = modes.sub_agent(name, description, partial(agent._role, rights))
        instructions = f"{self.instructions}\n\n{self._notes}".strip()
        return Role(self.name, self.model, instructions, tools, delegates, self.memory)

    def _take(self, run_id: str, by: Principal, accept_version: bool) -> tuple[Journal, Transcript] | Run:
        taken = starts.take(
            self.gate, run_id, by, self.name, self.version, self.workspace, accept_version=accept_version
        )
        if isinstance(taken, Run):
            return Calls(self.gate, taken).with_pending()
        journal = Journal(taken)
        return journal, journal.open()
