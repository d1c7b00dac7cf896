import asyncio
import signal
import subprocess
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

import pytest

from sayso import Conflict, Principal, Unavailable
from sayso.gate import Tool
from sayso.ledger.runs import Runs
from sayso.records.errors import InProgress, LedgerError
from sayso.testing import call, isolated
from tests.agent.process import agent_of
from tests.agent.world import Person, echo, pay
from tests.waits import until


def killed(world, story, ana):
    """The agent of a story, and the run that its killed process left behind."""
    command = [sys.executable, "-m", "tests.agent.process", world.folder, world.database, story]
    assert subprocess.run(command, cwd=Path(__file__).parents[2], check=False).returncode == -signal.SIGKILL
    agent = agent_of(world, story)
    return agent, Runs(agent.gate.ledger.db).latest(by=ana)[0]


async def test_a_kill_inside_the_third_call_leaves_two_receipts_and_one_unknown(stored, ana):
    agent, run = killed(stored, "in a tool", ana)
    assert "in progress" in (await agent.resume(run.id, by=ana)).error  # until its executor's lease has lapsed
    with isolated(agent.gate, stored.database) as clock:
        clock.advance(30)
        run = await agent.resume(run.id, by=ana)
        assert [request.state for request in agent.gate.history(by=ana)] == ["unknown", "succeeded", "succeeded"]
    assert (run.state, len(run.pending), len(stored.effects), stored.turns) == ("paused", 1, 3, ["lead:0"])


@pytest.mark.parametrize("story", ["at a box", "before the gate"])
async def test_a_history_that_ends_in_an_unanswered_call_is_pending_and_resumes_at_once(world, ana, story):
    agent, run = killed(world, story, ana)
    assert not Runs(agent.gate.ledger.db).is_held(run)
    run = await agent.resume(run.id, by=ana)
    assert [request.state for request in agent.gate.history(by=ana)] == ["pending"]
    assert (run.state, world.effects, world.turns) == ("paused", [], ["lead:0"])


async def test_a_kill_deep_in_a_team_repeats_no_step_turn_or_prompt(stored, ana):
    agent, run = killed(stored, "in a team", ana)
    person = Person(agent.gate, ana, "approve")
    assert (await agent.resume(run.id, by=ana, screen=person)).state == "done"
    assert stored.effects == ["pay A 5", "restart", "pay B 5"]
    assert len(stored.turns) == len(set(stored.turns)) == 8


async def test_a_worker_takes_over_from_a_dead_holder(stored, ana):
    agent, run = killed(stored, "at a box", ana)
    finished = []
    with isolated(agent.gate, stored.database) as clock:
        async with agent.worker(on_finish=finished.append):
            clock.advance(30)
            agent.gate.approve(agent.gate.pending(by=ana)[0].id, by=ana)
            await until(lambda: finished)
    assert [(done.id, done.answer) for done in finished] == [(run.id, "did pay A 5")]


async def test_a_tool_that_outlasts_its_lease_is_not_taken_over(stored, ana):
    gate, release = stored.gate(lease_seconds=0.2), threading.Event()
    gate.tool(effect="draft", name="slow")(lambda: (stored.did("slow"), release.wait(60))[0])
    first, second = (stored.agent(call("slow"), echo, gate=gate) for _ in range(2))
    leases = "SELECT due FROM sayso.runs UNION ALL SELECT due FROM sayso.requests"
    with isolated(gate, stored.database) as clock:
        working = asyncio.create_task(first.start("Go", owner=ana))
        await until(lambda: stored.effects)
        clock.advance(3600)
        await until(lambda: all(due > clock() for (due,) in gate.ledger.db.read(leases)))
        with pytest.raises(InProgress, match="in progress"):
            await second.resume(Runs(gate.ledger.db).latest(by=ana)[0].id, by=ana)
        release.set()
        assert ((await working).answer, stored.effects) == ("did slow", ["slow"])


async def test_eight_resumes_of_one_approval_pay_once_and_the_second_payment_still_waits(stored, ana):
    agents = [stored.agent([pay("A"), pay("B")], echo) for _ in range(4)] * 2
    run = await agents[0].start("Pay", owner=ana)

    async def click(agent):
        await agent.gate.aio.approve(run.pending[0].id, by=ana)
        return await agent.resume(run.id, by=ana)

    ends = await asyncio.gather(*map(click, agents), return_exceptions=True)
    assert all(isinstance(end, InProgress) or end.pending == run.pending[1:] for end in ends)
    assert stored.effects == ["pay A 5"]
    assert (await agents[0].get(run.id, by=ana)).pending == run.pending[1:]


@pytest.mark.parametrize("late", [call("restart"), pay("B")], ids=["allowed", "asked"])
@pytest.mark.parametrize("rivals", [pay(), "Nothing to do"], ids=["paused", "done"])
async def test_a_stalled_holder_that_was_taken_over_writes_and_runs_nothing(stored, ana, late, rivals):
    thinking, go_on = asyncio.Event(), asyncio.Event()

    async def stall(messages):
        thinking.set()
        await go_on.wait()
        return late

    stalled = asyncio.create_task(stored.agent(stall).start("Go", owner=ana))
    await thinking.wait()
    rival = stored.agent(rivals)
    with isolated(rival.gate, stored.database) as clock:
        clock.advance(3600)
        run = await rival.resume(Runs(rival.gate.ledger.db).latest(by=ana)[0].id, by=ana)
    go_on.set()
    with nullcontext() if run.state.final else pytest.raises(InProgress, match="taken over"):
        await stalled
    assert (stored.effects, (await rival.resume(run.id, by=ana)).pending) == ([], run.pending)
    assert rival.gate.history(by=ana) == run.pending


async def test_a_request_is_never_stored_without_the_reply_that_made_it(world, ana):
    agent = world.agent(pay(), echo)
    db = agent.gate.ledger.db
    db.write(
        """CREATE TRIGGER no_room BEFORE INSERT ON sayso.entries WHEN new.body LIKE '%"calls"%'
           BEGIN SELECT RAISE(ABORT, 'no room'); END"""
    )
    with pytest.raises(LedgerError, match="no room"):
        await agent.start("Pay", owner=ana)
    assert (agent.gate.history(by=ana), agent.gate.audit()) == ([], [])
    db.write("DROP TRIGGER no_room")
    [request] = (await agent.resume(Runs(db).latest(by=ana)[0].id, by=ana)).pending
    agent.gate.approve(request.id, by=ana)
    assert (await agent.resume(request.origin.run, by=ana)).answer == "did pay A 5"


async def test_only_the_taking_of_a_lease_goes_unsynced(world, ana):
    agent = world.agent(pay(), echo)
    statements = []
    with agent.gate.ledger.db.transaction() as connection:
        connection.set_trace_callback(statements.append)
    run = await agent.start("Pay", owner=ana)
    agent.gate.approve(run.pending[0].id, by=ana)
    assert (await agent.resume(run.id, by=ana)).state == "done"
    start = statements.index("PRAGMA synchronous = NORMAL")
    assert [sql[:42] for sql in statements[start + 1 : start + 3]] == [
        "UPDATE sayso_runs SET state = 'running', h",
        "PRAGMA synchronous = FULL",
    ]
    assert sum("PRAGMA" in sql for sql in statements) == 2


async def test_cancelling_from_elsewhere_stops_a_run_that_is_held(stored, ana):
    async def cancel_then_call(messages):
        other = stored.agent()
        await other.cancel(Runs(other.gate.ledger.db).latest(by=ana)[0].id, by=ana)
        return call("restart")

    assert ((await stored.agent(cancel_then_call).start("Go", owner=ana)).state, stored.effects) == ("cancelled", [])


async def test_another_version_is_refused_with_both_named_unless_accepted(stored, ana):
    run = await stored.agent(pay(), echo, version="1.0").start("Pay", owner=ana)
    newer = stored.agent(pay(), echo, version="2.0")
    newer.gate.approve(run.pending[0].id, by=ana)
    with pytest.raises(Conflict, match=r"'1\.0'.*'2\.0'"):
        await newer.resume(run.id, by=ana)
    assert stored.effects == []
    run = await newer.resume(run.id, by=ana, accept_version=True)
    assert (run.state, run.version) == ("done", "2.0")


async def test_another_agent_or_workspace_cannot_resume(world, ana):
    run = await world.agent(pay()).start("Pay", owner=ana)
    for other in (world.agent(name="other"), world.agent(workspace=world.folder)):
        with pytest.raises(Conflict):
            await other.resume(run.id, by=ana, accept_version=True)


async def test_a_changed_schema_means_a_new_approval(world, ana):
    run = await world.agent(pay(), echo).start("Pay", owner=ana)
    agent = world.agent(pay(), echo, version="2")
    agent.gate.approve(run.pending[0].id, by=ana)

    def pay_in(to: str, cents: int, currency: str = "USD"):
        world.did("pay")

    agent.gate.tools["pay"] = Tool.from_function(pay_in, name="pay", effect="irreversible")
    [request] = (await agent.resume(run.id, by=ana, accept_version=True)).pending
    assert (request.arguments["currency"], request.state, world.effects) == ("USD", "pending", [])


async def test_a_run_is_found_by_a_prefix_and_only_by_its_owner(stored, ana):
    agent = stored.agent(pay())
    run = await agent.start("Pay \0 \ud800", owner=ana)
    assert await agent.get(run.short_id, by=ana) == run
    for method in (agent.get, agent.resume, agent.cancel):
        for id, by in [(run.id, Principal("eve")), ("", ana), ("%", ana), ("\0", ana)]:
            with pytest.raises(Unavailable):
                await method(id, by=by)


async def test_a_run_writes_only_what_is_new(world, ana):
    agent = world.agent(*[pay(str(n)) for n in range(20)], "Done")
    run = await agent.start("x" * 50_000, owner=ana)
    while run.pending:
        agent.gate.approve(run.pending[0].id, by=ana)
        run = await agent.resume(run.id, by=ana)
    stored = "\n".join(body for (body,) in agent.gate.ledger.db.read("SELECT body FROM sayso.entries"))
    assert len(stored.splitlines()) == 42 and len(stored) < 55_000


async def test_pruning_keeps_runs_that_wait_and_the_receipts_of_those_that_go(stored, ana):
    done = await stored.agent(call("restart"), "Done").start("Go", owner=ana)
    agent = stored.agent(pay(), echo)
    waiting, runs = await agent.start("Pay", owner=ana), Runs(agent.gate.ledger.db)
    assert runs.prune(done.created - 1) == 0
    assert runs.prune(agent.gate.now() + 1) == 1
    assert runs.db.read("SELECT DISTINCT run FROM sayso.entries") == [(waiting.id,)]
    assert agent.gate.history(by=ana, run=done.id)[0].receipt.result == "did restart"
    agent.gate.approve(waiting.pending[0].id, by=ana)
    assert (await agent.resume(waiting.id, by=ana)).state == "done"


@pytest.mark.parametrize(("first", "states"), [("halted", ["pending"]), ("lost", ["unknown", "pending"])])
async def test_a_paused_run_lists_all_that_waits_for_a_person_whatever_paused_it(world, ana, first, states):
    agent = world.agent([pay(first), pay("B")])
    run = await agent.start("Pay", owner=ana)
    agent.gate.approve(run.pending[0].id, by=ana)
    if first == "halted":
        agent.gate.halt(by=ana)
    run = await agent.resume(run.id, by=ana)
    assert [request.state for request in run.pending] == states
    assert run.pending == (await agent.get(run.id, by=ana)).pending


async def test_a_cancelled_run_still_lists_an_unknown_outcome(world, ana):
    agent = world.agent(pay("lost"))
    run = await agent.start("Pay", owner=ana, screen=Person(agent.gate, ana, "approve"))
    for ended in (await agent.cancel(run.id, by=ana), await agent.resume(run.id, by=ana)):
        assert (ended.state, ended.pending) == ("cancelled", run.pending)
