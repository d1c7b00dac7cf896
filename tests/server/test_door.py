import pytest
from starlette.testclient import TestClient

from sayso.gate import Gate
from sayso.server import create_app
from sayso.settings import Limits


@pytest.fixture
def waiting(gate, ana):
    request = gate.propose("note", {"text": "a"}, owner=ana)
    yield request
    assert gate.get(request.id, by=ana).state == "pending"


@pytest.mark.parametrize("csrf", [{}, {"csrf": ""}, {"csrf": "another"}, {"csrf": "é"}])
def test_a_form_without_its_csrf_field_changes_nothing(visitor, waiting, csrf):
    response = visitor("ana").post(f"/requests/{waiting.id}/decide", data={"decision": "approve", **csrf})
    assert response.status_code == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.invalid"},
        {"origin": "http://127.0.0.1:3000"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_a_post_from_another_origin_changes_nothing(visitor, waiting, headers):
    browser = visitor("ana")
    browser.headers.update(headers)
    assert browser.submit(f"/requests/{waiting.id}/decide", decision="approve").status_code == 403
    assert browser.post(f"/api/requests/{waiting.id}/approve").status_code == 403


@pytest.mark.parametrize("host", ["other.invalid", "127.0.0.1.other.invalid", "[", ""])
def test_an_unknown_host_is_refused_except_by_the_probes(client, host):
    owner = client("ana")
    statuses = [owner.get(path, headers={"host": host}).status_code for path in ("/", "/api/me", "/health", "/ready")]
    assert statuses == [421, 421, 200, 200]


@pytest.mark.parametrize("path", ["/", "/sign-in", "/missing", "/api/me", "/static/inbox.js"])
def test_every_response_has_the_strict_policy(client, path):
    headers = client("ana").get(path).headers
    policy = headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert headers["cache-control"] in ("no-store", "no-cache")


def test_a_large_body_is_refused_whether_or_not_it_states_its_length(ana):
    gate = Gate(limits=Limits(max_argument_bytes=1000))
    owner = TestClient(create_app(gate, identify=lambda http: ana), "http://127.0.0.1")
    for content in (b" " * 100_000, iter([b" " * 1000] * 100)):
        response = owner.post("/api/requests", content=content, headers={"content-type": "application/json"})
        assert (response.status_code, response.headers["content-type"]) == (413, "application/problem+json")
    response = owner.post("/api/requests", json={"tool": "t", "arguments": {"a": "x" * 2000}})
    assert "SAYSO_MAX_ARGUMENT_BYTES" in response.json()["detail"]


def test_a_stranger_may_send_only_a_small_body(visitor):
    assert visitor().submit("/sign-in", code="x" * 100_000).status_code == 413


def test_a_server_without_its_ledger_is_alive_but_not_ready(tmp_path):
    (tmp_path / "ledger.db").write_text("This is no database. " * 100)
    nobody = TestClient(create_app(Gate(tmp_path / "ledger.db")), "http://127.0.0.1")
    assert nobody.get("/health").status_code == 200
    response = nobody.get("/ready")
    assert response.status_code == 503
    assert "ledger.db" not in response.text
