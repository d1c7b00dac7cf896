"""Runs a command where it can change nothing, or only a throwaway overlay. Needs Linux and bubblewrap."""

from sayso.workspace.sandbox.bounds import Bounds
from sayso.workspace.sandbox.launch import Outcome
from sayso.workspace.sandbox.sandbox import Sandbox

__all__ = ["Bounds", "Outcome", "Sandbox"]
