"""Hooks for Claude Code, Codex and Gemini CLI. The host executes; sayso gives it single-use permissions."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sayso.gate import Gate, Tool
    from sayso.records import Request

__all__ = ["tool_of"]


def tool_of(gate: "Gate", request: "Request") -> "Tool | None":
    """The tool with which another process can edit a hook's request. None if no hook made the request."""
    from sayso.adapters.hooks.tools import HostCall

    call = HostCall.of(request)
    return call.tool(gate) if call else None
