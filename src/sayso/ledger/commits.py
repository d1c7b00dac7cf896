"""Concurrent writers share one sync of the disk. A lone writer pays nothing for that."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

_Write = TypeVar("_Write")
_IDLE_SECONDS = 1.0


class _Ticket(Generic[_Write]):
    __slots__ = ("changed", "done", "write")

    def __init__(self, write: _Write) -> None:
        self.write = write
        self.changed: int | None = None
        self.done = threading.Lock()  # the cheapest thing to wait on
        self.done.acquire()


class GroupCommit(Generic[_Write]):
    def __init__(self, alone: Callable[[_Write], int], together: Callable[[list[_Write]], list[int]]) -> None:
        self._alone = alone
        self._together = together
        self._solo = threading.Lock()
        self._queue: SimpleQueue[_Ticket[_Write]] = SimpleQueue()
        self._staffing = threading.Lock()
        self._staffed = False
        self._committing = False

    def write(self, write: _Write) -> int:
        """Return once the write is on disk."""
        if not self._committing and self._queue.empty() and self._solo.acquire(blocking=False):
            try:
                return self._alone(write)
            finally:
                self._solo.release()
        ticket = _Ticket(write)
        with self._staffing:
            self._queue.put(ticket)
            if not self._staffed:
                threading.Thread(target=self._commit_groups, name="sayso-commits", daemon=True).start()
                self._staffed = True
        ticket.done.acquire()
        # If the group failed, each writer tries alone, so that only the one at fault gets the error.
        return self._alone(write) if ticket.changed is None else ticket.changed

    def _commit_groups(self) -> None:
        while group := self._next_group():
            self._committing = True
            with suppress(Exception):
                for ticket, changed in zip(group, self._together([ticket.write for ticket in group]), strict=True):
                    ticket.changed = changed
            self._committing = False
            for ticket in group:
                ticket.done.release()

    def _next_group(self) -> list[_Ticket[_Write]]:
        """Everything that waits; or nothing after an idle while, which ends the thread."""
        try:
            first = [self._queue.get(timeout=_IDLE_SECONDS)]
        except Empty:
            first = []
        with self._staffing:
            group = first + [self._queue.get() for _ in range(self._queue.qsize())]
            self._staffed = bool(group)
        return group
