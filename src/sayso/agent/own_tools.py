"""The tools that agents add to their gate, which all the agents of that gate share."""

from collections.abc import Callable

from sayso.gate import Gate, Tool
from sayso.records.errors import SetupError


class OwnTool(Tool):
    """Not the application's, so no model is offered it merely because the gate has it."""


def install(gate: Gate, name: str, make: Callable[[], Tool]) -> None:
    if name not in gate.tools:
        gate.add(make())
    elif not isinstance(gate.tools[name], OwnTool):
        raise SetupError(f"An agent needs the name {name} for a tool of its own. Give yours another.")
