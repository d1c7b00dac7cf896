"""The deployment guide's nginx block, in a real nginx, with TLS, in front of a real `sayso serve`."""

import json
import os
import re
import shutil
import socket
import ssl
import subprocess
from types import SimpleNamespace

import httpx2
import pytest
from playwright.sync_api import expect

from tests.needs import ROOT, require
from tests.postgres import free_port
from tests.waits import eventually

AROUND_THE_BLOCK = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path spool; proxy_temp_path spool; fastcgi_temp_path spool;
    scgi_temp_path spool; uwsgi_temp_path spool;
    server {
        listen 127.0.0.1:%d ssl;
        ssl_certificate cert.pem;
        ssl_certificate_key key.pem;
        %s
    }
}
"""
SELF_SIGNED = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
)


@pytest.fixture
def site(start, people, tmp_path):
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    require(nginx and shutil.which("openssl"), "nginx and openssl")
    port = free_port()
    url = f"https://127.0.0.1:{port}"
    server = start("serve", "--url", url)
    block = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)[1]
    block, addresses = re.subn(r"http://127\.0\.0\.1:8765\b", server.url, block)
    assert addresses == 1
    (tmp_path / "nginx.conf").write_text(AROUND_THE_BLOCK % (port, block))
    subprocess.run(SELF_SIGNED.split(), cwd=tmp_path, check=True)

    def listens():
        assert proxy.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            eventually(listens)
            server.ready()
            yield SimpleNamespace(url=url, trust=ssl.create_default_context(cafile=tmp_path / "cert.pem"))
        finally:
            proxy.kill()


def test_signing_in_deciding_and_live_updates_work_through_the_guides_block(site, people, chromium):
    token = {"authorization": f"Bearer {people.token('ana', agent='bot')}"}
    with (
        chromium.new_context(ignore_https_errors=True) as browser,
        httpx2.Client(base_url=f"{site.url}/api", headers=token, verify=site.trust, timeout=60) as agent,
    ):
        page = browser.new_page()
        page.goto(f"{site.url}/sign-in?code={people.link('ana')}")
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text("Nothing waits for you")).to_be_visible()
        assert {cookie["secure"] for cookie in browser.cookies()} == {True}

        id = agent.post("/requests", json={"tool": "send_mail", "arguments": {"to": "bo"}}).json()["id"]
        card = page.locator(f"#r{id}")
        with agent.stream("GET", f"/requests/{id}/events") as stream:
            states = (json.loads(line[5:])["state"] for line in stream.iter_lines() if line.startswith("data:"))
            assert next(states) == "pending"  # so nginx does not hold events back
            expect(card).to_be_visible()
            expect(page.locator("[aria-busy]")).to_have_count(0)
            card.get_by_role("button", name="Approve").click()
            assert next(states) == "approved"

        assert agent.post(f"/requests/{id}/claim").status_code == 200
        expect(card).to_contain_text("running")
        report = {"claim": 1, "state": "succeeded", "result": "x" * 2**21}  # twice nginx's own limit
        assert agent.post(f"/requests/{id}/report", json=report).status_code == 200
        expect(card).to_contain_text("succeeded")
