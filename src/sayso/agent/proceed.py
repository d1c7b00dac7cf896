"""Takes a held run as far as it goes, and releases it in the state that it reaches."""

import asyncio
from contextlib import suppress

from sayso.agent import endings, modes
from sayso.agent.calls import Paused
from sayso.agent.events import RunStarted, Screen
from sayso.agent.holding import holding
from sayso.agent.journal import Journal
from sayso.agent.loop import Ended, Loop, Role, Shared
from sayso.agent.stage import Stage
from sayso.agent.transcript import Transcript
from sayso.gate import Gate, values
from sayso.records.errors import InProgress, ModelError, Stopped
from sayso.records.runs import Run, RunState


async def proceed(
    gate: Gate,
    role: Role,
    journal: Journal,
    transcript: Transcript | None,
    *,
    screen: Screen | None = None,
    stopping: asyncio.Event | None = None,
) -> Run:
    """`transcript` is that of the run's conversation, if it is already open."""
    run, shared = journal.run, Shared(gate, journal, Stage(screen), stopping)
    try:
        async with holding(gate, journal.hold):
            shared.stage.show(RunStarted((role.name,), run))
            transcript = transcript or await gate.aio.run(journal.open)
            return await _finish(Loop(shared, modes.lead(role, run.mode), transcript, run.id, None))
    except InProgress as loss:
        return await gate.aio.run(endings.after_losing, gate, run, loss)


async def _finish(loop: Loop) -> Run:
    gate, journal, hop = loop.shared.gate, loop.shared.journal, loop.shared.gate.aio.run
    try:
        answer = await loop.run()
    except asyncio.CancelledError:
        # A person's Ctrl-C. A worker that is torn down leaves the run to another. One that has just paused must be
        # taken again first, or closing its request would wake a worker.
        if loop.shared.stopping is None and not journal.has_paused:
            with suppress(InProgress):
                await hop(endings.end, gate, journal, RunState.CANCELLED, endings.CANCELLED)
        raise
    except Paused as pause:
        if journal.has_paused:  # in its request's own commit
            return journal.run
        return await hop(loop.shared.suspend, pause)
    except ModelError as error:
        return await hop(loop.shared.suspend, Paused(reason=values.as_text(str(error))), RunState.FAILED)
    except Ended as ended:
        return await hop(endings.end, gate, journal, ended.state, str(ended))
    except Stopped as stop:
        return await hop(endings.end, gate, journal, RunState.STOPPED, str(stop) or "A guard stopped the answer.")
    return await hop(journal.release, RunState.DONE, answer=answer)
