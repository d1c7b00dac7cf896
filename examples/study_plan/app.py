"""A tutor proposes a study plan. Only the learner who owns it can approve, and it is saved exactly once.

The plans live in the ledger's own SQLite file, so that a plan and its receipt are one commit.
"""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from sayso import Agent, Gate, ToolContext
from sayso.settings import Limits
from sayso.testing import ScriptedModel, call

Topic = Literal["fractions", "geometry", "probability"]

gate = Gate(policy=Path(__file__).with_name("policy.toml"), limits=Limits(max_pending=20))


@gate.tool(effect="write", transactional=True)
def save_plan(ctx: ToolContext, topic: Topic, minutes: Annotated[int, Field(ge=5, le=60)]) -> int:
    """Add a session to the learner's study plan, and return its number."""
    ctx.transaction.execute("CREATE TABLE IF NOT EXISTS plans (learner TEXT, topic TEXT, minutes INTEGER)")
    return ctx.transaction.execute("INSERT INTO plans VALUES (?, ?, ?)", (ctx.owner.name, topic, minutes)).lastrowid


script = ScriptedModel(
    call("save_plan", topic="fractions", minutes=20),
    lambda messages: f"Not saved. {messages[-1].text}" if messages[-1].is_error else "Your plan is saved.",
)
agent = Agent(os.environ.get("SAYSO_MODEL") or script, gate, name="tutor", instructions="You plan study sessions.")
