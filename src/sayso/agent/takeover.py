"""Resuming a run that another process holds. If that died on another machine, only its lapsed lease can tell."""

import time
from collections.abc import Callable

from sayso.gate import Gate, callers
from sayso.ledger.runs import Runs
from sayso.records.runs import Run


def wait_for_holder(gate: Gate, run: Run, tell: Callable[[str], None]) -> Run:
    """The run, once it is free or a whole lease has passed. One that is held even then has a live holder."""
    runs, lease = Runs(gate.ledger.db), gate.limits.lease_seconds
    if runs.is_held(run):
        tell(f"Another process holds run {run.short_id}. If it has died, that ends within {lease:g} s.")
        end = time.monotonic() + lease
        while runs.is_held(run) and time.monotonic() < end and not callers.stopping():
            time.sleep(0.2)
    return runs.get(run.id, by=run.owner)
