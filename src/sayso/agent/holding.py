"""Keeps a run's lease alive while work on it goes on, and never leaves it held afterwards."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from sayso.gate import Gate
from sayso.ledger.runs import Hold
from sayso.records.errors import InProgress, LedgerError, SaysoError
from sayso.records.runs import RunState

RETRY_SECONDS = 2.0


@asynccontextmanager
async def holding(gate: Gate, hold: Hold) -> AsyncIterator[None]:
    """The block releases the hold. If it raises first, the run is released in a state that can be resumed."""
    with gate.ledger.heartbeat.beating(hold.renew):
        try:
            yield
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, LedgerError | asyncio.CancelledError):  # no fault of the run's: a worker goes on
                release = partial(hold.release, RunState.PAUSED, error=str(error), retry=RETRY_SECONDS)
            else:  # another's exception may quote arguments
                cause = str(error) if isinstance(error, SaysoError) else f"{type(error).__name__} was raised."
                release = partial(hold.release, RunState.FAILED, error=cause)
            with suppress(InProgress, LedgerError):  # already released; or the lease will lapse
                await gate.aio.run(release)
            raise
