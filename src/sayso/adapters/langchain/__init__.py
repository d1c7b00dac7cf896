"""LangChain and LangGraph behind the gate.

The gate stands where a `ToolNode` runs a tool, inside all middleware, and a call that waits interrupts its node. The
graph's checkpointer stores the pause. A resumed node asks the gate again, so no answer travels through the graph.
"""

import asyncio
from functools import partial
from typing import Any

from sayso.adapters.frameworks.calls import Leg
from sayso.adapters.frameworks.runs import Finished, Job, Wrapped
from sayso.adapters.frameworks.tools import Effects, Toolbox, cannot_gate, named_by, refuse_delegation
from sayso.agent.calls import Paused
from sayso.gate import Gate
from sayso.records.errors import InvalidInput, SetupError, needs_extra

with needs_extra("langchain", "The LangChain adapter"):
    from langchain_core.messages import convert_to_messages, messages_from_dict, messages_to_dict
    from langchain_core.runnables.config import RunnableConfig, merge_configs
    from langgraph.prebuilt import ToolNode
    from langgraph.pregel import Pregel
    from langgraph.types import Command

    from sayso.adapters.langchain.tool_nodes import SYNC_ADVICE, Backstop, current_leg, gated_node, has_tools, hosted

_Graph = Pregel[Any, Any, Any, Any]


def wrap(
    graph: _Graph, gate: Gate, *, effects: Effects | None = None, version: str = "1", sync: bool = False
) -> Wrapped:
    """Put the gate before every tool of a compiled graph, such as `create_agent` makes, and of its subgraphs.

    With `sync`, the graph runs by `invoke` in a thread. Raises SetupError for a graph with no checkpointer and for a
    tool that cannot be gated. The graph itself is not changed.
    """
    return _WrappedGraph(graph, gate, effects, version, sync)


class _WrappedGraph(Wrapped):
    def __init__(self, graph: _Graph, gate: Gate, effects: Effects | None, version: str, sync: bool) -> None:
        super().__init__(gate, graph.get_name(), version, effects)
        if isinstance(graph.checkpointer, bool | None):
            raise SetupError("LangGraph cannot pause without a checkpointer. Give the graph one: checkpointer=….")
        self._graph, self._sync = _gated_graph(graph, self._tools), sync

    async def _advance(self, leg: Leg, job: Job) -> Finished | None:
        task, history, saved, deps, options = job
        if "thread_id" in (options.get("config") or {}).get("configurable", {}):
            raise InvalidInput("Each run has a thread of its own. To continue a chat, pass `conversation=` instead.")
        thread: RunnableConfig = {"configurable": {"thread_id": leg.run.id}}
        config = merge_configs(options.get("config"), {**thread, "callbacks": [Backstop(leg)]})
        input = {"messages": [{"role": "user", "content": task}]} if isinstance(task, str) else task
        if history and not saved:
            said = input.get("messages", [])
            input = {**input, "messages": [*messages_from_dict(history), *(said if isinstance(said, list) else [said])]}
        if (await self._call("get_state", thread)).created_at:
            input = Command(resume=options["answers"]) if options.get("answers") else None
        elif saved:
            raise SetupError(f"The graph's checkpointer has lost run {leg.run.short_id}, so it cannot be resumed.")
        rest = {name: value for name, value in options.items() if name not in ("config", "answers")}
        token = current_leg.set((leg, asyncio.get_running_loop()))
        try:
            await leg.save({"thread": leg.run.id})
            # A call's key comes from its checkpoint, which must therefore be on disk before the call runs.
            result = await self._call("invoke", input, config, context=deps, durability="sync", **rest)
        finally:
            current_leg.reset(token)
        if (state := await self._call("get_state", thread)).tasks:
            theirs = {each.id: each.value for each in state.interrupts if not _is_ours(each.value)}
            if theirs:
                leg.pause = Paused(reason=f"The graph waits at interrupts of its own: {theirs}.")
            return None
        messages = convert_to_messages(state.values.get("messages", ()))
        answer = state.values.get("structured_response") or (str(messages[-1].text) if messages else result)
        return Finished(answer, result, partial(messages_to_dict, messages))

    async def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if self._sync:
            return await asyncio.to_thread(getattr(self._graph, method), *args, **kwargs)
        try:
            return await getattr(self._graph, f"a{method}")(*args, **kwargs)
        except NotImplementedError as error:
            raise SetupError(f"{str(error).partition('.')[0]}. {SYNC_ADVICE}") from error


def _is_ours(value: Any) -> bool:
    return isinstance(value, dict) and "sayso" in value


def _gated_graph(graph: _Graph, tools: Toolbox) -> _Graph:
    nodes = dict(graph.nodes)
    for name, node in graph.nodes.items():
        if isinstance(node.bound, ToolNode):
            nodes[name] = node.copy({"bound": gated_node(node.bound, tools)})
        elif isinstance(node.bound, Pregel):
            if node.bound.checkpointer is False and has_tools(node.bound):
                raise cannot_gate(f"The subgraph {name}", "it cannot pause", "Compile it without checkpointer=False.")
            subgraph = _gated_graph(node.bound, tools)
            nodes[name] = node.copy({"bound": subgraph, "subgraphs": [subgraph]})
        else:
            _refuse_ungated(name, node.bound)
    return graph.copy({"nodes": nodes})


def _refuse_ungated(name: str, node: Any) -> None:
    if name.startswith("HumanInTheLoopMiddleware"):
        remedy = "Take it out: the gate asks, and `effects` or the policy says when."
        raise cannot_gate("HumanInTheLoopMiddleware", "it asks a second time, outside the ledger", remedy)
    function = vars(node).get("func") or vars(node).get("afunc")
    for tool in named_by(function).get("default_tools", ()):  # those that `create_agent` offers the model
        if isinstance(tool, dict):
            raise hosted(tool)
    remedy = "Add the ToolNode or the agent itself as a node."
    refuse_delegation(f"The node {name}", function, has_tools, remedy)
    if has_tools(vars(node).get("runnable") or vars(node).get("bound")):  # `with_fallbacks`, `with_retry`
        raise cannot_gate(f"The node {name}", "its tools are inside another runnable", remedy)
