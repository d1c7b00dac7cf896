"""LangGraph's `ToolNode` with the gate inside, and the check that no tool starts anywhere else."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.tools import BaseTool, Tool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest, msg_content_output
from langgraph.pregel import Pregel
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from sayso.adapters.frameworks.calls import Call, Leg, Reply, Waiting
from sayso.adapters.frameworks.tools import (
    Toolbox,
    Validate,
    cannot_gate,
    is_claimed,
    model_validator,
    named_by,
    refuse_delegation,
)
from sayso.records.errors import SetupError

_COMMANDS = "langgraph.commands"  # in a receipt
SYNC_ADVICE = "If the graph's checkpointer or middleware is synchronous, wrap it with sync=True."
current_leg: ContextVar[tuple[Leg, asyncio.AbstractEventLoop]] = ContextVar("sayso_langchain")
_waiting: ContextVar[list[str]] = ContextVar("sayso_langchain_waiting")
_executing: ContextVar[str | None] = ContextVar("sayso_langchain_task", default=None)


def has_tools(value: Any) -> bool:
    nodes = value.nodes.values() if isinstance(value, Pregel) else ()
    return isinstance(value, ToolNode) or any(has_tools(node.bound) for node in nodes)


def hosted(tool: dict[str, Any]) -> SetupError:
    return cannot_gate(f"The tool {tool.get('name') or tool.get('type') or tool}", "the provider runs it")


class Backstop(BaseCallbackHandler):
    """Stops what could not be seen when the graph was wrapped, before it starts."""

    raise_error = run_inline = True

    def __init__(self, leg: Leg) -> None:
        self._leg = leg

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **details: Any) -> None:
        if _executing.get() != (details.get("metadata") or {}).get("langgraph_checkpoint_ns", ""):
            reason = "it was invoked outside the wrapped graph's ToolNodes"
            self._leg.failure = cannot_gate(f"The tool {serialized['name']}", reason, "Run it in one of them.")
            raise self._leg.failure

    def on_chat_model_start(self, serialized: dict[str, Any], messages: Any, **details: Any) -> None:
        for tool in (details.get("invocation_params") or {}).get("tools") or ():
            if isinstance(tool, dict) and tool.get("type", "function") not in ("function", "custom"):
                self._leg.failure = hosted(tool)
        if self._leg.failure:
            raise self._leg.failure


def _parameters(tool: BaseTool) -> tuple[dict[str, Any], Validate | None]:
    if isinstance(tool, Tool) and tool.args_schema is None:  # it takes one text, under any name
        return {"type": "object", "maxProperties": 1}, None
    shown, whole = tool.tool_call_schema, tool.get_input_schema()  # without and with what LangGraph injects
    if isinstance(shown, dict):
        return shown, None
    if not (issubclass(shown, BaseModel) and issubclass(whole, BaseModel)):
        return shown.schema(), None
    # Only the whole model has the user's validators.
    model = whole if whole.model_fields.keys() == shown.model_fields.keys() else shown
    return shown.model_json_schema(), model_validator(model)


def _describe(tool: BaseTool, tools: Toolbox) -> None:
    schema, validate = _parameters(tool)
    if tools.knows(tool.name, schema):
        return
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    refuse_delegation(f"The tool {tool.name}", function, has_tools, "Add that agent to the graph as a node.")
    if any(value is interrupt for value in named_by(function).values()):
        remedy = "Take the `interrupt` out: the gate asks before the tool starts."
        raise cannot_gate(f"The tool {tool.name}", "it interrupts itself, and would then run twice", remedy)
    tools.add(tool.name, tool.description, schema, validate)


def gated_node(node: ToolNode, tools: Toolbox) -> ToolNode:
    """A copy of `node`. The public hook, `wrap_tool_call`, would put the gate among the middleware, not inside it."""
    for tool in node.tools_by_name.values():
        _describe(tool, tools)
    bare = copy.copy(node)
    bare._handle_tool_errors = False

    def chosen() -> ToolNode:
        return bare if is_claimed() else node

    async def execute_async(request: ToolCallRequest, *how: Any) -> Any:
        if request.tool is None:  # the node tells the model so, and runs nothing
            return await node._execute_tool_async(request, *how)
        return await _execute(request, request.tool, lambda final: chosen()._execute_tool_async(final, *how))

    def execute_sync(request: ToolCallRequest, *how: Any) -> Any:
        if request.tool is None:
            return node._execute_tool_sync(request, *how)
        loop = current_leg.get()[1]
        if asyncio._get_running_loop() is loop:
            raise SetupError(f"A ToolNode's wrap_tool_call would block the event loop. {SYNC_ADVICE}")

        async def run(final: ToolCallRequest) -> Any:
            return await asyncio.to_thread(chosen()._execute_tool_sync, final, *how)

        return asyncio.run_coroutine_threadsafe(_execute(request, request.tool, run), loop).result()

    async def run_one_async(*call: Any) -> Any:
        with _pausing():
            return await ToolNode._arun_one(gated, *call)

    def run_one(*call: Any) -> Any:
        with _pausing():
            return ToolNode._run_one(gated, *call)

    gated = copy.copy(node)
    gated.func, gated.afunc = gated._func, gated._afunc
    vars(gated).update(_execute_tool_async=execute_async, _execute_tool_sync=execute_sync)
    vars(gated).update(_arun_one=run_one_async, _run_one=run_one)
    return gated


@contextmanager
def _pausing() -> Iterator[None]:
    """Stands outside all middleware, so that a call that waits interrupts its node whatever they made of that."""
    waiting: list[str] = []
    token = _waiting.set(waiting)
    try:
        yield
    finally:
        _waiting.reset(token)
        while waiting:  # an answer that reaches this interrupt decides nothing
            interrupt({"sayso": current_leg.get()[0].run.id, "tool": waiting[0]})


async def _execute(request: ToolCallRequest, tool: BaseTool, run: Callable[[ToolCallRequest], Awaitable[Any]]) -> Any:
    leg = current_leg.get()[0]
    _describe(tool, leg.tools)
    name, arguments, id = tool.name, request.tool_call["args"], request.tool_call["id"]
    metadata = request.runtime.config["metadata"]
    task = metadata["langgraph_checkpoint_ns"]

    async def invoke(final: dict[str, Any]) -> Any:
        token = _executing.set(task)
        try:
            output = await run(request.override(tool_call={**request.tool_call, "args": final}))
        finally:
            _executing.reset(token)
        if isinstance(output, ToolMessage) and output.status == "error" and is_claimed():
            raise RuntimeError(output.text)  # the tool's own handler had made text of it
        return output

    # The step's number is stored with its checkpoint, so it is the same whenever a node runs again.
    turn = f"{task.rpartition('|')[0]} {metadata['langgraph_step']}"
    call = Call(name, arguments, metadata.get("lc_agent_name"), turn, repr((task, id, arguments)))
    try:
        reply = await leg.execute(call, invoke, _dump)
    except Waiting:
        _waiting.get().append(name)
        raise GraphBubbleUp from None  # which middleware is asked to let through
    return _message(reply, name, id or "")


def _dump(output: Any) -> Any:
    """What a receipt keeps of a tool's output."""
    if isinstance(output, ToolMessage):
        return output.content
    commands = [each if isinstance(each, Command) else Command(update={"messages": [each]}) for each in _listed(output)]
    return {_COMMANDS: [{"graph": c.graph, "update": c.update, "goto": c.goto} for c in commands]}


def _restored(graph: str | None, update: Any, goto: Any) -> Command[Any]:
    if isinstance(update, dict) and "messages" in update:
        update = update | {"messages": convert_to_messages(update["messages"])}
    return Command(graph=graph, update=update, goto=goto)


def _listed(output: Any) -> list[Any]:
    return output if isinstance(output, list) else [output]


def _message(reply: Reply, name: str, id: str) -> Any:
    output = reply.result
    if isinstance(output, dict) and _COMMANDS in output:
        output = [_restored(**fields) for fields in output[_COMMANDS]]
    if isinstance(output, ToolMessage):
        return output.model_copy(update={"content": reply.told or output.content})
    if not any(isinstance(each, Command | ToolMessage) for each in _listed(output)):
        content: Any = reply.told or msg_content_output(output)
        return ToolMessage(content, name=name, tool_call_id=id, status="success" if reply.succeeded else "error")
    for each in _listed(output):
        update = each.update if isinstance(each, Command) else [each]
        for message in update.get("messages", ()) if isinstance(update, dict) else update or ():
            if isinstance(message, ToolMessage) and message.tool_call_id == id:
                message.content = reply.told or message.content
    return output
