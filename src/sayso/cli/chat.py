"""`sayso`: the chat."""

import asyncio
from importlib import import_module
from pathlib import Path

from sayso import settings, terminal
from sayso.agent import models
from sayso.cli.common import As, Db, Model, Roles, open_gate, principal
from sayso.records import Principal
from sayso.records.errors import SetupError
from sayso.terminal.chat import Chat


def chat(model: Model = None, db: Db = None, as_: As = None, roles: Roles = None) -> None:
    """Chat with the coding agent in this folder."""
    if not terminal.interactive():
        raise SetupError("The chat needs a terminal. Use `sayso run TASK`, or see `sayso --help`.")
    try:
        loaded = models.load(model)
    except SetupError as error:
        raise SetupError(f"{error} `sayso demo` needs no model.") from None
    asyncio.run(_chat(loaded, settings.workspace(), db, principal(as_, roles)))


async def _chat(model: models.Model, root: Path, db: str | None, by: Principal) -> None:
    with open_gate(db, workspace=root) as gate:
        async with Chat(gate, by, f"{model.name} in {root}") as talk:
            # The prompt is up, so the agent and its tools load while the person types.
            coding = await asyncio.to_thread(import_module, "sayso.cli.coding")
            async with coding.coding_agent(gate, root, model) as coder:
                await talk.run(coder)
