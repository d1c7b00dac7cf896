"""The gate is synchronous. This is how it reaches back to an async caller, and how a caller asks a tool to stop."""

import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar, copy_context
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from sayso.records.errors import ToolFailed

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Task
    from concurrent.futures import Future

_T = TypeVar("_T")


class Caller:
    def __init__(self, loop: "AbstractEventLoop | None" = None) -> None:
        self.loop = loop
        self.stopped = False
        self._on_stop: list[Callable[[], object]] = []

    @cached_property
    def stopping(self) -> threading.Event:
        stopping = threading.Event()
        self._when_stopped(stopping.set)
        return stopping

    def stop(self) -> None:
        self.stopped = True
        for stop in self._on_stop:
            stop()

    def child(self) -> "Caller":
        """One that stops with this one, or by itself."""
        child = Caller(self.loop)
        self._when_stopped(child.stop)
        return child

    def finish(self, work: Awaitable[_T]) -> _T:
        """Run an async tool to its end: on the caller's loop, or with a synchronous caller on a loop of its own."""
        import asyncio

        if self.loop is not None:
            return asyncio.run_coroutine_threadsafe(self._stoppable(work), self.loop).result()
        return in_thread(lambda: asyncio.run(self._stoppable(work)), self).result()

    def _when_stopped(self, stop: Callable[[], object]) -> None:
        self._on_stop.append(stop)
        if self.stopped:
            stop()

    async def _stoppable(self, work: Awaitable[_T]) -> _T:
        import asyncio

        task: Task[Any] = asyncio.current_task()  # type: ignore[assignment]
        self._on_stop.append(lambda: task.done() or task.get_loop().call_soon_threadsafe(task.cancel))
        if self.stopped:
            getattr(work, "close", lambda: None)()
            raise ToolFailed("It was stopped before it started.")
        current.set(None)  # the tool is on the loop, where a blocking call to the gate must not wait for that loop
        return await work


current: ContextVar[Caller | None] = ContextVar("sayso_caller", default=None)


def stopping() -> bool:
    return (caller := current.get()) is not None and caller.stopped


def in_thread(work: Callable[[], _T], caller: Caller, *, daemon: bool = True) -> "Future[_T]":
    from concurrent.futures import Future

    future: Future[_T] = Future()

    def run() -> None:
        current.set(caller)
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), name="sayso-tool", daemon=daemon).start()
    return future
