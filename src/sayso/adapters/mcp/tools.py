"""A server's tool as the gate sees it: its name, its effect, and what its answers prove."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mcp_types
from jsonschema import SchemaError
from jsonschema.validators import validator_for

from sayso import settings
from sayso.gate import Gate
from sayso.policy import Policy
from sayso.policy.paths import POLICY_NAME, is_secret, within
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
_PATH_FIELD = re.compile(r"path|file|dir|folder|source|dest|target", re.IGNORECASE)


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
    """An `access` hook that shows the policy those arguments which name a secret file or one of sayso's own.

    Other paths are the server's business: it has roots of its own, and many a `path` is no file at all.
    """
    workspace, cwd = str(settings.workspace()), str(Path.cwd())
    places = (settings.state_dir(), settings.config_dir(), gate.address, *gate.policy.files)
    own = [os.path.realpath(place) for place in places]

    def is_sensitive(path: object) -> bool:
        if not isinstance(path, str) or "\0" in path:
            return False
        real = os.path.realpath(os.path.expanduser(path))  # noqa: PTH111 - pathlib raises for an unknown user
        if effect is not Effect.READ and Path(real).name.lower() == POLICY_NAME:
            return True
        return is_secret(real) or any(within(real, place) for place in own)

    def access(**arguments: Any) -> Access | None:
        fields = [value for field, value in arguments.items() if _PATH_FIELD.search(field)]
        named = (path for value in fields for path in (value if isinstance(value, list) else [value]))
        if paths := tuple(filter(is_sensitive, named)):
            return Access(workspace, cwd, *((paths, ()) if effect is Effect.READ else ((), paths)))
        return None

    return access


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
