"""The pages, as a browser with no script uses them."""

import re

import pytest
from starlette.testclient import TestClient

from sayso import Preview, Reconciled, SaysoError
from sayso.gate import Tool
from sayso.ledger import rows
from sayso.records import Access, Alternative, Change, Origin
from sayso.server import create_app
from sayso.testing import isolated


def cards(response):
    return re.findall(r'<article id="r(\w+)"', response.text)


def unknown(gate, owner, tool, arguments):
    request = gate.propose(tool, arguments, owner=owner, origin=Origin(run="run1"))
    gate.approve(request.id, by=owner)
    assert gate.execute(request.id, by=owner).state == "unknown"
    return request


def test_the_list_holds_what_i_own_or_may_decide_a_page_at_a_time(gate, ana, visitor):
    payment = gate.propose("pay", {"to": "ACME", "cents": 1}, owner=ana).id
    notes = [gate.propose("note", {"text": str(n)}, owner=ana).id for n in range(50)]
    assert (cards(visitor("bo").get("/")), cards(visitor("eve").get("/"))) == ([payment], [])
    browser = visitor("ana")
    first = browser.get("/")
    assert cards(first) + cards(browser.get(re.search(r'rel="next" href="(.*?)"', first.text)[1])) == [payment, *notes]


def test_the_review_shows_the_whole_call_and_its_grounds(gate, ana, visitor):
    change = Change("changed", "a.py", "+1 -1", lost=True, diff="--- a\n+++ b\n@@ -1 +1 @@\n-old line\n+new line\n")
    preview = Preview("Rewrites a.py.", (change,), ("Mind the gap.",), output="rehearsed output")
    command = "echo " + "x" * 5000 + " && rm a.py"
    tool = Tool.external("wire", "execute", preview=lambda: preview, access=lambda: Access("/w", command=command))
    origin = Origin(("lead", "child", "grandchild"), conversation="private-conversation")
    request = gate.propose(tool, {"command": command}, owner=ana, context={"customer": "c-7"}, origin=origin)
    bo = visitor("bo")
    bo.submit(f"/requests/{request.id}/decide", decision="approve")
    html = visitor("cy").get(f"/requests/{request.id}").text
    text = re.sub(r"<[^>]*>", "", html).replace("&amp;", "&")
    shown = [command, "Rewrites a.py.", "Mind the gap.", "rehearsed output", "git cannot bring it back", "two sign"]
    for part in (*shown, "c-7", "lead › child › grandchild", "2 of finance", "Approved bybo"):
        assert part in text
    assert '<span class="line deleted">-old line</span><span class="line created">+new line</span>' in html
    assert "private-conversation" not in html
    assert 'value="approve"' not in bo.get(f"/requests/{request.id}").text


def test_a_request_that_replaces_a_stale_one_says_why_it_asks_again(gate, ana, visitor):
    worlds = ["new", "new", "old"]
    tool = Tool.from_function(lambda: None, name="ship", effect="send", preview=lambda: Preview(binding=worlds.pop()))
    gate.add(tool)
    old = gate.approve(gate.propose("ship", {}, owner=ana).id, by=ana)
    with pytest.raises(SaysoError):
        gate.execute(old.id, by=ana)
    [new] = gate.pending(by=ana)
    assert "Things have changed since" in visitor("ana").get(f"/requests/{new.id}").text


def test_text_looks_different_from_the_value_that_it_spells(gate, ana, visitor):
    id = gate.propose(Tool.external("set"), {"a": "null", "b": None}, owner=ana).id
    for path in ("/", f"/requests/{id}"):
        assert re.findall("<dd>(.*null.*)</dd>", visitor("ana").get(path).text) == ["null", "<code>null</code>"]


def test_a_long_change_set_lists_its_files_before_their_diffs(gate, ana, visitor):
    def open_diffs(files):
        preview = Preview(changes=tuple(Change("deleted", f"{n}.txt", diff="-line\n") for n in range(files)))
        id = gate.propose(Tool.external("clean", preview=lambda: preview), {"files": files}, owner=ana).id
        html = visitor("ana").get(f"/requests/{id}").text
        assert html.count("-line") == files
        return html.count("<details open>")

    assert (open_diffs(3), open_diffs(4)) == (3, 0)


def test_a_card_offers_approval_only_if_it_shows_everything(gate, ana, visitor):
    browser = visitor("ana")
    for tool, arguments in [("note", {"text": "a\nb"}), ("note", {"text": "a" * 201}), ("erase", {"name": "a"})]:
        gate.propose(tool, arguments, owner=ana)
    assert 'value="approve"' not in browser.get("/live").text
    gate.propose("note", {"text": "short"}, owner=ana)
    assert browser.get("/live").text.count('value="approve"') == 1


def test_a_ticked_set_leaves_out_what_is_irreversible_or_already_closed(gate, ana, visitor):
    calls = [("note", {"text": "a"}), ("note", {"text": "b"}), ("erase", {"name": "a"})]
    ids = [gate.propose(*call, owner=ana).id for call in calls]
    gate.skip(ids[1], by=ana)
    response = visitor("ana").submit("/decide", id=ids, decision="approve")
    assert [gate.get(id, by=ana).state for id in ids] == ["approved", "skipped", "pending"]
    assert response.text.count("Not applied") == 2


def test_a_refused_edit_keeps_what_was_typed_and_the_request(gate, ana, visitor):
    request, bo = gate.propose("pay", {"to": "ACME", "cents": 1}, owner=ana), visitor("bo")
    response = bo.submit(f"/requests/{request.id}/edit", f0="Other Ltd", f1="1.5")
    assert (response.status_code, "Other Ltd" in response.text, "integer" in response.text) == (422, True, True)
    bo.submit(f"/requests/{request.id}/edit", f0="ACME", f1="1")
    assert gate.get(request.id, by=ana).state == "pending"


def test_editing_without_the_tools_code_says_what_is_missing(gate, ana, visitor):
    request = gate.propose("note", {"text": "a"}, owner=ana)
    del gate.tools["note"]
    assert "--app" in visitor("ana").get(f"/requests/{request.id}/edit").text


def test_an_alternative_is_an_edit(gate, ana, visitor):
    preview = Preview(alternative=Alternative("Run it for real", {"real": True}))
    request = gate.propose(Tool.external("build", preview=lambda: preview), {"real": False}, owner=ana)
    response = visitor("ana").submit(f"/requests/{request.id}/alternative")
    [new] = gate.pending(by=ana)
    assert (new.arguments, cards(response)) == ({"real": True}, [new.id])


def test_an_owner_who_may_not_decide_can_withdraw(gate, ana, visitor):
    address, owner = f"/requests/{gate.propose('pay', {'to': 'A', 'cents': 1}, owner=ana).id}", visitor("ana")
    assert re.findall(r'name="decision" value="(\w+)"', owner.get(address).text) == ["cancel"]
    assert owner.submit(f"{address}/decide", decision="approve").status_code == 403
    assert "cancelled by ana" in owner.submit(f"{address}/decide", decision="cancel").text


def test_a_person_settles_an_unknown_outcome_and_finds_it_in_history_and_timeline(gate, ana, visitor):
    request, browser = unknown(gate, ana, "erase", {"name": "a"}), visitor("ana")
    assert cards(browser.get("/unknown")) == [request.id]
    browser.submit(f"/requests/{request.id}/reconcile", outcome="succeeded", reason="Seen in the log")
    assert cards(browser.get("/unknown")) == []
    assert cards(browser.get("/history")) == [request.id]
    steps = "Asked for a decision.*Approved.*Started.*Outcome unknown.*Succeeded.*Seen in the log"
    assert re.search(steps, browser.get("/runs/run1").text, re.DOTALL)


def test_the_reconciler_is_asked_from_the_page_and_its_result_is_the_receipt(gate, ana, visitor):
    findings = [Reconciled(True, "REF-9"), None]
    gate.add(Tool.from_function(lambda: 1 / 0, name="ship", effect="send", reconciler=lambda: findings.pop()))
    address, browser = f"/requests/{unknown(gate, ana, 'ship', {}).id}", visitor("ana")
    assert "Ask the outside system" in browser.get(address).text
    assert "could not settle it" in browser.submit(f"{address}/reconcile").text
    assert "REF-9" in browser.submit(f"{address}/reconcile").text
    assert "REF-9" in browser.get("/history").text


def test_the_live_list_sends_only_what_differs(gate, ana, visitor):
    same, decided, new = (gate.propose("note", {"text": text}, owner=ana).id for text in "abc")
    gate.reject(decided, by=ana)
    assert set(cards(visitor("ana").get(f"/live?shown={same}.0&shown={decided}.0"))) == {decided, new}


def test_the_live_list_does_not_load_what_the_page_already_shows(database, gate, ana, monkeypatch):
    with isolated(gate, database):
        shown, new = (gate.propose("note", {"text": text}, owner=ana).id for text in "ab")
        loaded, load = [], rows.load
        monkeypatch.setattr(rows, "load", lambda row: loaded.append(load(row)) or loaded[-1])
        browser = TestClient(create_app(gate, identify=lambda _: ana), "http://127.0.0.1")
        assert cards(browser.get(f"/live?shown={shown}.0")) == [request.id for request in loaded] == [new]
