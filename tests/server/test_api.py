import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from shutil import which

import httpx2
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings, strategies
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from sayso.gate import Tool
from sayso.records import Origin
from sayso.server import documents
from tests.needs import ROOT, require

MAIL = {"tool": "send_mail", "arguments": {"to": "bo@example.com"}}


@pytest.fixture
def bot(client):
    return client("ana", agent="bot")


@pytest.fixture
def approved(bot, client):
    address = f"/api/requests/{bot.post('/api/requests', json=MAIL).json()['id']}"
    assert client("ana").post(f"{address}/approve").json()["state"] == "approved"
    return address


def test_the_effect_is_the_policys_and_the_owner_the_tokens(bot):
    made = {name: bot.post("/api/requests", json={"tool": name}).json() for name in ("send_a", "look_a", "drop_a", "x")}
    assert [(one["effect"], one["state"]) for one in made.values()] == [
        ("send", "pending"), ("read", "approved"), ("none", "denied"), ("none", "pending")
    ]  # fmt: skip
    assert (made["x"]["owner"], made["x"]["agents"]) == ("ana", ["bot"])
    assert made["x"].keys() == documents.Request.model_fields.keys()
    for extra in ({"effect": "read"}, {"owner": "bo"}, {"approved": True}):
        assert bot.post("/api/requests", json=MAIL | extra).status_code == 422


def test_the_decider_is_whoever_authenticated(bot, client):
    address = f"/api/requests/{bot.post('/api/requests', json={'tool': 'wire'}).json()['id']}"
    assert client("ana").post(f"{address}/approve", json={"by": "bo"}).status_code == 403
    assert client("bo").post(f"{address}/approve", json={"by": "cy"}).json()["approved_by"] == ["bo"]
    assert client("bo").post(f"{address}/approve").json()["state"] == "pending"
    assert client("cy").post(f"{address}/approve").json()["state"] == "approved"


def test_a_key_finds_its_request_again_even_after_an_edit(bot, client):
    def propose(body):
        return bot.post("/api/requests", json=body, headers={"idempotency-key": "k"})

    first = propose(MAIL).json()
    assert propose(MAIL).json() == first
    assert propose(MAIL | {"arguments": {}}).json()["code"] == "conflict"
    edited = client("ana").post(f"/api/requests/{first['id']}/edit", json={"arguments": {"to": "cy"}}).json()
    assert (edited["replaces"], edited["arguments"]) == (first["id"], {"to": "cy"})
    assert propose(MAIL).json() == edited


def test_of_many_claims_one_wins_and_its_report_is_the_receipt(bot, approved):
    with ThreadPoolExecutor(8) as threads:
        claims = list(threads.map(lambda _: bot.post(f"{approved}/claim"), range(8)))
    assert sorted(claim.status_code for claim in claims) == [200] + [409] * 7
    report = {"claim": 1, "state": "succeeded", "result": {"sent": 1}}
    assert bot.post(f"{approved}/report", json=report).json() == bot.get(approved).json()["receipt"]
    assert bot.post(f"{approved}/claim").json()["request"]["receipt"]["result"] == {"sent": 1}


def test_a_claim_lasts_its_timeout_and_then_only_a_person_settles_it(clock, bot, client, approved):
    bot.post(f"{approved}/claim", json={"timeout": 5})
    clock.advance(4)
    assert bot.get(approved).json()["state"] == "running"
    clock.advance(1)
    assert len(bot.get("/api/requests?state=unknown").json()["items"]) == 1
    assert bot.post(f"{approved}/claim").json()["code"] == "outcome_unknown"
    assert client("ana").post(f"{approved}/reconcile", json={"outcome": "retry"}).json()["state"] == "approved"
    assert bot.post(f"{approved}/claim").json()["claims"] == 2


@pytest.mark.parametrize("origin", [Origin(), Origin(("other",)), Origin(("bot",), run="run1")])
def test_to_an_agent_only_what_it_proposed_exists(gate, ana, bot, origin):
    others = gate.propose(Tool.external("send_mail", "send"), {"to": "private"}, owner=ana, key="k", origin=origin)
    own, address = bot.post("/api/requests", json=MAIL).json(), f"/api/requests/{others.id}"
    assert bot.get("/api/requests").json()["items"] == [own]
    gate.approve(others.id, by=ana)
    refusals = [bot.post(f"{address}/claim"), bot.get(f"{address}?version=9&wait=60")]
    gate.claim(others.id, by=ana, timeout=60)
    refusals.append(bot.post(f"{address}/report", json={"claim": 1, "state": "succeeded"}))
    gate.report(others.id, by=ana, claim=1, state="unknown")
    for key in ({"idempotency-key": "k"}, {}):
        refusals.append(bot.post("/api/requests", json=MAIL | {"arguments": others.arguments}, headers=key))
    assert [response.status_code for response in refusals] == [404, 404, 404, 409, 409]
    assert not [response for response in refusals if "private" in response.text]


def test_a_refusal_is_a_problem_that_says_how_the_request_stands(gate, ana, bot, client, approved):
    gate.halt(by=ana)
    assert bot.post(f"{approved}/claim").status_code == 423
    response = client("ana").post(f"{approved}/reject", json={"reason": "no"})
    assert (response.status_code, response.headers["content-type"]) == (409, "application/problem+json")
    assert (response.json()["code"], response.json()["request"]["approved_by"]) == ("already_decided", ["ana"])


def test_the_applications_tools_are_not_open_to_agents_unless_they_have_no_body(gate, bot):
    gate.add(Tool.from_schema("ship", {"type": "object", "required": ["box"]}, effect="irreversible"))
    assert (
        "runs itself" in bot.post("/api/requests", json={"tool": "note", "arguments": {"text": "a"}}).json()["detail"]
    )
    assert "box" in bot.post("/api/requests", json={"tool": "ship"}).json()["detail"]
    assert bot.post("/api/requests", json={"tool": "ship", "arguments": {"box": 1}}).json()["risk"] == "critical"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ('{"a": 1, "a": 2}', "twice"),
        ('{"a": NaN}', "finite"),
        ('{"a": "\\ud800"}', "surrogate"),
        ('{"a": ' + "[" * 100 + "]" * 100 + "}", "nested"),
        ("[]", "arguments"),
        ("{", "not valid JSON"),
        ('{"amount": [12345678901234567.89]}', "12345678901234567.89 would be rounded"),
        ('{"amount": 1e-400}', "rounded"),
        ('{"amount": 1e-99999999999999999999}', "rounded"),
        ('{"to": "Jos\xe9"}'.encode("latin-1"), "UTF-8"),
    ],
)
def test_bad_json_is_refused_with_its_cause(bot, arguments, cause):
    body = b'{"tool": "send_mail", "arguments": %s}' % (arguments.encode() if type(arguments) is str else arguments)
    response = bot.post("/api/requests", content=body, headers={"content-type": "application/json"})
    assert (response.status_code, cause in response.json()["detail"]) == (422, True)
    assert bot.get("/api/requests?state=any").json()["items"] == []


def test_a_double_is_taken_however_its_sender_prints_it_and_a_result_whatever_it_holds(bot, approved):
    def post(address, body):
        return bot.post(address, content=body, headers={"content-type": "application/json"}).json()

    request = post("/api/requests", '{"tool": "t", "arguments": {"a": [0.1, 0.10000000000000001, 1.50, 1E2]}}')
    assert request["arguments"] == {"a": [0.1, 0.1, 1.5, 100]}
    bot.post(f"{approved}/claim")
    report = '{"claim": 1, "state": "succeeded", "result": 0.1234567890123456789}'
    assert post(f"{approved}/report", report)["state"] == "succeeded"


def test_a_body_that_is_not_labelled_json_is_told_so(bot):
    response = bot.post("/api/requests", content=json.dumps(MAIL), headers={"content-type": "text/plain"})
    assert (response.status_code, "Content-Type: application/json" in response.json()["detail"]) == (415, True)


@pytest.mark.parametrize(("state", "order"), [("pending", [0, 1, 2, 3, 4]), ("any", [4, 3, 2, 1, 0])])
def test_lists_come_in_pages(bot, state, order):
    for n in range(5):
        bot.post("/api/requests", json={"tool": "send_mail", "arguments": {"n": n}})
    pages = [bot.get(f"/api/requests?state={state}&limit=2").json()]
    while pages[-1]["next"]:
        pages.append(bot.get(f"/api/requests?state={state}&limit=2&after={pages[-1]['next']}").json())
    assert [[item["arguments"]["n"] for item in page["items"]] for page in pages] == [order[:2], order[2:4], order[4:]]


def test_a_long_poll_ends_at_the_decision_or_at_its_time(gate, ana, bot):
    id = bot.post("/api/requests", json=MAIL).json()["id"]
    assert bot.get(f"/api/requests/{id}?wait=0.05").json()["state"] == "pending"
    with ThreadPoolExecutor() as threads:
        poll = threads.submit(bot.get, f"/api/requests/{id}?wait=60")
        gate.reject(id, by=ana, reason="no")
        assert poll.result().json()["closed_by"] == "ana"


def test_events_follow_a_request_to_its_end_and_stop_for_a_revoked_token(gate, ana, people, server):
    tokens = [people.token("ana", agent="bot") for _ in range(2)]
    bot, revoked = (httpx2.Client(base_url=server.url, headers={"authorization": f"Bearer {t}"}) for t in tokens)
    id = bot.post("/api/requests", json=MAIL).json()["id"]

    def states(response):
        return (json.loads(line[5:])["state"] for line in response.iter_lines() if line.startswith("data:"))

    address = f"/api/requests/{id}/events"
    with bot.stream("GET", address, timeout=60) as one, revoked.stream("GET", address, timeout=60) as other:
        heard, overheard = states(one), states(other)
        assert (next(heard), next(overheard)) == ("pending", "pending")
        people.revoke_credential(people.find(tokens[1]).id)
        gate.approve(id, by=ana)
        assert (next(heard), list(overheard)) == ("approved", [])
        gate.cancel(id, by=ana)
        assert list(heard) == ["cancelled"]
    assert bot.get(address, headers={"last-event-id": "2"}).status_code == 204


def test_the_curl_flow_of_the_manual_works(server):
    require(which("curl") and which("jq"), "curl and jq")
    flow = "\n".join(re.findall(r"```bash\n(.*?)```", (ROOT / "docs/http-api.md").read_text(), re.DOTALL))
    script = f'PATH="{Path(sys.executable).parent}:$PATH"\n{flow.replace("http://127.0.0.1:8765", server.url)}'
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == re.findall(r"# → (.*)", flow) != []


def test_schemathesis_finds_no_server_error(gate, ana, people, policy, start):
    """Half of the cases get the id of a real request, in the state that their route needs."""
    server = start("serve", "--policy", str(policy)).ready()
    headers = {"authorization": f"Bearer {people.token('ana')}"}
    schema = schemathesis.openapi.from_url(f"{server.url}/api/openapi.json", headers=headers)
    count = iter(range(10**6))

    def request_in(state):
        id = gate.propose(Tool.external("send_mail", "send"), {"n": next(count)}, owner=ana).id
        steps = [
            lambda: gate.approve(id, by=ana),
            lambda: gate.claim(id, by=ana, timeout=60),
            lambda: gate.report(id, by=ana, claim=1, state="unknown"),
        ]
        for step in steps[: ["pending", "approved", "running", "unknown"].index(state)]:
            step()
        return id

    fitting = {"claim": "approved", "report": "running", "reconcile": "unknown", "{id}": "approved"}
    checks = [schemathesis.checks.not_a_server_error, content_type_conformance, response_schema_conformance]
    statuses = set()

    @strategies.composite
    def cases(draw, operation):
        case = draw(strategies.one_of(map(operation.as_strategy, schemathesis.GenerationMode)))
        action = operation.path.rpartition("/")[2]
        would_wait = action == "events" or "version" in (case.query or {})
        return case, "{id}" in case.path and not would_wait and draw(strategies.booleans()) and action

    for result in schema.get_all_operations():

        @settings(max_examples=15, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(cases(result.ok()))
        def fuzz(drawn):
            case, action = drawn
            if action:
                case.path_parameters = {"id": request_in(fitting.get(action, "pending"))}
            statuses.add(case.call_and_validate(headers=headers, checks=checks).status_code)

        fuzz()
    assert {200, 404, 422} <= statuses
