"""Nothing may grow faster than its job: the gate's operations on a small and a large ledger, and on large arguments."""

import itertools
import subprocess
import sys
from collections.abc import Callable

from benchmarks.measure import duration, interleaved, scratch, timed
from benchmarks.server import OWNER, PENDING, SETTLED, SIGNER, fill
from sayso import Gate

numbers = itertools.count()


def open_gate(db: str) -> Gate:
    gate = Gate(db, approvers=["finance"])

    @gate.tool(effect="write")
    def save(text: str = "", rows: tuple[dict[str, int], ...] = ()) -> None: ...

    return gate


def cycle(gate: Gate, **arguments: object) -> str:
    request = gate.propose("save", arguments, owner=OWNER, key=str(next(numbers)))
    gate.approve(request.id, by=SIGNER)
    assert gate.execute(request.id, by=OWNER).state == "succeeded"
    return request.id


def operations(gate: Gate) -> dict[str, Callable[[], object]]:
    id = [cycle(gate) for _ in range(50)][-1]
    for n in range(50):
        gate.propose("save", {"text": str(n)}, owner=OWNER)
    command = [sys.executable, "-m", "sayso", "show", id[:8], "--json", "--as", OWNER.name, "--db", str(gate.address)]
    return {
        "propose, approve, execute": lambda: cycle(gate),
        "50 pending": lambda: gate.pending(by=SIGNER, limit=50),
        "50 of the history": lambda: gate.history(by=SIGNER),
        "a request's audit": lambda: gate.audit(request=id),
        "the last 50 events": lambda: gate.audit(limit=50, newest=True),
        "a sweep": gate.sweep,
        "`sayso show`, by a short id": lambda: subprocess.check_output(command),
    }


def main() -> None:
    with scratch() as folder:
        small, large = open_gate(f"{folder}/small.db"), open_gate(f"{folder}/large.db")
        fill(large)
        on_small, on_large = operations(small), operations(large)
        for name in on_small:
            taken = interleaved({"small": on_small[name], "large": on_large[name]}, rounds=10, each=3)
            print(f"{name}: {duration(taken['small'])} among 100 requests, {duration(taken['large'])} among", end=" ")
            print(f"{PENDING + SETTLED:,}")
        print(f"pruning {SETTLED:,} requests: {duration(timed(lambda: large.prune(0, by=OWNER)))}")

        for kind, arguments in [
            ("text", lambda n: {"text": "x" * n}),
            ("rows", lambda n: {"rows": [{"n": 1} for _ in range(n // 8)]}),
        ]:
            sizes = {f"{size / 1e6:g} MB": arguments(size) for size in (80_000, 800_000, 8_000_000)}
            taken = interleaved({size: lambda given=given: cycle(small, **given) for size, given in sizes.items()}, 2)
            print(f"a cycle with arguments of {kind}:", ", ".join(f"{size} {duration(t)}" for size, t in taken.items()))


if __name__ == "__main__":
    main()
