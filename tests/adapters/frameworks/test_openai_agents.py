import asyncio
import sys
from pathlib import Path

import agents
import pytest
from agents.mcp import MCPServerStdio
from agents.sandbox import SandboxAgent
from agents.tool_context import ToolContext

from sayso.adapters.openai_agents import wrap
from sayso.records.errors import SetupError
from tests.adapters.frameworks.scripts import Script, call, openai_agent
from tests.adapters.frameworks.steps import ANA, approve

PAY = call("pay", to="ACME", cents=50)


@pytest.mark.parametrize("handoff", [lambda agent: agent, agents.handoff])
async def test_agent_behind_a_handoff_is_gated(gate, bank, handoff):
    script = Script(call("transfer_to_payer"), PAY)
    payer = openai_agent(script, [bank.pay], "payer")
    clerk = openai_agent(script, handoffs=[handoff(payer)])
    payer.handoffs.append(clerk)
    agent = wrap(clerk, gate)
    run = await agent.start("Pay", owner=ANA)
    assert (run.pending[0].origin.agents, bank.paid) == (("clerk", "payer"), [])
    assert ((await approve(agent, run)).state, len(bank.paid)) == ("done", 1)


async def test_agent_as_a_tool_pauses_its_parent(gate, bank):
    child = Script(PAY, call("pay", to="Initech", cents=7))

    def build():
        payer = openai_agent(child, [bank.pay], "payer").as_tool("payer", "Pays.")
        return wrap(openai_agent(Script(call("payer", input="Pay")), [payer]), gate)

    run = await build().start("Pay", owner=ANA)
    assert (run.pending[0].origin.agents, bank.paid) == (("clerk", "payer"), [])
    run = await approve(build(), run)
    gate.reject(run.pending[0].id, by=ANA, reason="Not them.")
    assert (await build().resume(run.id, by=ANA)).state == "done"
    assert (bank.paid, child.asked, "Not them." in child.heard[1]) == ([("ACME", 50)], 3, True)


async def test_unknown_outcome_inside_an_agent_tool_reaches_no_model(gate):
    def pay(to: str, cents: int) -> str:
        raise TimeoutError

    parent, child = Script(call("payer", input="Pay")), Script(PAY)
    agent = wrap(openai_agent(parent, [openai_agent(child, [pay], "payer").as_tool("payer", "Pays.")]), gate)
    run = await approve(agent, await agent.start("Pay", owner=ANA))
    assert (run.pending[0].state, parent.asked, child.asked) == ("unknown", 1, 1)
    gate.reconcile(run.pending[0].id, by=ANA, outcome="succeeded", result="paid")
    assert ((await agent.resume(run.id, by=ANA)).state, child.heard) == ("done", ["paid"])


async def test_mcp_tool_is_gated_and_its_error_is_no_success(gate, tmp_path):
    statement = tmp_path / "statement"
    command = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_bank.py")), str(statement)]}
    async with MCPServerStdio(command, client_session_timeout_seconds=120) as server:
        agent = wrap(openai_agent(Script(PAY, call("pay", to="Hooli", cents=13)), mcp_servers=[server]), gate)
        run = await agent.start("Pay", owner=ANA)
        assert not statement.exists()
        await approve(agent, await approve(agent, run))
    assert statement.read_text() == "ACME 50\nHooli 13\n"
    assert [request.state for request in gate.history(by=ANA)] == ["unknown", "succeeded"]


async def test_tools_added_after_wrap_are_gated_or_refused(gate, bank):
    clerk = openai_agent(Script(PAY))
    agent = wrap(clerk, gate)
    clerk.tools.append(agents.function_tool(bank.pay))
    assert ((await agent.start("Pay", owner=ANA)).state, bank.paid) == ("paused", [])
    clerk.tools.append(agents.WebSearchTool())
    with pytest.raises(SetupError, match="WebSearchTool cannot be gated"):
        await agent.start("Pay", owner=ANA)


async def test_own_approval_flag_outranks_an_allow_rule(gate, bank, allow_all):
    async def large(context, arguments, id):
        return arguments["cents"] > 10

    pay = agents.function_tool(bank.pay, needs_approval=large)
    agent = wrap(openai_agent(Script(call("pay", to="Initech", cents=7), PAY), [pay]), gate)
    run = await agent.start("Pay", owner=ANA)
    assert (bank.paid, len(run.pending)) == ([("Initech", 7)], 1)
    assert ((await approve(agent, run)).state, len(bank.paid)) == ("done", 2)


async def test_timeout_is_unknown_and_not_a_result(gate):
    async def pay(to: str, cents: int) -> str:
        await asyncio.Event().wait()

    agent = wrap(openai_agent(Script(PAY), [agents.function_tool(pay, timeout=0.01)]), gate)
    run = await approve(agent, await agent.start("Pay", owner=ANA))
    assert run.pending[0].state == "unknown"


async def test_error_of_a_tool_inside_a_wrapper_is_no_success(gate):
    @agents.function_tool
    def pay(to: str, cents: int) -> str:
        raise ConnectionError

    async def logged(context: ToolContext, arguments):
        return await pay.on_invoke_tool(context, arguments)

    agent = wrap(openai_agent(Script(PAY), [agents.FunctionTool("pay", "", pay.params_json_schema, logged)]), gate)
    run = await approve(agent, await agent.start("Pay", owner=ANA))
    assert run.pending[0].state == "unknown"


async def test_error_of_a_read_goes_to_its_own_handler(gate):
    def look() -> str:
        raise KeyError("internal detail")

    script = Script(call("look"))
    tool = agents.function_tool(look, failure_error_function=lambda context, error: "Try later.")
    await wrap(openai_agent(script, [tool]), gate, effects={"look": "read"}).start("Look", owner=ANA)
    assert script.heard == ["Try later."]


@pytest.mark.parametrize("nested", [False, True])
async def test_context_object_is_not_stored(gate, nested):
    def pay(ctx: agents.RunContextWrapper, to: str, cents: int) -> str:
        return ctx.context["token"]

    clerk = openai_agent(script := Script(PAY), [pay])
    if nested:
        clerk = openai_agent(Script(call("clerk", input="Pay")), [clerk.as_tool("clerk", "Pays.")], "manager")
    agent = wrap(clerk, gate)
    run = await agent.start("Pay", owner=ANA, deps={"token": "hunter2"})
    assert "hunter2" not in str(gate.ledger.db.read("SELECT body FROM sayso.entries", ()))
    await approve(agent, run, deps={"token": "fresh"})
    assert script.heard == ["fresh"]


def ungated_agents():
    helper = openai_agent(Script(), [lambda: None], "helper")

    async def delegate(task: str) -> str:
        return (await agents.Runner.run(helper, task)).final_output

    async def choose(context, arguments):
        return helper

    hosted = agents.HostedMCPTool({"type": "mcp", "server_label": "bank", "connector_id": "connector_gmail"})
    for tool in (hosted, agents.LocalShellTool(print), agents.ShellTool(print), delegate):
        yield openai_agent(Script(), [tool])
    yield openai_agent(Script(), [helper.as_tool("helper", "Helps.", needs_approval=True)])
    yield openai_agent(Script(), handoffs=[agents.Handoff("away", "Go.", {}, choose, "helper")])
    yield openai_agent(Script(), handoffs=[openai_agent(Script(), [agents.WebSearchTool()], "searcher")])
    yield SandboxAgent(name="sandbox")


@pytest.mark.parametrize("agent", list(ungated_agents()))
def test_what_cannot_be_gated_is_refused_at_wrap(gate, agent):
    with pytest.raises(SetupError, match="cannot be gated"):
        wrap(agent, gate)
