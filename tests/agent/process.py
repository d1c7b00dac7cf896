"""Starts a run in a process that is killed on the way: python -m tests.agent.process FOLDER DATABASE STORY."""

import asyncio
import os
import signal
import sys

from sayso import Principal
from sayso.testing import call
from tests.agent.world import Person, World, echo, pay, plan

STORIES = {
    "in a tool": {"lead": ([pay("A"), pay("B"), pay("crash")], echo), "answers": ["approve"] * 3},
    "at a box": {"lead": (pay(), echo), "answers": ["kill"]},
    "before the gate": {"lead": (pay(), echo), "answers": []},
    "in a team": {
        "lead": (plan("a", "b a"), echo),
        "parts": {"a": (pay("A"), echo), "b": (call("restart"), pay("B"), echo), "reviewer": ("Fine",)},
        "answers": ["approve", "kill"],
    },
}


def agent_of(world, story):
    return world.agent(*STORIES[story]["lead"], parts=STORIES[story].get("parts"))


def kill(*_):
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    folder, database, story = sys.argv[1:]
    agent, ana = agent_of(World(folder, database), story), Principal("ana")
    if story == "before the gate":
        agent.gate.guard("call")(kill)
    person = Person(agent.gate, ana, *(kill if answer == "kill" else answer for answer in STORIES[story]["answers"]))
    asyncio.run(agent.start("Go", owner=ana, mode="team" if "team" in story else "react", screen=person))
