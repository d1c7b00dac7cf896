"""A run through each real SDK, resumed each time by a new agent that has only the ledger."""

import pytest

from sayso import Agent, Gate
from sayso.agent.models.scripted import call
from sayso.records.messages import ModelMessage, ToolCall, ToolResult
from tests.providers import KINDS, Provider

pytestmark = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def new_agent(tmp_path, paid):
    gates = []

    def new_agent(provider):
        gates.append(gate := Gate(tmp_path / "ledger.db"))

        @gate.tool(effect="irreversible")
        def pay(to: str) -> str:
            """Pay someone."""
            paid.append(to)
            return f"Paid {to}."

        return Agent(provider.model(), gate, instructions="Pay what is due.")

    yield new_agent
    for gate in gates:
        gate.close()


async def test_a_run_pauses_and_resumes_without_asking_the_model_again(kind, new_agent, paid, ana):
    calls = tuple(ToolCall("same", "pay", f'{{"to": "{to}"}}') for to in "AB")
    with Provider(kind, ModelMessage("", calls, "Two are due."), "A is paid.") as provider:
        agent = new_agent(provider)
        run = await agent.start("Pay A and B", owner=ana)
        agent.gate.approve(run.pending[0].id, by=ana)
        run = await new_agent(provider).resume(run.id, by=ana)
        assert (run.state, paid, len(provider.requests)) == ("paused", ["A"], 1)
        agent.gate.reject(run.pending[0].id, by=ana, reason="B was paid last week")
        run = await new_agent(provider).resume(run.id, by=ana)
    assert (run.state, run.answer, paid) == ("done", "A is paid.", ["A"])
    _, reply, first, second = provider.asked[1]
    assert reply.reasoning == "Two are due."
    assert "Paid A." in first.text and "B was paid last week" in second.text
    assert run.usage.input_tokens > 0


@pytest.mark.parametrize("mishap", ["fail", "break_off", "cut_off"])
async def test_a_failed_reply_proposes_nothing_and_the_run_can_be_resumed(kind, mishap, new_agent, paid, ana):
    with Provider(kind, call("pay", to="A"), "Paid.") as provider:
        agent = new_agent(provider)
        getattr(provider, mishap)()
        run = await agent.start("Pay A", owner=ana)
        assert run.state == "failed" and run.error.isprintable() and agent.gate.pending(by=ana) == []
        run = await new_agent(provider).resume(run.id, by=ana)
        agent.gate.approve(run.pending[0].id, by=ana)
        provider.fail()
        assert (await new_agent(provider).resume(run.id, by=ana)).state == "failed"
        assert (await new_agent(provider).resume(run.id, by=ana)).answer == "Paid."
    assert paid == ["A"]


async def test_malformed_arguments_go_back_to_the_model(kind, new_agent, paid, ana):
    with Provider(kind, ToolCall("c1", "pay", '{"to": "A'), call("pay", to=7), "I give up.") as provider:
        run = await new_agent(provider).start("Pay A", owner=ana)
    malformed, invalid = (message.text for message in provider.asked[-1] if isinstance(message, ToolResult))
    assert (run.answer, paid) == ("I give up.", [])
    assert "JSON" in malformed and "to:" in invalid


async def test_a_new_message_while_a_call_waits_leaves_a_history_that_the_provider_takes(kind, new_agent, paid, ana):
    with Provider(kind, ModelMessage("", (call("pay", to="A"),), "It is due."), "Very well.") as provider:
        run = await new_agent(provider).start("Pay A", owner=ana)
        run = await new_agent(provider).start("Do not", owner=ana, conversation=run.conversation)
    assert (run.answer, paid) == ("Very well.", [])
