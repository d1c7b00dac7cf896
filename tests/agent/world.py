"""An application for the agent's tests: a few tools whose effects are counted in a file, so that any process can."""

import asyncio
import os
import signal
from pathlib import Path

from sayso import Agent, Gate, ToolFailed
from sayso.agent.events import CallFinished
from sayso.records.messages import ModelMessage, ToolResult
from sayso.settings import Limits
from sayso.testing import ScriptedModel, call
from tests import providers

FINANCE = '[[rule]]\ntool = "pay"\nwhen = "args.cents > 1000"\nverdict = "ask"\napprovers = ["finance"]\n'


def pay(to="A", cents=5):
    return call("pay", to=to, cents=cents)


def plan(*steps):
    """Each step is its id, then those that it comes after."""
    steps = [step.split() for step in steps]
    return call("run_plan", steps=[{"id": id, "task": f"do {id}", "after": after} for id, *after in steps])


def results(messages):
    return [message.text for message in messages if isinstance(message, ToolResult)]


def echo(messages):
    """A reply that hands on the results of the last turn."""
    last = max(n for n, message in enumerate(messages) if isinstance(message, ModelMessage))
    return " | ".join(results(messages[last:]))


class Cast:
    """A model with a script for each agent. It refuses what a provider would, and notes each turn in a file."""

    name, context_tokens = "cast", 1_000_000

    def __init__(self, folder, lead, **others):
        self.scripts = {part: ScriptedModel(*replies) for part, replies in {"lead": lead, **others}.items()}
        self.file = folder / "turns"

    def stream(self, instructions, messages, tools):
        providers.check(messages)
        _, is_step, step = messages[0].text.partition("Your step: do ")
        part = step.split()[0] if is_step else "reviewer" if "You review" in instructions else "lead"
        if is_step and "sent it back" in step:
            part += "_again"
        with self.file.open("a") as file:
            print(f"{part}:{sum(isinstance(message, ModelMessage) for message in messages)}", file=file)
        return self.scripts[part].stream(instructions, messages, tools)

    @property
    def asked(self):
        return self.scripts["lead"].asked


class World:
    def __init__(self, folder, database=None):
        self.folder, self.database = Path(folder), database or Path(folder, "ledger.db")
        self.policy = self.folder / "policy.toml"
        for name in ("policy.toml", "effects", "turns"):
            (self.folder / name).touch()
        self.gates = []

    @property
    def effects(self):
        return (self.folder / "effects").read_text().splitlines()

    @property
    def turns(self):
        return (self.folder / "turns").read_text().split()

    def did(self, effect):
        with (self.folder / "effects").open("a") as file:
            print(effect, file=file)
        return f"did {effect}"

    def gate(self, **limits):
        """Each gate stands for another process on the same ledger."""
        self.gates.append(gate := Gate(self.database, self.policy, limits=Limits(**limits)))

        @gate.tool(effect="irreversible")
        def pay(to: str, cents: int = 5) -> str:
            if to == "closed":
                raise ToolFailed("That account is closed.")
            result = self.did(f"pay {to} {cents}")
            if to == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            if to == "lost":
                raise ConnectionError("The reply was lost.")
            return result

        @gate.tool(effect="draft")
        def restart() -> str:
            return self.did("restart")

        @gate.tool(effect="write", preview=lambda name: f"after {len(self.effects)} effects")
        def write(name: str) -> str:
            return self.did(f"write {name}")

        @gate.tool(effect="read")
        def look() -> str:
            return f"saw {len(self.effects)}"

        return gate

    def agent(self, *lead, gate=None, parts=None, **options):
        return Agent(Cast(self.folder, lead, **parts or {}), gate or self.gate(), **options)

    def close(self):
        for gate in self.gates:
            gate.close()


class Person:
    """A screen. Each answer is the name of a method of the gate, or a function of the request; None leaves it."""

    def __init__(self, gate, by, *answers):
        self.gate, self.by, self.answers = gate, by, list(answers)
        self.events, self.asked, self.box_open = [], [], False

    def show(self, event):
        assert not self.box_open
        self.events.append(event)

    async def ask(self, request):
        assert not self.box_open
        self.box_open = True
        self.asked.append(request)
        try:
            await asyncio.sleep(0.005)
            if isinstance(answer := self.answers.pop(0), str):
                getattr(self.gate, answer)(request.id, by=self.by)
            elif answer is not None and asyncio.iscoroutine(waiting := answer(request)):
                await waiting
        finally:
            self.box_open = False

    def saw(self, kind=CallFinished):
        return [event for event in self.events if isinstance(event, kind)]
