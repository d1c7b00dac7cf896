"""The MCP servers that the user has configured for sayso's own agent."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from sayso import settings
from sayso.adapters.mcp.address import Address
from sayso.records.errors import SetupError, needs_extra

if TYPE_CHECKING:
    from sayso.gate import Gate


@dataclass
class Servers:
    tools: list[str] = field(default_factory=list)  # their names on the gate
    notices: list[str] = field(default_factory=list)  # for the user: what could not be added, and why


class _File(msgspec.Struct, rename="camel"):
    mcp_servers: dict[str, dict[str, Any]]


class _Entry(Address, frozen=True, rename="camel"):
    """Each client has its own word for switching a server off."""

    disabled: bool = False
    enabled: bool = True
    is_active: bool = True

    @property
    def is_on(self) -> bool:
        return self.enabled and self.is_active and not self.disabled


@asynccontextmanager
async def configured_servers(gate: "Gate") -> AsyncIterator[Servers]:
    """Add to the gate, for the length of the block, the tools of the servers in the user's mcp.json.

    A workspace cannot configure one, because starting a server runs its code unasked.
    """
    servers = Servers()
    if addresses := _addresses():
        with needs_extra("mcp", "A server in mcp.json"):
            from sayso.adapters.mcp.clients import connected  # the SDK takes half a second to load

        async with connected(gate, addresses, servers):
            yield servers
    else:
        yield servers


def _addresses() -> dict[str, Address]:
    path = settings.config_dir() / "mcp.json"
    try:
        text = path.read_text("utf-8-sig").strip() if path.exists() else ""
        entries = msgspec.json.decode(text, type=_File).mcp_servers if text else {}
        found = {name: _entry(name, entry) for name, entry in entries.items()}
    except (OSError, ValueError, RecursionError) as error:
        raise SetupError(f"Cannot use {path}: {error}.") from None
    return {name: entry for name, entry in found.items() if entry.is_on}


def _entry(name: str, entry: dict[str, Any]) -> _Entry:
    """Other clients have keys of their own, so only a key that looks like a slip for a missing one is refused."""
    ours = _Entry.__struct_encode_fields__
    for key in entry:
        meant = [one for one in ours if one not in entry and _is_slip(key.lower(), one.lower())]
        if meant and key not in ours:
            raise ValueError(f"the server {name} has the key `{key}`. Write `{meant[0]}`, or take it out")
    try:
        return msgspec.convert(entry, _Entry)
    except msgspec.ValidationError as error:
        raise ValueError(f"the server {name}: {error}") from None


def _is_slip(typed: str, meant: str) -> bool:
    """One letter added, dropped or changed, or two swapped. difflib rates `disabledTools` nearer than `evn`."""
    if typed and typed[:1] == meant[:1]:
        return _is_slip(typed[1:], meant[1:])
    return meant in (typed[1:], meant[:1] + typed, meant[:1] + typed[1:], typed[1::-1] + typed[2:])
