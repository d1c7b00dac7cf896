"""From a decision to the tool's start in a worker process, with 100,000 other runs paused."""

import asyncio
import statistics
import subprocess
import sys
import time

from benchmarks.measure import duration, scratch
from sayso import Agent, Gate, Principal
from sayso.ledger.runs import Runs, new_id
from sayso.records.runs import Run, RunState
from sayso.testing import ScriptedModel, call
from tests import postgres

PAUSED = 100_000
ROUNDS = 40
ANA = Principal("ana")


def open_agent(database: str) -> Agent:
    gate = Gate(database)

    @gate.tool(effect="irreversible")
    def pay() -> None:
        print(time.time(), flush=True)

    return Agent(ScriptedModel(call("pay"), "Paid."), gate)


def fill(gate: Gate) -> None:
    """One paused run, copied under other ids."""
    db, id = gate.ledger.db, new_id()
    Runs(db).create(Run(id=id, owner=ANA, agent="agent", version="1", conversation=id), lease=1).release(
        RunState.PAUSED
    )
    same = "owner, agent, version, workspace, state, updated, progress, start"
    db.write(
        f"INSERT INTO sayso.runs (id, conversation, {same})"
        f" WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {PAUSED})"
        f" SELECT n || id, n || id, {same} FROM copies, sayso.runs"
    )


async def work(database: str) -> None:
    async with open_agent(database).worker(on_finish=lambda run: print(run.state, flush=True)):
        await asyncio.to_thread(sys.stdin.read)


def measure(name: str, database: str) -> None:
    agent, delays = open_agent(database), []
    fill(agent.gate)
    command = [sys.executable, "-m", "benchmarks.worker", database]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
        for round in range(ROUNDS + 1):
            [request] = asyncio.run(agent.start("Pay", owner=ANA)).pending
            time.sleep(0.02 + round * 0.0007)  # the worker is idle, at a different point of its polling each time
            decided = time.time()
            agent.gate.approve(request.id, by=ANA)
            delays.append(float(worker.stdout.readline()) - decided)
            assert worker.stdout.readline() == "done\n"
    agent.gate.close()
    del delays[0]  # the worker was still starting
    print(
        f"{name}: decision to tool start in another process, {PAUSED:,} paused runs: "
        f"median {duration(statistics.median(delays))}, worst of {ROUNDS} {duration(max(delays))}"
    )


def main() -> None:
    with scratch() as folder:
        measure("SQLite", str(folder / "ledger.db"))
        with postgres.Server() as server:
            measure("PostgreSQL", server.new_database())


if __name__ == "__main__":
    asyncio.run(work(sys.argv[1])) if sys.argv[1:] else main()
