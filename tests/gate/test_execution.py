import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import Conflict, Gate, Preview, ToolContext, ToolFailed
from sayso.gate import Tool
from sayso.records import Access
from sayso.records.errors import (
    AlreadyDecided,
    Closed,
    Denied,
    Halted,
    InProgress,
    LedgerError,
    NotEligible,
    StillRehearsing,
    Superseded,
    UnknownTool,
)
from sayso.settings import Limits

PAYMENT = {"to": "ACME", "cents": 500}
fork = multiprocessing.get_context("fork")


def test_64_threads_give_one_effect_and_one_receipt(gate, approved, ana, paid):
    request, start = approved("pay", PAYMENT), threading.Barrier(64)

    def execute(_):
        start.wait()
        return gate.execute(request.id, by=ana, wait=60)

    with ThreadPoolExecutor(64) as pool:
        receipts = set(pool.map(execute, range(64)))
    assert ([receipt.result for receipt in receipts], len(paid)) == (["payment 1"], 1)


def test_8_processes_give_one_effect_and_one_receipt(gate, approved, ana, tmp_path):
    @gate.tool(effect="irreversible")
    def pay_once() -> int:
        with (tmp_path / "effects").open("a") as effects:
            effects.write("paid\n")
        return os.getpid()

    request, start, results = approved("pay_once"), fork.Barrier(8), fork.SimpleQueue()

    def execute():
        start.wait()
        results.put(gate.execute(request.id, by=ana, wait=60).result)

    processes = [fork.Process(target=execute) for _ in range(8)]
    for process in processes:
        process.start()
    assert len({results.get() for _ in processes}) == 1
    for process in processes:
        process.join()
    assert (tmp_path / "effects").read_text() == "paid\n"


def test_one_approval_sent_twice_leaves_the_second_payment_waiting(gate, propose, ana, paid):
    first, second = propose(1), propose(2)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: gate.execute(gate.approve(first.id, by=ana).id, by=ana, wait=60), range(2)))
    assert (paid, gate.pending(by=ana)) == ([("ACME", 1)], [second])


def test_the_claim_is_on_disk_before_the_tool_starts(gate, open_gate, approved, ana):
    @gate.tool(effect="send")
    def look(ctx: ToolContext) -> list[str]:
        return [ctx.operation_id, open_gate().get(ctx.operation_id, by=ctx.owner).state]

    request = approved("look")
    assert gate.execute(request.id, by=ana).result == [request.id, "running"]


def test_a_tool_gets_its_context_and_fresh_deps(open_gate, ana):
    gate = open_gate(deps=lambda ctx: f"session of {ctx.owner.name}")

    @gate.tool(effect="draft")
    def note(text: str, ctx: ToolContext):
        return [ctx.context, ctx.deps]

    assert list(gate.tools["note"].schema["properties"]) == ["text"]
    receipt = gate.call("note", {"text": "x"}, owner=ana, context={"customer": 7})
    assert receipt.result == [{"customer": 7}, "session of ana"]


def test_deps_that_cannot_be_built_mean_that_nothing_happened(open_gate, ana):
    gate = open_gate(deps=lambda: 1 / 0)

    @gate.tool(effect="draft")
    def note(ctx: ToolContext):
        pytest.fail("ran")

    assert gate.call("note", {}, owner=ana).state == "failed"


@pytest.mark.parametrize(("error", "state"), [(ToolFailed("no"), "failed"), (OSError("no"), "unknown")])
def test_only_tool_failed_says_that_nothing_happened(gate, approved, ana, error, state):
    attempts = []

    @gate.tool(effect="send")
    def mail():
        attempts.append(1)
        raise error

    request = approved("mail")
    assert [gate.execute(request.id, by=ana).state for _ in range(2)] == [state, state]
    assert attempts == [1]


def test_a_slow_tool_is_never_taken_for_a_dead_one(open_gate, ana):
    gate, started, finish = open_gate(limits=Limits(lease_seconds=2)), threading.Event(), threading.Event()
    gate.tool(effect="draft", name="slow")(lambda: started.set() or finish.wait(60))
    request = gate.propose("slow", {}, owner=ana)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(gate.execute, request.id, by=ana)
        started.wait(60)
        with pytest.raises(InProgress, match="in progress"):
            open_gate().execute(request.id, by=ana, wait=3)
        finish.set()
        assert first.result().state == "succeeded"


def test_a_kill_inside_the_third_call_leaves_two_receipts_and_one_unknown(gate, clock, approved, ana, tmp_path):
    @gate.tool(effect="irreversible")
    def step(name: str):
        with (tmp_path / "effects").open("a") as effects:
            effects.write(name)
        if name == "C":
            os.kill(os.getpid(), signal.SIGKILL)

    requests = [approved("step", {"name": name}) for name in "ABC"]
    process = fork.Process(target=lambda: [gate.execute(request.id, by=ana) for request in requests])
    process.start()
    process.join()
    clock.advance(30)
    assert [gate.execute(request.id, by=ana).state for request in requests] == ["succeeded", "succeeded", "unknown"]
    assert (tmp_path / "effects").read_text() == "ABC"


def test_todays_policy_can_deny_an_approved_call(gate, policy, approved, ana, paid):
    request = approved("pay", PAYMENT)
    policy.write_text('[[rule]]\ntool = "pay"\nverdict = "deny"')
    with pytest.raises(Denied):
        gate.execute(request.id, by=ana)
    assert paid == []


def test_a_policy_that_now_demands_more_gives_a_new_request(gate, policy, approved, propose, ana, bo, paid):
    request = approved("pay", PAYMENT, key="k")
    policy.write_text('[[rule]]\ntool = "pay"\nverdict = "ask"\napprovers = ["finance"]')
    with pytest.raises(Superseded, match="more approvals") as stale:
        gate.execute(request.id, by=ana)
    [new] = gate.pending(by=bo)
    assert (new.id, paid) == (stale.value.request.successor, [])
    assert propose(key="k") == new


def test_a_changed_schema_means_a_new_approval(gate, approved, ana):
    request = approved("pay", PAYMENT)
    del gate.tools["pay"]

    @gate.tool(effect="irreversible")
    def pay(to: str, cents: int, currency: str = "USD"):
        pytest.fail("ran")

    with pytest.raises(Superseded, match="parameters have changed"):
        gate.execute(request.id, by=ana)


def test_arguments_that_no_longer_fit_the_tool_close_the_request(gate, approved, ana):
    request = approved("pay", PAYMENT)
    del gate.tools["pay"]
    gate.tool(effect="irreversible", name="pay")(lambda iban: pytest.fail("ran"))
    with pytest.raises(Closed, match="iban"):
        gate.execute(request.id, by=ana)


def test_a_stale_preview_is_shown_again(gate, approved, ana):
    world = {"price": "5"}
    gate.tool(effect="send", name="buy", preview=lambda: Preview(world["price"], binding=world["price"]))(lambda: 1)
    request = approved("buy")
    world["price"] = "6"
    with pytest.raises(Superseded):
        gate.execute(request.id, by=ana)
    [new] = gate.pending(by=ana)
    assert new.review.preview.summary == "6"


def test_changed_stored_arguments_do_not_run(gate, approved, ana, paid):
    request = approved("pay", PAYMENT)
    gate.ledger.db.write("UPDATE sayso.requests SET body = replace(body, 'ACME', 'EVE')")
    with pytest.raises(Denied, match="not the one that was proposed"):
        gate.execute(request.id, by=ana)
    assert paid == []


def test_a_request_runs_only_in_its_own_workspace(gate, open_gate, approved, ana, tmp_path):
    other = open_gate()
    gate.tool(effect="write", name="fix", access=lambda: Access(str(tmp_path / "a")))(lambda: None)
    other.tool(effect="write", name="fix", access=lambda: Access(str(tmp_path / "b")))(lambda: pytest.fail("ran"))
    with pytest.raises(Conflict, match="workspace"):
        other.execute(approved("fix").id, by=ana)


def test_a_halt_refuses_claims_until_it_is_lifted(gate, open_gate, approved, ana, paid):
    request, operator = approved("pay", PAYMENT), open_gate()
    gate.tool(effect="draft", name="note")(lambda: "noted")
    operator.halt("p?y*", by=ana)
    with pytest.raises(Halted):
        gate.execute(request.id, by=ana)
    assert (gate.call("note", {}, owner=ana).result, paid) == ("noted", [])
    operator.lift(by=ana)
    assert gate.execute(request.id, by=ana).state == "succeeded"


def test_a_full_disk_before_the_claim_says_that_nothing_ran(tmp_path, ana):
    gate = Gate(tmp_path / "ledger.db")
    gate.tool(effect="draft", name="note")(lambda text: pytest.fail("ran"))
    gate.ledger.db.read("PRAGMA max_page_count = 1")
    with pytest.raises(LedgerError, match=r"full.*Nothing ran"):
        gate.call("note", {"text": "x" * 100_000}, owner=ana)


def test_a_rehearsal_is_attached_before_anyone_can_approve(gate, ana):
    go_on = threading.Event()
    hooks = {"preview": lambda: Preview(rehearsing=True), "rehearse": lambda: go_on.wait(60) and Preview("deletes 3")}
    gate.tool(effect="execute", name="clean", **hooks)(lambda: None)
    request = gate.propose("clean", {}, owner=ana)
    with pytest.raises(StillRehearsing):
        gate.approve(request.id, by=ana)
    go_on.set()
    assert gate.rehearse(request.id, by=ana).review.preview == Preview("deletes 3")
    assert gate.approve(request.id, by=ana).review.preview == Preview("deletes 3")


def test_a_rejection_stops_the_rehearsal(gate, open_gate, ana):
    stopped = threading.Event()

    def rehearse(ctx: ToolContext):
        ctx.stopping.wait(60) and stopped.set()

    gate.tool(effect="execute", name="clean", preview=lambda: Preview(rehearsing=True), rehearse=rehearse)(lambda: 0)
    open_gate().reject(gate.propose("clean", {}, owner=ana).id, by=ana)
    assert stopped.wait(30)


def test_an_allowed_read_is_logged_and_has_no_request(gate, ana):
    gate.tool(effect="read", name="look")(lambda n: n + 1)
    assert gate.call("look", {"n": 1}, owner=ana).result == 2
    assert gate.history(by=ana) == []
    assert [(event.kind, event.detail["arguments"]) for event in gate.audit()] == [("read", {"n": 1})]


def test_a_result_too_large_is_cut_and_still_a_success(open_gate, ana):
    gate = open_gate(limits=Limits(max_result_bytes=101))
    gate.tool(effect="draft", name="dump")(lambda: "é" * 500)
    receipt = gate.call("dump", {}, owner=ana)
    assert (receipt.state, receipt.cut) == ("succeeded", True)
    assert receipt.result == "é" * 50 + "\n[cut: the result has 1,000 bytes]"


@pytest.mark.parametrize("result", [object(), float("nan"), "\udc80\0", {"a": b"\xff"}])
def test_any_result_gets_a_receipt(gate, ana, result):
    gate.tool(effect="draft", name="odd")(lambda: result)
    receipt = gate.call("odd", {}, owner=ana, key="k")
    assert receipt.state == "succeeded"
    assert gate.call("odd", {}, owner=ana, key="k") == receipt


def test_another_program_claims_once_and_reports(gate, open_gate, approved, ana):
    request, server = approved(Tool.external("deploy", "send"), {"env": "prod"}), open_gate()
    with pytest.raises(UnknownTool):
        server.execute(request.id, by=ana)
    claimed = server.claim(request.id, by=ana, timeout=60)
    with pytest.raises(InProgress):
        gate.claim(request.id, by=ana, timeout=60)
    assert gate.report(request.id, by=ana, claim=claimed.claims, state="succeeded", result=3).result == 3
    with pytest.raises(AlreadyDecided):
        gate.claim(request.id, by=ana, timeout=60)


def test_the_gates_own_tools_cannot_be_claimed_from_outside(gate, approved, ana):
    with pytest.raises(NotEligible):
        gate.claim(approved("pay", PAYMENT).id, by=ana, timeout=60)


def test_an_outside_request_never_runs_a_tool_of_the_same_name(gate, approved, ana, paid):
    with pytest.raises(UnknownTool):
        gate.execute(approved(Tool.external("pay", "write"), {**PAYMENT, "currency": "EUR"}).id, by=ana)
    assert paid == []


def test_an_unreported_permission_blocks_nothing(gate, clock, approved, ana):
    tool = Tool.external("deploy", "send")
    first = gate.claim(approved(tool).id, by=ana, timeout=60, permission_only=True)
    assert gate.propose(tool, {}, owner=ana).id != first.id
    clock.advance(61)
    assert gate.pending(by=ana, state="unknown") == []
    assert gate.propose(tool, {}, owner=ana, key="k").state == "pending"


def test_wait_returns_when_another_process_decides(gate, open_gate, propose, ana):
    request = propose()
    assert gate.wait(request.id, by=ana, timeout=0.05).state == "pending"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(gate.wait, request.id, by=ana)
        time.sleep(0.05)
        open_gate().approve(request.id, by=ana)
        assert waiting.result(30).state == "approved"


def test_wait_returns_at_the_deadline(open_gate, ana):
    gate = open_gate(limits=Limits(deadline_seconds=0.2))
    assert gate.wait(gate.propose("pay", PAYMENT, owner=ana).id, by=ana, timeout=30).state == "expired"


def test_a_process_that_only_approved_gets_the_receipt_of_another(gate, open_gate, approved, ana):
    request = approved("pay", {"to": "ACME", "cents": 1})
    del gate.tools["pay"]
    receipt = open_gate().execute(request.id, by=ana)
    assert gate.execute(request.id, by=ana) == receipt
