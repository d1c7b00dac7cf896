from collections import deque

import pytest

from sayso import Agent
from sayso.agent import compaction
from sayso.agent.events import Compacted
from sayso.agent.logs import packed, unpacked
from sayso.agent.transcript import Transcript
from sayso.records.errors import InProgress
from sayso.records.messages import ModelMessage, ToolCall, ToolResult, UserMessage
from sayso.testing import ScriptedModel, call
from tests.agent.world import FINANCE, Person, pay, results
from tests.providers import KINDS, Provider, check


def calls(*ids):
    return ModelMessage(calls=tuple(ToolCall(id, "look", f'{{"n": "{id}"}}') for id in ids))


HISTORY = [
    *(UserMessage("First"), calls("a", "b", "c"), *(ToolResult(id, id) for id in "abc"), ModelMessage("Done")),
    *(UserMessage("Second"), calls("d"), ToolResult("d", "d"), calls("e", "f", "g"), ToolResult("e", "e")),
]


@pytest.mark.parametrize("kind", KINDS)
async def test_compacting_at_any_point_leaves_a_history_that_a_provider_accepts(kind):
    with Provider(kind, *["Accepted"] * 9) as provider:
        model = provider.model()
        for point in range(2, len(HISTORY) + 1):
            log = deque()
            transcript = Transcript("log", "run", [], log)
            for message in HISTORY:
                transcript.add(message)
            if cut := compaction.turn_start(transcript, point):
                await compaction.compact(transcript, model, cut)
            loaded = Transcript("log", "run", unpacked(("run", body) for _, body in packed(log)), deque())
            assert loaded.messages == transcript.messages
            assert [(place, call.id) for place, call in loaded.unanswered] == [("3.1", "f"), ("3.2", "g")]
            for id in "fg":
                loaded.add(ToolResult(id, id))
            assert results(loaded.history())[-3:] == ["e", "f", "g"]
            assert [piece async for piece in model.stream("", loaded.history(), [])][-1].text == "Accepted"


def summarising(reply, **options):
    """A model that gives a summary when it is asked for one, and else `reply(messages)`."""

    def either(messages):
        check(messages)
        return "SUMMARY" if model.asked[-1].instructions == compaction.INSTRUCTIONS else reply(messages)

    return (model := ScriptedModel(*[either] * 99, **options))


async def test_a_long_task_stays_within_the_context_and_keeps_its_task_and_its_keys(world, ana):
    gate, steps = world.gate(), iter(range(30))
    gate.tool(effect="draft", name="work")(lambda: world.did("work") + "x" * 900)
    model = summarising(lambda _: "Done" if next(steps, None) is None else call("work"), context_tokens=3000)
    person = Person(gate, ana)
    run = await Agent(model, gate).start("Work thirty times", owner=ana, screen=person)
    assert (run.answer, len(world.effects)) == ("Done", 30)
    assert 2 <= len(person.saw(Compacted)) <= 8
    assert max(sum(len(message.text) for message in asked.messages) for asked in model.asked) < 3000 * 3
    assert "SUMMARY" in (opening := model.asked[-1].messages[0].text) and "Work thirty times" in opening


async def test_compacting_now_keeps_a_pending_call_which_then_resumes(stored, ana):
    model = summarising(lambda messages: pay() if messages[-1].text == "Pay" else messages[-1].text)
    agent = Agent(model, stored.gate())
    assert await agent.compact("chat", by=ana) == 0
    await agent.start("Hello", owner=ana, conversation="chat")
    run = await agent.start("Pay", owner=ana, conversation="chat")
    assert await agent.compact("chat", by=ana) == 3
    agent.gate.approve(run.pending[0].id, by=ana)
    assert (await agent.resume(run.id, by=ana)).answer == "did pay A 5"
    assert [type(message) for message in model.asked[-1].messages] == [UserMessage, ModelMessage, ToolResult]
    assert model.asked[-1].messages[0].text.endswith("The current task, in full:\nPay")


async def test_a_summary_names_an_older_call_that_still_waits(world, ana):
    world.policy.write_text(FINANCE)
    model = summarising(lambda messages: pay(cents=5000) if messages[-1].text == "Pay" else messages[0].text)
    agent = Agent(model, world.gate())
    for message in ("Pay", "Any news?"):
        await agent.start(message, owner=ana, conversation="chat")
    await agent.compact("chat", by=ana)
    assert "Still pending" in (await agent.start("And now?", owner=ana, conversation="chat")).answer


async def test_a_message_that_arrives_during_a_summary_is_not_lost(stored, ana):
    talker = stored.agent("One", "Two")

    async def slowly(messages):
        await talker.start("More", owner=ana, conversation="chat")
        return "SUMMARY"

    await talker.start("Hi", owner=ana, conversation="chat")
    with pytest.raises(InProgress):
        await Agent(ScriptedModel(slowly), talker.gate).compact("chat", by=ana)


def test_the_estimate_of_tokens_counts_characters_and_not_bytes():
    latin, cyrillic = (
        Transcript("log", "run", [("run", [UserMessage(word * 1000)])], deque()) for word in ("pay", "для")
    )
    assert latin.tokens == cyrillic.tokens > 1000
