"""Keep a person in charge of an AI agent's risky actions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sayso.agent import Agent
    from sayso.gate import ToolContext
    from sayso.interactive import Gate
    from sayso.records import Preview, Principal, Reconciled
    from sayso.records.errors import ApprovalPending, Conflict, SaysoError, Stopped, ToolFailed, Unavailable

__all__ = [
    "Agent",
    "ApprovalPending",
    "Conflict",
    "Gate",
    "Preview",
    "Principal",
    "Reconciled",
    "SaysoError",
    "Stopped",
    "ToolContext",
    "ToolFailed",
    "Unavailable",
]

_ROOMS = {"Agent": "agent", "Gate": "interactive", "ToolContext": "gate"}


def __getattr__(name: str) -> Any:
    """Load each public name on first use, so that a command pays only for the rooms it enters."""
    if name not in __all__:
        raise AttributeError(f"module 'sayso' has no attribute {name!r}")
    return getattr(import_module(f"sayso.{_ROOMS.get(name, 'records')}"), name)
