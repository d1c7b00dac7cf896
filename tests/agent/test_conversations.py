import pytest

from sayso import Principal, SaysoError
from sayso.ledger.runs import Runs
from sayso.testing import call
from tests.agent.world import FINANCE, echo, pay, results


def texts(messages):
    return "|".join(message.text for message in messages)


async def test_a_conversation_goes_on_in_another_process_and_only_for_its_owner(stored, ana):
    first = await stored.agent("One", texts).start("Hi", owner=ana)
    again = {"task": "More", "conversation": first.conversation}
    assert (await stored.agent("One", texts).start(**again, owner=ana)).answer == "Hi|One|More"
    assert (await stored.agent(texts).start(**again, owner=Principal("eve"))).answer == "More"


async def test_a_new_instruction_closes_the_request_that_waits_for_its_sender(stored, ana):
    agent = stored.agent([pay(), call("restart")], echo)
    old = await agent.start("Pay", owner=ana)
    new = await agent.start("Forget it", owner=ana, conversation=old.conversation)
    assert "new message" in new.answer
    with pytest.raises(SaysoError, match="cancelled"):
        agent.gate.approve(old.pending[0].id, by=ana)
    assert ((await agent.resume(old.id, by=ana)).state, stored.effects) == ("cancelled", [])


async def test_a_rejection_that_was_never_resumed_still_reaches_the_model(world, ana):
    agent = world.agent(pay(), echo)
    old = await agent.start("Pay", owner=ana)
    agent.gate.reject(old.pending[0].id, by=ana, reason="Too much")
    assert "Too much" in (await agent.start("Less", owner=ana, conversation=old.conversation)).answer


async def test_a_request_before_finance_outlasts_a_message_and_its_result_comes_later(stored, ana, bo):
    stored.policy.write_text(FINANCE)
    agent = stored.agent(pay(cents=5000), echo, lambda messages: messages[-1].text, texts)
    refund = await agent.start("Refund me", owner=ana)
    news = await agent.start("Any news?", owner=ana, conversation=refund.conversation)
    assert "waits for" in news.answer and "finance" in news.answer and "pending" in news.answer
    agent.gate.approve(refund.pending[0].id, by=bo)
    refund = await agent.resume(refund.id, by=ana)
    assert "did pay A 5000" in refund.answer
    story = (await agent.start("Thanks", owner=ana, conversation=refund.conversation)).answer
    assert story.index("Any news?") < story.index("did pay") < story.index("Thanks")
    assert stored.effects == ["pay A 5000"]


async def test_a_call_that_still_waits_is_not_proposed_twice(world, ana, bo):
    world.policy.write_text(FINANCE)
    agent = world.agent(pay(cents=5000), pay(cents=5000), echo)
    refund = await agent.start("Refund me", owner=ana)
    news = await agent.start("Hurry", owner=ana, conversation=refund.conversation)
    assert news.answer.startswith("Not asked again")
    assert agent.gate.pending(by=bo) == refund.pending


async def test_a_message_closes_only_the_senders_own_part_of_a_turn(world, ana, bo):
    world.policy.write_text(FINANCE)
    agent = world.agent([pay("A"), pay("B", 5000), call("restart")], "Waiting", "Done")
    run = await agent.start("Pay", owner=ana)
    await agent.start("Well?", owner=ana, conversation=run.conversation)
    assert (await agent.resume(run.id, by=ana)).pending == run.pending[1:]
    agent.gate.approve(run.pending[1].id, by=bo)
    assert ((await agent.resume(run.id, by=ana)).answer, world.effects) == ("Done", ["pay B 5000"])


async def test_what_was_approved_before_a_message_still_runs(world, ana):
    agent = world.agent(pay(), "Soon", "Done")
    run = await agent.start("Pay", owner=ana)
    agent.gate.approve(run.pending[0].id, by=ana)
    await agent.start("Well?", owner=ana, conversation=run.conversation)
    assert "has not run yet" in results(agent.model.asked[-1].messages)[0]
    assert ((await agent.resume(run.id, by=ana)).answer, world.effects) == ("Done", ["pay A 5"])


async def test_a_new_message_ends_a_run_that_failed(world, ana):
    failed = await world.agent().start("Hi", owner=ana)
    agent = world.agent(texts)
    assert (await agent.start("Again", owner=ana, conversation=failed.conversation)).answer == "Hi|Again"
    assert (await agent.get(failed.id, by=ana)).state == "cancelled"


@pytest.mark.parametrize("refilled", [False, True])
async def test_what_was_pruned_is_not_sent_from_what_the_process_remembers(stored, ana, refilled):
    agent = stored.agent(*[lambda messages: messages[0].text] * 9)
    for message in ("Old", "Older"):
        await agent.start(message, owner=ana, conversation="chat")
    Runs(agent.gate.ledger.db).prune(agent.gate.now() + 1)
    if refilled:  # to the same length, and on SQLite with the same sequence numbers
        await stored.agent("Hello").start("New", owner=ana, conversation="chat")
    assert (await agent.start("New", owner=ana, conversation="chat")).answer == "New"
