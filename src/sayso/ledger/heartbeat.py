"""Renews leases while their holders work."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from sayso.records.errors import LedgerError


class Heartbeat:
    """One thread for all leases, which lives only while there is one to renew."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._beats: set[Beat] = set()
        self._lock = threading.Lock()
        self._running = False

    def beating(self, renew: Callable[[], object]) -> "Beat":
        """Call `renew` at every interval, from now until the `with` block around this call ends."""
        beat = Beat(renew, self._beats)
        with self._lock:
            self._beats.add(beat)
            if not self._running:
                threading.Thread(target=self._run, name="sayso-heartbeat", daemon=True).start()
                self._running = True
        return beat

    def _run(self) -> None:
        while True:
            time.sleep(self._interval)
            with self._lock:
                beats = list(self._beats)
                if not beats:
                    self._running = False
                    return
            for beat in beats:
                with suppress(LedgerError):  # a lease outlasts several beats
                    beat.renew()


class Beat:
    def __init__(self, renew: Callable[[], object], beats: set["Beat"]) -> None:
        self.renew = renew
        self._beats = beats

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._beats.discard(self)
