"""The Model Context Protocol: a proxy in front of any server, and servers for sayso's own agent."""

from sayso.adapters.mcp.configured import configured_servers

__all__ = ["configured_servers"]
