import asyncio

import pytest

from sayso import Agent, Preview
from sayso.agent.events import PlanProgress
from sayso.records.errors import Conflict, SetupError
from sayso.records.messages import ToolCall
from sayso.testing import ScriptedModel, call
from tests.agent.world import Person, echo, pay, plan, results
from tests.waits import until

WRITE_A, WRITE_B = call("write", name="a"), call("write", name="b")


def states(person):
    return {step.id: step.state for step in person.saw(PlanProgress)[-1].steps}


@pytest.mark.parametrize("mode", ["react", "plan", "team"])
@pytest.mark.parametrize(
    ("decision", "effects", "told"),
    [
        ("approve", ["write a"], None),
        ("approve all", ["write a", "write b"], "did write b"),
        ("reject", [], "Not now"),
        ("skip", [], None),
        ("edit", ["write c"], None),
        ("cancel", [], None),
    ],
)
async def test_every_decision_works_after_a_restart_in_every_mode(world, ana, mode, decision, effects, told):
    work = ([WRITE_A, WRITE_B], echo)

    def restarted():
        return world.agent(*(work if mode == "react" else (plan("a"), echo)), parts={"a": work, "reviewer": ["Fine"]})

    run = await restarted().start("Write", owner=ana, mode=mode)
    if mode == "plan":
        world.gate().approve(run.pending[0].id, by=ana)
        run = await restarted().resume(run.id, by=ana)
    agent, [request] = restarted(), run.pending
    gate = agent.gate
    assert request.origin.agents == {"react": ("agent",), "plan": ("agent", "step a")}.get(mode, ("agent", "worker a"))
    match decision:
        case "approve" | "skip":
            getattr(gate, decision)(request.id, by=ana)
        case "approve all":
            gate.grant(request.id, by=ana)
        case "reject":
            gate.reject(request.id, by=ana, reason="Not now")
        case "edit":
            gate.approve(gate.edit(request.id, {"name": "c"}, by=ana).id, by=ana)
        case "cancel":
            await agent.cancel(run.id, by=ana)
    run = await agent.resume(run.id, by=ana)
    assert world.effects == effects
    if decision == "cancel":
        assert (run.state, gate.pending(by=ana)) == ("cancelled", [])
    elif told:
        assert run.state == "done" and told in run.answer
    else:  # the second write is a question of its own
        gate.approve(run.pending[0].id, by=ana)
        run = await restarted().resume(run.id, by=ana)
        assert {"approve": "did write a", "skip": "skipped", "edit": "edited"}[decision] in run.answer
        assert world.effects == [*effects, "write b"]
    assert len(world.turns) == len(set(world.turns))


async def test_a_planner_has_only_read_tools(world, ana):
    agent = world.agent([call("look"), call("restart")], echo)
    run = await agent.start("Go", owner=ana, mode="plan")
    assert [tool.name for tool in agent.model.asked[0].tools] == ["look", "run_plan"]
    assert "no tool 'restart'" in run.answer and world.effects == []


async def test_a_plan_asks_whatever_is_waived_or_allowed_and_offers_no_approve_all(world, ana):
    world.policy.write_text('[[rule]]\ntool = "*"\nverdict = "allow"')
    agent = world.agent(plan("a", "b a"))
    agent.gate.waive("chat", by=ana, on=True)
    [request] = (await agent.start("Go", owner=ana, mode="plan", conversation="chat")).pending
    assert request.review.preview.summary.startswith("a: do a\nb (after a): do b\n")
    assert (request.verdict.offer, request.review.reason) == (None, "A plan runs only once a person accepts it.")


async def test_an_amended_plan_is_the_one_that_runs(world, ana):
    agent = world.agent(plan("a", "b"), echo, parts={"c": ["Did c"]})
    amend = {"steps": [{"id": "c", "task": "do c"}]}
    person = Person(agent.gate, ana, lambda request: agent.gate.edit(request.id, amend, by=ana), "approve")
    answer = (await agent.start("Go", owner=ana, mode="plan", screen=person)).answer
    assert "edited" in answer and answer.endswith("Step c (done): Did c")


@pytest.mark.parametrize("answer", ["reject", "skip"])
async def test_refusing_a_plan_cancels_the_run(world, ana, answer):
    agent = world.agent(plan("a"))
    run = await agent.start("Go", owner=ana, mode="plan", screen=Person(agent.gate, ana, answer))
    assert (run.state, world.turns) == ("cancelled", ["lead:0"])


async def test_a_reason_has_the_plan_drafted_again(world, ana):
    agent = world.agent(plan("a"), plan("b"), echo, parts={"b": ["Did b"]})
    person = Person(agent.gate, ana, lambda request: agent.gate.reject(request.id, by=ana, reason="Do b"), "approve")
    assert (await agent.start("Go", owner=ana, mode="plan", screen=person)).answer == "Step b (done): Did b"


@pytest.mark.parametrize("mode", ["plan", "team"])
@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (plan("a b", "b a"), "cycle"),
        (plan("a z"), "'z'"),
        (plan("a", "a"), "Two steps"),
        (plan(), "steps"),
        (call("run_plan", steps=[{"id": "a"}]), "task"),
        (ToolCall("", "run_plan", "{"), "invalid"),
    ],
)
async def test_a_bad_plan_goes_back_to_the_model_a_bounded_number_of_times(world, ana, mode, bad, told):
    agent = world.agent(*[bad] * 9)
    run = await agent.start("Go", owner=ana, mode=mode)
    assert told in results(agent.model.asked[1].messages)[0]
    assert (run.state, run.turns, agent.gate.history(by=ana)) == ("stopped", 3, [])


async def test_independent_steps_run_side_by_side_and_a_later_one_gets_their_reports(world, ana):
    both = asyncio.Barrier(2)

    async def meet(messages):
        await both.wait()
        return f"Found {messages[0].text[-1]}"

    parts = {"a": [meet], "b": [meet], "c": [lambda messages: messages[0].text]}
    agent = world.agent(plan("c a b", "a", "b"), echo, parts=parts)
    person = Person(agent.gate, ana, "approve")
    run = await agent.start("Go", owner=ana, mode="plan", screen=person)
    assert run.answer.count("Found a") == run.answer.count("Found b") == 2
    assert [event.step.state for event in person.saw(PlanProgress)] == [
        *["running"] * 2,
        *["done"] * 2,
        "running",
        "done",
    ]


@pytest.mark.parametrize("first", [(pay(), "All good"), ("FAILED: no access",)])
async def test_a_rejected_or_failed_step_holds_back_only_what_depends_on_it(world, ana, first):
    agent = world.agent(plan("a", "b a", "c b", "d"), echo, parts={"a": first, "d": ["Done"]})
    person = Person(agent.gate, ana, "approve", "reject")
    run = await agent.start("Go", owner=ana, mode="plan", screen=person)
    assert states(person) == {"a": "failed", "b": "held back", "c": "held back", "d": "done"}
    assert "plan just that anew" in run.answer


async def test_planning_anew_is_bounded(world, ana):
    agent = world.agent(*[plan("a")] * 9, parts={"a": ["FAILED"]})
    person = Person(agent.gate, ana, *["approve"] * 3)
    assert (await agent.start("Go", owner=ana, mode="plan", screen=person)).state == "stopped"
    assert world.turns.count("a:0") == 3


async def test_a_providers_error_in_one_step_loses_no_other_steps_work(world, ana):
    parts = {"a": [call("restart"), "Done"], "b": [], "reviewer": ["Fine"]}
    run = await world.agent(plan("a", "b"), echo, parts=parts).start("Go", owner=ana, mode="team")
    assert run.state == "failed"
    run = await world.agent(plan("a", "b"), echo, parts=parts | {"b": ["Done"]}).resume(run.id, by=ana)
    assert (run.state, world.effects, world.turns.count("a:1")) == ("done", ["restart"], 1)


def four_workers(world, make_call):
    parts = {id: (["Working. ", make_call(id)], echo) for id in "abcd"}
    return world.agent(plan(*"abcd"), echo, parts=parts | {"reviewer": ["Fine"]})


def once_all_wait(gate, ana, decision):
    async def answer(request):
        await until(lambda: len(gate.pending(by=ana)) == 4)
        getattr(gate, decision)(request.id, by=ana)

    return answer


async def test_four_workers_ask_one_at_a_time_with_no_output_in_between(stored, ana):
    agent = four_workers(stored, pay)
    person = Person(agent.gate, ana, once_all_wait(agent.gate, ana, "approve"), *["approve"] * 3)
    assert (await agent.start("Go", owner=ana, mode="team", screen=person)).state == "done"
    assert sorted(request.origin.agents[1] for request in person.asked) == [f"worker {id}" for id in "abcd"]
    assert len(stored.effects) == 4 == len([event for event in person.saw() if event.tool == "pay"])


async def test_with_no_screen_a_team_pauses_with_every_workers_request(world, ana):
    agent = four_workers(world, pay)
    run = await agent.start("Go", owner=ana, mode="team")
    assert sorted(request.arguments["to"] for request in run.pending) == list("abcd")
    await agent.cancel(run.id, by=ana)
    assert {request.state for request in agent.gate.history(by=ana)} == {"cancelled"}


async def test_approve_all_covers_the_workers_that_were_already_waiting(world, ana):
    agent = four_workers(world, lambda id: call("write", name=id))
    person = Person(agent.gate, ana, once_all_wait(agent.gate, ana, "grant"))
    await agent.start("Go", owner=ana, mode="team", screen=person)
    assert (len(person.asked), len(world.effects)) == (1, 4)


async def test_no_worker_gets_round_a_rejection_given_to_another(world, ana):
    agent = four_workers(world, lambda id: pay("A"))
    person = Person(agent.gate, ana, once_all_wait(agent.gate, ana, "reject"))
    run = await agent.start("Go", owner=ana, mode="team", screen=person)
    assert (len(person.asked), world.effects, run.answer.count("rejected by ana")) == (1, [], 4)


async def test_workers_that_change_one_thing_lose_no_update(world, ana):
    agent, shared = four_workers(world, lambda id: call("append", letter=id)), [""]

    @agent.gate.tool(effect="write", preview=lambda: Preview(binding=f"was {shared[0]}"))
    async def append(letter: str):
        before = shared[0]
        await asyncio.sleep(0.01)
        shared[0] = before + letter

    run = await agent.start("Go", owner=ana, mode="team")
    while run.pending:
        for request in run.pending:
            agent.gate.approve(request.id, by=ana)
        run = await agent.resume(run.id, by=ana)
    assert sorted(shared[0]) == list("abcd")


async def test_a_reviewer_sends_work_back_twice_and_no_more(world, ana):
    back = call("send_back", steps=[{"id": "a", "feedback": "Add tests"}])
    parts = {"a": ["First try"], "b": ["Done"], "a_again": [pay(), "Tests added"], "reviewer": [back, back, back, echo]}
    run = await world.agent(plan("a", "b"), echo, parts=parts).start("Go", owner=ana, mode="team")
    for _ in range(2):
        assert run.pending[0].origin.agents == ("agent", "reviewer", "worker a")
        world.gate().approve(run.pending[0].id, by=ana)
        run = await world.agent(plan("a", "b"), echo, parts=parts).resume(run.id, by=ana)
    assert run.answer.count("Tests added") == 2 and "2 times already" in run.answer
    assert world.turns.count("b:0") == 1


async def test_after_a_cancel_the_conversation_knows_what_the_team_had_done(world, ana):
    agent = world.agent(plan("a"), echo, parts={"a": [call("restart"), pay()]})
    run = await agent.start("Go", owner=ana, mode="team")
    answer = (await agent.start("Stop", owner=ana, conversation=run.conversation)).answer
    assert "restart({})" in answer and "succeeded" in answer and "pay" not in answer


def family(world, *script, **parents):
    """An agent that hands its task down to a child, and that to a grandchild."""
    gate = world.gate()
    clerk = world.agent(*script, gate=gate, name="clerk")
    manager = Agent(ScriptedModel(call("clerk", task="Do it"), echo), gate, name="manager", agents=[clerk])
    return Agent(ScriptedModel(call("manager", task="See to it"), echo), gate, agents=[manager], **parents)


async def test_a_grandchild_pauses_with_its_chain_and_hears_each_decision_after_a_restart(stored, ana):
    script = [pay("A"), pay("B")], echo
    run = await family(stored, *script).start("Pay", owner=ana)
    first, second = stored.gate().pending(by=ana)
    assert run.pending == [first, second] and first.origin.agents == ("agent", "manager", "clerk")
    stored.gate().approve(first.id, by=ana)
    stored.gate().reject(second.id, by=ana, reason="Not B")
    agent = family(stored, *script)
    run = await agent.resume(run.id, by=ana, screen=Person(agent.gate, ana))
    assert run.answer.startswith("did pay A 5 | ") and "Not B" in run.answer
    assert (stored.turns, len(agent.model.asked), run.turns) == (["lead:0", "lead:1"], 1, 6)


async def test_a_child_has_no_tool_that_its_parent_lacks(world, ana):
    run = await family(world, call("restart"), echo, tools=["look"]).start("Go", owner=ana)
    assert "no tool 'restart'" in run.answer and world.effects == []


def test_a_child_needs_the_same_gate_and_a_name_of_its_own(world):
    gate = world.gate()
    for child in (world.agent(name="clerk"), world.agent(gate=gate, name="pay")):
        with pytest.raises(SetupError):
            world.agent(gate=gate, agents=[child])


def test_an_applications_tool_is_never_taken_for_the_acceptance_of_a_plan(world):
    gate = world.gate()
    gate.tool(name="run_plan", effect="draft")(lambda: "")
    with pytest.raises(SetupError, match="run_plan"):
        world.agent(gate=gate)


def manager_of(world, *script, asks="clerk", **child):
    gate = world.gate()
    clerk = world.agent(*script, gate=gate, **{"name": "clerk"} | child)
    return Agent(ScriptedModel(call(asks, task="Do it"), echo), gate, agents=[clerk], workspace=world.folder)


async def test_an_agent_whose_name_no_provider_takes_is_still_a_tool(world, ana):
    manager = manager_of(world, pay(), name="Payments clerk", asks="Payments_clerk")
    assert (await manager.start("Go", owner=ana)).pending[0].origin.agents == ("agent", "Payments clerk")


async def test_a_tool_added_later_does_not_share_a_childs_name(world, ana):
    manager = manager_of(world, "Done")
    manager.gate.tool(name="clerk", effect="read")(lambda: "")
    with pytest.raises(SetupError, match="clerk"):
        await manager.start("Go", owner=ana)


async def test_a_childs_new_version_is_a_new_version_of_the_run(world, ana):
    run = await manager_of(world, pay(), echo).start("Go", owner=ana)
    with pytest.raises(Conflict, match="clerk 2"):
        await manager_of(world, pay(), echo, version="2").resume(run.id, by=ana)


async def test_a_child_saves_no_fact_to_a_workspace_that_is_not_its_own(world, ana):
    script = call("remember", fact="Likes tea"), echo
    assert (await manager_of(world, *script, workspace=world.folder).start("Go", owner=ana)).pending
    run = await manager_of(world, *script, workspace=world.folder / "other").start("Go", owner=ana)
    assert "no tool 'remember'" in run.answer


async def test_a_child_that_is_gone_at_a_resume_leaves_no_request_open_and_no_effect_untold(world, ana):
    manager = manager_of(world, call("restart"), pay())
    run = await manager.start("Go", owner=ana)
    run = await Agent(manager.model, manager.gate, workspace=world.folder).resume(run.id, by=ana)
    assert "restart({})" in run.answer and manager.gate.pending(by=ana) == []


async def test_a_reviewer_cannot_start_a_step_that_a_rejection_holds_back(world, ana):
    back = call("send_back", steps=[{"id": "b", "feedback": "Do it anyway"}])
    parts = {"a": [pay(), "Refused"], "b_again": [call("restart"), "Done"], "reviewer": [back, echo]}
    agent = world.agent(plan("a", "b a"), echo, parts=parts)
    run = await agent.start("Go", owner=ana, mode="team", screen=Person(agent.gate, ana, "reject"))
    assert world.effects == [] and "comes after 'a', which was not done" in run.answer


async def test_a_failed_team_lists_the_requests_of_its_other_workers(world, ana):
    run = await world.agent(plan("a", "b"), parts={"a": [pay()], "b": []}).start("Go", owner=ana, mode="team")
    assert (run.state, [request.tool for request in run.pending]) == ("failed", ["pay"])
