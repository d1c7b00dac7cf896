"""Every route, as each of those who must not get through it."""

import pytest

from sayso import Principal
from sayso.gate import Tool
from sayso.records import Origin
from sayso.server import api, lists, request_page
from sayso.server.sessions import sign_in_routes

PUBLIC = {"/sign-in"}
FOR_AGENTS = {"me", "propose", "list_requests", "read", "follow", "claim", "report"}
BODIES = {
    "propose": {"tool": "send_mail"},
    "report": {"claim": 1, "state": "succeeded"},
    "edit": {"arguments": {"to": "other"}},
    "reconcile": {"outcome": "retry"},
}
ROUTERS = (api.router, request_page.router, lists.router, sign_in_routes())
ROUTES = [route for router in ROUTERS for route in router.routes if route.path not in PUBLIC]


@pytest.fixture
def attempt(gate, ana):
    """Try every route on requests of ana's in each open state, and check that nothing changed or was told."""
    tool, origin = Tool.external("send_mail", "send"), Origin(run="run1")
    ids = [gate.propose(tool, {"to": f"private-{n}"}, owner=ana, origin=origin).id for n in range(3)]
    for id in ids[1:]:
        gate.approve(id, by=ana)
    gate.claim(ids[2], by=ana, timeout=60)
    gate.report(ids[2], by=ana, claim=1, state="unknown")

    def attempt(client, routes):
        before = gate.audit(by=ana)
        client.cookies["sayso-csrf"] = "known"
        for route in routes:
            for id in ids:
                form = {"csrf": "known", "decision": "approve", "id": id, "outcome": "retry", "f0": "other"}
                body = {"json": BODIES.get(route.name)} if route.path.startswith("/api") else {"data": form}
                [method] = route.methods
                address = route.path.format(id=id, run="run1") + "?wait=0"
                response = client.request(method, address, **body if method == "POST" else {})
                assert "private-" not in response.text
                yield route, response
        assert gate.audit(by=ana) == before

    return attempt


def test_the_routes_tried_here_are_all_that_there_are(app):
    included = [route for route in app.routes if not hasattr(route, "path")]
    assert len(included) == len(ROUTERS)
    assert {route.path for route in app.routes if route not in included} == {
        "/api/openapi.json", "/health", "/ready", "/static"
    }  # fmt: skip


def test_nobody_gets_nothing(client, attempt):
    for route, response in attempt(client(), ROUTES):
        sent_to_sign_in = response.status_code == 303 and response.headers["location"].startswith("/sign-in?")
        assert response.status_code == 401 or sent_to_sign_in, route.path
    assert client().get("/api/openapi.json").status_code == 401


def test_to_another_user_a_request_does_not_exist(client, attempt):
    for route, response in attempt(client("eve"), ROUTES):
        names_one = "{" in route.path or route.path == "/decide"
        assert response.status_code in ((404,) if names_one else (200, 303)), route.path


def test_the_owners_agent_can_neither_decide_nor_open_the_inbox(client, attempt):
    for_people = [route for route in ROUTES if not (route.path.startswith("/api") and route.name in FOR_AGENTS)]
    for route, response in attempt(client("ana", agent="bot"), for_people):
        assert response.status_code == 403, route.path


def test_another_users_agent_gets_nowhere(client, attempt):
    for route, response in attempt(client("eve", agent="bot"), [route for route in ROUTES if "{" in route.path]):
        assert response.status_code in (403, 404), route.path


def test_an_approvers_agent_does_not_see_what_its_person_may_decide(gate, client):
    request = gate.propose("pay", {"to": "ACME", "cents": 1}, owner=Principal("ana"))
    assert client("bo").get(f"/api/requests/{request.id}").status_code == 200
    assert client("bo", agent="bot").get(f"/api/requests/{request.id}").status_code == 404
    assert client("bo", agent="bot").get("/api/requests").json()["items"] == []


def test_no_get_changes_anything(gate, ana, client):
    request = gate.propose("note", {"text": "a"}, owner=ana, origin=Origin(run="run1"))
    owner, before = client("ana"), gate.audit()
    for route in ROUTES:
        if route.name != "follow":
            owner.get(route.path.format(id=request.id, run="run1"), params={"wait": 0, "decision": "approve"})
    assert gate.audit() == before
