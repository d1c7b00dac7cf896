import pytest

from sayso import Conflict, Unavailable, settings
from sayso.records import Origin, Preview
from sayso.records.errors import InvalidInput, LedgerError


def test_the_audit_tells_who_what_by_which_rule_and_how_it_ended(gate, two_sign, propose, ana, bo, cy):
    request = propose(5000)
    gate.approve(request.id, by=bo)
    gate.approve(request.id, by=cy)
    gate.execute(request.id, by=ana)
    events = gate.audit(request=request.id, by=bo)
    assert [(event.kind, event.actor) for event in events] == [
        ("pending", "ana"),
        ("approval", "bo"),
        ("approved", "cy"),
        ("running", "ana"),
        ("succeeded", "ana"),
    ]
    assert events[0].detail == {
        "arguments": request.arguments,
        "rules": ["two sign"],
        "policy": gate.policy.version,
        "os_user": settings.local_user().name,
    }
    assert gate.audit(actor="bo") == gate.audit(kind="approval", tool="p*") == events[1:2]
    assert gate.audit(after=events[2].seq) == gate.audit(limit=2, newest=True) == events[3:]
    assert gate.audit(tool="p_y") == gate.audit(since=gate.now() + 60) == []


@pytest.mark.parametrize("sql", ["DELETE FROM sayso.events", "UPDATE sayso.events SET actor = 'eve'"])
def test_the_audit_is_append_only(gate, propose, sql):
    propose()
    with pytest.raises(LedgerError, match="append-only"):
        gate.ledger.db.write(sql)


def test_lists_are_paged_across_what_one_owns_and_what_one_decides(gate, two_sign, propose, bo):
    ids = []
    for n in range(3):
        propose(n)  # only its owner decides this one
        ids += [propose(5000 + n).id, gate.propose("pay", {"to": "B", "cents": n}, owner=bo).id]
    assert [request.id for request in gate.pending(by=bo, limit=4)] == ids[:4]
    assert [request.id for request in gate.pending(by=bo, after=ids[3])] == ids[4:]
    assert [request.id for request in gate.history(by=bo, limit=2, before=ids[3])] == [ids[2], ids[1]]


def test_a_short_prefix_finds_only_ones_own_request(gate, propose, ana, bo):
    requests = [propose(n) for n in range(40)]
    assert gate.resolve(requests[0].short_id.upper(), by=ana) == requests[0].id
    firsts = [request.id[0] for request in requests]
    with pytest.raises(InvalidInput, match="Several"):
        gate.resolve(max(firsts, key=firsts.count), by=ana)
    for prefix, by in [(requests[0].id, bo), ("", ana), ("%", ana), ("\0", ana)]:
        with pytest.raises(Unavailable):
            gate.resolve(prefix, by=by)


def test_pruning_drops_payloads_and_a_late_retry_still_cannot_run(gate, clock, propose, ana, paid):
    old = gate.approve(propose(key="k").id, by=ana)
    gate.execute(old.id, by=ana)
    clock.advance(3600)
    waiting = propose(7)
    assert gate.prune(60, by=ana) == 1
    assert (gate.get(old.id, by=ana).arguments, gate.pending(by=ana)) == ({}, [waiting])
    assert (gate.get(old.id, by=ana).risk, gate.get(old.id, by=ana).review.effect) == ("critical", "irreversible")
    assert gate.call("pay", {"to": "ACME", "cents": 500}, owner=ana, key="k").state == "succeeded"
    with pytest.raises(Conflict):
        propose(501, key="k")
    assert (len(paid), len(gate.audit(request=old.id))) == (1, 4)


def test_the_audit_of_a_run_has_its_steps_and_its_reads_in_order(gate, propose, ana):
    gate.tool(effect="read", name="look")(lambda: "seen")
    ours, other = Origin(run="ours"), Origin(run="other")
    first, _ = propose(1, origin=ours), propose(2, origin=other)
    for origin in (ours, other):
        gate.call("look", {}, owner=ana, origin=origin)
    gate.ledger.audit.flush()
    second = propose(3, origin=ours)
    gate.execute(gate.approve(first.id, by=ana).id, by=ana)
    assert [(event.kind, event.request) for event in gate.audit(run="ours")] == [
        ("pending", first.id),
        ("read", None),
        ("pending", second.id),
        *((kind, first.id) for kind in ("approved", "running", "succeeded")),
    ]


@pytest.mark.parametrize(("size", "output"), [(50_000, 0), (0, 50_000), (50_000, 50_000)])
def test_a_long_request_comes_back_whole_until_it_is_pruned(gate, clock, ana, size, output):
    hooks = {"preview": lambda: Preview(rehearsing=True), "rehearse": lambda: Preview(output="b" * output)}
    gate.tool(effect="write", name="save", **hooks)(lambda text: len(text))
    done, waiting = (gate.propose("save", {"text": letter * (size + 1)}, owner=ana) for letter in "az")
    assert [len(gate.rehearse(r.id, by=ana).review.preview.output) for r in (done, waiting)] == [output] * 2
    assert gate.execute(gate.approve(done.id, by=ana).id, by=ana).result == size + 1
    clock.advance(3600)
    assert gate.prune(60, by=ana) == 1
    assert [request.arguments for request in gate.history(by=ana)] == [waiting.arguments, {}]
    assert gate.ledger.db.read("SELECT request FROM sayso.long_bodies") == [(waiting.id,)]
