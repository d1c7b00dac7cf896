import asyncio
import threading

from sayso import Reconciled
from sayso.ledger.runs import Runs
from sayso.records.runs import RunState
from sayso.testing import call, isolated
from tests.agent.world import Person, echo, pay
from tests.waits import until


def due(agent):
    return [run.id for run in Runs(agent.gate.ledger.db).due(agent.name, agent.version, None, limit=9)]


async def test_a_decision_in_another_process_finishes_the_run(stored, ana):
    agent, finished = stored.agent(pay(), echo), asyncio.Queue()
    async with stored.agent(pay(), echo).worker(on_finish=finished.put):
        run = await agent.start("Pay", owner=ana)
        agent.gate.approve(run.pending[0].id, by=ana)
        done = await finished.get()
    assert (done.id, done.state, done.answer) == (run.id, "done", "did pay A 5")


async def test_expiry_wakes_the_run_with_nobody_looking(stored, ana):
    agent, finished = stored.agent(pay(), echo), []
    with isolated(agent.gate, stored.database) as clock:
        await agent.start("Pay", owner=ana)
        clock.advance(25 * 3600)
        async with agent.worker(on_finish=finished.append):
            await until(lambda: finished)
    assert "expired" in finished[0].answer


async def test_a_run_is_due_only_while_something_has_changed(stored, ana):
    agent = stored.agent([pay("A"), pay("B")], echo)
    run = await agent.start("Pay", owner=ana, screen=Person(agent.gate, ana, "approve", None))
    assert due(agent) == []
    agent.gate.skip(run.pending[0].id, by=ana)
    assert due(agent) == [run.id]
    await agent.resume(run.id, by=ana)
    assert due(agent) == []


async def test_no_wake_up_is_lost_when_a_decision_races_the_release(stored, ana):
    agent = stored.agent(pay())
    runs = Runs(agent.gate.ledger.db)
    for round in range(30):
        run = await agent.start("Pay", owner=ana)
        hold = runs.take(run, lease=60)
        deciding = asyncio.ensure_future(agent.gate.aio.reject(run.pending[0].id, by=ana))
        if round == 0:  # once for certain between the holder's last look and its release
            await deciding
        await asyncio.gather(deciding, asyncio.to_thread(hold.release, RunState.PAUSED, waiting=run.pending))
        assert due(agent) == [run.id]
        await agent.cancel(run.id, by=ana)


async def test_workers_share_the_runs_of_their_own_version_and_finish_each_once(stored, ana):
    agent, other, finished = stored.agent(pay(), echo), stored.agent(pay(), echo, version="2"), []
    runs = [await each.start("Pay", owner=ana) for each in [other, *[agent] * 24]]
    async with agent.worker(finished.append), stored.agent(pay(), echo).worker(finished.append):
        for run in runs:
            await agent.gate.aio.approve(run.pending[0].id, by=ana)
        await until(lambda: len(finished) >= 24)
    assert sorted(run.id for run in finished) == sorted(run.id for run in runs[1:])
    assert (len(stored.effects), due(other)) == (24, [runs[0].id])


async def test_leaving_finishes_the_call_in_hand_and_leaves_the_rest_to_the_next_worker(world, ana):
    gate, release, finished = world.gate(), threading.Event(), []
    gate.tool(effect="send", name="slow")(lambda: (world.did("slow"), release.wait(60))[0])
    agent = world.agent([call("slow"), call("restart")], echo, gate=gate)
    gate.approve((await agent.start("Go", owner=ana)).pending[0].id, by=ana)
    async with agent.worker(finished.append):
        await until(lambda: world.effects)
        asyncio.get_running_loop().call_soon(release.set)
    assert (world.effects, gate.history(by=ana)[0].state, finished) == (["slow"], "succeeded", [])
    async with agent.worker(finished.append):
        await until(lambda: finished)
    assert finished[0].answer == "did slow | did restart"


async def test_a_worker_outlives_a_failing_run_and_a_failing_callback(world, ana, caplog):
    agent, finished = world.agent(pay(), lambda messages: 1 / 0 if messages[0].text == "Break" else "Done"), []

    def deliver(run):
        finished.append(run.state)
        raise OSError("The mail server is down.")

    async with agent.worker(deliver):
        for count, task in enumerate(["Break", "Work"], 1):
            agent.gate.approve((await agent.start(task, owner=ana)).pending[0].id, by=ana)
            await until(lambda count=count: len(finished) == count)
    assert finished == ["failed", "done"]
    assert "mail server" in caplog.text


async def test_resuming_at_an_unknown_outcome_asks_the_tools_reconciler(world, ana):
    gate = world.gate()
    gate.tool(effect="draft", name="post", reconciler=lambda: Reconciled(True, "posted"))(lambda: 1 / 0)
    agent = world.agent(call("post"), echo, gate=gate)
    run = await agent.start("Go", owner=ana)
    assert [request.state for request in run.pending] == ["unknown"]
    assert (await agent.resume(run.id, by=ana)).answer == "posted"


async def test_a_worker_works_again_when_its_block_is_entered_again(world, ana):
    agent, finished = world.agent(pay(), "Paid"), []
    worker = agent.worker(on_finish=finished.append)
    for number in range(2):
        async with worker:
            agent.gate.approve((await agent.start("Pay", owner=ana)).pending[0].id, by=ana)
            assert (await until(lambda: finished[number:]))[0].answer == "Paid"  # noqa: B023
