from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import ApprovalPending, Conflict, Preview, Principal, ToolFailed
from sayso.records import Access
from sayso.records.errors import Denied, InvalidInput, LimitExceeded, UnknownTool
from sayso.settings import Limits


def test_a_risky_call_waits_with_its_final_arguments(gate, ana, paid):
    request = gate.propose("pay", {"to": "ACME", "cents": "5000"}, owner=ana)
    assert (request.state, request.risk) == ("pending", "critical")
    assert request.arguments == {"to": "ACME", "cents": 5000, "currency": "EUR"}
    with pytest.raises(ApprovalPending, match=f"sayso approve {request.short_id}"):
        gate.execute(request.id, by=ana)
    assert gate.pending(by=ana) == [request]
    assert paid == []


def test_effects_give_the_defaults(gate, ana):
    expected = {"draft": "approved", "write": "pending", "execute": "pending", "send": "pending", None: "pending"}
    for effect in expected:
        gate.tool(effect=effect, name=f"{effect}")(lambda: None)
    assert {effect: gate.propose(f"{effect}", {}, owner=ana).state for effect in expected} == expected


def test_an_approved_argument_approves_nothing(gate, ana):
    with pytest.raises(InvalidInput, match="approved"):
        gate.propose("pay", {"to": "ACME", "cents": 1, "approved": True}, owner=ana)


def test_an_unknown_tool_is_named_beside_the_known(gate, ana):
    with pytest.raises(UnknownTool, match=r"'refund'.*pay"):
        gate.propose("refund", {}, owner=ana)


def test_a_denied_call_is_recorded_and_never_runs(gate, policy, propose, ana, paid):
    policy.write_text('[[rule]]\ntool = "pay"\nverdict = "deny"\nreason = "Not today."')
    request = propose()
    with pytest.raises(Denied, match="Not today"):
        gate.execute(request.id, by=ana)
    assert ([event.kind for event in gate.audit()], paid) == (["denied"], [])


def test_a_key_gives_the_same_request_for_good(gate, propose, ana):
    first = propose(key="invoice-17")
    assert propose(key="invoice-17").id == first.id
    gate.reject(first.id, by=ana)
    assert (propose(key="invoice-17").id, propose(key="invoice-17").state) == (first.id, "rejected")


def test_a_key_with_another_call_or_context_is_a_conflict(propose):
    propose(key="invoice-17")
    for other in ({"cents": 501}, {"context": {"customer": 2}}):
        with pytest.raises(Conflict):
            propose(key="invoice-17", **other)


def test_keys_belong_to_their_owner(gate, propose, bo):
    assert propose(key="k").id != gate.propose("pay", {"to": "B", "cents": 1}, owner=bo, key="k").id


def test_with_no_key_an_open_request_is_reused_and_a_settled_one_is_not(gate, propose, ana):
    first = propose()
    gate.approve(first.id, by=ana)
    assert propose().id == first.id
    gate.execute(first.id, by=ana)
    assert propose().id != first.id


@pytest.mark.parametrize("key", [None, "k"])
def test_racing_proposals_give_one_request(open_gate, ana, key):
    gates = [open_gate() for _ in range(4)] * 8
    with ThreadPoolExecutor(32) as pool:
        requests = pool.map(lambda gate: gate.propose("pay", {"to": "A", "cents": 1}, owner=ana, key=key), gates)
    assert len({request.id for request in requests}) == 1


def test_the_pending_limit_holds_under_a_race(open_gate, ana):
    gates = [open_gate(limits=Limits(max_pending=5)) for _ in range(4)]

    def attempt(cents):
        try:
            return gates[cents % 4].propose("pay", {"to": "A", "cents": cents}, owner=ana).state
        except LimitExceeded as refusal:
            return "SAYSO_MAX_PENDING" in str(refusal) and "refused"

    with ThreadPoolExecutor(32) as pool:
        assert sorted(pool.map(attempt, range(32))) == ["pending"] * 5 + ["refused"] * 27


def test_expired_requests_leave_room(gate, clock, propose):
    gate.limits = Limits(max_pending=1)
    propose(1)
    clock.advance(25 * 3600)
    assert propose(2).state == "pending"


def test_changing_a_returned_request_changes_nothing(gate, propose, ana, paid):
    request = propose()
    request.arguments["cents"] = 999_999
    gate.approve(request.id, by=ana).arguments["to"] = "EVE"
    gate.execute(request.id, by=ana)
    assert paid == [("ACME", 500)]


def test_roles_are_checked_at_proposal_and_at_execution_and_for_reads(gate, ana, approved):
    gate.tool(effect="write", name="fix", roles={"staff"})(lambda: None)
    gate.tool(effect="read", name="look", roles={"staff"})(lambda: None)
    demoted = Principal("ana")
    assert gate.propose("fix", {}, owner=demoted).state == "denied"
    with pytest.raises(Denied, match="role staff"):
        gate.call("look", {}, owner=demoted)
    with pytest.raises(Denied, match="role staff"):
        gate.execute(approved("fix").id, by=demoted)


def test_a_predicate_only_tightens_and_closes_the_gate_when_it_breaks(gate, ana):
    gate.tool(effect="draft", name="note", when=lambda n: 10 / n > 1)(lambda n: None)
    gate.tool(effect="send", name="mail", when=lambda: "allow")(lambda: None)
    assert [gate.propose("note", {"n": n}, owner=ana).state for n in (20, 2, 0)] == ["approved", "pending", "denied"]
    assert gate.propose("mail", {}, owner=ana).state == "pending"


def test_a_predicate_can_give_its_reason(gate, ana):
    gate.tool(effect="draft", name="note", when=lambda: ("ask", "It is late."))(lambda: None)
    assert gate.propose("note", {}, owner=ana).review.reason == "It is late."


def test_a_preview_is_stored_with_the_request(gate, open_gate, ana):
    gate.tool(effect="send", name="mail", preview=lambda to: f"Mails {to}\udc80")(lambda to, body="": None)
    request = gate.propose("mail", {"to": "bo"}, owner=ana)
    assert open_gate().get(request.id, by=ana).review.preview == Preview("Mails bo\\udc80")


def test_a_preview_that_fails_asks_nobody(gate, ana):
    def preview():
        raise ToolFailed("No such file.")

    gate.tool(effect="write", name="fix", preview=preview)(lambda: None)
    with pytest.raises(InvalidInput, match="No such file"):
        gate.propose("fix", {}, owner=ana)
    assert gate.history(by=ana) == []


def test_a_command_past_the_limit_is_refused_by_name(gate, ana, tmp_path):
    gate.tool(name="sh", access=lambda command: Access(str(tmp_path), command=command))(lambda command: None)
    with pytest.raises(LimitExceeded, match="SAYSO_MAX_COMMAND_BYTES"):
        gate.propose("sh", {"command": "x" * (256 * 1024 + 1)}, owner=ana)


@pytest.mark.parametrize("key", ["", "a\0b", "\udc80", "k" * 501, 17])
def test_a_key_that_cannot_be_stored_is_refused(propose, key):
    with pytest.raises(InvalidInput, match="A key is"):
        propose(key=key)
