"""Plans, teams and sub-agents. Each is a role whose delegates start more of the same loop."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta

from sayso.agent import wording
from sayso.agent.calls import Outcome
from sayso.agent.loop import Delegate, Ended, Loop, Role
from sayso.agent.models import ToolSpec
from sayso.agent.plans import RUN_PLAN, Step, Words, object_schema, parse, steps_of, text_schema
from sayso.agent.schedule import Schedule
from sayso.records import Effect, Record, State
from sayso.records.errors import InvalidInput
from sayso.records.messages import ToolCall
from sayso.records.runs import RunState

Mode = Literal["react", "plan", "team"]

_MAX_PLANS = 3
_MAX_BAD_PLANS = 3
_MAX_REWORKS = 2

_PLANNER = (
    "You plan this task, and change nothing yourself. Look around as far as you need to, then call "
    f"{RUN_PLAN.name} with a few clear steps. When its report comes, tell the user what was done and what was not."
)
_REVIEWER = (
    "You review the work of a team, and change nothing yourself. Check it against the task. If a step is wrong or "
    "incomplete, call send_back, but never for something that a person rejected. End with your verdict, in a few lines."
)
_FEEDBACK = object_schema(id=text_schema("The step's id."), feedback=text_schema("What is wrong, and what to do."))
_SEND_BACK = ToolSpec(
    "send_back",
    f"Have steps done again, and get the new report. You can do so {_MAX_REWORKS} times.",
    object_schema(steps={"type": "array", "items": _FEEDBACK}),
)


class _Assignment(Record, frozen=True):
    task: Words


class _Feedback(Record, frozen=True):
    id: str
    feedback: Words


class _Rework(Record, frozen=True):
    steps: Annotated[tuple[_Feedback, ...], Meta(min_length=1)]


def lead(role: Role, mode: str) -> Role:
    """The role that holds the conversation in a mode."""
    if mode == "react":
        return role
    work = partial(_run_plan if mode == "plan" else _run_team, role)
    return _reader(role, role.name, _PLANNER, Delegate(RUN_PLAN, work))


def sub_agent(name: str, description: str, role: Callable[[], Role]) -> Delegate:
    """Offer an agent as a tool."""

    async def work(parent: Loop, key: str, call: ToolCall) -> Outcome:
        try:
            task = parse(call.arguments, _Assignment).task
        except InvalidInput as error:
            return _invalid(error)
        child = await parent.child(role(), key, task)
        answer = await child.run()
        return Outcome(State.REJECTED if child.transcript.step_failed else State.SUCCEEDED, answer)

    schema = object_schema(task=text_schema("All that the agent needs: it has not seen this conversation."))
    return Delegate(ToolSpec(name, description, schema), work)


async def _run_plan(role: Role, planner: Loop, key: str, call: ToolCall) -> Outcome:
    try:
        _check_plan(planner, call)
    except InvalidInput as error:
        return _bad_plan(planner, error)
    outcome = await planner.through_gate(key, call)
    request = outcome.request
    if request is None or outcome.state is not State.SUCCEEDED:
        wants_changes = request and request.state is State.REJECTED and request.closing and request.closing.reason
        if request is None or wants_changes:
            return outcome
        raise Ended(f"The plan was not run. {request.outcome}", RunState.CANCELLED)
    schedule = Schedule(planner, replace(role, name="step"), key, steps_of(request.arguments))
    report = await schedule.run()
    return Outcome(State.SUCCEEDED, f"{wording.describe_edit(request)}{report}{_advice(planner, schedule)}")


async def _run_team(role: Role, planner: Loop, key: str, call: ToolCall) -> Outcome:
    try:
        steps = _check_plan(planner, call)
    except InvalidInput as error:
        return _bad_plan(planner, error)
    worker = replace(role, name="worker")
    schedule = Schedule(planner, worker, key, steps)
    report = await schedule.run()
    plan = "\n".join(f"- {step.id}: {step.task}" for step in steps)
    brief = f"The task: {planner.shared.journal.run.task}\n\nThe plan:\n{plan}\n\n{report}"
    send_back = Delegate(_SEND_BACK, partial(_send_back, worker, steps, schedule.undone, report))
    reviewer = await planner.child(_reader(role, "reviewer", _REVIEWER, send_back), f"{key}/review", brief)
    verdict = await reviewer.run()
    reports = "\n\n".join([report, *_reworks(reviewer), f"The reviewer: {verdict}"])
    return Outcome(State.SUCCEEDED, reports + _advice(planner, schedule))


async def _send_back(
    worker: Role, steps: Sequence[Step], undone: set[str], report: str, reviewer: Loop, key: str, call: ToolCall
) -> Outcome:
    earlier = _reworks(reviewer)
    try:
        if len(earlier) >= _MAX_REWORKS:
            raise InvalidInput(f"Work was sent back {_MAX_REWORKS} times already. Give your verdict.")
        feedback = {item.id: item.feedback for item in parse(call.arguments, _Rework).steps}
        if missing := feedback.keys() - {step.id for step in steps}:
            raise InvalidInput(f"{min(missing)!r} is not a step of this plan.")
        for step in steps:
            if step.id in feedback and (unmet := undone.intersection(step.after) - feedback.keys()):
                raise InvalidInput(f"Step {step.id!r} comes after {min(unmet)!r}, which was not done: send both.")
    except InvalidInput as error:
        return _invalid(error)
    so_far = "\n\n".join([report, *earlier])
    again = [
        Step(
            step.id,
            f"{step.task}\n\nThe reviewer sent it back: {feedback[step.id]}\n\nThe reports so far:\n{so_far}",
            tuple(id for id in step.after if id in feedback),
        )
        for step in steps
        if step.id in feedback
    ]
    return Outcome(State.SUCCEEDED, await Schedule(reviewer, worker, key, again).run())


def _reader(role: Role, name: str, instructions: str, delegate: Delegate) -> Role:
    return replace(
        role,
        name=name,
        instructions=f"{role.instructions}\n\n{instructions}".strip(),
        tools={name: tool for name, tool in role.tools.items() if tool.effect is Effect.READ},
        delegates={delegate.spec.name: delegate},
    )


def _reworks(reviewer: Loop) -> list[str]:
    return [f"Done again:\n{r.text}" for r in reviewer.transcript.results(_SEND_BACK.name) if not r.is_error]


def _plans_run(planner: Loop) -> int:
    return sum(not result.is_error for result in planner.transcript.results(RUN_PLAN.name))


def _check_plan(planner: Loop, call: ToolCall) -> tuple[Step, ...]:
    if _plans_run(planner) >= _MAX_PLANS:
        raise InvalidInput(f"A task may run {_MAX_PLANS} plans, and this one has. Tell the user what is left.")
    return steps_of(call.arguments)


def _bad_plan(planner: Loop, error: InvalidInput) -> Outcome:
    earlier = sum(result.text.startswith(wording.NOT_RUN) for result in planner.transcript.results(RUN_PLAN.name))
    if earlier + 1 >= _MAX_BAD_PLANS:
        raise Ended(f"The task stopped after {_MAX_BAD_PLANS} plans that could not be used. The last: {error}")
    return _invalid(error)


def _advice(planner: Loop, schedule: Schedule) -> str:
    if not schedule.undone or _plans_run(planner) + 1 >= _MAX_PLANS:
        return ""
    return "\n\nIf work is left that can be done without what a person refused, you may plan just that anew."


def _invalid(error: InvalidInput) -> Outcome:
    return Outcome(State.FAILED, wording.describe_refusal(error))
