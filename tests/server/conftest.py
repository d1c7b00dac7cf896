import asyncio
import shutil
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace
from typing import Literal

import pytest
from starlette.testclient import TestClient

from sayso import Principal
from sayso.gate import Gate
from sayso.ledger.people import People
from sayso.server import create_app, hosting
from sayso.testing import isolated
from tests.needs import require
from tests.server.processes import Process

POLICY = """
[effects]
"send_*" = "send"
"look_*" = "read"

[[rule]]
name = "two sign"
tool = ["pay", "wire"]
verdict = "ask"
approvers = ["finance"]
quorum = 2

[[rule]]
tool = "drop_*"
verdict = "deny"
"""
ROLES = {"ana": {"staff"}, "bo": {"finance"}, "cy": {"finance"}, "eve": {"staff"}}


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    return tmp_path / "policy.toml"


@pytest.fixture
def gate(policy):
    """On the test's own default ledger, which the processes that it starts share."""
    gate = Gate(policy=policy)

    @gate.tool(effect="irreversible")
    def pay(to: str, cents: int) -> str:
        return f"paid {cents} to {to}"

    @gate.tool(effect="write")
    def note(text: str, level: Literal["low", "high"] = "low", pinned: bool = False, days: int | None = None) -> str:
        return "noted"

    @gate.tool(effect="irreversible")
    def erase(name: str) -> None:
        raise TimeoutError("no reply")

    yield gate
    gate.close()


@pytest.fixture
def clock(gate):
    with isolated(gate) as clock:
        yield clock


@pytest.fixture
def people(gate):
    people = People(gate.ledger.db)
    for name, roles in ROLES.items():
        people.add(Principal(name, roles))
    return people


@pytest.fixture
def app(gate):
    return create_app(gate)


@pytest.fixture
def client(app, people):
    """client() is nobody, client("ana") has ana's token, and client("ana", agent="bot") her agent's."""

    def client(name=None, agent=None):
        headers = {"authorization": f"Bearer {people.token(name, agent=agent)}"} if name else {}
        return TestClient(app, "http://127.0.0.1", headers=headers, follow_redirects=False)

    return client


class Visitor(TestClient):
    def submit(self, path, **fields):
        """As a page's form would, with its CSRF field."""
        return self.post(path, data={"csrf": self.cookies["sayso-csrf"], **fields})


@pytest.fixture
def visitor(app, people):
    """A browser without a script, signed in as `name`."""

    def visitor(name=None):
        browser = Visitor(app, "http://127.0.0.1")
        browser.get("/sign-in")
        if name:
            assert browser.submit("/sign-in", code=people.link(name)).url.path == "/"
        return browser

    return visitor


@pytest.fixture
def start():
    with ExitStack() as processes:
        yield lambda *words, **environment: processes.enter_context(Process(*words, **environment))


@pytest.fixture
def server(app):
    """The application on a real socket, without the wait for a process of its own."""
    stop = asyncio.Event()
    with hosting.listen("127.0.0.1", 0) as listener, closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_until_complete, args=(hosting.serve(app, listener, stop),))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        yield SimpleNamespace(url=url)
        loop.call_soon_threadsafe(stop.set)
        thread.join()


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium")
    require(program, "Chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def open_inbox(chromium, people):
    """The inbox, signed in, in its own browser. A script error or a breach of the page's policy fails the test."""
    contexts, faults = [], []

    def open_inbox(server, name, **device):
        contexts.append(chromium.new_context(base_url=server.url, **device))
        contexts[-1].clock.install()  # it keeps time, and a test can put it forward
        session = people.sign_in(people.link(name))
        contexts[-1].add_cookies([{"name": "sayso-session", "value": session, "url": server.url}])
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
        page.goto("/")
        return page

    yield open_inbox
    for context in contexts:
        context.close()
    assert not faults
