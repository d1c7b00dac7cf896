"""A framework's wrapped agent at the command line. It takes no screen, so its boxes come between its pauses."""

import asyncio
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from sayso.records.errors import ModelError, SaysoError
from sayso.records.runs import Run
from sayso.terminal.screen import RunScreen

if TYPE_CHECKING:
    from sayso.adapters.frameworks import Wrapped


async def attend(agent: "Wrapped", screen: RunScreen, first: Awaitable[Run]) -> Run:
    """Ask about each request once, and resume. As in sayso's own agent, Ctrl-C ends the run."""
    run, asked = await _plainly(first), set()
    try:
        while screen.asks and run.pending and run.pending[0].id not in asked:
            asked.add(run.pending[0].id)
            await screen.ask(run.pending[0])
            run = await _plainly(agent.resume(run.id, by=run.owner))
    except asyncio.CancelledError:
        await agent.cancel(run.id, by=run.owner)
        raise
    return run


async def _plainly(leg: Awaitable[Run]) -> Run:
    try:
        return await leg
    except SaysoError:
        raise
    except Exception as error:  # the framework's own, such as its provider's
        raise ModelError(f"The agent raised {type(error).__name__}: {error}. The run can be resumed.") from None
