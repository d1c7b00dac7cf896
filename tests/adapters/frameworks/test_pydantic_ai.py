from dataclasses import dataclass

import pytest
from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, RunContext, Tool, ToolOutput, UsageLimitExceeded
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls, Hooks, NativeTool
from pydantic_ai.native_tools import CodeExecutionTool
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import CombinedToolset, ExternalToolset, FunctionToolset
from pydantic_ai.usage import UsageLimits

from sayso.adapters.pydantic_ai import wrap
from sayso.records.errors import SetupError
from tests.adapters.frameworks.scripts import Script, call, pydantic_agent
from tests.adapters.frameworks.steps import ANA, approve

PAY = call("pay", to="ACME", cents=50)


@dataclass
class Adding(AbstractCapability):
    """Adds a tool outside the agent's own toolsets."""

    toolset: FunctionToolset

    def get_wrapper_toolset(self, toolset):
        return CombinedToolset([toolset, self.toolset])


@pytest.mark.parametrize("way", ["toolset", "renamed", "dynamic", "capability", "run", "late"])
async def test_tool_is_gated_however_it_comes(gate, bank, way):
    toolset = FunctionToolset([bank.pay])
    options = {
        "toolset": {"toolsets": [toolset]},
        "renamed": {"toolsets": [FunctionToolset([Tool(bank.pay, name="old")]).renamed({"pay": "old"})]},
        "dynamic": {"toolsets": [lambda ctx: toolset]},
        "capability": {"capabilities": [Adding(toolset)]},
    }
    clerk = pydantic_agent(Script(PAY), **options.get(way, {}))
    agent = wrap(clerk, gate)
    if way == "late":
        clerk.tool_plain(bank.pay)
    for_run = {"toolsets": [toolset]} if way == "run" else {}
    run = await agent.start("Pay", owner=ANA, **for_run)
    assert (len(run.pending), bank.paid) == (1, [])
    assert ((await approve(agent, run, **for_run)).state, len(bank.paid)) == ("done", 1)


async def test_request_shows_what_a_hook_made_of_the_arguments(gate, bank):
    hooks = Hooks(before_tool_execute=lambda ctx, *, call, tool_def, args: args | {"cents": args["cents"] * 2})
    agent = wrap(pydantic_agent(Script(PAY), [bank.pay], capabilities=[hooks]), gate)
    run = await agent.start("Pay", owner=ANA)
    await approve(agent, run)
    assert (run.pending[0].arguments["cents"], bank.paid) == (100, [("ACME", 100)])


@pytest.mark.parametrize("way", ["flag", "toolset", "body"])
@pytest.mark.parametrize("effect", ["read", "send"])
async def test_own_approval_logic_outranks_an_allow_rule(gate, bank, allow_all, way, effect):
    def pay(ctx: RunContext, to: str, cents: int) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return bank.pay(to, cents)

    toolset = {
        "flag": FunctionToolset([Tool(bank.pay, requires_approval=True)]),
        "toolset": FunctionToolset([bank.pay]).approval_required(),
        "body": FunctionToolset([pay]),
    }[way]
    agent = wrap(pydantic_agent(Script(PAY), toolsets=[toolset]), gate, effects={"pay": effect})
    run = await agent.start("Pay", owner=ANA)
    assert (len(run.pending), bank.paid) == (1, [])
    assert ((await approve(agent, run)).state, len(bank.paid)) == ("done", 1)


async def test_hook_that_never_accepts_an_approval_is_refused(gate, bank):
    def insist(ctx, *, call, tool_def, args):
        raise ApprovalRequired

    agent = wrap(pydantic_agent(Script(PAY), [bank.pay], capabilities=[Hooks(before_tool_execute=insist)]), gate)
    with pytest.raises(SetupError, match="tool_call_approved"):
        await agent.start("Pay", owner=ANA)


async def test_model_retry_behind_an_effect_is_unknown_but_a_read_retries(gate):
    def look() -> str:
        raise ModelRetry("Look again.")

    def pay(to: str, cents: int) -> str:
        raise ModelRetry("Pay again.")

    script = Script(call("look"), PAY)
    agent = wrap(pydantic_agent(script, [look, pay]), gate, effects={"look": "read"})
    run = await approve(agent, await agent.start("Pay", owner=ANA))
    assert (run.pending[0].state, script.heard) == ("unknown", ["Look again."])


async def test_edit_meets_the_tools_own_validator(gate, bank):
    def at_most_100(ctx, to, cents):
        if cents > 100:
            raise ModelRetry("At most 100.")

    script = Script(PAY)
    agent = wrap(pydantic_agent(script, [Tool(bank.pay, args_validator=at_most_100)]), gate)
    run = await agent.start("Pay", owner=ANA)
    gate.approve(gate.edit(run.pending[0].id, {"to": "ACME", "cents": 500}, by=ANA).id, by=ANA)
    await agent.resume(run.id, by=ANA)
    assert (bank.paid, gate.history(by=ANA)[0].state, "At most 100." in script.heard[0]) == ([], "failed", True)


async def test_output_validators_still_work(gate, bank):
    clerk = pydantic_agent(Script(PAY), [bank.pay])
    clerk.output_validator(lambda output: output.upper())
    agent = wrap(clerk, gate)
    assert (await approve(agent, await agent.start("Pay", owner=ANA))).result.output == "DONE"


async def test_usage_limit_counts_across_deferrals(gate, bank, allow_all):
    agent = wrap(pydantic_agent(Script(*[PAY] * 5), [bank.pay]), gate)
    with pytest.raises(UsageLimitExceeded):
        await agent.start("Pay", owner=ANA, usage_limits=UsageLimits(request_limit=2))
    assert len(bank.paid) == 2


async def test_search_for_deferred_tools_asks_nobody(gate, bank):
    script = Script(call("search_tools", queries=["pay"]), PAY)
    agent = wrap(pydantic_agent(script, [Tool(bank.pay, defer_loading=True)]), gate)
    run = await agent.start("Pay", owner=ANA)
    assert [request.tool for request in gate.history(by=ANA)] == ["pay"]
    assert ((await approve(agent, run)).state, len(bank.paid)) == ("done", 1)


def ungated_options():
    helper = pydantic_agent(Script(), [Tool(lambda: None, name="wipe")])

    async def delegate(task: str) -> str:
        return (await helper.run(task)).output

    def send(text: str) -> str: ...

    return [
        {"capabilities": [NativeTool(CodeExecutionTool())]},
        {"capabilities": [HandleDeferredToolCalls(lambda ctx, calls: calls.build_results(approve_all=True))]},
        {"toolsets": [ExternalToolset([ToolDefinition(name="browser")])]},
        {"output_type": [str, ToolOutput(send)]},
        {"toolsets": [FunctionToolset([delegate])]},
    ]


@pytest.mark.parametrize("options", ungated_options())
async def test_what_cannot_be_gated_is_refused_at_wrap_or_in_its_run(gate, bank, options):
    with pytest.raises(SetupError, match="cannot be gated"):
        wrap(pydantic_agent(Script(), **options), gate)
    with pytest.raises(SetupError, match="cannot be gated"):
        await wrap(pydantic_agent(Script(PAY), [bank.pay]), gate).start("Pay", owner=ANA, **options)
    assert bank.paid == []


async def test_tool_that_only_names_an_agent_is_not_taken_for_delegation(gate):
    def name() -> str:
        return clerk.name

    clerk = pydantic_agent(script := Script(call("name")), [name])
    await wrap(clerk, gate, effects={"name": "read"}).start("Who are you?", owner=ANA)
    assert script.heard == ["clerk"]


async def test_call_deferred_to_another_program_is_refused(gate):
    def look() -> str:
        raise CallDeferred

    with pytest.raises(SetupError, match="external tool look"):
        await wrap(pydantic_agent(Script(call("look")), [look]), gate, effects={"look": "read"}).start("Go", owner=ANA)
