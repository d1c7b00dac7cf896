import asyncio
import subprocess
import sys
import threading

import pytest

from sayso.gate import hops


async def test_no_hop_is_lost_to_a_thread_that_is_just_leaving(monkeypatch):
    monkeypatch.setattr(hops, "_LINGER_SECONDS", 0.00005)

    async def count():
        return [await hops.run(int, str(n)) for n in range(500)]

    async with asyncio.timeout(60):
        assert await asyncio.gather(*(count() for _ in range(4))) == [list(range(500))] * 4


async def test_no_hop_waits_behind_another():
    await hops.run(int)
    all_there = threading.Barrier(50, timeout=60)
    assert sorted(await asyncio.gather(*(hops.run(all_there.wait) for _ in range(50)))) == list(range(50))


async def test_a_burst_does_not_starve_a_hop_that_waits_for_a_thread(monkeypatch):
    monkeypatch.setattr(hops, "_MOST_THREADS", 1)
    monkeypatch.setattr(hops, "_LINGER_SECONDS", 1)
    threads = hops._Threads()
    monkeypatch.setattr(hops, "_threads", lambda _: threads)
    queued, served = threading.Event(), threading.Event()

    async def burst():
        await hops.run(queued.wait, 60)
        return await hops.run(served.is_set)

    bursting, waiting = asyncio.create_task(burst()), asyncio.create_task(hops.run(served.set))
    await asyncio.sleep(0)
    queued.set()
    assert await asyncio.gather(bursting, waiting) == [True, None]


async def test_an_error_reaches_the_caller():
    with pytest.raises(ValueError, match="'x'"):
        await hops.run(int, "x")


def test_a_process_finishes_the_work_in_hand_before_it_exits():
    program = """
import asyncio, time
from sayso.gate import hops
loop = asyncio.new_event_loop()
loop.run_until_complete(hops.run(int))
task = loop.create_task(hops.run(lambda: time.sleep(0.2) or print("finished")))
loop.run_until_complete(asyncio.sleep(0))
loop.close()
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60).stdout == b"finished\n"
