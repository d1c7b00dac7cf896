"""What the adapters of agent frameworks share: their tools, the passage of a call, and the run."""

from sayso.adapters.frameworks.runs import Wrapped, WrappedRun
from sayso.adapters.frameworks.tools import tool_context

__all__ = ["Wrapped", "WrappedRun", "tool_context"]
