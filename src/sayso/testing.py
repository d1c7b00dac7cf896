"""For tests of programs that use sayso: a scripted model, and a ledger and clock that a test owns."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sayso.agent.models.scripted import ScriptedModel, call
from sayso.gate import Gate

__all__ = ["Clock", "ScriptedModel", "call", "isolated"]


class Clock:
    """Stands still until it is advanced."""

    def __init__(self) -> None:
        self._now = time.time()

    def __call__(self) -> float:
        return self._now

    def advance(self, seconds: float) -> None:
        self._now += seconds


@contextmanager
def isolated(gate: Gate, db: str | Path | None = None) -> Iterator[Clock]:
    """Give `gate` a test clock and an empty temporary ledger, or the one at `db`. Its tools and policy stay."""
    clock = Clock()
    with tempfile.TemporaryDirectory(prefix="sayso-") as folder, gate.diverted(db or Path(folder, "ledger.db"), clock):
        yield clock
