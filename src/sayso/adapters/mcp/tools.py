"""A server's tool as the gate sees it: its name, its effect, and what its answers prove."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import mcp_types
from jsonschema import SchemaError
from jsonschema.validators import validator_for

from sayso import settings
from sayso.adapters.paths import SensitivePaths
from sayso.gate import Gate
from sayso.policy import Policy
from sayso.records import Access, Effect
from sayso.records.errors import ToolFailed

# The errors with which a server turns a request away before any tool starts.
_TURNED_AWAY = {
    mcp_types.INVALID_REQUEST,
    mcp_types.METHOD_NOT_FOUND,
    mcp_types.INVALID_PARAMS,
    mcp_types.HEADER_MISMATCH,
    mcp_types.MISSING_REQUIRED_CLIENT_CAPABILITY,
    mcp_types.UNSUPPORTED_PROTOCOL_VERSION,
    mcp_types.URL_ELICITATION_REQUIRED,
}


class ServerError(Exception):
    """A tool reported an error, which does not say how far it got."""


def gated_name(server: str, tool: str) -> str:
    """As Claude Code and Codex spell it. The prefix keeps a rule for our `write_file` from covering a server's."""
    return f"mcp__{server}__{tool}"


def effect_of(policy: Policy, server: str, listing: dict[str, Any]) -> Effect:
    """What the policy says of a listed tool, else what a trusted server does, with the protocol's defaults."""
    if stated := policy.effect_of(gated_name(server, listing["name"])):
        return stated
    hints = listing.get("annotations")
    if not isinstance(hints, dict) or not policy.trusts(server):
        return Effect.UNCLASSIFIED
    if hints.get("readOnlyHint") is True:
        return Effect.READ
    if hints.get("destructiveHint") is not False:
        return Effect.IRREVERSIBLE
    return Effect.WRITE if hints.get("openWorldHint") is False else Effect.SEND


def sensitive_paths(gate: Gate, effect: Effect) -> Callable[..., Access | None]:
    """The `access` hook for a tool of a server on this machine."""
    return SensitivePaths(gate, effect, str(settings.workspace()), str(Path.cwd())).access


def usable_schema(listing: dict[str, Any]) -> dict[str, Any]:
    """The tool's input schema. One that Python cannot apply, as with a JavaScript pattern, is left to its server."""
    schema: dict[str, Any] = listing.get("inputSchema") or {"type": "object"}
    try:
        validator_for(schema).check_schema(schema)
    except SchemaError:
        return {"type": "object"}
    return schema


def protocol_error(error: mcp_types.ErrorData) -> Exception:
    return (ToolFailed if error.code in _TURNED_AWAY else ServerError)(error.message)


def text_of(result: dict[str, Any]) -> str:
    """The text of a tool's result, with a mention of each part that has none."""
    parts = (part.get("resource", part) for part in result.get("content", ()))
    return "\n".join(part.get("text") or f"[{part.get('uri') or part.get('type')}]" for part in parts)
