"""Rehearsal in a small and a large tree, real runs, a large write and a large output."""

import os
import random
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks.measure import duration, scratch, timed
from sayso.gate import Gate
from sayso.records import Principal, Request
from sayso.workspace import Workspace

ANA = Principal("ana")
SMALL_COMMAND = "echo more >> d0/f0.py"


class Bench:
    def __init__(self, gate: Gate, workspace: Workspace) -> None:
        self.gate, self.workspace = gate, workspace

    def show(self, tool: str, **arguments: object) -> Request:
        """From the proposal to a box that can be approved."""
        return self.gate.rehearse(self.gate.propose(tool, arguments, owner=ANA).id, by=ANA)

    def approve(self, request: Request) -> None:
        self.gate.approve(request.id, by=ANA)
        receipt = self.gate.execute(request.id, by=ANA)
        assert receipt.state == "succeeded", receipt.error

    def run(self, command: str, *, real: bool = False) -> None:
        self.approve(self.show("execute_command", command=command, real=real))

    def report(self, what: str, tool: str, **arguments: object) -> None:
        shown = []
        showing = timed(lambda: shown.append(self.show(tool, **arguments)))
        print(f"{what}: {duration(showing)} to show, {duration(timed(lambda: self.approve(shown[0])))} to apply")


@contextmanager
def repository(root: Path, files: int) -> Iterator[Bench]:
    for number in range(files):
        file = root / f"d{number // 100}/f{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"value = {number}\n" * 20)
    commit = "git init -q && git add . && git -c gc.auto=0 -c user.name=Ana -c user.email=a@example.com commit -qm all"
    subprocess.run(commit, shell=True, cwd=root, check=True)
    with Gate(workspace=root) as gate, closing(Workspace(root)) as workspace:
        workspace.install(gate)
        yield Bench(gate, workspace)


def rehearsals(bench: Bench, files: int) -> None:
    numbers = count()
    os.sync()  # or the first rehearsals would pay for flushing the new tree
    ways = {
        "bare": lambda: subprocess.run(["bash", "-c", SMALL_COMMAND], cwd=bench.workspace.root, check=True),
        "shown": lambda: bench.show("execute_command", command=f"{SMALL_COMMAND} # {next(numbers)}"),
        "applied": lambda: bench.run(SMALL_COMMAND),
        "read": lambda: bench.gate.call("execute_command", {"command": "cat d0/f1.py"}, owner=ANA),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(15):
        for name, work in ways.items():
            times[name].append(timed(work))
            bench.workspace.sandbox.close()  # unmounting goes on in the background, while a person reads the box
    added = {name: duration(median(taken) - median(times["bare"])) for name, taken in times.items()}
    print(f"rehearsal, {files:,} files: adds {added['shown']} to a small command, {added['applied']} with applying")
    print(f"proved read, {files:,} files: adds {added['read']}")


def large_inputs(bench: Bench) -> None:
    chance = random.Random(1)
    lines = [f"{chance.getrandbits(192):049x}\n" for _ in range(100_000)]
    bench.report("new 5 MB file", "write_file", path="large.txt", content="".join(lines))
    for number in chance.sample(range(len(lines)), 1000):
        lines[number] = "changed\n"
    bench.report("5 MB file, 1,000 lines changed", "write_file", path="large.txt", content="".join(lines))
    output = "yes some output | head -c 100000000; touch done"
    print(f"100 MB of output, real run: {duration(timed(lambda: bench.run(output, real=True)))}")
    if not bench.workspace.notice:
        print(f"100 MB of output, rehearsed: {duration(timed(lambda: bench.run(output)))}")


def main() -> None:
    with scratch() as folder:
        with repository(folder / "small", 200) as bench:
            print(bench.workspace.notice) if bench.workspace.notice else rehearsals(bench, 200)
            large_inputs(bench)
        with repository(folder / "large", 20_000) as bench:
            if not bench.workspace.notice:
                rehearsals(bench, 20_000)
                bench.report("deleting 10,000 files", "execute_command", command="rm -r d1??")
                bench.report("undoing that", "undo", turn=bench.workspace.undo.find().id)
            for which in ("first", "next"):
                bench.report(f"{which} real run, 20,000 files", "execute_command", command=SMALL_COMMAND, real=True)


if __name__ == "__main__":
    main()
