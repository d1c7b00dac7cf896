import subprocess
import sys

import pytest

from examples.payments.app import agent, gate
from examples.payments.provider import Provider
from sayso import Principal
from sayso.testing import isolated
from tests.needs import ROOT


@pytest.fixture
def provider(monkeypatch, database):
    with Provider(deduplicate=False) as provider, isolated(gate, database):
        monkeypatch.setenv("PAYMENTS_URL", provider.url)
        yield provider


def test_the_walk_through_loses_a_reply_and_pays_once():
    shown = subprocess.check_output([sys.executable, "-m", "examples.payments"], cwd=ROOT, text=True)
    assert "its outcome is unknown" in shown
    assert shown.endswith("PAY-1\nPayments at the provider: 1\n")


async def test_a_small_invoice_is_paid_unasked(provider, ana):
    run = await agent.start("Pay invoice 16", owner=ana)
    assert (run.state, [payment["cents"] for payment in provider.payments]) == ("done", [450])


async def test_a_rejected_invoice_is_not_paid(provider, ana):
    run = await agent.start("Pay invoice 17", owner=ana)
    gate.reject(run.pending[0].id, by=Principal("bo", roles={"finance"}), reason="We never got the anvil.")
    run = await agent.resume(run.id, by=ana)
    assert "We never got the anvil." in run.answer
    assert provider.payments == []


async def test_a_lost_reply_is_not_paid_again_however_often_the_run_resumes(provider, ana):
    provider.replies_to_lose = 1
    run = await agent.start("Pay invoice 16", owner=ana)
    assert (run.state, run.pending[0].state) == ("paused", "unknown")
    for _ in range(3):
        run = await agent.resume(run.id, by=ana)
    assert (run.answer, len(provider.payments)) == ("The payment's result: PAY-1", 1)
