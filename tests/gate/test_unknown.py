import threading

import pytest

from sayso import Reconciled, ToolContext
from sayso.gate import Tool
from sayso.records.errors import AlreadyDecided, InvalidInput, NotEligible, OutcomeUnknown


@pytest.fixture
def attempts():
    return []


@pytest.fixture
def lost(gate, clock, approved, ana, attempts):
    """Makes a request whose first attempt ended in an exception."""

    def lost(**options):
        @gate.tool(effect="irreversible", **options)
        def wire(ctx: ToolContext):
            attempts.append(ctx.operation_id)
            if len(attempts) == 1:
                raise ConnectionResetError
            return "sent"

        request = approved("wire")
        assert gate.execute(request.id, by=ana).state == "unknown"
        return request

    return lost


@pytest.fixture
def stalled(gate, clock, approved, ana):
    """A request whose executor has outstayed its claim."""
    request = gate.claim(approved(Tool.external("wire", "send")).id, by=ana, timeout=10)
    clock.advance(10)
    return request


def test_the_same_call_cannot_be_proposed_afresh_until_it_is_settled(gate, lost, ana):
    request = lost()
    assert gate.propose("wire", {}, owner=ana).id == request.id
    with pytest.raises(OutcomeUnknown, match=f"sayso reconcile {request.short_id}"):
        gate.propose("wire", {}, owner=ana, key="fresh")
    assert [waiting.id for waiting in gate.pending(by=ana, state="unknown")] == [request.id]
    gate.reconcile(request.id, by=ana, outcome="failed")
    assert gate.propose("wire", {}, owner=ana, key="fresh").state == "pending"


def test_a_lapsed_lease_blocks_the_same_call_before_anyone_has_looked(gate, stalled, ana):
    with pytest.raises(OutcomeUnknown):
        gate.propose(Tool.external("wire", "send"), {}, owner=ana, key="fresh")


def test_a_reconciler_finds_that_it_happened(gate, lost, ana, attempts):
    def look_up(ctx: ToolContext):
        return Reconciled(True, ctx.operation_id)

    request = lost(reconciler=look_up)
    assert gate.reconcile(request.id, by=ana).state == "succeeded"
    assert (gate.execute(request.id, by=ana).result, len(attempts)) == (request.id, 1)


def test_an_idempotent_tool_is_retried_under_the_same_id(gate, lost, ana, attempts):
    request = lost(reconciler=lambda: Reconciled(False), idempotent=True)
    assert gate.reconcile(request.id, by=ana).state == "approved"
    assert gate.execute(request.id, by=ana).result == "sent"
    assert (attempts, gate.get(request.id, by=ana).claims) == ([request.id] * 2, 2)


def test_any_other_tool_is_retried_only_by_a_person(gate, lost, ana):
    request = lost(reconciler=lambda: Reconciled(False))
    assert "no trace" in gate.reconcile(request.id, by=ana).outcome
    assert gate.execute(request.id, by=ana).state == "unknown"
    gate.reconcile(request.id, by=ana, outcome="retry")
    assert gate.execute(request.id, by=ana).result == "sent"


def test_whoever_decides_on_a_retrys_replacement_hears_of_the_first_attempt(gate, lost, ana):
    request = gate.reconcile(lost().id, by=ana, outcome="retry")
    assert f"{request.short_id} was started before" in gate.edit(request.id, {}, by=ana).review.preview.warnings[0]


def test_a_retry_needs_a_deadline_that_still_holds(gate, clock, lost, ana):
    request = lost(reconciler=lambda: Reconciled(False), idempotent=True)
    clock.advance(24 * 3600)
    with pytest.raises(InvalidInput, match="cannot be retried"):
        gate.reconcile(request.id, by=ana, outcome="retry")
    assert gate.reconcile(request.id, by=ana).state == "failed"


@pytest.mark.parametrize("reconciler", [None, lambda: None, lambda: False, lambda: 1 / 0])
def test_where_nobody_can_tell_it_stays_unknown(gate, lost, ana, reconciler):
    assert gate.reconcile(lost(reconciler=reconciler, idempotent=True).id, by=ana).state == "unknown"


def test_a_customer_cannot_settle_their_own_outcome(open_gate, ana, bo):
    gate = open_gate(approvers=["finance"])
    gate.tool(effect="draft", name="credit")(lambda: 1 / 0)
    id = gate.call("credit", {}, owner=ana).id
    with pytest.raises(NotEligible):
        gate.reconcile(id, by=ana, outcome="retry")
    assert gate.reconcile(id, by=bo, outcome="succeeded", result="seen on the statement").closing.by == bo
    with pytest.raises(AlreadyDecided):
        gate.reconcile(id, by=bo, outcome="retry")


@pytest.mark.parametrize("meanwhile", [None, "retry", "failed"])
def test_a_late_success_settles_it_whatever_was_concluded(gate, stalled, ana, meanwhile):
    assert gate.reconcile(stalled.id, by=ana, outcome=meanwhile).state != "succeeded"
    assert gate.report(stalled.id, by=ana, claim=1, state="succeeded", result="late").result == "late"
    assert gate.get(stalled.id, by=ana).state == "succeeded"
    assert gate.audit(request=stalled.id)[-1].detail["late"] is True


def test_a_late_failure_does_not_end_a_newer_claim_but_is_kept(gate, stalled, ana):
    gate.reconcile(stalled.id, by=ana, outcome="retry")
    gate.claim(stalled.id, by=ana, timeout=10)
    gate.report(stalled.id, by=ana, claim=1, state="failed", error="refused")
    assert gate.get(stalled.id, by=ana).state == "running"
    assert gate.audit(request=stalled.id, kind="report")[0].detail["reason"] == "refused"


def test_a_timeout_is_unknown_until_the_tool_reports(gate, approved, ana):
    finish = threading.Event()
    gate.tool(effect="send", name="slow", timeout=0.05)(lambda: finish.wait(60))
    request = approved("slow")
    assert gate.execute(request.id, by=ana).state == "unknown"
    version = gate.get(request.id, by=ana).version
    finish.set()
    assert gate.wait(request.id, by=ana, version=version, timeout=30).state == "succeeded"
