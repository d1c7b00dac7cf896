import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import ToolContext
from sayso.records.errors import LedgerError, SetupError


@pytest.fixture
def save(gate, approved):
    """Makes an approved request whose tool adds a row and then does `then`."""
    gate.ledger.db.write("CREATE TABLE plans (topic TEXT)")

    def save(then=lambda ctx: None):
        @gate.tool(effect="write", transactional=True)
        def save_plan(ctx: ToolContext):
            ctx.transaction.execute("INSERT INTO plans VALUES ('fractions')")
            return then(ctx)

        return approved("save_plan")

    return save


def plans(gate):
    return len(gate.ledger.db.read("SELECT * FROM plans"))


def test_racing_saves_commit_one_change_with_one_receipt(gate, save, ana):
    request = save()
    with ThreadPoolExecutor(12) as pool:
        receipts = set(pool.map(lambda _: gate.execute(request.id, by=ana), range(12)))
    assert ([receipt.state for receipt in receipts], plans(gate)) == (["succeeded"], 1)


@pytest.mark.parametrize("fault", [lambda ctx: 1 / 0, lambda ctx: ctx.transaction.execute("SELECT * FROM missing")])
def test_an_exception_takes_the_change_back_so_the_outcome_is_known(gate, save, ana, fault):
    assert (gate.execute(save(fault).id, by=ana).state, plans(gate)) == ("failed", 0)


def test_a_kill_before_the_commit_leaves_it_to_run_exactly_once(gate, save, ana):
    parent = os.getpid()
    request = save(lambda ctx: os.getpid() == parent or os.kill(os.getpid(), signal.SIGKILL))
    process = multiprocessing.get_context("fork").Process(target=lambda: gate.execute(request.id, by=ana))
    process.start()
    process.join()
    assert (process.exitcode, plans(gate)) == (-signal.SIGKILL, 0)
    assert (gate.execute(request.id, by=ana).state, plans(gate)) == ("succeeded", 1)


def test_an_outside_effect_cannot_start_inside_a_transaction(gate, approved, ana, paid):
    request = approved("pay", {"to": "ACME", "cents": 1})
    with pytest.raises(LedgerError, match="inside a transaction"), gate.ledger.db.transaction():
        gate.execute(request.id, by=ana)
    assert paid == []


def test_a_transactional_tool_is_synchronous(gate):
    async def save_plan(): ...

    with pytest.raises(SetupError, match="plain `def`"):
        gate.tool(transactional=True)(save_plan)


@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_the_tool_cannot_end_the_transaction(gate, save, ana, end):
    def then(ctx):
        getattr(ctx.transaction, end)()
        ctx.transaction.execute("INSERT INTO plans VALUES ('geometry')")

    assert (gate.execute(save(then).id, by=ana).state, plans(gate)) == ("failed", 0)


def test_the_tools_row_factory_does_not_outlast_it(gate, save, ana):
    request = save(lambda ctx: setattr(ctx.transaction, "row_factory", lambda *_: lambda _: {}))
    assert gate.execute(request.id, by=ana).state == "succeeded"
    assert {gate.get(request.id, by=ana).state for _ in range(5)} == {"succeeded"}
