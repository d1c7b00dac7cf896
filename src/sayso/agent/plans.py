"""A plan: its form, its checks, and the gated tool by which a person accepts it."""

from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from sayso.agent.models import ToolSpec
from sayso.agent.own_tools import OwnTool
from sayso.gate import Tool
from sayso.records import Preview, Record, Ruling
from sayso.records.errors import InvalidInput

_T = TypeVar("_T")
_MAX_STEPS = 20
Words = Annotated[str, Meta(pattern=r"\S")]


class Step(Record, frozen=True, forbid_unknown_fields=True):
    id: Annotated[str, Meta(pattern=r"\S", max_length=40)]
    task: Words
    after: tuple[str, ...] = ()


class _Plan(Record, frozen=True, forbid_unknown_fields=True):
    steps: Annotated[tuple[Step, ...], Meta(min_length=1, max_length=_MAX_STEPS)]


def object_schema(*optional: str, **fields: dict[str, Any]) -> dict[str, Any]:
    """Written flat, since small models and some servers cannot follow `$ref`."""
    required = [name for name in fields if name not in optional]
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}


def text_schema(description: str) -> dict[str, Any]:
    return {"type": "string", "description": description}


_STEP = object_schema(
    "after",
    id=text_schema("A short name for the step."),
    task=text_schema("All that an agent who has not seen this conversation needs in order to do the step."),
    after={"type": "array", "items": text_schema("The id of a step that must be done first.")},
)
RUN_PLAN = ToolSpec(
    "run_plan",
    f"Have other agents carry out a plan of up to {_MAX_STEPS} steps, and get their report. "
    "Steps that do not depend on each other run side by side.",
    object_schema(steps={"type": "array", "items": _STEP}),
)


def parse(arguments: str | dict[str, Any], kind: type[_T]) -> _T:
    """A model's arguments as a record. Raises `InvalidInput`, which names the field."""
    try:
        if isinstance(arguments, str):
            return msgspec.json.decode(arguments, type=kind)
        return msgspec.convert(arguments, kind)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InvalidInput(f"The arguments are invalid: {error}.") from None


def steps_of(arguments: str | dict[str, Any]) -> tuple[Step, ...]:
    """Raises `InvalidInput` for a plan that is malformed, names a missing step or has a cycle."""
    steps = parse(arguments, _Plan).steps
    ids = [step.id for step in steps]
    for step in steps:
        if ids.count(step.id) > 1:
            raise InvalidInput(f"Two steps have the id {step.id!r}.")
        if missing := [id for id in step.after if id not in ids]:
            raise InvalidInput(f"Step {step.id!r} comes after {missing[0]!r}, which is not a step of this plan.")
    try:
        TopologicalSorter({step.id: step.after for step in steps}).prepare()
    except CycleError as error:
        raise InvalidInput(f"The steps wait for each other in a cycle: {' → '.join(error.args[1])}.") from None
    return steps


def acceptance_tool() -> Tool:
    """Accepting a plan is a request like any other, so it lasts, every screen shows it, and an edit amends it.

    It always asks, and does nothing itself: each call of each step meets the gate on its own.
    """
    return OwnTool.from_schema(
        RUN_PLAN.name,
        RUN_PLAN.schema,
        lambda arguments, context: "Accepted.",
        validate=lambda arguments: {"steps": list(msgspec.to_builtins(steps_of(arguments)))},
        description=RUN_PLAN.description,
        effect="draft",
        when=lambda: (Ruling.ASK, "A plan runs only once a person accepts it."),
        preview=_preview,
        idempotent=True,
    )


def _preview(steps: list[dict[str, Any]]) -> Preview:
    lines = [
        f"{step.id}{f' (after {after})' if (after := ', '.join(step.after)) else ''}: {step.task}"
        for step in steps_of({"steps": steps})
    ]
    return Preview(summary="\n".join([*lines, "", "Accepting the plan approves none of its calls."]))
