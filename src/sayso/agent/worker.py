"""Carries runs on as soon as a decision, a deadline or the death of their holder makes them due."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Self

from sayso.gate import Gate
from sayso.ledger.runs import Hold, Runs
from sayso.records.errors import InProgress, LedgerError
from sayso.records.runs import Run, RunState

Proceed = Callable[[Hold, asyncio.Event], Awaitable[Run]]

_log = logging.getLogger("sayso.worker")


class Worker:
    """Works while its `async with` block lasts, on the runs of one agent, version and workspace.

    `proceed(hold, stopping)` advances a run and releases it: early, once `stopping` is set. `on_finish(run)`, sync or
    async, hears of each run that ends or fails here.
    """

    def __init__(
        self,
        gate: Gate,
        agent: str,
        version: str,
        proceed: Proceed,
        *,
        workspace: str | None = None,
        on_finish: Callable[[Run], object] | None = None,
        concurrency: int = 16,
    ) -> None:
        self._gate, self._proceed, self._on_finish = gate, proceed, on_finish
        self._scope = (agent, version, workspace)
        self._concurrency = concurrency
        self._busy: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._runs = await self._gate.aio.run(lambda: Runs(self._gate.ledger.db))
        self._nudge, self._stopping = asyncio.Event(), asyncio.Event()
        self._watching = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping.set()
        self._nudge.set()
        await self._watching
        await asyncio.gather(*self._busy)

    async def _watch(self) -> None:
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, self._nudge.set)
        with self._gate.ledger.wakeups.waking(wake):
            while not self._stopping.is_set():
                self._nudge.clear()
                for hold in await self._gate.aio.run(self._take, self._concurrency - len(self._busy)):
                    task = asyncio.create_task(self._work(hold))
                    self._busy.add(task)
                    task.add_done_callback(self._make_room)
                await self._nudge.wait()

    def _make_room(self, task: asyncio.Task[None]) -> None:
        self._busy.discard(task)
        self._nudge.set()

    def _take(self, room: int) -> list[Hold]:
        holds = []
        try:
            for run in self._runs.due(*self._scope, limit=room):
                with suppress(InProgress):  # another worker was quicker
                    holds.append(self._runs.take(run, lease=self._gate.limits.lease_seconds, if_due=True))
        except LedgerError as error:  # the next tick tries again
            _log.warning("%s", error)
        return holds

    async def _work(self, hold: Hold) -> None:
        try:
            run = await self._proceed(hold, self._stopping)
        except Exception:
            _log.exception("Run %s raised.", hold.run.id)
            run = hold.run
        _log.info("Run %s is %s. %s", run.id, run.state, run.error)
        if self._on_finish is None or run.state in (RunState.PAUSED, RunState.RUNNING):
            return
        try:
            if inspect.isawaitable(delivery := self._on_finish(run)):
                await delivery
        except Exception:
            _log.exception("on_finish raised for run %s.", run.id)
