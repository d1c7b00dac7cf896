import re

import pytest
from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.testclient import TestClient

from sayso import Principal
from sayso.gate import Gate
from sayso.ledger.people import LINK_SECONDS, People
from sayso.records.errors import Unavailable
from sayso.server import Caller, create_app


def test_secrets_work_once_or_until_revoked_on_both_databases(database, ana):
    gate = Gate(database)
    people = People(gate.ledger.db)
    people.add_first("ana")
    people.add_first("late")
    people.add(ana)
    assert people.all() == [ana]
    link, token, agents = people.link("ana"), people.token("ana"), people.token("ana", agent="bot")
    by_link, by_token = people.sign_in(link), people.sign_in(token)
    assert people.find(by_link).person == ana
    assert [people.sign_in(secret) for secret in (link, agents, by_link, "")] == [None] * 4

    stored = str(gate.ledger.db.read("SELECT * FROM sayso.credentials"))
    assert not [secret for secret in (token, agents, by_link, by_token) if secret[-20:] in stored]

    people.revoke_credential(people.find(token).id)
    assert (people.find(token), people.find(by_token)) == (None, None)
    people.revoke("ana")
    people.add_first("ana")
    assert people.all() == []
    with pytest.raises(Unavailable, match="no user 'ana'"):
        people.token("ana")
    people.add(ana)
    assert (people.find(agents), people.find(by_link)) == (None, None)
    gate.close()


def test_links_tokens_and_their_sessions_expire(clock, people):
    link, token = people.link("ana"), people.token("ana", seconds=LINK_SECONDS)
    session = people.sign_in(token)
    clock.advance(LINK_SECONDS)
    assert (people.sign_in(link), people.find(token), people.find(session)) == (None, None, None)


def test_opening_a_link_does_not_spend_it_and_signing_in_does(people, visitor):
    code, browser = people.link("ana"), visitor()
    assert code in browser.get(f"/sign-in?code={code}").text
    assert browser.get("/").url.path == "/sign-in"
    response = browser.submit("/sign-in", code=code)
    assert response.url.path == "/"
    assert re.search("HttpOnly.*SameSite=lax", response.history[0].headers["set-cookie"])
    assert visitor().submit("/sign-in", code=code).status_code == 403


@pytest.mark.parametrize(
    ("then", "lands"),
    [("/history", "/history"), ("//other.invalid", "/"), ("/\\other.invalid", "/"), ("http://x", "/")],
)
def test_signing_in_returns_only_to_a_page_of_this_server(people, visitor, then, lands):
    assert visitor().submit("/sign-in", code=people.link("ana"), then=then).history[0].headers["location"] == lands


def test_a_secret_counts_only_in_its_own_place(people, client):
    browser = client()
    browser.cookies["sayso-session"] = people.token("ana", agent="bot")
    assert browser.get("/api/me").status_code == 401
    assert client().get("/api/me", headers={"authorization": f"Bearer {people.link('ana')}"}).status_code == 401


def test_signing_out_ends_the_session_on_the_server(visitor, people):
    browser = visitor("ana")
    session = browser.cookies["sayso-session"]
    assert browser.submit("/sign-out").url.path == "/sign-in"
    assert people.find(session) is None


def test_failed_sign_ins_are_limited_and_good_ones_are_not(people, visitor):
    for _ in range(11):
        visitor("ana")
    browser = visitor()
    assert [browser.submit("/sign-in", code="wrong").status_code for _ in range(11)] == [403] * 10 + [429]
    assert browser.submit("/sign-in", code=people.link("ana")).status_code == 429


def test_a_role_that_was_taken_away_stops_counting_at_once(gate, ana, people, visitor):
    request, bo = gate.propose("pay", {"to": "ACME", "cents": 1}, owner=ana), visitor("bo")
    people.add(Principal("bo"))
    assert bo.submit(f"/requests/{request.id}/decide", decision="approve").status_code == 404


@pytest.mark.parametrize("Host", [FastAPI, Starlette])
def test_an_application_mounts_it_and_says_who_is_who(Host, gate, ana, people):
    async def who(http):
        return {"ana": ana, "bot": Caller(ana, agent="bot")}.get(http.cookies.get("login"))

    host = Host()
    host.mount("/approvals", create_app(gate, url="https://shop.test/approvals", identify=who, sign_in_url="/login"))
    browser = TestClient(host, "https://shop.test/approvals", follow_redirects=False)
    assert browser.get("/requests/a").headers["location"] == "/login?next=%2Fapprovals%2Frequests%2Fa"
    assert browser.get("/api/me", headers={"authorization": f"Bearer {people.token('ana')}"}).status_code == 401

    browser.cookies["login"] = "bot"
    id = browser.post("/api/requests", json={"tool": "send_mail"}).json()["id"]
    assert browser.post(f"/api/requests/{id}/approve").status_code == 403

    browser.cookies["login"] = "ana"
    for path in ("/", f"/requests/{id}"):
        addresses = re.findall(r'(?:href|src|action|data-follow)="([^#][^"]*)"', browser.get(path).text)
        assert len(addresses) > 5
        assert all(address.startswith("/approvals/") for address in addresses)
    assert browser.get("/static/inbox.css").status_code == 200
    form = {"csrf": browser.cookies["__Host-sayso-csrf"], "decision": "approve"}
    assert browser.post(f"/requests/{id}/decide", data=form).headers["location"] == f"/approvals/requests/{id}"
    assert gate.get(id, by=ana).state == "approved"


@pytest.mark.parametrize("identify", [lambda http: "ana", lambda http: 1 / 0])
def test_a_broken_identify_lets_nobody_in(gate, identify):
    assert TestClient(create_app(gate, identify=identify), "http://127.0.0.1").get("/api/me").status_code >= 500
