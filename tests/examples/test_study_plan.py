import subprocess
import sys

import pytest

from examples.study_plan.app import agent, gate
from sayso import Principal, Unavailable
from sayso.records.errors import Expired, InvalidInput, LimitExceeded
from sayso.testing import isolated
from tests.needs import ROOT


@pytest.fixture(autouse=True)
def clock():
    with isolated(gate) as clock:
        yield clock


def propose(owner, topic="geometry", minutes=30):
    return gate.propose("save_plan", {"topic": topic, "minutes": minutes}, owner=owner)


def test_the_walk_through_saves_one_plan():
    shown = subprocess.check_output([sys.executable, "-m", "examples.study_plan"], cwd=ROOT, text=True)
    assert shown.endswith("Your plan is saved.\nSaving again gives the same plan: number 1\n")


def test_only_the_learner_approves_and_saving_again_gives_the_same_receipt(ana):
    request = propose(ana)
    with pytest.raises(Unavailable):
        gate.approve(request.id, by=Principal("bo", roles={"staff"}))
    gate.approve(request.id, by=ana)
    assert gate.execute(request.id, by=ana) == gate.execute(request.id, by=ana)
    assert gate.ledger.db.read("SELECT * FROM plans") == [("ana", "geometry", 30)]


async def test_a_proposal_lasts_five_minutes(clock, ana):
    run = await agent.start("Plan my week", owner=ana)
    clock.advance(300)
    with pytest.raises(Expired):
        gate.approve(run.pending[0].id, by=ana)
    assert (await agent.resume(run.id, by=ana)).answer.startswith("Not saved.")


@pytest.mark.parametrize("plan", [{"topic": "alchemy"}, {"minutes": 4}, {"minutes": 61}])
def test_a_plan_keeps_to_the_topics_and_lengths(ana, plan):
    with pytest.raises(InvalidInput, match=next(iter(plan))):
        propose(ana, **plan)


def test_a_learner_has_at_most_twenty_open_proposals(ana):
    for minutes in range(5, 25):
        propose(ana, minutes=minutes)
    with pytest.raises(LimitExceeded):
        propose(ana, minutes=25)
    assert propose(Principal("bo")).state == "pending"
