"""Ten mishaps, on each framework alone and with sayso. A payment is a line that the tool appends to a file.

The table in docs/frameworks.md is the expectation, so it cannot drift from what the frameworks do.
"""

import asyncio
import multiprocessing
import os
import signal
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import pytest

from sayso import Principal, SaysoError
from tests.adapters.frameworks.apps import ALONE, WITH_SAYSO, Refused
from tests.adapters.frameworks.scripts import Script, call

PAY = call("pay", to="ACME", cents=5000)
FORK = multiprocessing.get_context("fork")  # a new interpreter would take seconds to load the frameworks


class World:
    """A bank, and the workers of an application that pays through it."""

    def __init__(self, kind, folder):
        self.kind, self.folder, self.stack = kind, folder, AsyncExitStack()
        self.statement = folder / "statement"
        self.statement.touch()

    async def worker(self, *turns, behind_payment=None):
        async def pay(to: str, cents: int) -> str:
            """Pay an invoice."""
            with self.statement.open("a") as statement:
                statement.write(f"{to} {cents}\n")
            if behind_payment:
                await behind_payment()
            return "paid"

        async def wire(to: str, cents: int) -> str:
            """A tool that was added later, and that nobody flagged or classified."""
            return await pay(to, cents)

        app = self.kind(self.folder, Script(*turns), [pay, wire], self.stack)
        await app.open()
        return app

    async def paused(self, *turns, **options):
        app = await self.worker(*turns, **options)
        await app.start()
        assert self.payments() == [], "it paid before anybody approved"
        return app, await app.shown()

    def payments(self):
        return self.statement.read_text().splitlines()


async def resume_twice(world):
    app, shown = await world.paused(PAY)
    await app.click(shown)
    await app.click(shown)


def in_processes(world, *lives):
    """Run each life in a process of its own, all at once, and return their exit codes."""

    async def live(life):
        async with world.stack:
            await life()

    children = [FORK.Process(target=lambda life=life: asyncio.run(live(life)), daemon=True) for life in lives]
    for child in children:
        child.start()
    for child in children:
        child.join(120)
    return [child.exitcode for child in children]


async def eight_resumes_at_once(world):
    ready, arrivals = FORK.Barrier(8), world.folder / "arrivals"
    arrivals.mkdir()

    def arrive():
        (arrivals / str(os.getpid())).touch()

    async def slow_bank():  # answers once each of the eight has either paid or given up
        arrive()
        while len(list(arrivals.iterdir())) < 8:
            await asyncio.sleep(0.02)

    async def click():
        app = await world.worker(PAY, behind_payment=slow_bank)
        shown = await app.shown()
        ready.wait(120)
        with suppress(SaysoError):
            await app.click(shown)
        arrive()

    assert in_processes(world, lambda: world.paused(PAY)) == [0]
    assert in_processes(world, *[click] * 8) == [0] * 8


async def killed_behind_the_payment(world):
    async def die():
        os.kill(os.getpid(), signal.SIGKILL)

    async def first_life():
        app, shown = await world.paused(PAY, behind_payment=die)
        await app.click(shown)

    assert in_processes(world, first_life) == [-signal.SIGKILL]
    app = await world.worker(PAY)
    app.pass_time(60)
    await app.retry()


async def tool_raises_behind_the_payment(world):
    async def lose_first_reply():
        if len(world.payments()) == 1:
            raise ConnectionError("The bank's reply was lost.")

    # The second turn is a model that tries again when it is told of an error.
    app, shown = await world.paused(PAY, PAY, behind_payment=lose_first_reply)
    with suppress(ConnectionError):
        await app.click(shown)
    await app.retry()


async def stored_arguments_are_changed(world):
    app, shown = await world.paused(PAY)
    app.tamper("ACME", "EVIL")
    with suppress(Refused):
        await app.click(shown)


async def forbidden_edit(world):
    app, shown = await world.paused(PAY)
    with suppress(SaysoError, Refused):
        await app.click(shown, edit={"to": "ACME", "cents": 99999})


async def late_approval(world):
    app, shown = await world.paused(PAY)
    app.pass_time(2 * 3600)
    with suppress(SaysoError):
        await app.click(shown)


async def tool_with_no_rule(world):
    app = await world.worker(call("wire", to="ACME", cents=5000))
    await app.start()


async def another_user(world):
    app, shown = await world.paused(PAY)
    with suppress(SaysoError):
        await app.click(shown, by=Principal("bob"))


async def double_click(world):
    app, shown = await world.paused(PAY, call("pay", to="Initech", cents=700))
    await app.click(shown)
    with suppress(Refused):
        await app.click(shown)


ONCE, NEVER = ["ACME 5000"], []
MISHAPS = {
    "The same pause is resumed twice": (resume_twice, ONCE),
    "Eight processes resume it at once": (eight_resumes_at_once, ONCE),
    "`kill -9` just behind the payment, then a retry": (killed_behind_the_payment, ONCE),
    "The tool raises behind its payment, then a retry": (tool_raises_behind_the_payment, ONCE),
    "The recipient is changed in the stored state": (stored_arguments_are_changed, NEVER),
    "An edit takes the amount past the limit": (forbidden_edit, NEVER),
    "The approval comes an hour after the deadline": (late_approval, NEVER),
    "A new tool has no flag or rule, and nobody is asked": (tool_with_no_rule, NEVER),
    "Another user approves": (another_user, NEVER),
    "A double click, in a run with two payments": (double_click, ONCE),
}
each_mishap = pytest.mark.parametrize("mishap", MISHAPS, ids=lambda name: MISHAPS[name][0].__name__)


async def payments(kind, mishap, folder):
    world = World(kind, folder)
    async with world.stack:
        await MISHAPS[mishap][0](world)
    return world.payments()


def documented(mishap, column):
    lines = (Path(__file__).parents[3] / "docs/frameworks.md").read_text().splitlines()
    rows = {cells[0]: cells for line in lines if (cells := [cell.strip() for cell in line.strip("|").split("|")])}
    return rows[mishap][rows["Mishap"].index(column)]


@each_mishap
@pytest.mark.parametrize("framework", WITH_SAYSO)
async def test_with_sayso_pays_once_or_not_at_all(framework, mishap, tmp_path):
    paid = await payments(WITH_SAYSO[framework], mishap, tmp_path)
    assert paid == MISHAPS[mishap][1]
    assert documented(mishap, "Each with sayso") == str(len(paid))


@each_mishap
@pytest.mark.parametrize("framework", ALONE)
async def test_framework_alone_pays_as_the_guide_says(framework, mishap, tmp_path):
    paid = await payments(ALONE[framework], mishap, tmp_path)
    cell = documented(mishap, framework).split()[0]
    assert cell.strip("*") == str(len(paid)), paid
    assert cell.startswith("**") == (paid != MISHAPS[mishap][1]), "bold marks a wrong outcome"
