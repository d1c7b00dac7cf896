"""What a line of the chat does: a task for the agent, a slash command, or the user's own shell command."""

import asyncio
import os
import secrets
import subprocess
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from difflib import get_close_matches
from typing import Literal

from rich.table import Table
from rich.text import Text

from sayso.agent import models
from sayso.agent.takeover import wait_for_holder
from sayso.gate import Gate, callers
from sayso.ledger.runs import Runs, check_agent
from sayso.records import Principal, State
from sayso.records.errors import InvalidInput, SaysoError, Stopped, Unavailable
from sayso.records.runs import Run, RunState
from sayso.records.text import count, visible
from sayso.terminal.chat import HELP
from sayso.terminal.coder import Coder
from sayso.terminal.device import Interrupted, Terminal, interruptible
from sayso.terminal.screen import RunScreen
from sayso.terminal.tables import event_row, rule_row, table
from sayso.terminal.undo import undo
from sayso.terminal.words import one_line

_EVENTS = 20
_HITS = 8
_LINES_OF_A_HIT = 3


class Commands:
    """Each command in `HELP` is the method of that name, and takes the rest of the line."""

    def __init__(self, terminal: Terminal, gate: Gate, coder: Coder, by: Principal) -> None:
        self._terminal, self._gate, self._by = terminal, gate, by
        self._agent, self._workspace = coder.agent, coder.workspace
        self._conversation = secrets.token_hex(12)
        self._warm()

    @property
    def waived(self) -> bool:
        return self._gate.grants(self._conversation, by=self._by).waived

    async def obey(self, line: str) -> None:
        """Raises a `SaysoError` for a refusal, and Interrupted on Ctrl-C."""
        name, *rest = line.split(maxsplit=1)
        name = name.lower()
        if line.startswith("!"):
            await self._shell(line[1:])
        elif name in HELP:
            if rest and not HELP[name][0]:
                raise InvalidInput(f"{name} takes nothing after it.")
            if not rest and HELP[name][0][:1].isupper():
                raise InvalidInput(f"Usage: {name} {HELP[name][0]}")
            await getattr(self, f"_{name[1:]}")(*rest)
        elif name.startswith("/") and name[1:].isalpha():  # and so not a path
            close = get_close_matches(name, HELP, n=1)
            raise InvalidInput(f"There is no {name}. {f'Did you mean {close[0]}?' if close else 'See /help.'}")
        else:
            await self._start(line, "react")

    def _say(self, text: str, style: str = "") -> None:
        self._terminal.say(visible(text), style)

    def _warm(self) -> None:
        """Load the provider's SDK while the person types."""

        def warm() -> None:
            with suppress(SaysoError):  # the first turn will say what is wrong
                self._agent.model.warm()

        threading.Thread(target=warm, daemon=True).start()

    async def _start(self, task: str, mode: Literal["react", "plan", "team"]) -> None:
        task = self._workspace.undo.news(self._conversation) + task
        await self._follow(
            lambda screen: self._agent.start(
                task, owner=self._by, conversation=self._conversation, mode=mode, screen=screen
            )
        )

    async def _follow(self, turn: Callable[[RunScreen], Awaitable[Run]]) -> None:
        screen = RunScreen(self._terminal, self._gate, self._by, asks=True)
        run = await screen.follow(turn(screen))
        for request in run.pending:
            advice = f" Settle it with `sayso reconcile {request.short_id}`." if request.state is State.UNKNOWN else ""
            self._say(request.outcome + advice, "yellow")
        if run.error:
            self._say(run.error, "red")
        if not run.state.final:
            self._say(f"{'Paused. ' if run.state is RunState.PAUSED else ''}/resume carries on.", "yellow")
        self._say(f"{run.usage.input_tokens:,} tokens in, {run.usage.output_tokens:,} out", "dim")

    async def _shell(self, command: str) -> None:
        """The person's own command: it meets no gate, and the model hears nothing of it."""
        try:
            process = subprocess.Popen(command, shell=True, executable=os.environ.get("SHELL") or None)
        except (OSError, ValueError) as error:
            raise InvalidInput(f"Cannot start your shell: {error}.") from None
        while process.returncode is None:
            with suppress(Interrupted):  # Ctrl-C has reached the command too, which decides whether to end
                await interruptible(asyncio.to_thread(process.wait))
        if process.returncode:
            self._say(f"exit status {process.returncode}", "dim")

    async def _plan(self, task: str) -> None:
        await self._start(task, "plan")

    async def _team(self, task: str) -> None:
        await self._start(task, "team")

    async def _resume(self, id: str = "") -> None:
        runs, agent = Runs(self._gate.ledger.db), self._agent
        if id:
            found = [runs.get(id, by=self._by)]
        else:
            here = runs.latest(by=self._by, workspace=agent.workspace, limit=100)
            ours = [run for run in here if run.agent == agent.name]
            found = runs.unfinished(self._conversation, by=self._by) or ours
        if not found:
            raise Unavailable("There is nothing to resume in this workspace.")
        run = check_agent(found[0], agent.name, agent.version, agent.workspace, accept_version=False)
        if run.conversation != self._conversation:
            self._switch(run.conversation)
            self._say(f"Back in the conversation of: {one_line(run.task, 100)}", "dim")
        run = await interruptible(self._gate.aio.run(wait_for_holder, self._gate, run, self._say))
        if not run.state.final:
            await self._follow(lambda screen: agent.resume(run.id, by=self._by, screen=screen))

    def _switch(self, conversation: str) -> None:
        self._gate.revoke(self._conversation, by=self._by)
        self._conversation = conversation

    async def _clear(self) -> None:
        self._switch(secrets.token_hex(12))
        self._say("A new conversation. Everything asks again.", "dim")

    async def _compact(self) -> None:
        with self._terminal.console.status("Summarising"):
            summarised = await interruptible(self._agent.compact(self._conversation, by=self._by))
        self._say(f"Summarised {count(summarised, 'message')}." if summarised else "Nothing to summarise.", "dim")

    async def _undo(self, which: str = "") -> None:
        if which == "list":
            self._say(self._workspace.undo.listing())
        else:
            await undo(self._terminal, self._gate, self._workspace, self._by, which, self._conversation)

    async def _hitl(self, setting: str = "") -> None:
        if setting.lower() not in ("", "on", "off"):
            raise InvalidInput("Usage: /hitl [on | off]")
        if setting.lower() == "off":
            self._gate.waive(self._conversation, by=self._by, on=True)
        elif setting:
            self._gate.revoke(self._conversation, by=self._by)
        grants = self._gate.grants(self._conversation, by=self._by)
        if grants.waived:
            self._say("Approval is off for writes and commands, until /hitl on, /clear or exit.", "bold red")
            self._say("What deletes or sends still asks. Deny rules and approvers still hold, and all is audited.")
        else:
            self._say("Approval is on.", "green")
        for grant in grants.granted:
            self._say(f"Approved until /hitl on, /clear or exit: {grant}")

    async def _policy(self) -> None:
        policy = self._gate.policy
        for file in policy.files:
            self._say(f"{file}{' (tightens only, until `sayso trust`)' if file == policy.untrusted else ''}", "bold")
        self._say(table([rule_row(rule) for rule in policy.rules]) or "No rules.")
        self._say("Where no rule matches, reads pass and everything else asks.", "dim")

    async def _audit(self) -> None:
        events = await self._gate.aio.audit(by=self._by, limit=_EVENTS, newest=True)
        self._say(table([event_row(event) for event in events]) or "Nothing has happened yet.")

    async def _save(self, text: str) -> None:
        assert self._agent.memory is not None
        self._say(f"Saved as {self._agent.memory.save(text, by=self._by).id}.", "dim")

    async def _memory(self, words: str = "") -> None:
        memory = self._agent.memory
        assert memory is not None
        match words.split():
            case [] | ["list"]:
                facts = memory.list(by=self._by)
                self._say(table([(fact.id, fact.text) for fact in facts]) or "No facts yet. /save FACT keeps one.")
            case ["forget", id]:
                self._say(f"Forgot: {memory.forget(id, by=self._by).text}", "dim")
            case ["clear"]:
                self._say(f"Forgot {count(memory.clear(by=self._by), 'fact')}.", "dim")
            case _:
                raise InvalidInput("Usage: /memory [forget ID | clear]")

    async def _index(self) -> None:
        with self._terminal.console.status("Indexing") as status:

            def progress(stage: str, done: int, total: int) -> None:
                if callers.stopping():
                    raise Stopped("Indexing was stopped.")  # what is finished is kept
                status.update(Text(f"{stage.capitalize()}: {done:,} of {total:,} (Ctrl-C stops)"))

            summary = await interruptible(self._gate.aio.run(self._workspace.index.refresh, progress))
        self._say(str(summary))

    async def _search(self, query: str) -> None:
        with self._terminal.console.status("Searching"):
            hits = await interruptible(asyncio.to_thread(self._workspace.index.search, query, _HITS))
        for hit in hits:
            self._say(f"{one_line(hit.path)}:{hit.start}-{hit.end}", "bold cyan")
            for line in hit.text.strip("\n").split("\n")[:_LINES_OF_A_HIT]:
                self._terminal.console.print(f"  {one_line(line.rstrip().expandtabs(4), 200)}", no_wrap=True)
        if not hits:
            self._say("Nothing found.", "dim")

    async def _model(self, spec: str = "") -> None:
        if spec:
            self._agent.model = models.load(spec)
            self._warm()
        self._say(f"The model is {self._agent.model.name}.")

    async def _help(self) -> None:
        grid = Table.grid(padding=(0, 2))
        for name, (arguments, summary) in HELP.items():
            grid.add_row(Text.assemble((name, "bold cyan"), f" {arguments}"), Text(summary))
        grid.add_row(Text.assemble(("!", "bold cyan"), "COMMAND"), "Run your own shell command, outside the gate")
        self._terminal.console.print(grid)
        self._say("Alt-Enter starts a new line, Tab completes a path, and Ctrl-C stops the turn.", "dim")
