"""An agent that pauses for approvals, in sayso and in its peers: time, bytes written, and the cost of importing.

All store the conversation in SQLite with full sync, resume from there, and have a scripted model and no telemetry.
Each is given the earlier messages in one write.
Each peer commits only at a pause and at the end. sayso also commits the start, the decision, the claim and the
receipt, so that a crash cannot repeat a payment.
"""

import asyncio
import gc
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.measure import duration, interleaved, scratch

QUIET = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
TOOL = "gate = Gate('imports.db')\n@gate.tool(effect='write')\ndef pay(to: str): ...\ngate.pending(by=Principal('ana'))"
IMPORTS = {
    "sayso": f"from sayso import Gate, Principal\n{TOOL}",
    "sayso with its agent": f"from sayso import Agent, Gate, Principal\n{TOOL}",
    "OpenAI Agents SDK": "from agents import Agent, Runner, function_tool",
    "LangGraph": "from langgraph.graph import StateGraph; from langgraph.checkpoint.sqlite import SqliteSaver",
    "Pydantic AI": "from pydantic_ai import Agent",
}


def contenders() -> dict[str, type]:
    """Imported only once telemetry is off."""
    from benchmarks.agents import with_langgraph, with_openai_agents, with_pydantic_ai, with_sayso

    return {
        "sayso": with_sayso.Sayso,
        "sayso with a grown chat": with_sayso.SaysoGrown,
        "OpenAI Agents SDK": with_openai_agents.OpenAIAgents,
        "LangGraph": with_langgraph.LangGraph,
        "LangGraph with deltas": with_langgraph.LangGraphDeltas,
        "Pydantic AI": with_pydantic_ai.PydanticAI,
    }


def report(what: str, figures: dict[str, float], show=duration) -> None:
    best = min(figure for name, figure in figures.items() if not name.startswith("sayso"))
    listed = ", ".join(f"{name} {show(figure)}" for name, figure in figures.items())
    print(f"{what}: {listed}; best peer / sayso = {best / figures['sayso']:.2f}", flush=True)


async def cycles(folder: Path, earlier: int, rounds: int, each: int) -> None:
    agents = {name: kind(folder / f"{name} {earlier}.db", earlier, 1) for name, kind in contenders().items()}
    times = {name: [] for name in agents}
    for _ in range(rounds + 1):
        for name, agent in agents.items():
            gc.collect()  # so that none pays for another's garbage
            for _ in range(each):
                conversation = await agent.prepare()
                start = time.perf_counter()
                await agent.run(conversation)
                times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(taken[each:]) for name, taken in times.items()}  # the first turn warms up
    report(f"agent: start, pause, approve, resume and answer after {earlier:,} messages", medians)


async def in_a_row(folder: Path) -> None:
    """With no peer's turn between them to empty the processor's caches."""
    agent, times = contenders()["sayso"](folder / "in a row.db", 0, 1), []
    for _ in range(1000):
        conversation, start = await agent.prepare(), time.perf_counter()
        await agent.run(conversation)
        times.append(time.perf_counter() - start)
    print(f"agent: sayso alone, 1,000 new conversations in a row: {duration(statistics.median(times))}")


class Counting(sqlite3.Cursor):
    """Adds up the text and bytes that are handed to statements that write."""

    payload = 0

    def execute(self, sql, values=()):
        self.count(sql, [values])
        return super().execute(sql, values)

    def executemany(self, sql, rows):
        self.count(sql, rows := list(rows))
        return super().executemany(sql, rows)

    def count(self, sql, rows):
        if re.search(r"\b(INSERT|UPDATE|REPLACE)\b", sql):
            Counting.payload += sum(len(value) for row in rows for value in row if isinstance(value, str | bytes))


class CountingConnection(sqlite3.Connection):
    def cursor(self):
        return super().cursor(Counting)

    def execute(self, *statement):
        return self.cursor().execute(*statement)

    def executemany(self, *statement):
        return self.cursor().executemany(*statement)


def written() -> int:
    """All that this process has asked Linux to write, which takes in SQLite's whole pages."""
    return int(re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())[1])


async def bytes_written(folder: Path, approvals: int, only: str = "") -> tuple[dict[str, int], dict[str, int]]:
    payload, pages = {}, {}
    with patch("sqlite3.connect", partial(sqlite3.connect, factory=CountingConnection)):
        for name, kind in contenders().items():
            if name.startswith(only):
                agent = kind(folder / f"{name} {approvals} approvals.db", 200, approvals)
                conversation = await agent.prepare()
                gc.collect()  # closing an earlier contender's database writes too
                Counting.payload, before = 0, written()
                await agent.run(conversation)
                payload[name], pages[name] = Counting.payload, written() - before
    return payload, pages


def imports(folder: Path) -> None:
    peaks = {}

    def start(name: str, code: str) -> None:
        program = f"{code}\nprint(open('/proc/self/status').read())"
        status = subprocess.check_output([sys.executable, "-c", program], cwd=folder, text=True)
        peaks[name] = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024

    times = interleaved({name: partial(start, name, code) for name, code in IMPORTS.items()}, rounds=3)
    report("a process that imports it (sayso also opens a ledger and registers a tool)", times)
    report("that process's peak memory", peaks, lambda size: f"{size:.0f} MiB")


async def main(folder: Path) -> None:
    for earlier, rounds, each in ((2, 8, 8), (200, 5, 4), (2000, 5, 1)):
        await cycles(folder, earlier, rounds, each)
    await in_a_row(folder)
    if sys.platform == "linux":
        payload, pages = await bytes_written(folder, 50)
        for what, sizes in (("payload", payload), ("database pages", pages)):
            report(f"agent: {what} written over 50 approvals after 200 messages", sizes, lambda n: f"{n / 1e6:.3g} MB")
        half, _ = await bytes_written(folder, 25, only="sayso")
        print(f"agent: sayso's payload for 50 approvals is {payload['sayso'] / half['sayso']:.2f} times that for 25")
        imports(folder)


if __name__ == "__main__":
    os.environ.update(QUIET)
    with scratch() as folder:
        asyncio.run(main(folder))
