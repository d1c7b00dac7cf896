"""`sayso serve`, `worker`, `user` and `token`, as real processes."""

import json
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx2
import pexpect
import pytest

from sayso import Principal, settings
from sayso.cli import main
from sayso.gate import Gate, Tool
from sayso.ledger.people import People
from tests.server.payments import AGENT, GATE, Payments, SlowProvider
from tests.server.receiver import SECRET, Receiver
from tests.waits import eventually

SIGNERS = [Principal(name, {"finance"}) for name in ("bo", "cy")]


@pytest.fixture
def provider():
    with SlowProvider() as provider:
        yield provider
        provider.replying.set()


def test_the_first_start_prints_a_link_and_the_log_holds_no_secret_or_argument(start, gate):
    with Receiver() as receiver:
        server = start("serve", SAYSO_WEBHOOK_URL=receiver.url, SAYSO_WEBHOOK_SECRET=SECRET).ready()
        link, code = re.search(r"http\S+code=(\S+)", server.output).group(0, 1)
        browser = httpx2.Client(base_url=server.url, timeout=60)
        browser.get(link)
        browser.post("/sign-in", data={"code": code, "csrf": browser.cookies["sayso-csrf"]})
        assert browser.get("/api/me").json()["name"] == settings.local_user().name
        id = browser.post("/api/requests", json={"tool": "t", "arguments": {"to": "private"}}).json()["id"]
        browser.post("/api/requests", json={"tool": ["private"]})
        [(_, notice)] = eventually(lambda: receiver.posts)
        assert json.loads(notice)["data"]["url"] == f"{server.url}/requests/{id}"

    with browser.stream("GET", f"/api/requests/{id}/events") as waiting:
        assert server.stop() == 0
        assert "pending" in waiting.read().decode()  # it was ended in good order, and not cut off
    assert ("POST", "/api/requests", 422) in [(e.get("method"), e.get("route"), e.get("status")) for e in server.events]
    assert "private" not in server.log and code not in server.log
    assert "code=" not in server.start().ready().output


def test_an_overdue_request_expires_with_nobody_looking(start, gate, ana):
    start("serve").ready()
    hasty = Gate(limits=settings.Limits(deadline_seconds=0.1))
    hasty.propose(Tool.external("send_mail"), {}, owner=ana)
    assert eventually(lambda: gate.audit(kind="expired"))


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_sigterm_lets_the_call_in_hand_finish(command, start, gate, ana, provider):
    process = start(command, "--app", AGENT, PAYMENTS_URL=provider.url)
    [run] = Payments(settings.database()).start(ana)
    provider.replying.clear()
    for signer in SIGNERS:
        gate.approve(run.pending[0].id, by=signer)
    eventually(lambda: provider.payments)
    process.child.send_signal(signal.SIGTERM)
    eventually(lambda: "stopping" in process.log)
    with pytest.raises(subprocess.TimeoutExpired):
        process.child.wait(0.3)
    provider.replying.set()
    assert process.child.wait(60) == 0
    assert gate.get(run.pending[0].id, by=ana).receipt.result == "PAY-1"


def test_a_terminal_at_its_box_takes_a_decision_made_in_the_inbox(gate, people, visitor):
    program = """if True:
        from sayso import Gate
        gate = Gate()
        @gate.tool(effect="send")
        def greet(name: str): return f"Hello, {name}!"
        print(greet("Bo"))
    """
    people.add(me := settings.local_user())
    with closing(pexpect.spawn(sys.executable, ["-c", program], timeout=60, encoding="utf-8")) as terminal:
        terminal.expect_exact("Approval needed")
        visitor(me.name).submit(f"/requests/{gate.pending(by=me)[0].id}/decide", decision="approve")
        terminal.expect_exact("Hello, Bo!")


def test_a_workspaces_command_is_edited_with_its_own_tools_and_policy(start, gate, people, tmp_path):
    server = start("serve")
    people.add(me := settings.local_user())
    (tmp_path / "sayso.toml").write_text('[[rule]]\ncommand = "mkdir"\nverdict = "deny"\n')
    paused = subprocess.run([sys.executable, "-m", "sayso", "exec", "--", "touch a"], cwd=tmp_path, input=b"")
    assert paused.returncode == 3
    headers = {"authorization": f"Bearer {people.token(me.name)}", "cookie": "sayso-csrf=a"}
    address = f"{server.ready().url}/requests/{gate.pending(by=me)[0].id}/edit"
    statuses = [
        httpx2.post(address, data={"csrf": "a", "f0": command}, headers=headers, timeout=60).status_code
        for command in ("mkdir b", "touch b")
    ]
    [new] = gate.pending(by=me)
    assert (statuses, new.review.command, new.review.preview.rehearsing) == ([422, 303], "touch b", False)
    assert not (tmp_path / "b").exists()

    tmp_path.rename(f"{tmp_path}-moved")
    response = httpx2.get(f"{server.url}/requests/{new.id}/edit", headers=headers, timeout=60)
    assert (response.status_code, "is not on the server" in response.text) == (422, True)


def test_behind_a_proxy_it_lives_at_its_public_url(start, people):
    server = start("serve", "--url", "https://sayso.test/inbox").ready()
    proxied = {"host": "sayso.test", "origin": "https://sayso.test", "cookie": "__Host-sayso-csrf=a"}
    response = httpx2.post(f"{server.url}/sign-in", data={"csrf": "a", "code": people.link("ana")}, headers=proxied)
    assert response.headers["location"] == "/inbox/"
    assert re.match("__Host-sayso-session=.*Secure", response.headers["set-cookie"])
    assert httpx2.get(f"{server.url}/static/inbox.css", headers=proxied).status_code == 200
    assert "code=" not in server.output


def test_killing_any_of_two_servers_and_two_workers_loses_and_repeats_nothing(start, postgres_url, provider):
    shared = {"SAYSO_DB": postgres_url, "PAYMENTS_URL": provider.url, "SAYSO_LEASE_SECONDS": "2"}
    servers = [start("serve", "--app", GATE, **shared) for _ in range(2)]
    workers = [start("worker", "--app", AGENT, **shared) for _ in range(2)]
    gate, payments = Gate(postgres_url), Payments(postgres_url)
    people = People(gate.ledger.db)
    for signer in SIGNERS:
        people.add(signer)
    tokens = [people.token(signer.name) for signer in SIGNERS]
    http = httpx2.Client(timeout=60)

    def post(token, path, first=0, **body):
        """As a load balancer would: at one server, and at the other if that one does not answer."""
        for server in (servers[first], servers[1 - first]):
            with suppress(httpx2.TransportError):
                return http.post(f"{server.url}/api{path}", json=body, headers={"authorization": f"Bearer {token}"})
        raise AssertionError("neither server answers")

    def all_done(runs):
        for request in gate.pending(by=SIGNERS[0], state="unknown"):
            if provider.find(request.id) or time.monotonic() > killed + 10:  # else a live worker may just be slow
                post(tokens[0], f"/requests/{request.id}/reconcile")
        settled = all(gate.get(run.pending[0].id, by=run.owner).state.settled for run in runs)  # the cheaper question
        return settled and all(run.state == "done" for run in payments.now(*runs))

    expected = []
    for victim in (servers[0], workers[0], servers[1], workers[1]):
        runs = payments.start(*(Principal(f"clerk {len(expected) + n}") for n in range(20)))
        ids = [run.pending[0].id for run in runs]
        for process in servers + workers:
            process.ready()
        provider.replying.clear()
        with ThreadPoolExecutor(4) as threads:
            replies = [
                threads.submit(post, token, f"/requests/{id}/approve", first)
                for id in ids
                for first, token in enumerate(tokens)
            ]
            # A worker takes 16 at once, so with all 20 in hand both are inside a call. A server dies amid approvals.
            paid = len(expected) + (20 if victim in workers else 3)
            eventually(lambda paid=paid: len(provider.payments) >= paid)
            victim.kill()
            killed = time.monotonic()
        provider.replying.set()
        assert {reply.result().status_code for reply in replies} == {200}
        expected += ids
        eventually(lambda runs=runs: all_done(runs))
        assert sorted(payment["key"] for payment in provider.payments) == sorted(expected)
        assert all("PAY-" in run.answer for run in payments.now(*runs))
        if victim in workers:  # it did die inside a call
            assert {event.request for event in gate.audit(kind="unknown")} & set(ids)
        if victim is not workers[1]:
            victim.start()
    gate.close()


def test_users_and_tokens_are_added_listed_and_revoked(capsys, gate):
    def sayso(*words, code=0):
        assert main(list(words)) == code
        return capsys.readouterr().out.strip()

    people = People(gate.ledger.db)
    link = sayso("user", "add", "bo", "--role", "finance", "--url", "https://sayso.test/")
    assert people.sign_in(link.removeprefix("https://sayso.test/sign-in?code="))
    assert json.loads(sayso("user", "list", "--json")) == [{"name": "bo", "roles": ["finance"]}]
    token = people.find(secret := sayso("token", "add", "bo", "--agent", "bot", "--days", "1"))
    assert (token.agent, round(token.expires - token.created)) == ("bot", 86400)
    assert re.search(f"{token.id} +bo +token of agent bot", listing := sayso("token", "list"))
    assert secret[-20:] not in listing
    sayso("token", "revoke", token.id)
    assert people.find(secret) is None
    sayso("user", "revoke", "bo")
    assert (sayso("user", "list"), sayso("token", "list")) == ("No users.", "No tokens.")
    for words in (["user", "link", "bo"], ["token", "add", "bo"], ["token", "revoke", token.id]):
        sayso(*words, code=1)
    assert [event.kind for event in gate.audit()] == ["user added", "token issued", "token revoked", "user revoked"]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["serve", "--host", "0.0.0.0"], "--url"),
        (["serve", "--port", "0", "--url", "sayso.test"], "https://"),
        (["worker", "--app", GATE], "not an Agent"),
    ],
)
def test_a_wrong_start_says_what_to_change(words, advice, capsys):
    assert main(words) in (1, 2)
    assert advice in capsys.readouterr().err


def test_a_port_that_is_taken_is_named(provider, capsys):
    assert main(["serve", "--port", str(provider.server_port)]) == 1
    assert f"port {provider.server_port}: Address already in use" in capsys.readouterr().err


def test_without_the_extra_serve_says_what_to_install():
    program = "import sys; sys.modules['fastapi'] = None; from sayso.cli import main; sys.exit(main(['serve']))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, "pip install '.[server]'" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
