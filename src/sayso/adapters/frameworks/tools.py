"""A framework's tools, as the gate knows them."""

import dis
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from operator import attrgetter
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from sayso.gate import Gate, Tool, ToolContext
from sayso.records.errors import SetupError, ToolFailed, UnknownTool

# By tool name: its effect, or the keywords of `gate.tool`, such as {"effect": "send", "idempotent": True}.
Effects = Mapping[str, str | Mapping[str, Any]]
Validate = Callable[[dict[str, Any]], dict[str, Any]]

_RUNNING = {"run", "run_sync", "run_stream", "run_streamed", "iter", "invoke", "ainvoke", "stream", "astream"}
_TERMS = attrgetter("effect", "roles", "secret", "idempotent", "timeout")  # on which tools of one name must agree

# The framework's own way to run the call in hand, and whether the user's own code wants that call approved.
invocation: ContextVar[Callable[[dict[str, Any]], Any] | None] = ContextVar("sayso_invocation", default=None)
flagged: ContextVar[bool] = ContextVar("sayso_flagged", default=False)
_context: ContextVar[ToolContext] = ContextVar("sayso_tool_context")


def tool_context() -> ToolContext:
    """For a wrapped agent's tool: the owner, context and operation id of the call that it serves."""
    try:
        return _context.get()
    except LookupError:
        raise SetupError("tool_context() is for the body of a tool that a wrapped agent is running.") from None


def is_claimed() -> bool:
    """Whether the call in hand gets a receipt, which must see an exception that the framework would turn into text."""
    return (context := _context.get(None)) is not None and bool(context.operation_id)


class _FrameworkTool(Tool):
    def require_runnable(self) -> None:
        if invocation.get() is None:
            raise UnknownTool(f"{self.name} runs only inside its agent's run. Nothing changed. Resume the run.")


async def _body(arguments: dict[str, Any], context: ToolContext) -> Any:
    if (invoke := invocation.get()) is None:  # an allowed read, which has no approval to spend
        raise ToolFailed("It runs only inside its agent's run.")
    invocation.set(None)  # a request that this tool executes in turn is not this call
    flagged.set(False)
    _context.set(context)
    return await invoke(arguments)


class Toolbox:
    """Registers the tools of one wrapped agent with its gate."""

    def __init__(self, gate: Gate, effects: Effects | None) -> None:
        self.gate = gate
        self.running = False  # from then on a tool's schema may change, as an MCP server's can
        self._options = {name: _options(name, given) for name, given in (effects or {}).items()}
        self._known: set[str] = set()

    def knows(self, name: str, schema: dict[str, Any]) -> bool:
        return name in self._known and self.gate.tools[name].schema == schema

    def add(
        self, name: str, description: str, schema: dict[str, Any], validate: Validate | None, effect: str | None = None
    ) -> None:
        options: dict[str, Any] = {"effect": effect or self.gate.policy.effect_of(name), **self._options.get(name, {})}
        options = {"description": description, "when": lambda: flagged.get(), **options}
        tool = _FrameworkTool.from_schema(name, schema, _body, validate=validate, **options)
        if other := self.gate.tools.get(name):
            ours = other.body is not None and other.body.function is _body
            if not ours or _TERMS(other) != _TERMS(tool) or (other.schema != schema and not self.running):
                raise SetupError(f"This gate already has another tool named {name}. Rename one, or use two gates.")
        self.gate.tools[name] = tool
        self._known.add(name)


def _options(name: str, given: str | Mapping[str, Any]) -> dict[str, Any]:
    options = dict(given) if isinstance(given, Mapping) else {"effect": given}
    if "when" in options:
        raise SetupError(f"The tool {name} cannot take `when`. Use the framework's own approval flag, or a rule.")
    Tool.from_schema(name, {}, _body, **options)  # refuses a wrong effect now, though the tool may come later
    return options


def model_validator(model: type[BaseModel]) -> Validate:
    """Applies the defaults and coercion of a tool's argument model, so that the person sees what the tool gets."""
    return lambda arguments: model.model_validate_json(to_json(arguments)).model_dump(by_alias=True, round_trip=True)


def cannot_gate(what: str, reason: str, remedy: str = "Take it out, or make it an ordinary tool.") -> SetupError:
    return SetupError(f"{what} cannot be gated: {reason}. {remedy}")


def named_by(function: Any) -> dict[str, Any]:
    """The objects that a function's code names, from its module and its closure."""
    with suppress(TypeError, ValueError):  # it is no plain function, or a name of its closure is not bound yet
        function = inspect.unwrap(function)
        found = inspect.getclosurevars(function)
        # `inspect` also takes an attribute, as in `ctx.agent`, for the module's variable of that name.
        loaded = {step.argval for step in dis.get_instructions(function) if step.opname == "LOAD_GLOBAL"}
        return {**{name: found.globals[name] for name in loaded & found.globals.keys()}, **found.nonlocals}
    return {}


def refuse_delegation(what: str, function: Any, has_tools: Callable[[Any], bool], remedy: str) -> None:
    """Refuse a function that plainly runs another agent, whose calls the gate would not see."""
    for variable, value in named_by(function).items():
        if has_tools(value) and _RUNNING.intersection(inspect.unwrap(function).__code__.co_names):
            raise cannot_gate(what, f"it runs `{variable}`, which has tools of its own", remedy)
