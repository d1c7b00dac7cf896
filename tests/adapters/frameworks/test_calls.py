"""What becomes of a call, alike on each framework."""

import datetime
import time
from decimal import Decimal
from typing import Any

import agents
import pydantic_ai
import pytest
from langchain.tools import ToolRuntime
from pydantic import BaseModel, SecretStr

from sayso import Reconciled, SaysoError, Stopped, ToolContext, ToolFailed
from sayso.adapters.frameworks import tool_context
from sayso.records.errors import PolicyError, SetupError
from tests.adapters.frameworks.scripts import Script, call
from tests.adapters.frameworks.steps import ANA, approve

PAY, OTHER = call("pay", to="ACME", cents=50), call("pay", to="Initech", cents=7)


async def test_request_holds_defaults_and_coercion(wrap, bank):
    agent = wrap(Script([call("pay", to="ACME"), call("pay", to="Initech", cents="7")]), [bank.pay])
    run = await agent.start("Pay", owner=ANA, context={"customer": 17})
    assert [request.arguments for request in run.pending] == [
        {"to": "ACME", "cents": 100},
        {"to": "Initech", "cents": 7},
    ]
    assert (run.pending[0].context, run.pending[0].origin.agents) == ({"customer": 17}, ("clerk",))
    await approve(agent, run)
    assert bank.paid == [("ACME", 100), ("Initech", 7)]


class Invoice(BaseModel):
    amount: Decimal
    due: datetime.date


async def test_typed_arguments_reach_the_tool_exactly(wrap):
    filed = []

    def file(invoice: Invoice) -> str:
        """File an invoice."""
        filed.append(invoice)
        return "filed"

    agent = wrap(Script(call("file", invoice={"amount": "0.10", "due": "2030-01-31"})), [file])
    await approve(agent, await agent.start("File it", owner=ANA))
    assert filed == [Invoice(amount=Decimal("0.10"), due=datetime.date(2030, 1, 31))]


async def test_secret_reaches_the_tool_and_not_the_audit(wrap, gate):
    used = []

    def sign_in(password: SecretStr) -> str:
        """Sign in."""
        used.append(password.get_secret_value())
        return "in"

    agent = wrap(Script(call("sign_in", password="hunter2")), [sign_in])
    await approve(agent, await agent.start("Sign in", owner=ANA))
    assert used == ["hunter2"]
    assert "hunter2" not in str(gate.audit())


async def test_invalid_arguments_ask_nobody(wrap, gate, bank):
    script = Script(call("pay", to="ACME", cents="lots"))
    run = await wrap(script, [bank.pay]).start("Pay", owner=ANA)
    assert (run.state, gate.history(by=ANA), bank.paid) == ("done", [], [])
    assert "cents" in script.heard[0]


async def test_one_read_and_one_write_give_one_prompt(wrap, gate, bank):
    script = Script([call("balance"), PAY])
    agent = wrap(script, [bank.balance, bank.pay])
    run = await agent.start("Pay", owner=ANA)
    assert [request.tool for request in gate.history(by=ANA)] == ["pay"]
    assert (await approve(agent, run)).answer == "done"
    assert script.heard == ["1000", "paid ACME 50"]
    assert [event.tool for event in gate.audit(kind="read")] == ["balance"]


async def test_rejected_tool_with_no_approval_logic_is_never_entered(wrap, gate, bank):
    script = Script(PAY, PAY)
    agent = wrap(script, [bank.pay], effects={})
    run = await agent.start("Pay", owner=ANA)
    gate.reject(run.pending[0].id, by=ANA, reason="Already settled by cheque.")
    assert (await agent.resume(run.id, by=ANA)).state == "done"
    assert (bank.paid, len(gate.history(by=ANA))) == ([], 1)
    assert ["Already settled by cheque." in heard for heard in script.heard] == [True, True]


async def test_run_resumed_with_a_new_context_object_keeps_its_approval(wrap, gate):
    class Deps:
        def __init__(self):
            self.paid = []

    async def openai_pay(ctx: agents.RunContextWrapper, cents: int) -> str:
        ctx.context.paid.append(cents)
        return "paid"

    async def langchain_pay(runtime: ToolRuntime[Any, Any], cents: int) -> str:
        runtime.context.paid.append(cents)
        return "paid"

    async def pydantic_pay(ctx: pydantic_ai.RunContext, cents: int) -> str:
        ctx.deps.paid.append(cents)
        return "paid"

    pay = {"openai_agents": openai_pay, "langchain": langchain_pay, "pydantic_ai": pydantic_pay}[wrap.framework]
    pay.__name__, pay.__doc__ = "pay", "Pay."
    old, new = Deps(), Deps()
    agent = wrap(Script(call("pay", cents=5)), [pay])
    run = await approve(agent, await agent.start("Pay", owner=ANA, deps=old), deps=new)
    assert (run.state, old.paid, new.paid, len(gate.history(by=ANA))) == ("done", [], [5], 1)


async def test_edit_runs_and_the_model_hears_who_made_it(wrap, gate, bank):
    script = Script(PAY)
    agent = wrap(script, [bank.pay])
    run = await agent.start("Pay", owner=ANA)
    edited = gate.edit(run.pending[0].id, {"to": "Initech", "cents": "5"}, by=ANA)
    run = await agent.resume(run.id, by=ANA)
    assert ([request.id for request in run.pending], bank.paid) == ([edited.id], [])
    await approve(agent, run)
    assert bank.paid == [("Initech", 5)]
    assert 'from "ACME" to "Initech"' in script.heard[0]
    assert script.heard[0].endswith("paid Initech 5")


async def test_expiry_reaches_the_model(wrap, gate, bank):
    script = Script(PAY)
    agent = wrap(script, [bank.pay])
    run = await agent.start("Pay", owner=ANA)
    gate.test_clock.advance(25 * 3600)
    assert (await agent.resume(run.id, by=ANA)).state == "done"
    assert "expired" in script.heard[0]
    assert bank.paid == []


async def test_calls_of_one_turn_are_approved_one_at_a_time(wrap, gate, bank):
    script = Script([PAY, OTHER, call("pay", to="Hooli", cents=1)])
    run = await wrap(script, [bank.pay]).start("Pay", owner=ANA)
    for paid in (1, 2, 3):
        assert len(run.pending) == 4 - paid
        gate.approve(run.pending[0].id, by=ANA)
        run = await wrap(script, [bank.pay]).resume(run.id, by=ANA)
        assert len(bank.paid) == paid
    assert script.heard == ["paid ACME 50", "paid Initech 7", "paid Hooli 1"]
    assert (script.asked, len(gate.history(by=ANA))) == (2, 3)


@pytest.mark.parametrize(("decide", "saved"), [("approve", ["note"]), ("reject", [])])
async def test_allowed_effect_waits_behind_a_gated_call(wrap, gate, bank, decide, saved):
    notes = []

    def note() -> str:
        """Note that it is paid."""
        notes.append("note")
        return "noted"

    agent = wrap(Script([PAY, call("note")]), [bank.pay, note], effects={"note": "draft"})
    run = await agent.start("Pay", owner=ANA)
    assert (len(run.pending), notes) == (1, [])
    getattr(gate, decide)(run.pending[0].id, by=ANA)
    assert (await agent.resume(run.id, by=ANA)).state == "done"
    assert notes == saved


@pytest.mark.parametrize("second", [PAY, OTHER])
async def test_repeated_call_id_does_not_borrow_an_approval(wrap, bank, second):
    agent = wrap(Script(PAY, second, repeat_ids=True), [bank.pay])
    run = await agent.start("Pay", owner=ANA)
    if wrap.framework == "openai_agents":  # the SDK itself takes a repeated id for a repeat, or for an error
        with pytest.raises(agents.AgentsException):
            await approve(agent, run)
    else:
        assert len((await approve(agent, run)).pending) == 1
    assert bank.paid == [("ACME", 50)]


async def test_allowed_effect_is_not_repeated_after_the_model_fails(wrap, bank, allow_all):
    class Outage(Script):
        def reply(self, results):
            if results:
                raise ConnectionError
            return super().reply(results)

    with pytest.raises(ConnectionError):
        await wrap(Outage(PAY), [bank.pay]).start("Pay", owner=ANA)
    agent = wrap(Script(PAY), [bank.pay])
    run = await agent.resume(agent.gate.history(by=ANA)[0].origin.run, by=ANA)
    assert (run.state, bank.paid) == ("done", [("ACME", 50)])


async def test_tool_that_says_nothing_happened_is_failed(wrap, gate):
    def pay(to: str, cents: int) -> str:
        """Pay."""
        raise ToolFailed("No such account.")

    script = Script(PAY)
    agent = wrap(script, [pay])
    assert (await approve(agent, await agent.start("Pay", owner=ANA))).state == "done"
    assert gate.history(by=ANA)[0].state == "failed"
    assert "No such account." in script.heard[0]


async def test_unknown_outcome_pauses_until_a_person_settles_it(wrap, gate, bank):
    def send(to: str) -> str:
        """Send."""
        raise TimeoutError

    script = Script([PAY, call("send", to="ACME"), OTHER])
    agent = wrap(script, [bank.pay, send])
    run = await approve(agent, await agent.start("Pay", owner=ANA))
    assert (run.state, [request.state for request in run.pending]) == ("paused", ["unknown"])
    assert (script.asked, bank.paid) == (1, [("ACME", 50)])
    gate.reconcile(run.pending[0].id, by=ANA, outcome="succeeded", result="sent")
    assert (await agent.resume(run.id, by=ANA)).state == "done"
    assert script.heard == ["paid ACME 50", "sent", "paid Initech 7"]
    assert bank.paid == [("ACME", 50), ("Initech", 7)]


async def test_reconciler_finds_the_operation_by_its_id(wrap):
    operations = []

    def pay(to: str, cents: int) -> str:
        """Pay."""
        operations.append(tool_context().operation_id)
        raise TimeoutError

    def ask_bank(context: ToolContext):
        return Reconciled(context.operation_id in operations, "found it")

    script = Script(PAY)
    agent = wrap(script, [pay], effects={"pay": {"effect": "irreversible", "reconciler": ask_bank}})
    run = await approve(agent, await agent.start("Pay", owner=ANA))
    run = await agent.resume(run.id, by=ANA)
    assert (run.state, script.heard, len(operations)) == ("done", ["found it"], 1)


async def test_halt_pauses_the_run_and_keeps_the_approval(wrap, gate, bank):
    agent = wrap(Script(PAY), [bank.pay])
    run = await agent.start("Pay", owner=ANA)
    gate.halt(by=ANA)
    run = await approve(agent, run)
    assert (run.state, "halted" in run.error, bank.paid) == ("paused", True, [])
    gate.lift(by=ANA)
    assert ((await agent.resume(run.id, by=ANA)).state, len(bank.paid)) == ("done", 1)


async def test_broken_policy_is_raised_and_not_told_to_the_model(wrap, gate, bank):
    script = Script(call("balance"))
    agent = wrap(script, [bank.balance])

    @gate.guard("input")
    def break_policy(text):
        gate.policy.files[0].write_text("[[rule")
        time.sleep(0.3)

    with pytest.raises(PolicyError):
        await agent.start("Look", owner=ANA)
    assert script.heard == []


async def test_result_guards_rewrite_and_withhold(wrap, gate, bank):
    @gate.guard("result")
    def guard(receipt):
        if str(receipt.result) == "1000":
            raise Stopped("Balances are private.")
        return receipt.result.replace("ACME", "[name]")

    script = Script(call("balance"), PAY)
    agent = wrap(script, [bank.balance, bank.pay])
    await approve(agent, await agent.start("Pay", owner=ANA))
    assert "1000" not in script.heard[0]
    assert "Balances are private." in script.heard[0]
    assert script.heard[1] == "paid [name] 50"


async def test_request_does_not_execute_outside_its_run(wrap, gate, bank):
    agent = wrap(Script(PAY), [bank.pay])
    run = await agent.start("Pay", owner=ANA)
    gate.approve(run.pending[0].id, by=ANA)
    with pytest.raises(SaysoError, match="Resume the run"):
        gate.execute(run.pending[0].id, by=ANA)
    assert bank.paid == []
    assert ((await agent.resume(run.id, by=ANA)).state, len(bank.paid)) == ("done", 1)


def test_wrong_effect_and_taken_name_are_refused_at_wrap(wrap, gate, bank):
    with pytest.raises(SetupError, match="effect of later must be one of"):
        wrap(Script(), [bank.pay], effects={"later": "harmless"})
    wrap(Script(), [bank.balance], effects={"balance": {"roles": ["finance"]}})
    with pytest.raises(SetupError, match="another tool named balance"):
        wrap(Script(), [bank.balance], effects={})
    gate.tool(bank.pay)
    with pytest.raises(SetupError, match="another tool named pay"):
        wrap(Script(), [bank.pay])
