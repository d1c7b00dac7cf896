"""Pydantic AI behind the gate.

Every call but an allowed read is deferred with `ApprovalRequired`. The history is stored before the call is proposed,
and the run is resumed at once: the call is then executed, refused, or deferred again while it waits for a person.
"""

import copy
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any
from uuid import uuid4

from sayso.adapters.frameworks.calls import Call, Leg, Reply, Waiting
from sayso.adapters.frameworks.runs import Finished, Job, Wrapped
from sayso.adapters.frameworks.tools import Effects, Toolbox, cannot_gate, refuse_delegation, tool_context
from sayso.gate import Gate
from sayso.records import Ruling
from sayso.records.errors import ToolFailed, needs_extra

with needs_extra("pydantic-ai", "The Pydantic AI adapter"):
    import pydantic_ai
    from pydantic import TypeAdapter
    from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests, DeferredToolResults, RunContext, ToolReturn
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, HandleDeferredToolCalls
    from pydantic_ai.messages import ModelMessagesTypeAdapter, ToolCallPart
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.native_tools import AbstractNativeTool
    from pydantic_ai.output import NativeOutput, PromptedOutput, ToolOutput
    from pydantic_ai.tools import ToolDefinition
    from pydantic_ai.toolsets import AbstractToolset, ExternalToolset, FunctionToolset, ToolsetTool, WrapperToolset
    from pydantic_ai.usage import RunUsage
    from pydantic_core import to_jsonable_python

_OURS = "sayso"  # in a deferred call's metadata
_LOOKUPS = ("tool-search", "capability-load")  # the framework's own tools, which only load definitions
_validation_context: ContextVar[Any] = ContextVar("sayso_validation_context", default=None)


def wrap(agent: Agent[Any, Any], gate: Gate, *, effects: Effects | None = None, version: str = "1") -> Wrapped:
    """Put the gate before every tool of `agent`, whichever toolset or capability brings it.

    Raises SetupError for a tool that cannot be gated. The agent itself is not changed.
    """
    return _WrappedAgent(agent, gate, effects, version)


class _WrappedAgent(Wrapped):
    def __init__(self, agent: Agent[Any, Any], gate: Gate, effects: Effects | None, version: str) -> None:
        super().__init__(gate, agent.name or "agent", version, effects)
        self._agent = agent
        _refuse_native(agent.root_capability.get_native_tools())
        _refuse_output_functions(agent.output_type)
        agent.root_capability.apply(_refuse_handler)
        for toolset in agent.toolsets:
            toolset.apply(_refuse_ungated)
            # A toolset that is wrapped may rename its tools, so those are described when a run first lists them.
            for name, tool in toolset.tools.items() if isinstance(toolset, FunctionToolset) else ():
                if tool.prepare is None:
                    _describe(self._tools, replace(tool.tool_def, name=name), tool.function_schema.validator)

    async def _advance(self, leg: Leg, job: Job) -> Finished | None:
        task, history, saved, deps, options = job
        if history:
            options = options | {"message_history": ModelMessagesTypeAdapter.validate_json(history)}
        if "output_type" in options:
            _refuse_output_functions(options["output_type"])
            options = options | {"output_type": [options["output_type"], DeferredToolRequests]}
        # An agent with output validators takes no `output_type` for one run, so a copy is taught to defer.
        agent = copy.copy(self._agent)
        agent._output_schema = copy.copy(agent._output_schema)
        agent._output_schema.allows_deferred_tools = True
        capabilities = [*(options.get("capabilities") or ()), _Gating(leg)]
        options = options | {"deps": deps, "capabilities": capabilities, "infer_name": False}
        async with self._agent:  # keeps its MCP servers connected from one deferral to the next
            while True:
                result = await agent.run(**options | (_resumption(saved) if saved else {"user_prompt": task}))
                if not isinstance(deferred := result.output, DeferredToolRequests):
                    return Finished(result.output, result, result.all_messages_json().decode)
                if deferred.calls:
                    raise _external(deferred.calls[0].tool_name)
                if saved and saved["usage"]["requests"] == result.usage.requests:
                    _refuse_endless(deferred, saved["calls"])
                messages = result.all_messages_json().decode()
                saved = {"messages": messages, "usage": to_jsonable_python(result.usage), "calls": _calls(deferred)}
                await leg.save(saved)
                if all(deferred.metadata.get(id, {}).get(_OURS) for id in saved["calls"]):
                    return None


def _calls(deferred: DeferredToolRequests) -> dict[str, dict[str, Any]]:
    """The metadata with which each deferred call comes back: ours names its turn, and so its request."""
    turn = uuid4().hex

    def metadata(call: ToolCallPart) -> dict[str, Any]:
        own = deferred.metadata.get(call.tool_call_id, {})
        # If it was not the gate that deferred the call, the user's own code wants it approved.
        ours = own.get(_OURS) or {"turn": turn, "flagged": _OURS not in own}
        return own | {_OURS: ours}

    return {call.tool_call_id: metadata(call) for call in deferred.approvals}


def _refuse_endless(deferred: DeferredToolRequests, resumed: dict[str, dict[str, Any]]) -> None:
    for call in deferred.approvals:
        if _OURS not in deferred.metadata.get(call.tool_call_id, {}) and resumed[call.tool_call_id][_OURS]["flagged"]:
            reason = "a hook or validator raises ApprovalRequired for it even once it is approved"
            raise cannot_gate(f"The tool {call.tool_name}", reason, "Have that check `ctx.tool_call_approved`.")


def _resumption(saved: dict[str, Any]) -> dict[str, Any]:
    results = DeferredToolResults(approvals=dict.fromkeys(saved["calls"], True), metadata=saved["calls"])
    return {
        "message_history": ModelMessagesTypeAdapter.validate_json(saved["messages"]),
        "usage": _usage_adapter().validate_python(saved["usage"]),
        "deferred_tool_results": results,
    }


@cache
def _usage_adapter() -> TypeAdapter[RunUsage]:
    """Building it takes milliseconds, and every resumption needs it."""
    return TypeAdapter(RunUsage)


@dataclass
class _Gating(AbstractCapability[Any]):
    """Wraps the outermost toolset: it then has every tool, and gets the arguments as all hooks have left them."""

    leg: Leg
    gated: set[str] = field(default_factory=set)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost", wraps=[AbstractCapability])

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GatedToolset(toolset, self.leg, self.gated)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        _refuse_native(request_context.model_request_parameters.native_tools)
        return request_context

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        if tool_def.name not in self.gated:
            raise cannot_gate(f"The tool {tool_def.name}", "its capability stands outside sayso's")
        return args


@dataclass
class _GatedToolset(WrapperToolset[Any]):
    leg: Leg
    gated: set[str]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        if tools.keys() - self.gated:
            self.wrapped.apply(_refuse_ungated)
        for tool in tools.values():
            _describe(self.leg.tools, tool.tool_def, tool.args_validator)
        self.gated.update(tools)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        _validation_context.set(ctx.validation_context)
        metadata = dict(ctx.tool_call_metadata or {})
        ours = metadata.pop(_OURS, None)
        asked: list[ApprovalRequired] = []

        async def invoke(arguments: dict[str, Any]) -> Any:
            # In the eyes of the user's own code, only what a person approved is approved.
            verdict = tool_context().verdict
            approved = verdict is not None and verdict.ruling is Ruling.ASK
            context = replace(ctx, tool_call_approved=approved, tool_call_metadata=metadata or None)
            if tool.args_validator_func and arguments != tool_args:
                await _validate_edit(tool.args_validator_func, context, arguments)
            try:
                return await self.wrapped.call_tool(name, arguments, context, tool)
            except ApprovalRequired as request:
                if approved:
                    raise
                asked.append(request)
                raise ToolFailed("The tool asked for a person's approval.") from request

        made = next((part for part in _last_calls(ctx) if part.tool_call_id == ctx.tool_call_id), None)
        call = Call(name, tool_args, made=repr((ctx.tool_call_id, made and made.args)), **(ours or {}))
        if ctx.tool_call_approved and not ours:
            raise _handler()
        if not ours and not await self.leg.is_free(call):
            raise ApprovalRequired({_OURS: None})
        try:
            reply = await self.leg.execute(call, invoke, _dump)
        except Waiting:
            raise ApprovalRequired(metadata | {_OURS: ours}) from None
        if asked:
            raise asked[0]
        return _returned(reply)


async def _validate_edit(validator: Callable[..., Any], ctx: RunContext[Any], arguments: dict[str, Any]) -> None:
    """The framework gave the tool's `args_validator` only the model's arguments."""
    try:
        if inspect.isawaitable(validation := validator(ctx, **arguments)):
            await validation
    except Exception as error:
        raise ToolFailed(f"The tool's validator refused it: {error}") from error


def _last_calls(ctx: RunContext[Any]) -> list[ToolCallPart]:
    return next((message.tool_calls for message in reversed(ctx.messages) if message.kind == "response"), [])


def _dump(output: Any) -> Any:
    """What a receipt keeps of a tool's output: all that the model would see."""
    if not isinstance(output, ToolReturn):
        return output
    return output.return_value if output.content is None else [output.return_value, output.content]


def _returned(reply: Reply) -> Any:
    if not reply.succeeded:
        raise pydantic_ai.ToolFailed(reply.told)
    if reply.told and isinstance(reply.result, ToolReturn):
        return replace(reply.result, return_value=reply.told)
    return reply.told or reply.result


def _describe(tools: Toolbox, tool: ToolDefinition, validator: Any) -> None:
    if tool.kind == "external":
        raise _external(tool.name)

    def validate(arguments: dict[str, Any]) -> Any:
        return validator.validate_python(arguments, context=_validation_context.get())

    if not tools.knows(tool.name, tool.parameters_json_schema):
        effect = "read" if tool.tool_kind in _LOOKUPS else None
        tools.add(tool.name, tool.description or "", tool.parameters_json_schema, validate, effect)


def _refuse_ungated(toolset: AbstractToolset[Any]) -> None:
    if isinstance(toolset, ExternalToolset) and toolset.tool_defs:
        raise _external(toolset.tool_defs[0].name)
    for name, tool in toolset.tools.items() if isinstance(toolset, FunctionToolset) else ():
        refuse_delegation(f"The tool {name}", tool.function, _has_tools, "Give those tools to the wrapped agent.")


def _has_tools(value: Any) -> bool:
    return isinstance(value, Agent) and any(getattr(toolset, "tools", True) for toolset in value.toolsets)


def _external(name: str) -> Exception:
    return cannot_gate(f"The external tool {name}", "another program runs it")


def _refuse_handler(capability: AbstractCapability[Any]) -> None:
    if isinstance(capability, HandleDeferredToolCalls):
        raise _handler()


def _handler() -> Exception:
    return cannot_gate("A handler of deferred calls", "it approves outside the ledger", "Take it out: the gate asks.")


def _refuse_native(tools: Any) -> None:
    for tool in tools:
        if isinstance(tool, AbstractNativeTool) and tool.kind != "tool_search":
            raise cannot_gate(type(tool).__name__, "the provider runs it")


def _refuse_output_functions(output: Any) -> None:
    if isinstance(output, list | tuple):
        for each in output:
            _refuse_output_functions(each)
    elif isinstance(output, ToolOutput | NativeOutput | PromptedOutput):
        _refuse_output_functions(output.output if isinstance(output, ToolOutput) else output.outputs)
    elif inspect.isroutine(output) or isinstance(output, partial):
        raise cannot_gate(f"The output function {getattr(output, '__name__', output)}", "it cannot be deferred")
