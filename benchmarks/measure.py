"""What the benchmarks share."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, which also stands in for the user's own state."""
    with tempfile.TemporaryDirectory(prefix="sayso-bench-") as folder:
        os.environ["SAYSO_HOME"] = f"{folder}/home"
        yield Path(folder)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(contenders: dict[str, Callable[[], object]], rounds: int, each: int = 1) -> dict[str, float]:
    """Median seconds a call. The contenders take turns of `each` calls, so that drift hits them alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            times[name] += [timed(work) for _ in range(each)]
    return {name: statistics.median(taken[each:]) for name, taken in times.items()}  # the first turn warms up


def duration(seconds: float) -> str:
    if seconds < 1e-4:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"
