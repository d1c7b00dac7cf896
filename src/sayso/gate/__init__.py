"""The only place where a tool runs.

`Gate` is built up one concern to a file, in the order that a call meets them: core, judging, proposals, decisions,
claims, execution, outcomes, oversight.
"""

from sayso.gate.context import ToolContext
from sayso.gate.gate import Gate
from sayso.gate.tools import Tool

__all__ = ["Gate", "Tool", "ToolContext"]
