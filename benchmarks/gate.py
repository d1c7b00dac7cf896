"""The gate beside AgentBarrier and beside bare statements, all with a sync at every commit."""

import itertools
import sqlite3
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
from agentbarrier.errors import ApprovalRequired
from agentbarrier.models import Decision
from agentbarrier.runtime import PolicyEffect, PolicyRule, RuntimeBarrier, RuntimePolicy, SQLiteRuntimeStore
from agentbarrier.runtime.postgres import PostgresRuntimeStore

from benchmarks.measure import duration, interleaved, scratch, timed
from sayso import Gate, Principal
from tests import postgres

CALLERS = 64
Work = Callable[[], object]
numbers = itertools.count()
ana = Principal("ana")


def pay(to: str, cents: int) -> str:
    return "paid"


def balance(account: str) -> int:
    return 5000


def sayso(database: str | Path) -> tuple[Work, Work]:
    gate = Gate(database)
    gate.tool(effect="irreversible")(pay)
    read = gate.tool(effect="read")(balance)

    def cycle() -> None:
        n = next(numbers)
        request = gate.propose("pay", {"to": "ACME", "cents": n}, owner=ana, key=str(n))
        gate.approve(request.id, by=ana)
        assert gate.execute(request.id, by=ana).result == "paid"

    return cycle, lambda: read("main")


def agentbarrier(store: SQLiteRuntimeStore | PostgresRuntimeStore) -> tuple[Work, Work]:
    rules = (
        PolicyRule("ask", PolicyEffect.REQUIRE_APPROVAL, "pay"),
        PolicyRule("allow", PolicyEffect.ALLOW, "balance"),
    )
    barrier = RuntimeBarrier(policy=RuntimePolicy("1", rules), store=store)
    gated = barrier.protect(pay, tool_name="pay", idempotency_key=lambda arguments: str(arguments["cents"]))
    read = barrier.protect(balance, tool_name="balance", idempotency_key=lambda _: str(next(numbers)))

    def cycle() -> None:
        n = next(numbers)
        try:
            gated("ACME", n)
        except ApprovalRequired as waiting:
            store.decide(waiting.action.action_id, Decision.APPROVE, decided_by="ana")
        assert gated("ACME", n) == "paid"

    return cycle, lambda: read("main")


def bare(connect: Callable[[], sqlite3.Connection | psycopg.Connection], mark: str) -> Work:
    """Four commits of one statement each, on a connection for each caller: no checks, no audit."""
    connect().execute("CREATE TABLE bare (id BIGINT PRIMARY KEY, state INTEGER, body TEXT)")
    own = threading.local()

    def cycle() -> None:
        own.connection = connection = getattr(own, "connection", None) or connect()
        n = next(numbers)
        connection.execute(f"INSERT INTO bare VALUES ({mark}, 0, {mark})", (n, '{"to": "ACME", "cents": 5000}'))
        for state in range(3):
            connection.execute(f"UPDATE bare SET state = state + 1 WHERE id = {mark} AND state = {mark}", (n, state))

    return cycle


def sqlite_file(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    return connection


def crowded(contenders: dict[str, Work], rounds: int = 3, seconds: float = 1.0) -> dict[str, tuple[float, float]]:
    """Cycles a second, and their 99th percentile, from many threads. The contenders take turns."""
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    times: dict[str, list[float]] = {name: [] for name in contenders}

    def keep_calling(work: Work, until: float) -> list[float]:
        return [timed(work) for _ in itertools.takewhile(lambda _: time.perf_counter() < until, itertools.count())]

    with ThreadPoolExecutor(CALLERS) as pool:
        for turn, (name, work) in itertools.product(range(rounds + 1), contenders.items()):
            start = time.perf_counter()
            taken = list(itertools.chain(*pool.map(keep_calling, [work] * CALLERS, [start + seconds] * CALLERS)))
            if turn:  # the first opens connections
                rates[name].append(len(taken) / (time.perf_counter() - start))
                times[name] += taken
    return {name: (statistics.median(rates[name]), statistics.quantiles(times[name], n=100)[-1]) for name in rates}


def report(title: str, costs: dict[str, float], told: Callable[[str], str] | None = None) -> None:
    figures = ", ".join(f"{name} {told(name) if told else duration(cost)}" for name, cost in costs.items())
    ratios = ", ".join(f"{cost / costs['sayso']:.2f}× {name}" for name, cost in costs.items() if name != "sayso")
    print(f"{title}: {figures} → {ratios}", flush=True)


def compare(database: str, cycles: dict[str, Work], in_a_crowd: list[str]) -> None:
    report(f"propose, approve, execute on {database}, one caller", interleaved(cycles, rounds=20, each=100))
    crowd = crowded({name: cycles[name] for name in in_a_crowd})
    report(
        f"the same from {CALLERS} threads",
        {name: 1 / rate for name, (rate, _) in crowd.items()},
        lambda name: f"{crowd[name][0]:,.0f}/s (p99 {duration(crowd[name][1])})",
    )


def main() -> None:
    with scratch() as folder:
        ours, our_read = sayso(folder / "sayso.db")
        theirs, their_read = agentbarrier(SQLiteRuntimeStore(folder / "barrier.db"))
        cycles = {"sayso": ours, "AgentBarrier": theirs, "bare": bare(lambda: sqlite_file(folder / "bare.db"), "?")}
        compare("SQLite", cycles, ["sayso", "AgentBarrier"])
        report("an allowed read", interleaved({"sayso": our_read, "AgentBarrier": their_read}, rounds=10, each=200))
        in_a_row = timed(lambda: [our_read() for _ in range(100_000)]) / 100_000
        print(f"  the mean of 100,000 in a row, their log included: {duration(in_a_row)}")

        with postgres.Server() as server:
            url = server.new_database()
            cycles = {
                "sayso": sayso(url)[0],
                "AgentBarrier": agentbarrier(PostgresRuntimeStore(url, create_schema=True, migrate=True))[0],
                "bare": bare(lambda: psycopg.connect(url, autocommit=True), "%s"),
            }
            compare("PostgreSQL", cycles, list(cycles))


if __name__ == "__main__":
    main()
