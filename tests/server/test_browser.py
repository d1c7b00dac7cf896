"""The inbox in Chromium, against a real server."""

import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from sayso import Preview, Principal, settings
from sayso.gate import Tool
from sayso.records import Alternative, Change, Origin
from tests.server.payments import AGENT, Payments, SlowProvider
from tests.waits import eventually

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True, "color_scheme": "dark"}
MARKUP = "\"'></textarea></pre><img/src=x/onerror=alert(1)>"
HOSTILE, SPELLED_OUT = f"{MARKUP}\u202eEMCA", f"{MARKUP}\\u202eEMCA"
MAIL = Tool.external("send_mail", "send")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def let_buttons_wake(page):
    page.clock.fast_forward(1000)
    expect(page.locator("[aria-busy]")).to_have_count(0)


def press(page, name):
    """Once the page's buttons are active, and by keyboard."""
    let_buttons_wake(page)
    button(page, name).press("Enter")


def assert_all_is_text(page):
    assert page.locator("main img").count() == 0
    assert "\u202e" not in page.content()
    assert page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def test_the_payments_example_from_end_to_end(start, open_inbox, ana):
    payments = Payments(settings.database())
    with SlowProvider() as provider:
        server = start("serve", "--app", AGENT, PAYMENTS_URL=provider.url).ready()
        bo, cy = open_inbox(server, "bo"), open_inbox(server, "cy", **PHONE)
        paid, rejected = payments.start(ana, Principal(MARKUP))
        expect(cy.locator(".card")).to_have_count(2)
        expect(cy.locator(".card").first).to_contain_text("critical")

        # An edit after the first approval starts the count again.
        bo.goto(f"/requests/{paid.pending[0].id}")
        press(bo, "Approve")
        expect(bo.locator("#approvers")).to_have_text("bo")
        cy.goto(f"/requests/{paid.pending[0].id}/edit")
        for field, text in {"to": HOSTILE, "cents": "4200", "memo": HOSTILE}.items():
            cy.get_by_label(field, exact=True).fill(text)
        press(cy, "Review the new request")
        expect(cy.locator("#approvers")).to_have_text("nobody")
        expect(cy.locator("main")).to_contain_text(f"Pays 42.00 to {SPELLED_OUT}.")
        assert_all_is_text(cy)
        bo.get_by_role("link", name="Open the new request").press("Enter")
        bo.wait_for_url(cy.url)

        # A double click is one approval, and the other page hears of it.
        with cy.expect_navigation():
            button(cy, "Approve").dblclick()
        expect(bo.locator("#approvers")).to_have_text("cy")
        assert provider.payments == []

        # The server dies with work pending, and one deadline passes meanwhile.
        cy.goto("/")
        server.kill()
        expect(cy.locator("#offline")).to_be_visible()
        [overdue] = payments.start(Principal("late"), seconds_ago=3 * 3600)
        server.start().ready()
        for page in (bo, cy):
            page.clock.fast_forward(1000)
        expect(cy.locator("#offline")).to_be_hidden()
        expect(cy.locator(".card:not(.closed)")).to_have_count(2)

        let_buttons_wake(bo)
        with bo.expect_navigation():
            button(bo, "Approve").dblclick()
        expect(bo.locator("#receipt")).to_contain_text("PAY-1")

        bo.goto(f"/requests/{rejected.pending[0].id}")
        bo.get_by_label("Reason").fill(HOSTILE)
        press(bo, "Reject")
        expect(cy.locator(f"#r{rejected.pending[0].id}")).to_contain_text("rejected by bo")
        assert_all_is_text(cy)

        cy.goto(f"/requests/{overdue.pending[0].id}")
        expect(cy.locator("#outcome")).to_contain_text("expired")
        expect(button(cy, "Approve")).to_have_count(0)

        eventually(lambda: all(run.state == "done" for run in payments.now(paid, rejected, overdue)))
        answers = [run.answer for run in payments.now(paid, rejected, overdue)]
        assert ["PAY-1" in answers[0], "onerror" in answers[1], "expired" in answers[2]] == [True] * 3
        assert [(payment["to"], payment["cents"]) for payment in provider.payments] == [(HOSTILE, 4200)]


def test_the_keyboard_alone_signs_in_and_approves(server, open_inbox, people, gate, ana):
    request, page = gate.propose("erase", {"name": "a"}, owner=ana), open_inbox(server, "ana")
    page.context.clear_cookies()
    page.goto(f"/sign-in?code={people.link('ana')}")
    expect(button(page, "Sign in")).to_be_focused()
    page.keyboard.press("Enter")
    for address, label in [("/", "Review"), (f"/requests/{request.id}", "Approve")]:
        page.wait_for_url(server.url + address)
        focused = (page.keyboard.press("Tab") or page.evaluate("document.activeElement.innerText") for _ in range(12))
        assert label in focused
        page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text("approved by ana")


def test_markup_and_direction_overrides_stay_text_in_every_field(server, open_inbox, people, gate):
    owner = Principal(MARKUP)
    people.add(owner)
    change = Change("changed", HOSTILE, HOSTILE, diff=f"+{HOSTILE}")
    preview = Preview(HOSTILE, (change,), (HOSTILE,), HOSTILE, Alternative(HOSTILE, {}))
    arguments = {HOSTILE: HOSTILE, "plain": MARKUP, "lines": f"\n{MARKUP}\n", "nested": [{HOSTILE: "w" * 300}]}
    origin = Origin((HOSTILE,), run="run1")
    tool = Tool.external(MARKUP, preview=lambda: preview)
    id = gate.propose(tool, arguments, owner=owner, context={HOSTILE: HOSTILE}, origin=origin).id
    page = open_inbox(server, MARKUP, **PHONE)
    for path in ("/", f"/requests/{id}", f"/requests/{id}/edit"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(SPELLED_OUT)
        assert_all_is_text(page)

    page.get_by_label("plain").fill("changed")
    press(page, "Review the new request")
    press(page, "Approve")
    expect(page.locator("#outcome")).to_contain_text("approved")
    new = gate.claim(gate.get(id, by=owner).successor, by=owner, timeout=60)
    assert new.arguments == arguments | {"plain": "changed"}
    gate.report(new.id, by=owner, claim=1, state="unknown", result={HOSTILE: HOSTILE}, error=HOSTILE)
    for path in (f"/requests/{new.id}", "/unknown", "/history", "/runs/run1"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(SPELLED_OUT)
        assert_all_is_text(page)


@pytest.mark.parametrize("device", [{}, PHONE], ids=["desktop", "phone"])
def test_cards_stay_where_they_are_and_a_new_one_is_briefly_inactive(server, open_inbox, gate, ana, device):
    first, second = (gate.propose(MAIL, {"to": to}, owner=ana) for to in ("a", "b"))
    page = open_inbox(server, "ana", **device)
    page.locator(f"#t{second.id}").check()
    place = button(page.locator(f"#r{second.id}"), "Approve").bounding_box()

    gate.reject(first.id, by=ana, reason="A reason long enough to need several lines. " * 5)
    expect(page.locator(f"#r{first.id}")).to_contain_text("rejected by ana")
    page.evaluate("""new MutationObserver(([{addedNodes: [card]}], watch) => {
        watch.disconnect();
        card.querySelector("button").click();
        window.sent = card.querySelector("form").ariaBusy;
    }).observe(document.getElementById("cards"), {childList: true})""")
    third = gate.propose(MAIL, {"to": "c"}, owner=ana)
    expect(page.locator(".card").last).to_have_id(f"r{third.id}")
    assert page.evaluate("window.sent") is None
    assert button(page.locator(f"#r{second.id}"), "Approve").bounding_box() == place
    expect(page.locator(f"#t{second.id}")).to_be_checked()

    let_buttons_wake(page)
    assert gate.get(third.id, by=ana).state == "pending"
    button(page.locator(f"#r{third.id}"), "Approve").press("Enter")
    expect(page.locator(f"#r{third.id}")).to_contain_text("approved by ana")


def test_a_card_that_grows_shows_all_that_it_offers_to_approve(server, open_inbox, gate, ana):
    signer = Principal("Maximiliane Featherstonehaugh-Cholmondeley of the treasury, acting for the board", {"finance"})
    wire, below = (gate.propose(Tool.external("wire", "send"), {"to": to}, owner=ana) for to in "ab")
    page = open_inbox(server, "bo", **PHONE)
    page.clock.pause_at(time.time() + 10)
    gate.approve(wire.id, by=signer)
    card = page.locator(f"#r{wire.id}")
    expect(card).to_contain_text("approved by Maximiliane")
    expect(button(card, "Approve")).to_be_visible()
    assert card.locator("> div").evaluate("call => call.scrollHeight <= call.clientHeight")
    expect(page.locator(f"#r{below.id}")).to_have_attribute("aria-busy", "true")  # it had to move


def test_forty_requests_are_approved_or_rejected_in_one_action(server, open_inbox, gate, ana):
    page = open_inbox(server, "ana")
    kept = gate.propose("erase", {"name": "a"}, owner=ana)
    for decision, reason in [("Approve", ""), ("Reject", "Not this week")]:
        ids = [gate.propose(MAIL, {"to": f"{decision} {n}"}, owner=ana).id for n in range(40)]
        expect(page.locator(".card [type=checkbox]")).to_have_count(40)
        let_buttons_wake(page)
        page.get_by_label("Tick all").press("Space")
        expect(page.locator("#ticked")).to_have_text("40 ticked")
        page.keyboard.press("Tab")
        page.keyboard.type(reason)
        button(page.locator("#bulk"), decision).press("Enter")
        expect(page.locator(".card [type=checkbox]")).to_have_count(0)
        decided = [gate.get(id, by=ana) for id in ids]
        assert {(one.state, one.closing and one.closing.reason) for one in decided} == {
            ("rejected", reason) if reason else ("approved", None)
        }
    assert gate.pending(by=ana) == [kept]


def test_a_decision_in_the_terminal_closes_the_card_and_a_late_tap_shows_it(server, open_inbox, gate, ana):
    request = gate.propose(MAIL, {"to": "a"}, owner=ana)
    live, behind = open_inbox(server, "ana"), open_inbox(server, "ana")
    behind.route("**/live?*", lambda route: route.abort())
    behind.reload()
    words = ["reject", request.id, "--as", "ana", "--reason", "Wrong address"]
    subprocess.run([sys.executable, "-m", "sayso", *words], capture_output=True, check=True)
    expect(live.locator(".card.closed")).to_contain_text("rejected by ana")
    button(behind.locator(".card"), "Approve").click()
    expect(behind.get_by_role("alert")).to_contain_text("Wrong address")
    assert gate.get(request.id, by=ana).state == "rejected"


def test_enter_in_a_composition_sends_nothing_and_an_update_keeps_the_reason(server, open_inbox, gate, ana):
    request = gate.propose("pay", {"to": "ACME", "cents": 1}, owner=ana)
    page = open_inbox(server, "bo")
    page.goto(f"/requests/{request.id}")
    page.get_by_label("Reason").focus()
    keyboard = page.context.new_cdp_session(page)
    keyboard.send("Input.imeSetComposition", {"text": "안녕", "selectionStart": 2, "selectionEnd": 2})
    keyboard.send("Input.insertText", {"text": "안녕"})
    page.keyboard.press("Enter")  # as Safari delivers it: after the composition has ended
    gate.approve(request.id, by=Principal("cy", {"finance"}))
    expect(page.locator("#approvers")).to_have_text("cy")
    expect(page.get_by_label("Reason")).to_be_focused()
    press(page, "Reject")
    expect(page.locator("#outcome")).to_contain_text("Reason: 안녕")
