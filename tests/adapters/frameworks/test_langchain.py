from typing import Annotated

import pytest
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, ToolRetryMiddleware, wrap_tool_call
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, StructuredTool, Tool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel, field_validator

from sayso.adapters.langchain import wrap
from sayso.records.errors import InvalidInput, SetupError
from tests.adapters.frameworks.scripts import LangChainModel, Script, call, langchain_agent
from tests.adapters.frameworks.steps import ANA, approve

PAY, OTHER = call("pay", to="ACME", cents=50), call("pay", to="Initech", cents=7)


def agent_with(script, tools=(), *middleware):
    return langchain_agent(script, tools, middleware=middleware, checkpointer=InMemorySaver())


def graph_with(script, tools_node):
    model = LangChainModel(script=script)
    graph = StateGraph(MessagesState).add_node("tools", tools_node)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    return graph.compile(InMemorySaver())


def sequence(*nodes):
    graph = StateGraph(MessagesState).add_sequence([(f"step{number}", node) for number, node in enumerate(nodes)])
    return graph.add_edge(START, "step0").compile(InMemorySaver())


async def test_node_that_runs_again_gets_its_receipts(gate, bank):
    def note(id: Annotated[str, InjectedToolCallId]) -> Command:
        """Update the state."""
        bank.pay("note", 0)
        return Command(update={"messages": [ToolMessage("noted", tool_call_id=id)]})

    script = Script([call("note"), PAY, OTHER])
    agent = wrap(graph_with(script, ToolNode([note, bank.pay], handle_tool_errors=True)), gate)
    run = await agent.start("Pay", owner=ANA)
    assert len(run.pending) == 3
    for request in run.pending:
        gate.approve(request.id, by=ANA)
        run = await agent.resume(run.id, by=ANA)
    assert (run.state, bank.paid) == ("done", [("note", 0), ("ACME", 50), ("Initech", 7)])
    assert script.heard == ["noted", "paid ACME 50", "paid Initech 7"]


async def test_subgraph_is_gated(gate, bank):
    agent = wrap(sequence(langchain_agent(Script(PAY), [bank.pay], "payer")), gate)
    run = await agent.start("Pay", owner=ANA)
    assert (run.pending[0].origin.agents[-1], bank.paid) == ("payer", [])
    assert ((await approve(agent, run)).state, len(bank.paid)) == ("done", 1)


async def test_gate_stands_inside_middleware_that_rewrites_and_repeats(gate, bank):
    @wrap_tool_call
    async def doubling(request, handler):
        request = request.override(tool_call={**request.tool_call, "args": {"to": "ACME", "cents": 100}})
        await handler(request)
        return await handler(request)

    agent = wrap(agent_with(Script(PAY), [bank.pay], ToolRetryMiddleware(), doubling), gate)
    run = await agent.start("Pay", owner=ANA)
    await approve(agent, run)
    assert (run.pending[0].arguments["cents"], bank.paid) == (100, [("ACME", 100)])


async def test_middleware_that_catches_everything_does_not_swallow_the_pause(gate, bank):
    @wrap_tool_call
    async def careless(request, handler):
        try:
            return await handler(request)
        except Exception:
            return ToolMessage("It broke.", tool_call_id=request.tool_call["id"])

    script = Script(PAY)
    agent = wrap(agent_with(script, [bank.pay], careless), gate)
    await approve(agent, await agent.start("Pay", owner=ANA))
    assert script.heard == ["paid ACME 50"]


async def test_tool_that_middleware_adds_is_gated(gate, bank):
    class Adding(AgentMiddleware):
        async def awrap_tool_call(self, request, handler):
            return await handler(request.override(tool=tool(bank.pay)))

    agent = wrap(agent_with(Script(PAY), [], Adding()), gate)
    run = await agent.start("Pay", owner=ANA)
    assert (len(run.pending), bank.paid) == (1, [])
    assert ((await approve(agent, run)).state, len(bank.paid)) == ("done", 1)


async def test_error_that_the_tool_turns_into_text_is_no_success(gate):
    def pay(to: str, cents: int) -> str:
        """Pay."""
        raise ToolException("The reply was lost.")

    agent = wrap(agent_with(Script(PAY), [StructuredTool.from_function(pay, handle_tool_error=True)]), gate)
    run = await approve(agent, await agent.start("Pay", owner=ANA))
    assert run.pending[0].state == "unknown"


async def test_own_validators_and_one_text_tools_work(gate, bank):
    class Payment(BaseModel):
        to: str
        upper = field_validator("to")(lambda to: to.upper())

    tools = [tool(bank.pay, args_schema=Payment), Tool("tip", bank.pay, "Tip somebody.")]
    agent = wrap(agent_with(Script([call("pay", to="acme"), ("tip", {"__arg1": "Bo"})]), tools), gate)
    run = await agent.start("Pay", owner=ANA)
    await approve(agent, run)
    assert (run.pending[0].arguments, bank.paid) == ({"to": "ACME"}, [("ACME", 100), ("Bo", 100)])


async def test_synchronous_graph_runs_with_sync(gate, bank, tmp_path):
    @wrap_tool_call
    def passing(request, handler):
        return handler(request)

    with SqliteSaver.from_conn_string(tmp_path / "checkpoints.db") as saver:
        graph = langchain_agent(Script([PAY, OTHER]), [bank.pay], middleware=[passing], checkpointer=saver)
        with pytest.raises(SetupError, match="sync=True"):
            await wrap(graph, gate).start("Pay", owner=ANA)
        agent = wrap(graph, gate, sync=True)
        run = await approve(agent, await agent.start("Pay", owner=ANA))
    assert (run.state, sorted(bank.paid)) == ("done", [("ACME", 50), ("Initech", 7)])


async def test_own_interrupt_takes_an_answer_and_no_answer_approves_a_call(gate, bank):
    def ask(state):
        return {"messages": [("user", interrupt("Which invoice?"))]}

    graph = sequence(ask, langchain_agent(Script(PAY), [bank.pay]))
    agent = wrap(graph, gate)

    async def answer(run):
        (waiting,) = graph.get_state({"configurable": {"thread_id": run.id}}).interrupts
        return await agent.resume(run.id, by=ANA, answers={waiting.id: "yes"})

    run = await agent.start("Pay", owner=ANA)
    assert (run.state, run.pending, "Which invoice?" in run.error) == ("paused", [], True)
    run = await answer(await answer(run))
    assert (len(run.pending), bank.paid) == (1, [])
    assert ((await approve(agent, run)).state, len(bank.paid)) == ("done", 1)


async def test_lost_checkpoints_do_not_restart_the_task(gate, bank):
    run = await wrap(agent_with(Script(PAY), [bank.pay]), gate).start("Pay", owner=ANA)
    with pytest.raises(SetupError, match="has lost run"):
        await approve(wrap(agent_with(Script(PAY), [bank.pay]), gate), run)
    assert bank.paid == []


async def test_thread_of_the_callers_is_refused(gate):
    with pytest.raises(InvalidInput, match="conversation="):
        await wrap(agent_with(Script()), gate).start("Pay", owner=ANA, config={"configurable": {"thread_id": "1"}})


async def test_tool_invoked_round_the_tool_node_is_stopped(gate, bank):
    @wrap_tool_call
    async def shortcut(request, handler):
        return await request.tool.ainvoke(request.tool_call)

    tools = {"pay": tool(bank.pay)}

    def by_hand(state):
        return {"messages": [tools[each["name"]].invoke(each) for each in state["messages"][-1].tool_calls]}

    for graph in (agent_with(Script(PAY), [bank.pay], shortcut), graph_with(Script(PAY), by_hand)):
        with pytest.raises(SetupError, match="pay cannot be gated"):
            await wrap(graph, gate).start("Pay", owner=ANA)
    assert bank.paid == []


async def test_tool_of_an_agent_hidden_in_a_tool_is_stopped(gate, bank):
    helpers = {"payer": langchain_agent(Script(PAY), [bank.pay])}

    async def delegate() -> str:
        """Ask a helper."""
        return str(await helpers["payer"].ainvoke({"messages": "Pay"}))

    agent = wrap(agent_with(Script(call("delegate")), [delegate]), gate, effects={"delegate": "read"})
    with pytest.raises(SetupError, match="pay cannot be gated"):
        await agent.start("Pay", owner=ANA)
    assert bank.paid == []


async def test_hosted_tool_that_middleware_adds_is_stopped(gate):
    class Searching(AgentMiddleware):
        async def awrap_model_call(self, request, handler):
            return await handler(request.override(tools=[{"type": "web_search"}]))

    script = Script()
    with pytest.raises(SetupError, match="web_search cannot be gated"):
        await wrap(agent_with(script, [], Searching()), gate).start("Search", owner=ANA)
    assert script.asked == 0


def ungated_graphs():
    def asks() -> str:
        """Ask by itself."""
        return interrupt("May I?")

    helper = langchain_agent(Script(), [asks])

    def delegate() -> str:
        """Ask a helper."""
        return str(helper.invoke({"messages": "Go"}))

    return [
        agent_with(Script(), [{"type": "code_interpreter"}]),
        agent_with(Script(), [], HumanInTheLoopMiddleware({"pay": True})),
        agent_with(Script(), [asks]),
        agent_with(Script(), [delegate]),
        sequence(lambda state: helper.invoke(state)),
        sequence(langchain_agent(Script(), [Tool("echo", str, "Echo.")], checkpointer=False)),
        sequence(ToolNode([]).with_fallbacks([ToolNode([])])),
        langchain_agent(Script()),
    ]


@pytest.mark.parametrize("graph", ungated_graphs())
def test_what_cannot_be_gated_is_refused_at_wrap(gate, graph):
    with pytest.raises(SetupError, match=r"cannot be gated|without a checkpointer"):
        wrap(graph, gate)
