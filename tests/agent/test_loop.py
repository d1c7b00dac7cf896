import asyncio
import threading

import pytest

from sayso import Agent, Preview, Principal, Stopped, ToolContext
from sayso.agent import events
from sayso.records.errors import InvalidInput, SetupError
from sayso.records.messages import ModelMessage, ToolCall, Usage
from sayso.testing import call, isolated
from tests.agent.world import Person, echo, pay, results
from tests.providers import KINDS, Provider
from tests.waits import until


async def test_three_calls_approved_one_at_a_time_across_restarts_each_run_once(stored, ana):
    script = [pay("A"), pay("B"), pay("C")], echo
    run = await stored.agent(*script).start("Pay", owner=ana)
    ids = [request.id for request in run.pending]
    assert (run.state, len(set(ids))) == ("paused", 3)
    for done, id in enumerate(ids, 1):
        stored.gate().approve(id, by=ana)
        run = await stored.agent(*script).resume(run.id, by=ana)
        assert len(stored.effects) == done
        assert [request.id for request in run.pending] == ids[done:]
    assert (run.state, run.answer) == ("done", "did pay A 5 | did pay B 5 | did pay C 5")
    assert stored.turns == ["lead:0", "lead:1"]


async def test_identical_calls_with_a_repeated_id_are_separate_requests(world, ana):
    twice = ModelMessage(calls=(ToolCall("1", "pay", '{"to": "A"}'),))
    agent = world.agent(twice, twice, "Done")
    person = Person(agent.gate, ana, "approve", "approve")
    await agent.start("Pay", owner=ana, screen=person)
    assert len({request.id for request in person.asked}) == len(world.effects) == 2


async def test_rejecting_the_second_and_approving_the_first_keeps_the_order(world, ana):
    agent = world.agent([pay("A"), pay("B")], echo)
    run = await agent.start("Pay", owner=ana)
    agent.gate.reject(run.pending[1].id, by=ana, reason="B was paid in May")
    agent.gate.approve(run.pending[0].id, by=ana)
    first, second = (await agent.resume(run.id, by=ana)).answer.split(" | ")
    assert (world.effects, first) == (["pay A 5"], "did pay A 5")
    assert "rejected by ana" in second and "B was paid in May" in second


async def test_rejecting_a_duplicate_leaves_the_first_call_pending(world, ana):
    agent = world.agent([pay(), pay()], echo)
    run = await agent.start("Pay", owner=ana)
    agent.gate.reject(run.pending[1].id, by=ana)
    assert (await agent.resume(run.id, by=ana)).pending == run.pending[:1]


async def test_a_rejection_cancels_later_effects_even_approved_ones_but_not_reads(world, ana):
    agent = world.agent([pay("A"), pay("B"), call("look")], echo)
    run = await agent.start("Pay", owner=ana)
    first, second = run.pending
    agent.gate.approve(second.id, by=ana)
    assert (await agent.resume(run.id, by=ana)).pending == [first]
    agent.gate.reject(first.id, by=ana)
    _, held_back, read = (await agent.resume(run.id, by=ana)).answer.split(" | ")
    assert (world.effects, read) == ([], "saw 0")
    assert held_back.startswith("Not run")
    assert agent.gate.get(second.id, by=ana).state == "cancelled"


async def test_a_skip_or_a_failure_drops_just_that_call(world, ana):
    agent = world.agent([pay("A"), pay("closed"), pay("C")], echo)
    run = await agent.start("Pay", owner=ana, screen=Person(agent.gate, ana, "skip", "approve", "approve"))
    assert world.effects == ["pay C 5"]
    assert "skipped by ana" in run.answer and "That account is closed." in run.answer


async def test_a_read_and_a_write_give_one_prompt_and_a_later_read_sees_the_write(world, ana):
    agent = world.agent([call("look"), call("write", name="a"), call("look")], echo)
    person = Person(agent.gate, ana, "approve")
    assert (await agent.start("Go", owner=ana, screen=person)).answer == "saw 0 | did write a | saw 1"
    assert [request.tool for request in person.asked] == ["write"]


@pytest.mark.parametrize(("decision", "effects"), [("approve", ["pay A 5", "restart"]), ("reject", [])])
async def test_an_allowed_effect_waits_behind_a_pending_call(world, ana, decision, effects):
    agent = world.agent([pay(), call("restart")], echo)
    run = await agent.start("Go", owner=ana)
    assert [request.tool for request in agent.gate.history(by=ana)] == ["pay"]
    getattr(agent.gate, decision)(run.pending[0].id, by=ana)
    run = await agent.resume(run.id, by=ana)
    assert world.effects == effects
    assert ("Not run" in run.answer) == (decision == "reject")


async def test_a_denial_holds_back_later_effects(world, ana):
    world.policy.write_text('[[rule]]\ntool = "pay"\nverdict = "deny"\nreason = "No payments today."')
    run = await world.agent([pay(), call("restart")], echo).start("Go", owner=ana)
    assert world.effects == []
    assert "No payments today." in run.answer


async def test_a_later_preview_is_made_once_earlier_effects_have_settled(world, ana):
    agent = world.agent([call("write", name="a"), call("write", name="b")], echo)
    run = await agent.start("Go", owner=ana)
    [first] = run.pending
    agent.gate.approve(first.id, by=ana)
    [second] = (await agent.resume(run.id, by=ana)).pending
    assert second.review.preview.summary == "after 1 effects"


async def test_a_stale_preview_is_asked_again(world, ana):
    gate, state = world.gate(), ["old"]

    @gate.tool(effect="write", preview=lambda: Preview(summary=state[0], binding=state[0]))
    def patch():
        return "patched"

    def change_then_approve(request):
        state[0] = "new"
        gate.approve(request.id, by=ana)

    person = Person(gate, ana, change_then_approve, "approve")
    run = await world.agent(call("patch"), echo, gate=gate).start("Go", owner=ana, screen=person)
    assert ([request.review.preview.summary for request in person.asked], run.answer) == (["old", "new"], "patched")


async def test_with_no_screen_a_run_pauses_once_its_rehearsal_is_attached(world, ana):
    gate = world.gate()
    gate.tool(name="sh", preview=lambda: Preview(rehearsing=True), rehearse=lambda: Preview("rehearsed"))(lambda: "")
    run = await world.agent(call("sh"), gate=gate).start("Go", owner=ana)
    assert run.pending[0].review.preview == Preview("rehearsed")


async def test_neighbouring_reads_run_side_by_side(world, ana):
    gate, both = world.gate(), threading.Barrier(2, timeout=30)

    @gate.tool(effect="read")
    def meet(name: str):
        both.wait()
        return name

    run = await world.agent([call("meet", name="a"), call("meet", name="b")], echo, gate=gate).start("Go", owner=ana)
    assert run.answer == "a | b"


async def test_an_edit_tells_the_model_who_changed_what(world, ana):
    agent = world.agent(pay("A"), echo)
    person = Person(agent.gate, ana, lambda request: agent.gate.edit(request.id, {"to": "B"}, by=ana), "approve")
    answer = (await agent.start("Pay", owner=ana, screen=person)).answer
    assert world.effects == ["pay B 5"]
    assert 'A person (ana) edited this call, changing to from "A" to "B"' in answer
    assert "not wanted" in answer and answer.endswith("did pay B 5")


async def test_a_secret_that_a_person_edits_in_does_not_reach_the_model(world, ana):
    gate = world.gate()

    @gate.tool(effect="send", secret=["password"])
    def sign_in(password: str):
        return "Signed in"

    person = Person(gate, ana, lambda request: gate.edit(request.id, {"password": "hunter2"}, by=ana), "approve")
    run = await world.agent(call("sign_in", password="?"), echo, gate=gate).start("Go", owner=ana, screen=person)
    assert "password" in run.answer and "hunter2" not in run.answer


async def test_a_repeated_rejected_call_gets_the_earlier_reason_until_a_limit(world, ana):
    respelt = ToolCall("", "pay", '{"to":"A"}')  # the same call, once the default is filled in
    agent = world.agent(pay(), *[respelt] * 20)
    person = Person(agent.gate, ana, lambda request: agent.gate.reject(request.id, by=ana, reason="Never A"))
    run = await agent.start("Pay", owner=ana, screen=person)
    assert (len(person.asked), run.state, world.effects) == (1, "stopped", [])
    assert ["Never A" in event.text for event in person.saw()] == [True] * 6


async def test_a_rejection_is_remembered_after_a_restart_but_not_by_the_next_task(world, ana):
    script = pay("A"), pay("B"), pay("A"), echo, pay("A")
    run = await world.agent(*script).start("Pay", owner=ana)
    for _ in "AB":
        world.gate().reject(run.pending[0].id, by=ana)
        run = await world.agent(*script).resume(run.id, by=ana)
    assert run.answer.startswith("Not asked again")
    assert (await world.agent(*script).start("Do pay A", owner=ana, conversation=run.conversation)).pending


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("pay", '{"to": "A", "cents": "many"}', "cents"),
        ("pay", '{"cents": 5}', "to"),
        ("pay", '{"to": "A", "approved": true}', "approved"),
        ("pay", '{"to": "A"', "JSON"),
        ("pay", "[]", "object"),
        ("approve", "{}", "no tool 'approve'"),
        ("run_plan", "{}", "no tool 'run_plan'"),
    ],
)
async def test_a_bad_call_goes_back_to_the_model_and_never_runs(world, ana, name, arguments, told):
    agent = world.agent(ToolCall("", name, arguments), echo)
    run = await agent.start("Pay", owner=ana)
    assert run.answer.startswith("Not run") and told in run.answer
    assert agent.gate.history(by=ana) == []


async def test_a_tool_that_the_agent_was_not_given_cannot_be_called(world, ana):
    agent = world.agent(call("restart"), echo, tools=["look"])
    assert "no tool 'restart'" in (await agent.start("Go", owner=ana)).answer
    assert ([tool.name for tool in agent.model.asked[0].tools], world.effects) == (["look"], [])


@pytest.mark.parametrize(
    "result", ["half a pair \ud800 and \0", {"n": float("nan")}, object(), "x" * 5_000_000], ids=type
)
async def test_any_result_of_a_read_reaches_the_model_within_its_context(world, ana, result):
    gate = world.gate()
    gate.tool(effect="read", name="odd")(lambda: result)
    agent = world.agent(call("odd"), "Done", gate=gate)
    assert (await agent.start("Go", owner=ana)).state == "done"
    assert 0 < len(results(agent.model.asked[-1].messages)[0]) < agent.model.context_tokens


async def test_tools_get_the_owner_and_context_of_the_run(world, ana):
    gate = world.gate()

    @gate.tool(effect="send")
    async def whose(context: ToolContext):
        return f"{context.owner.name} {context.context}"

    agent = world.agent(call("whose"), echo, gate=gate)
    run = await agent.start("Go", owner=ana, context={"customer": 7})
    gate.approve(run.pending[0].id, by=ana)
    assert (await agent.resume(run.id, by=ana)).answer == "ana {'customer': 7}"


async def test_the_task_stops_at_the_turn_limit(world, ana):
    run = await world.agent(*[call("look")] * 9, gate=world.gate(max_turns=3)).start("Go", owner=ana)
    assert (run.state, run.turns) == ("stopped", 3)
    assert "SAYSO_MAX_TURNS" in run.error


@pytest.mark.parametrize("kind", KINDS)
async def test_a_providers_error_leaves_the_run_resumable(world, ana, kind):
    with Provider(kind, [call("restart"), pay()], echo) as provider:
        agent = Agent(provider.model(), world.gate())
        provider.fail()
        run = await agent.start("Pay", owner=ana)
        assert run.state == "failed" and "overloaded" in run.error and "\n" not in run.error
        run = await agent.resume(run.id, by=ana)
        agent.gate.approve(run.pending[0].id, by=ana)
        provider.break_off()
        assert (await agent.resume(run.id, by=ana)).state == "failed"
        run = await agent.resume(run.id, by=ana)
    assert (run.answer, run.error, len(world.effects)) == ("did restart | did pay A 5", "", 2)


async def test_an_expired_request_is_told_as_expired(world, ana):
    agent = world.agent([pay(), call("restart")], echo)
    with isolated(agent.gate) as clock:
        run = await agent.start("Pay", owner=ana)
        clock.advance(25 * 3600)
        run = await agent.resume(run.id, by=ana)
    assert "expired" in run.answer and "rejected by" not in run.answer
    assert world.effects == []


async def test_an_unknown_outcome_keeps_the_run_paused_until_it_is_settled(world, ana):
    agent = world.agent([pay("lost"), call("restart")], echo)
    run = await agent.start("Pay", owner=ana, screen=Person(agent.gate, ana, "approve"))
    run = await agent.resume(run.id, by=ana)
    assert (run.state, run.pending[0].state, world.turns) == ("paused", "unknown", ["lead:0"])
    agent.gate.reconcile(run.pending[0].id, by=ana, outcome="succeeded", result="found it")
    assert (await agent.resume(run.id, by=ana)).answer == "found it | did restart"
    assert world.effects == ["pay lost 5", "restart"]


async def test_a_halt_pauses_the_run_until_it_is_lifted(world, ana):
    agent = world.agent(call("restart"), echo)
    agent.gate.halt(by=ana)
    run = await agent.start("Go", owner=ana)
    assert (run.state, world.effects) == ("paused", []) and "halted" in run.error
    agent.gate.lift(by=ana)
    assert (await agent.resume(run.id, by=ana)).answer == "did restart"


async def test_roles_are_those_of_whoever_resumes(world, ana):
    gate = world.gate()
    gate.tool(effect="send", name="mail", roles=["staff"])(lambda: world.did("mail"))
    agent = world.agent(call("mail"), echo, gate=gate)
    run = await agent.start("Go", owner=ana)
    gate.approve(run.pending[0].id, by=ana)
    assert "needs the role staff" in (await agent.resume(run.id, by=Principal("ana"))).answer
    assert world.effects == []


async def test_the_screen_follows_text_calls_and_token_use(world, ana):
    first = ModelMessage("Looking.", (ToolCall("1", "look", "{}"),), "Hm", Usage(10, 2))
    person = Person(None, ana)
    run = await world.agent(first, ModelMessage("Done", usage=Usage(20, 3))).start("Go", owner=ana, screen=person)
    assert [type(event).__name__ for event in person.events] == [
        *("RunStarted", "Text", "Text", "TurnEnded", "CallStarted", "CallFinished", "Text", "TurnEnded")
    ]
    assert person.saw(events.Text)[0] == events.Text(("agent",), "Hm", reasoning=True)
    assert run.usage == Usage(30, 5)


async def test_input_guards_rewrite_or_stop_before_anything_is_stored(world, ana):
    agent = world.agent(lambda messages: messages[0].text)

    @agent.gate.guard("input")
    def no_cards(text):
        if "stop" in text:
            raise Stopped("Not that.")
        return text.replace("4111", "****")

    run = await agent.start("Card 4111", owner=ana)
    assert run.answer == run.task == "Card ****"
    with pytest.raises(Stopped, match="Not that"):
        await agent.start("stop", owner=ana)
    assert len(world.turns) == 1


@pytest.mark.parametrize(("reply", "state", "answer"), [("Key 123", "done", "Key ***"), ("stop 123", "stopped", None)])
async def test_an_answer_is_neither_shown_nor_stored_before_its_guard(world, ana, reply, state, answer):
    agent, person = world.agent(reply), Person(None, ana)

    @agent.gate.guard("answer")
    async def no_keys(text):
        if "stop" in text:
            raise Stopped("Not that.")
        return text.replace("123", "***")

    run = await agent.start("Go", owner=ana, screen=person)
    assert (run.state, run.answer) == (state, answer)
    assert "".join(event.text for event in person.saw(events.Text)) == (answer or "")
    assert "123" not in str(agent.gate.ledger.db.read("SELECT body FROM sayso.entries"))


async def test_a_result_guard_also_covers_a_receipt_that_is_replayed(world, ana):
    agent = world.agent(pay(), echo)
    run = await agent.start("Pay", owner=ana)
    agent.gate.execute(agent.gate.approve(run.pending[0].id, by=ana).id, by=ana)

    @agent.gate.guard("result")
    def withhold(receipt):
        raise Stopped("Private.")

    answer = (await agent.resume(run.id, by=ana)).answer
    assert "succeeded" in answer and "did pay" not in answer


async def test_an_interruption_at_a_box_cancels_the_request_and_answers_every_call(world, ana):
    agent = world.agent([call("look"), pay(), call("restart")], lambda messages: " | ".join(results(messages)))
    person = Person(agent.gate, ana, lambda request: asyncio.Event().wait())
    turn = asyncio.create_task(agent.start("Pay", owner=ana, conversation="chat", screen=person))
    [request] = await until(lambda: person.asked)
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn
    assert (await agent.resume(request.origin.run, by=ana)).state == "cancelled"
    assert agent.gate.get(request.id, by=ana).state == "cancelled"
    read, cancelled, unstarted = (await agent.start("And?", owner=ana, conversation="chat")).answer.split(" | ")
    assert (read, world.effects) == ("saw 0", [])
    assert "cancelled" in cancelled and unstarted.startswith("Not run")


async def test_an_interruption_of_the_model_keeps_what_was_read(world, ana):
    async def think(messages):
        return results(messages)[0] if messages[-1].text == "And?" else await asyncio.Event().wait()

    agent = world.agent(call("look"), think)
    turn = asyncio.create_task(agent.start("Go", owner=ana, conversation="chat"))
    await until(lambda: len(world.turns) == 2)
    turn.cancel()
    await asyncio.wait([turn])
    assert (await agent.start("And?", owner=ana, conversation="chat")).answer == "saw 0"


async def test_an_interruption_inside_a_tool_keeps_its_receipt_and_starts_nothing_more(world, ana):
    gate = world.gate()

    @gate.tool(effect="draft")
    def slow(context: ToolContext):
        world.did("slow")
        context.stopping.wait(60)
        return "stopped half way"

    agent = world.agent([call("slow"), call("restart")], lambda messages: results(messages)[0], gate=gate)
    turn = asyncio.create_task(agent.start("Go", owner=ana, conversation="chat"))
    await until(lambda: world.effects)
    turn.cancel()
    await asyncio.wait([turn])
    assert (await agent.start("And?", owner=ana, conversation="chat")).answer == "stopped half way"
    assert world.effects == ["slow"]


async def test_an_error_in_the_application_is_raised_and_leaves_the_run_resumable(world, ana):
    agent = world.agent([call("restart"), pay()], echo)
    person = Person(agent.gate, ana, lambda request: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await agent.start("Pay", owner=ana, screen=person)
    run = await agent.resume(person.asked[0].origin.run, by=ana, screen=Person(agent.gate, ana, "approve"))
    assert (run.state, world.effects) == ("done", ["restart", "pay A 5"])


@pytest.mark.parametrize(
    "bad", [{"task": " "}, {"task": None}, {"mode": "swarm"}, {"owner": "ana"}, {"conversation": ""}, {"context": [1]}]
)
async def test_bad_input_is_refused_before_the_model_is_asked(world, ana, bad):
    with pytest.raises(InvalidInput):
        await world.agent("Hello").start(**{"task": "Go", "owner": ana} | bad)
    assert world.turns == []


async def test_a_tool_that_the_gate_lacks_is_named(world, ana):
    with pytest.raises(SetupError, match="'fly'"):
        await world.agent("Hello", tools=["fly"]).start("Go", owner=ana)
