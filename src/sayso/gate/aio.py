"""The gate for async callers: each method runs on a worker thread, and async tools run on the caller's loop."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from sayso.gate import hops, lifecycle
from sayso.gate.gate import Gate
from sayso.records import Principal, Request

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _threaded(method: Callable[_P, _T]) -> Callable[_P, Coroutine[Any, Any, _T]]:
    @wraps(method)
    async def threaded(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await hops.run(method, *args, **kwargs)

    return threaded


class AsyncGate:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self.run = hops.run
        self.check = _threaded(gate.check)
        self.digest = _threaded(gate.digest)
        self.propose = _threaded(gate.propose)
        self.rehearse = _threaded(gate.rehearse)
        self.approve = _threaded(gate.approve)
        self.reject = _threaded(gate.reject)
        self.skip = _threaded(gate.skip)
        self.cancel = _threaded(gate.cancel)
        self.edit = _threaded(gate.edit)
        self.grant = _threaded(gate.grant)
        self.grants = _threaded(gate.grants)
        self.waive = _threaded(gate.waive)
        self.revoke = _threaded(gate.revoke)
        self.call = _threaded(gate.call)
        self.execute = _threaded(gate.execute)
        self.claim = _threaded(gate.claim)
        self.report = _threaded(gate.report)
        self.reconcile = _threaded(gate.reconcile)
        self.get = _threaded(gate.get)
        self.latest = _threaded(gate.latest)
        self.find = _threaded(gate.find)
        self.resolve = _threaded(gate.resolve)
        self.pending = _threaded(gate.pending)
        self.history = _threaded(gate.history)
        self.audit = _threaded(gate.audit)
        self.halt = _threaded(gate.halt)
        self.lift = _threaded(gate.lift)
        self.halts = _threaded(gate.halts)
        self.prune = _threaded(gate.prune)
        self.sweep = _threaded(gate.sweep)

    async def wait(
        self, id: str, *, by: Principal, timeout: float | None = None, version: int | None = None
    ) -> Request:
        """As `Gate.wait`, but it holds no thread meanwhile."""

        async def look() -> Request:  # on the loop's small pool, since a thousand waiters may wake at once
            return await asyncio.to_thread(self._gate.get, id, by=by)

        request = await look()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not lifecycle.is_news(request, version):
                    with self._woken(id, request.version) as woken:
                        if (await look()).version == request.version:
                            await woken.wait()
                    request = await look()
        return request

    async def changes(self) -> AsyncGenerator[None, None]:
        """Yield at once, then after any process changes the ledger, and every second."""
        await asyncio.to_thread(self._gate.now)  # opens the ledger
        with self._woken() as woken:
            while True:
                yield
                await woken.wait()
                woken.clear()

    @contextmanager
    def _woken(self, request: str | None = None, version: int = 0) -> Iterator[asyncio.Event]:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            if not woken.is_set():
                loop.call_soon_threadsafe(woken.set)

        with self._gate.ledger.wakeups.waking(wake, request, version):
            yield woken
