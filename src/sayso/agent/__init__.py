"""Runs: the loop, plans, teams, memory and the worker."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sayso.agent.agent import Agent
    from sayso.agent.events import Screen
    from sayso.records.runs import Run

__all__ = ["Agent", "Run", "Screen"]

_HOMES = {"Agent": "agent.agent", "Run": "records.runs", "Screen": "agent.events"}


def __getattr__(name: str) -> Any:
    """Load on first use: a hook needs only the wording, and must start quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'sayso.agent' has no attribute {name!r}")
    return getattr(import_module(f"sayso.{_HOMES[name]}"), name)
