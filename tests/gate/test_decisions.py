from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from sayso import ApprovalPending, Principal, SaysoError, Unavailable
from sayso.records import Origin
from sayso.records.errors import (
    AlreadyDecided,
    Closed,
    Denied,
    Expired,
    InvalidInput,
    NotEligible,
    Rejected,
    Superseded,
    UnknownTool,
)


def test_a_pause_survives_the_process(gate, open_gate, propose, ana, paid):
    request = propose()
    gate.close()
    open_gate().approve(request.id, by=ana)
    receipt = open_gate().execute(request.id, by=ana)
    assert (receipt.state, receipt.result, paid) == ("succeeded", "payment 1", [("ACME", 500)])


@pytest.mark.parametrize("action", ["get", "approve", "reject", "skip", "cancel", "execute", "reconcile"])
def test_to_a_stranger_a_request_is_like_one_that_does_not_exist(gate, propose, bo, action):
    request, refusals = propose(), []
    for id in (request.id, "a" * 24):
        with pytest.raises(Unavailable) as refusal:
            getattr(gate, action)(id, by=bo)
        refusals.append(str(refusal.value).replace(id, "ID"))
    assert refusals[0] == refusals[1]
    assert gate.pending(by=bo) == gate.history(by=bo) == gate.audit(by=bo) == []


@pytest.mark.parametrize(("action", "refusal"), [("reject", Rejected), ("skip", Rejected), ("cancel", Closed)])
def test_a_declined_request_stays_so(gate, propose, ana, paid, action, refusal):
    request = propose()
    getattr(gate, action)(request.id, by=ana, reason="wrong account")
    with pytest.raises(AlreadyDecided, match="by ana"):
        gate.approve(request.id, by=ana)
    with pytest.raises(refusal, match="wrong account"):
        gate.execute(request.id, by=ana)
    assert paid == []


def test_a_rule_relaxed_while_a_request_waits_does_not_undo_its_rejection(gate, policy, propose, ana, paid):
    request = propose(key="k")
    policy.write_text('[[rule]]\ntool = "pay"\nverdict = "allow"')
    gate.reject(request.id, by=ana)
    with pytest.raises(Rejected):
        gate.call("pay", {"to": "ACME", "cents": 500}, owner=ana, key="k")
    assert paid == []


def test_a_quorum_needs_distinct_people_and_never_the_owner(gate, two_sign, bo, cy, paid):
    owner = Principal("dee", roles={"finance"})
    request = gate.propose("pay", {"to": "ACME", "cents": 5000}, owner=owner)
    with pytest.raises(NotEligible, match="never by its owner"):
        gate.approve(request.id, by=owner)
    assert [gate.approve(request.id, by=by).state for by in (bo, bo, cy)] == ["pending", "pending", "approved"]
    with pytest.raises(NotEligible):
        gate.execute(request.id, by=bo)
    assert gate.execute(request.id, by=owner).state == "succeeded"


def test_the_deciders_rights_are_those_of_the_moment(gate, two_sign, propose):
    with pytest.raises(Unavailable):
        gate.approve(propose(5000).id, by=Principal("bo"))


def test_one_rejection_ends_it(gate, two_sign, propose, bo, cy):
    request = propose(5000)
    gate.approve(request.id, by=bo)
    assert gate.reject(request.id, by=cy).state == "rejected"


def test_demands_add_up_and_one_person_fills_one_seat(gate, policy, propose, bo):
    rule = '[[rule]]\ntool = "pay"\nverdict = "ask"\napprovers = ["%s"]\n'
    policy.write_text(rule % "finance" + rule % "legal")
    request = propose()
    assert gate.approve(request.id, by=Principal("dee", roles={"finance", "legal"})).state == "pending"
    assert gate.approve(request.id, by=bo).state == "approved"


def test_the_gates_approvers_decide_in_place_of_customers(open_gate, ana, bo):
    gate = open_gate(approvers=["finance"])
    request = gate.propose("pay", {"to": "me", "cents": 1}, owner=ana)
    with pytest.raises(NotEligible):
        gate.approve(request.id, by=ana)
    assert gate.pending(by=bo) == gate.pending(by=ana) == [request]
    assert gate.approve(request.id, by=bo).state == "approved"


def test_the_loser_of_a_race_learns_who_decided(open_gate, ana):
    gates = [open_gate(approvers="finance") for _ in range(8)]
    request = gates[0].propose("pay", {"to": "me", "cents": 1}, owner=ana)

    def decide(n):
        try:
            (gates[n].approve if n % 2 else gates[n].reject)(request.id, by=Principal(f"p{n}", roles={"finance"}))
        except AlreadyDecided as refusal:
            return str(refusal)

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(decide, range(8)))
    assert [f"by p{answers.index(None)}" in answer for answer in answers if answer] == [True] * 7


def test_an_edit_is_a_new_request_that_takes_over_the_key(gate, propose, ana, paid):
    old = propose(5000, key="k")
    new = gate.edit(old.id, {"to": "ACME", "cents": 500}, by=ana)
    assert (new.state, new.replaces, new.edit.original["cents"]) == ("pending", old.id, 5000)
    assert propose(5000, key="k").id == propose(500, key="k").id == propose(5000).id == new.id != old.id
    with pytest.raises(Superseded):
        gate.execute(old.id, by=ana)
    gate.execute(gate.approve(new.id, by=ana).id, by=ana)
    assert paid == [("ACME", 500)]


def test_an_edit_waits_even_where_the_policy_would_allow_it(gate, policy, propose, ana):
    policy.write_text('[[rule]]\ntool = "pay"\nwhen = "args.cents < 10"\nverdict = "allow"')
    assert gate.edit(propose().id, {"to": "ACME", "cents": 1}, by=ana).state == "pending"


def test_a_refused_edit_leaves_the_original_pending(gate, policy, propose, ana):
    policy.write_text('[[rule]]\ntool = "pay"\nwhen = "args.cents > 9000"\nverdict = "deny"')
    request = propose()
    for arguments, refusal in [({"to": "ACME", "cents": 9001}, Denied), ({"to": "ACME"}, InvalidInput)]:
        with pytest.raises(refusal):
            gate.edit(request.id, arguments, by=ana)
    assert gate.pending(by=ana) == [request]


def test_an_edit_into_a_stricter_rule_waits_for_its_approvers(gate, two_sign, propose, ana):
    new = gate.edit(propose().id, {"to": "ACME", "cents": 5000}, by=ana)
    with pytest.raises(NotEligible):
        gate.approve(new.id, by=ana)


def test_an_edit_starts_the_count_again(gate, two_sign, propose, ana, bo, cy):
    old = gate.approve(propose(5000).id, by=bo)
    new = gate.edit(old.id, {"to": "ACME", "cents": 6000}, by=cy)
    assert gate.approve(new.id, by=cy).state == "pending"
    with pytest.raises(ApprovalPending):
        gate.execute(new.id, by=ana)


def test_deciding_needs_no_code_but_editing_and_executing_say_that_they_do(open_gate, propose, ana):
    request, bare = propose(), open_gate()
    bare.tools.clear()
    with pytest.raises(UnknownTool, match="--app"):
        bare.edit(request.id, {"to": "B", "cents": 1}, by=ana)
    bare.approve(request.id, by=ana)
    with pytest.raises(UnknownTool, match="--app"):
        bare.execute(request.id, by=ana)
    assert bare.get(request.id, by=ana).state == "approved"


def test_nobody_answers_and_it_is_expired_not_rejected(gate, clock, propose, ana):
    request = propose()
    clock.advance(24 * 3600)
    assert gate.pending(by=ana) == []
    with pytest.raises(Expired, match="did not run"):
        gate.approve(request.id, by=ana)
    assert [event.kind for event in gate.audit()] == ["pending", "expired"]


def test_an_expired_approval_passes_to_nothing(gate, clock, propose, ana, paid):
    request = gate.approve(propose().id, by=ana)
    clock.advance(24 * 3600)
    with pytest.raises(Expired):
        gate.execute(request.id, by=ana)
    assert (propose().state, paid) == ("pending", [])


def test_a_receipt_outlives_the_deadline(gate, clock, propose, ana):
    request = gate.approve(propose().id, by=ana)
    receipt = gate.execute(request.id, by=ana)
    clock.advance(365 * 24 * 3600)
    assert gate.execute(request.id, by=ana) == receipt


def test_approve_all_covers_one_owner_and_chat_and_is_audited(gate, ana, bo):
    gate.tool(effect="write", name="fix")(lambda n: n)

    def state(owner, chat, n):
        return gate.propose("fix", {"n": n}, owner=owner, origin=Origin(conversation=chat))

    gate.grant(state(ana, "one", 1).id, by=ana)
    covered = state(ana, "one", 2)
    assert [covered.state, state(ana, "two", 3).state, state(bo, "one", 4).state] == ["approved", "pending", "pending"]
    assert "approve all" in gate.audit(request=covered.id)[0].detail["rules"][0]
    gate.revoke("one", by=ana)
    with pytest.raises(SaysoError):
        gate.execute(covered.id, by=ana)
    assert state(ana, "one", 5).state == "pending"


def test_approve_all_is_never_offered_for_payments(gate, propose, ana):
    request = propose(origin=Origin(conversation="one"))
    with pytest.raises(NotEligible):
        gate.grant(request.id, by=ana)
    gate.waive("one", by=ana, on=True)
    assert propose(1, origin=Origin(conversation="one")).state == "pending"


def test_edits_and_repeats_of_the_call_never_deadlock(gate, open_gate, propose, ana):
    other, request = open_gate(), propose(key="k")

    def repeat():
        while not edits.done():
            other.propose("pay", {"to": "ACME", "cents": 500}, owner=ana, key="k")

    def edit(request):
        for cents in range(25):
            request = gate.edit(request.id, {"to": "ACME", "cents": cents}, by=ana)
        return request

    with ThreadPoolExecutor() as pool:
        edits = pool.submit(edit, request)
        repeat()
    assert gate.pending(by=ana) == [edits.result()]


def test_a_bare_name_is_no_principal(gate, propose):
    id = propose().id
    for action in (
        partial(gate.approve, id),
        partial(gate.get, id),
        partial(gate.find, "k"),
        gate.pending,
        gate.history,
    ):
        with pytest.raises(InvalidInput, match="Principal"):
            action(by="ana")
