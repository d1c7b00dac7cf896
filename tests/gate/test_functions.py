import asyncio
import inspect
import threading
from decimal import Decimal

import pytest

from sayso import ApprovalPending, Gate, ToolContext, ToolFailed, settings
from sayso.records.errors import InvalidInput, OutcomeUnknown


@pytest.fixture
def gate():
    with Gate() as gate:
        yield gate


def test_a_decorated_function_goes_through_the_gate(gate):
    @gate.tool(effect="irreversible")
    def pay(to: str, amount: Decimal) -> Decimal:
        return amount

    with pytest.raises(ApprovalPending) as waiting:
        pay("ACME", amount=Decimal("1.50"))
    gate.approve(waiting.value.request.id, by=settings.local_user())
    assert repr(pay("ACME", Decimal("1.50"))) == "Decimal('1.50')"
    with pytest.raises(ApprovalPending):
        pay("ACME", Decimal("1.50"))
    with pytest.raises(InvalidInput, match="takes to, amount"):
        pay("ACME", 1, 2)
    assert inspect.unwrap(pay) is pay


def test_acting_as_sets_the_owner_and_key_and_a_nested_call_keeps_the_owner(gate, ana):
    owners = []

    @gate.tool(effect="draft")
    def inner(ctx: ToolContext):
        owners.append(ctx.owner)

    outer = gate.tool(effect="draft", name="outer")(lambda: inner())
    with gate.acting_as(ana, key="k"):
        outer()
        outer()
    assert owners == [ana]


def test_failures_are_raised_with_their_cause(gate):
    def fail():
        raise ToolFailed("declined")

    with pytest.raises(ToolFailed, match="declined"):
        gate.tool(effect="draft")(fail)()
    with pytest.raises(ZeroDivisionError):
        gate.tool(effect="read", name="look")(lambda: 1 / 0)()
    with pytest.raises(OutcomeUnknown) as unknown:
        gate.tool(effect="draft", name="note")(lambda: 1 / 0)()
    assert isinstance(unknown.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("effect", ["read", "draft"])
def test_the_failure_of_an_inner_call_does_not_say_that_the_outer_did_nothing(gate, ana, effect):
    @gate.tool(effect=effect)
    def notify():
        raise ToolFailed("declined")

    gate.tool(effect="draft", name="pay_and_notify")(lambda: notify())
    assert gate.call("pay_and_notify", {}, owner=ana).state == "unknown"


def test_a_result_guard_also_stands_before_the_caller_of_a_function(gate):
    gate.guard("result")(lambda receipt: "masked")
    assert gate.tool(effect="draft", name="card")(lambda: "4111")() == "masked"


def test_a_gate_opens_nothing_until_it_is_used(tmp_path):
    Gate(tmp_path / "ledger.db").tool(name="t")(lambda: None)
    assert list(tmp_path.iterdir()) == []


async def test_an_async_tool_runs_on_the_callers_loop(gate, ana):
    loop = asyncio.get_running_loop()

    @gate.tool(effect="draft", timeout=30)
    async def same_loop() -> bool:
        return asyncio.get_running_loop() is loop

    assert await same_loop() is True
    assert gate.call("same_loop", {}, owner=ana).result is False  # a blocking call inside a loop still works


async def test_a_slow_tool_does_not_block_the_loop(gate, ana):
    finish = threading.Event()
    gate.tool(effect="draft", name="slow")(lambda n: finish.wait(60))
    calls = asyncio.gather(*(gate.aio.call("slow", {"n": n}, owner=ana) for n in range(40)))
    while len(await gate.aio.audit(kind="running")) < 40:
        await asyncio.sleep(0.01)
    finish.set()
    assert {receipt.result for receipt in await calls} == {True}


@pytest.mark.parametrize(("tool", "state"), [("polite", "succeeded"), ("sleeper", "unknown")])
async def test_cancelling_stops_the_tool_and_keeps_its_receipt(gate, ana, tool, state):
    started = threading.Event()

    @gate.tool(effect="draft")
    def polite(ctx: ToolContext):
        started.set()
        return ctx.stopping.wait(60)

    @gate.tool(effect="draft")
    async def sleeper():
        started.set()
        await asyncio.sleep(60)

    task = asyncio.create_task(gate.aio.call(tool, {}, owner=ana, key="k"))
    await asyncio.to_thread(started.wait)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert gate.find("k", by=ana).state == state


async def test_many_wait_with_no_thread_each(gate, ana):
    gate.tool(effect="send", name="mail")(lambda: None)
    request, before = gate.propose("mail", {}, owner=ana), threading.active_count()
    waiting = asyncio.gather(*(gate.aio.wait(request.id, by=ana) for _ in range(300)))
    assert (await gate.aio.wait(request.id, by=ana, timeout=0.3)).state == "pending"
    assert threading.active_count() - before < 50
    gate.approve(request.id, by=ana)
    assert {request.state for request in await waiting} == {"approved"}
