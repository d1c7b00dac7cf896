"""Tells waiters when any process has changed the ledger. One thread serves them all."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sayso.ledger.database import Database
from sayso.ledger.requests import Requests
from sayso.records.errors import LedgerError

_TICK_SECONDS = 1.0
_BREATH_SECONDS = 0.002  # lets a burst of changes count as one


class _Waiter(NamedTuple):
    wake: Callable[[], object]
    request: str | None
    version: int


class Wakeups:
    def __init__(self, db: Database, requests: Requests, on_tick: Callable[[], object]) -> None:
        self._db = db
        self._requests = requests
        self._on_tick = on_tick
        self._waiters: dict[object, _Waiter] = {}
        self._lock = threading.Lock()
        self._running = False

    @contextmanager
    def waking(self, wake: Callable[[], object], request: str | None = None, version: int = 0) -> Iterator[None]:
        """Call `wake` on another thread: once `request` is past `version`, or with none at every change and tick.

        Read the ledger after entering, since a change just before may be told only at the next tick.
        """
        token = object()
        with self._lock:
            self._waiters[token] = _Waiter(wake, request, version)
            if not self._running:
                threading.Thread(target=self._run, name="sayso-wakeups", daemon=True).start()
                self._running = True
        try:
            yield
        finally:
            with self._lock:
                del self._waiters[token]

    def _run(self) -> None:
        ticked = 0.0
        for _ in self._signals():
            with self._lock:
                waiters = list(self._waiters.values())
                if not waiters:
                    self._running = False
                    return
            with suppress(LedgerError):
                if time.monotonic() - ticked >= _TICK_SECONDS:
                    ticked = time.monotonic()
                    self._on_tick()
                self._wake(waiters)
            time.sleep(_BREATH_SECONDS)

    def _signals(self) -> Iterator[bool]:
        """Poll for as long as listening fails."""
        while True:
            with suppress(LedgerError):
                yield from self._db.listen(_TICK_SECONDS)
            time.sleep(_TICK_SECONDS / 4)
            yield False

    def _wake(self, waiters: list[_Waiter]) -> None:
        versions = self._requests.versions({waiter.request for waiter in waiters if waiter.request})
        for waiter in waiters:
            if waiter.request is None or versions.get(waiter.request, 0) > waiter.version:
                with suppress(RuntimeError):  # its event loop has closed
                    waiter.wake()
