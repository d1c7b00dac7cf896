"""Resuming a run whose process was killed, which holds on to it until its lease lapses."""

import time
from collections.abc import Callable

from sayso.gate import Gate, callers
from sayso.ledger.runs import Runs
from sayso.records.runs import Run, RunState

_MOST_DUE = 1000


def wait_for_holder(gate: Gate, run: Run, tell: Callable[[str], None]) -> Run:
    """The run, once it is free or a whole lease has passed. One that is held even then has a live holder."""
    runs, lease = Runs(gate.ledger.db), gate.limits.lease_seconds

    def is_held() -> bool:
        lapsed = (due.id for due in runs.due(run.agent, run.version, run.workspace, limit=_MOST_DUE))
        return runs.get(run.id, by=run.owner).state is RunState.RUNNING and run.id not in lapsed

    if run.state is RunState.RUNNING and is_held():
        tell(f"Another process holds run {run.short_id}. If it has died, that ends within {lease:g} s.")
        end = time.monotonic() + lease
        while is_held() and time.monotonic() < end and not callers.stopping():
            time.sleep(0.2)
    return runs.get(run.id, by=run.owner)
