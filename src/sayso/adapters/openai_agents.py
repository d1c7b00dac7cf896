"""The OpenAI Agents SDK behind the gate.

Every call but an allowed read interrupts the SDK's run. Its `RunState` is stored before the call is proposed. The
SDK's own approval only brings the call to the gate. It cannot be taken back, so if a call must wait after all, that
attempt is dropped: the stored state is replayed later, and its finished calls get their receipts.
"""

import copy
import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import uuid4

from sayso.adapters.frameworks.calls import Call, Leg, Waiting
from sayso.adapters.frameworks.runs import Finished, Job, Wrapped
from sayso.adapters.frameworks.tools import (
    Effects,
    Toolbox,
    cannot_gate,
    is_claimed,
    model_validator,
    refuse_delegation,
)
from sayso.gate import Gate, values
from sayso.records.errors import needs_extra

with needs_extra("openai-agents", "The OpenAI Agents adapter"):
    from agents import Agent, FunctionTool, Handoff, ItemHelpers, RunContextWrapper, Runner, RunState, ToolSearchTool
    from agents.function_schema import function_schema
    from agents.sandbox import SandboxAgent
    from agents.tool import _invoke_function_tool_with_metadata, set_function_tool_failure_error_function
    from agents.tool_context import ToolContext
    from agents.util._approvals import evaluate_needs_approval_setting


def wrap(agent: Agent[Any], gate: Gate, *, effects: Effects | None = None, version: str = "1") -> Wrapped:
    """Put the gate before every tool of `agent`, of its MCP servers, and of the agents that it hands off to or calls.

    Raises SetupError for a tool that cannot be gated. Outside the wrapped runs the agents behave as before.
    """
    return _WrappedAgent(agent, gate, effects, version)


@dataclass
class _Stretch:
    """What the tools of one leg know of their calls."""

    leg: Leg
    flagged: set[str]  # ids of the calls for which the tool's own `needs_approval` was true
    approved: dict[str, Call] = field(default_factory=dict)  # the calls that the SDK was told to go on with


_stretch: ContextVar[_Stretch | None] = ContextVar("sayso_openai_agents", default=None)


class _WrappedAgent(Wrapped):
    def __init__(self, agent: Agent[Any], gate: Gate, effects: Effects | None, version: str) -> None:
        super().__init__(gate, agent.name, version, effects)
        self._agent = agent
        _enlist(agent, self._tools, set())

    async def _advance(self, leg: Leg, job: Job) -> Finished | None:
        task, history, saved, deps, options = job
        stretch = _Stretch(leg, set(saved["flagged"] if saved else ()))
        token = _stretch.set(stretch)
        try:
            if saved:
                state = await RunState.from_json(self._agent, saved["state"], context_override=RunContextWrapper(deps))
                return await self._continue(stretch, state, saved["turn"], options)
            if history:
                task = [*history, *ItemHelpers.input_to_new_input_list(task)]
            return await self._continue(stretch, task, "", options | {"context": deps})
        except Exception:
            if leg.stopped:  # by Waiting, however the SDK has wrapped that
                return None
            raise
        finally:
            _stretch.reset(token)

    async def _continue(self, stretch: _Stretch, input: Any, turn: str, options: dict[str, Any]) -> Finished | None:
        while not isinstance(input, RunState) or await _approve(stretch, input, turn):
            result = await Runner.run(self._agent, input, **options)
            if stretch.leg.stopped:
                break
            if not result.interruptions:
                return Finished(result.final_output, result, result.to_input_list)
            input, turn = result.to_state(), uuid4().hex
            state = input.to_json(context_serializer=lambda context: {})
            _drop_contexts(state)
            await stretch.leg.save({"state": state, "turn": turn, "flagged": sorted(stretch.flagged)})
        return None


def _drop_contexts(state: dict[str, Any]) -> None:
    """A context may hold credentials, and the caller passes it again as `deps`. The SDK stores a mapping regardless."""
    state["context"]["context"] = None
    for call in (state.get("last_processed_response") or {}).get("functions", ()):
        if nested := call.get("agent_run_state"):
            _drop_contexts(nested)


async def _approve(stretch: _Stretch, state: RunState[Any], turn: str) -> bool:
    """Have the SDK bring each interrupted call to the gate, unless the first of them waits for a person."""
    items, stretch.approved = state.get_interruptions(), {}
    for item in items:
        tool, arguments = item.qualified_name or "", item.arguments or ""
        name = _name(item.agent, item.call_id, tool, arguments)
        stretch.approved[name] = Call(tool, arguments, item.agent.name, turn, name, item.call_id in stretch.flagged)
    if await stretch.leg.must_wait(list(stretch.approved.values())):
        return False
    for item in items:
        state.approve(item)
    return True


def _name(agent: Any, id: str | None, tool: str, arguments: str) -> str:
    return repr((agent.name, id, tool, arguments))


def _enlist(agent: Agent[Any], tools: Toolbox, seen: set[int]) -> None:
    """Hook `agent` and every agent within its reach, and describe their tools to the gate.

    The hook goes on the agent itself, since handoffs and `as_tool` keep their agents out of reach of a copy.
    """
    if id(agent) in seen:
        return
    seen.add(id(agent))
    if isinstance(agent, SandboxAgent):
        raise cannot_gate(f"The sandbox agent {agent.name}", "the SDK gives it tools of its own")
    if "get_all_tools" not in vars(agent):
        vars(agent)["get_all_tools"] = partial(_all_tools, agent, agent.get_all_tools)
    for target in agent.handoffs:
        _enlist(_target_of(target) if isinstance(target, Handoff) else target, tools, seen)
    for tool in agent.tools:
        _describe(tool, tools, seen)


def _target_of(handoff: Handoff[Any, Any]) -> Agent[Any]:
    target = handoff._agent_ref and handoff._agent_ref()
    if not isinstance(target, Agent) or not isinstance(handoff.on_invoke_handoff, partial):
        reason = "it chooses its agent as it runs"
        raise cannot_gate(f"The handoff {handoff.tool_name}", reason, "Make it with agents.handoff(agent).")
    return target


def _describe(tool: Any, tools: Toolbox, seen: set[int]) -> None:
    if isinstance(tool, ToolSearchTool):  # it only loads the definitions of function tools
        return
    if not isinstance(tool, FunctionTool):
        raise cannot_gate(type(tool).__name__, "the provider or the SDK runs it, with no function between")
    if tool._is_agent_tool:
        if tool.needs_approval:
            remedy = "Drop `needs_approval`: each of that agent's own calls meets the gate."
            raise cannot_gate(f"The approval of {tool.name}", "an agent's work is not one call", remedy)
        _enlist(tool._agent_instance, tools, seen)
    elif not tools.knows(tool.qualified_name, tool.params_json_schema):
        validate = None
        if inspect.isroutine(function := getattr(tool, "__wrapped__", None)):
            refuse_delegation(f"The tool {tool.name}", function, _has_tools, "Give it to the agent with `as_tool`.")
            validate = model_validator(function_schema(function, strict_json_schema=False).params_pydantic_model)
        tools.add(tool.qualified_name, tool.description, tool.params_json_schema, validate)


def _has_tools(value: Any) -> bool:
    return isinstance(value, Agent) and bool(value.tools or value.mcp_servers or value.handoffs)


async def _all_tools(
    agent: Agent[Any], own: Callable[[Any], Awaitable[list[Any]]], run_context: RunContextWrapper[Any]
) -> list[Any]:
    """The SDK asks for these before each turn, so tools that MCP servers list or that code adds later are here too."""
    tools = await own(run_context)
    if (stretch := _stretch.get()) is None:
        return tools
    if stretch.leg.stopped:
        raise Waiting  # `as_tool` has made text of the first one, which no model may answer
    seen: set[int] = set()
    _enlist(agent, stretch.leg.tools, seen)
    for tool in tools:
        _describe(tool, stretch.leg.tools, seen)
    for server in agent.mcp_servers:
        if not isinstance(server.call_tool, partial):
            vars(server)["call_tool"] = partial(_call_server, server.call_tool)
    return [_gated(tool, agent, stretch) if isinstance(tool, FunctionTool) else tool for tool in tools]


async def _call_server(own: Callable[..., Awaitable[Any]], *args: Any, **kwargs: Any) -> Any:
    """The SDK hands on an MCP error result as if it were any other, which would make it a success."""
    result = await own(*args, **kwargs)
    if is_claimed() and result.is_error:
        raise RuntimeError(" ".join(getattr(part, "text", "") for part in result.content))
    return result


def _gated(tool: FunctionTool, agent: Agent[Any], stretch: _Stretch) -> FunctionTool:
    leg, name = stretch.leg, tool.qualified_name
    if tool._is_agent_tool:
        return tool  # Handing over a task has no effect of its own: that agent's tools meet the gate.
    bare = set_function_tool_failure_error_function(copy.copy(tool), None)
    bare.timeout_behavior = "raise_exception"

    async def needs_approval(context: RunContextWrapper[Any], arguments: dict[str, Any], id: str) -> bool:
        if await evaluate_needs_approval_setting(tool.needs_approval, context, arguments, id):
            stretch.flagged.add(id)
        return id in stretch.flagged or not await leg.is_free(Call(name, arguments))

    async def on_invoke_tool(context: ToolContext[Any], text: str) -> Any:
        async def invoke(arguments: dict[str, Any]) -> Any:
            final = context.tool_arguments = values.as_object(arguments, "The arguments", leg.gate.limits)[1].decode()
            chosen = bare if is_claimed() else tool
            ended = await _invoke_function_tool_with_metadata(function_tool=chosen, context=context, arguments=final)
            if ended.is_sdk_generated_error and is_claimed():  # from a tool that another one wraps
                raise RuntimeError(ended.output)
            return ended.output

        call = stretch.approved.get(_name(agent, context.tool_call_id, name, text)) or Call(name, text, agent.name)
        try:
            reply = await leg.execute(call, invoke)
        except Waiting:
            leg.stopped = True
            raise
        return reply.told or reply.result

    gated = copy.copy(tool)
    gated.needs_approval, gated.on_invoke_tool, gated.timeout_seconds = needs_approval, on_invoke_tool, None
    return gated
