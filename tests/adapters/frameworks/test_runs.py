"""A wrapped agent's runs, alike on each framework."""

import asyncio

import pytest

from sayso import Conflict, Gate, Principal, Stopped, Unavailable
from sayso.adapters.frameworks import tool_context
from sayso.records.errors import Closed, InvalidInput
from tests.adapters.frameworks.scripts import Script, call
from tests.adapters.frameworks.steps import ANA, approve

PAY = call("pay", to="ACME", cents=50)


async def test_run_resumes_on_another_gate_over_the_same_ledger(wrap, bank, database):
    with Gate(database) as first:
        run = await wrap(Script(PAY), [bank.pay], gate=first).start("Pay", owner=ANA)
    with Gate(database) as second:
        agent = wrap(Script(PAY), [bank.pay], gate=second)
        assert (await agent.get(run.short_id, by=ANA)).pending == run.pending
        finished = await approve(agent, run)
        again = await agent.resume(run.id, by=ANA)
    assert (finished.id, finished.state, finished.answer, bank.paid) == (run.id, "done", "done", [("ACME", 50)])
    assert (finished.result is not None, again.answer) == (True, "done")


async def test_undecided_run_stays_paused_and_asks_no_model(wrap, gate, bank):
    script = Script(PAY)
    agent = wrap(script, [bank.pay])
    run = await agent.start("Pay", owner=ANA)
    for _ in range(2):
        assert (await agent.resume(run.id, by=ANA)).pending == run.pending
    assert (script.asked, len(gate.ledger.db.read("SELECT 1 FROM sayso.entries", ()))) == (1, 1)


async def test_another_user_cannot_resume_an_approved_run(wrap, gate, bank):
    agent = wrap(Script(PAY), [bank.pay])
    run = await agent.start("Pay", owner=ANA)
    gate.approve(run.pending[0].id, by=ANA)
    with pytest.raises(Unavailable):
        await agent.resume(run.id, by=Principal("bob"))
    assert bank.paid == []


async def test_another_version_resumes_only_if_accepted(wrap, bank):
    run = await wrap(Script(PAY), [bank.pay]).start("Pay", owner=ANA)
    newer = wrap(Script(PAY), [bank.pay], version="2")
    with pytest.raises(Conflict, match=r"version '1'.*version '2'"):
        await approve(newer, run)
    assert bank.paid == []
    assert (await newer.resume(run.id, by=ANA, accept_version=True)).state == "done"


async def test_changed_tool_schema_asks_again(wrap, bank, tmp_path):
    def pay(to: str, cents: int, currency: str = "EUR") -> str:
        """Pay."""
        return bank.pay(to, cents)

    with Gate(tmp_path / "ledger.db") as old, Gate(tmp_path / "ledger.db") as new:
        run = await wrap(Script(PAY), [bank.pay], gate=old).start("Pay", owner=ANA)
        agent = wrap(Script(PAY), [pay], gate=new)
        run = await approve(agent, run)
        assert ([request.arguments["currency"] for request in run.pending], bank.paid) == (["EUR"], [])
        assert ((await approve(agent, run)).state, len(bank.paid)) == ("done", 1)


async def test_cancel_withdraws_the_request(wrap, gate, bank):
    agent = wrap(Script(PAY), [bank.pay])
    run = await agent.start("Pay", owner=ANA)
    gate.approve(run.pending[0].id, by=ANA)
    assert (await agent.cancel(run.id, by=ANA)).state == "cancelled"
    assert (await agent.resume(run.id, by=ANA)).state == "cancelled"
    with pytest.raises(Closed):
        gate.execute(run.pending[0].id, by=ANA)
    assert bank.paid == []


async def test_cancelling_the_caller_cancels_the_run(wrap, gate, bank):
    started = asyncio.Event()

    async def look() -> str:
        """Never answer."""
        started.set()
        await asyncio.Event().wait()

    agent = wrap(Script(call("look"), PAY), [look, bank.pay], effects={"look": "read"})
    task = asyncio.create_task(agent.start("Pay", owner=ANA))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await agent.get(gate.audit(kind="read")[0].run, by=ANA)).state == "cancelled"
    assert gate.history(by=ANA) == []


async def test_run_cancelled_from_elsewhere_starts_no_further_effect(wrap, gate, bank, allow_all):
    async def look() -> str:
        """Cancel the run, as another process might just then."""
        await agent.cancel(tool_context().origin.run, by=ANA)
        return "looked"

    agent = wrap(Script(call("look"), PAY), [look, bank.pay], effects={"look": "read"})
    assert ((await agent.start("Pay", owner=ANA)).state, bank.paid) == ("cancelled", [])


async def test_task_may_be_the_frameworks_own_input(wrap, bank):
    messages = [{"role": "user", "content": "Pay"}]
    task = {"openai_agents": messages, "langchain": {"messages": messages}, "pydantic_ai": ["Pay"]}[wrap.framework]
    agent = wrap(Script(PAY), [bank.pay])
    assert (await approve(agent, await agent.start(task, owner=ANA))).answer == "done"


async def test_worker_resumes_a_run_once_it_is_approved(wrap, gate, bank):
    agent, finished = wrap(Script(PAY), [bank.pay]), asyncio.Queue()
    async with agent.worker(finished.put):
        run = await agent.start("Pay", owner=ANA)
        gate.approve(run.pending[0].id, by=ANA)
        assert (await finished.get()).answer == "done"
    assert bank.paid == [("ACME", 50)]


async def test_conversation_keeps_its_messages_for_its_owner(wrap, bank):
    script = Script(PAY)
    agent = wrap(script, [bank.pay])
    run = await agent.start("Pay", owner=ANA)
    with pytest.raises(Conflict, match="resume or cancel"):
        await agent.start("Any news?", owner=ANA, conversation=run.conversation)
    await approve(agent, run)
    assert (await agent.start("Thanks", owner=ANA, conversation=run.conversation)).state == "done"
    assert script.heard == ["paid ACME 50"]
    await agent.start("Thanks", owner=Principal("bob"), conversation=run.conversation)
    assert script.heard == []


async def test_input_and_answer_guards_apply(wrap, gate):
    @gate.guard("input")
    def no_cards(text):
        if "4111" in text:
            raise Stopped("No card numbers.")

    gate.guard("answer")(str.upper)
    agent = wrap(Script(), [])
    with pytest.raises(Stopped):
        await agent.start("Use 4111", owner=ANA)
    assert (await agent.start("Hello", owner=ANA)).answer == "DONE"


@pytest.mark.parametrize("wrong", [{"task": " "}, {"owner": "ana"}, {"conversation": "\0"}, {"context": [1]}])
async def test_bad_start_is_refused(wrap, wrong):
    script = Script()
    with pytest.raises(InvalidInput, match="Nothing ran"):
        await wrap(script, []).start(**{"task": "Pay", "owner": ANA} | wrong)
    assert script.asked == 0
