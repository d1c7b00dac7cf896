"""Blocking work for an async caller, in one hop to a thread and back."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, ParamSpec, TypeVar

from sayso.gate import callers

_P = ParamSpec("_P")
_T = TypeVar("_T")

_LINGER_SECONDS = 0.01
_MOST_THREADS = 1024


async def run(work: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Run blocking work that uses the gate.

    Cancelling asks a running tool to stop and lets no other start. It takes effect once the receipt is stored.
    """
    hop = _Hop(partial(work, *args, **kwargs))
    _threads(os.getpid()).start(hop)
    try:
        await hop.ending()
    except asyncio.CancelledError:
        hop.caller.stop()
        await hop.ending()
        raise
    if hop.error is not None:
        raise hop.error
    return hop.result


class _Hop(Generic[_T]):
    result: _T
    error: BaseException | None = None

    def __init__(self, work: Callable[[], _T]) -> None:
        self._work, self._context, self._loop = work, copy_context(), asyncio.get_running_loop()
        self.caller, self._ended = callers.Caller(self._loop), False

    def ending(self) -> asyncio.Future[None]:
        """A new future each time, since cancelling its waiter cancels it too."""
        self._ending = self._loop.create_future()
        if self._ended:
            self._ending.set_result(None)
        return self._ending

    def work(self) -> None:
        self._context.run(callers.current.set, self.caller)
        try:
            self.result = self._context.run(self._work)
        except BaseException as error:
            self.error = error

    def report(self) -> None:
        with suppress(RuntimeError):  # its loop has closed
            self._loop.call_soon_threadsafe(self._end)

    def _end(self) -> None:
        self._ended = True
        if not self._ending.done():
            self._ending.set_result(None)


class _Threads:
    """Hops come in bursts, so a thread lingers for the next: that costs half of a way through the pool."""

    def __init__(self) -> None:
        # Threads start only as needed. A tool holds one while it runs, which would starve the loop's own small pool.
        self._pool = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="sayso-gate")
        self._lingering: list[SimpleQueue[_Hop[Any]]] = []
        self._queued: set[_Hop[Any]] = set()

    def start(self, hop: _Hop[Any]) -> None:
        try:
            self._lingering.pop().put(hop)
        except IndexError:
            self._queued.add(hop)
            self._pool.submit(self._serve, hop)

    def _serve(self, first: _Hop[Any]) -> None:
        self._queued.remove(first)
        hop: _Hop[Any] | None = first
        inbox: SimpleQueue[_Hop[Any]] = SimpleQueue()
        while hop is not None:
            hop.work()
            if self._queued:  # the pool may be full, and later hops must not keep this thread from those
                hop.report()
                return
            self._lingering.append(inbox)
            hop.report()
            hop = self._next(inbox)

    def _next(self, inbox: SimpleQueue[_Hop[Any]]) -> _Hop[Any] | None:
        try:
            return inbox.get(timeout=_LINGER_SECONDS)
        except Empty:
            try:
                self._lingering.remove(inbox)
            except ValueError:  # it was chosen just now
                return inbox.get()
        return None


@cache
def _threads(process: int) -> _Threads:
    return _Threads()
