"""A model's reply, its request and the pause share a commit, which a cancel can meet at any point."""

import asyncio
import threading

import pytest

from sayso.ledger.runs import Runs
from sayso.testing import call
from tests.agent.world import pay


def stall_in_the_commit(gate, monkeypatch, go_on):
    """Gives an event that is set once a request is written, and not yet committed."""
    written, add = threading.Event(), gate.ledger.requests.add

    def stalling(*args, **kwargs):
        added = add(*args, **kwargs)
        written.set()
        assert go_on.wait(60)
        return added

    monkeypatch.setattr(gate.ledger.requests, "add", stalling)
    return written


async def test_a_cancel_that_meets_the_pause_wakes_no_worker(stored, ana, monkeypatch):
    agent, go_on, due = stored.agent(pay()), threading.Event(), []
    runs, cancel = Runs(agent.gate.ledger.db), agent.cancel

    async def look_as_a_worker_then_cancel(id, by):
        due.extend(runs.due(agent.name, agent.version, None, limit=1))
        return await cancel(id, by=by)

    monkeypatch.setattr(agent, "cancel", look_as_a_worker_then_cancel)
    written = stall_in_the_commit(agent.gate, monkeypatch, go_on)
    task = asyncio.create_task(agent.start("Pay", owner=ana))
    await asyncio.to_thread(written.wait, 60)
    task.cancel()
    go_on.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert due == []
    assert [each.state for each in (*runs.latest(by=ana), *agent.gate.history(by=ana))] == ["cancelled"] * 2


@pytest.mark.parametrize("reply", [call("restart"), pay()], ids=["allowed", "asked"])
async def test_a_second_cancel_does_not_deadlock_with_the_commit(world, ana, monkeypatch, reply):
    agent, ending = world.agent(reply), threading.Event()
    db = agent.gate.ledger.db
    written, take = stall_in_the_commit(agent.gate, monkeypatch, ending), db._take_for_writing
    task = asyncio.create_task(agent.start("Pay", owner=ana))
    await asyncio.to_thread(written.wait, 60)
    monkeypatch.setattr(db, "_take_for_writing", lambda: ending.set() or take())
    for _ in range(2):
        task.cancel()
        await asyncio.sleep(0)
    with pytest.raises(asyncio.CancelledError):
        await task
    assert ([run.state for run in Runs(db).latest(by=ana)], agent.gate.history(by=ana)) == (["cancelled"], [])
