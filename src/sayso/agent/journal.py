"""What a held run has yet to store.

Entries wait here so that several share one commit. All are stored before a call runs, and no later than its request,
so a crash can lose only results, which the requests of the run give again.
"""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from sayso.agent import logs
from sayso.agent.transcript import Transcript
from sayso.ledger.runs import Entry, Hold
from sayso.records.errors import InProgress
from sayso.records.messages import Usage
from sayso.records.runs import Run, RunState


class Journal:
    """Every method but `spend` blocks on the database."""

    def __init__(self, hold: Hold, unsaved: deque[Entry] | None = None) -> None:
        self.hold = hold
        self._unsaved = deque() if unsaved is None else unsaved
        self._saving = threading.Lock()  # agents and reads that work side by side save from several threads

    @property
    def run(self) -> Run:
        return self.hold.run

    @property
    def has_paused(self) -> bool:
        return self.run.state is RunState.PAUSED

    def open(self, log: str | None = None) -> Transcript:
        """The transcript of a sub-agent's log, or else of the run's conversation."""
        log = log or logs.conversation_log(self.run.conversation, self.run.owner)
        return Transcript(log, self.run.id, logs.unpacked(self.hold.runs.entries(log)), self._unsaved)

    def spend(self, usage: Usage, *, turns: int = 0) -> None:
        used = self.run.usage
        total = Usage(used.input_tokens + usage.input_tokens, used.output_tokens + usage.output_tokens)
        self.hold.run = replace(self.run, turns=self.run.turns + turns, usage=total)

    def save(self) -> None:
        """Raises `InProgress` if the hold is lost."""
        with self._turn():
            if entries := self._unsaved.copy():
                self.hold.append(logs.packed(entries))
                for _ in entries:  # only now, so that a failed write leaves no gap in a log
                    self._unsaved.popleft()

    def release(self, state: RunState, **details: Any) -> Run:
        with self._turn():
            run = self.hold.release(state, logs.packed(self._unsaved), **details)
            self._unsaved.clear()
            return run

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Inside a request's commit it must not wait: the one other saver is the run's end, which waits for that."""
        if not self._saving.acquire(blocking=not self.hold.runs.db.in_transaction):
            raise InProgress(f"Run {self.run.short_id} was cancelled.")
        try:
            yield
        finally:
            self._saving.release()
