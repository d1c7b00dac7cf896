"""sayso as an MCP client: each server's tools become tools of the gate."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from mcp import Client, MCPError

from sayso import settings
from sayso.adapters.mcp import tools
from sayso.adapters.mcp.address import Address, cause
from sayso.adapters.mcp.configured import Servers
from sayso.gate import Gate, Tool, ToolContext

_START_SECONDS = 60
_FIT_FOR_MODELS = re.compile(r"[\w-]{1,64}", re.ASCII)  # a provider refuses a whole turn for one other name


@asynccontextmanager
async def connected(gate: Gate, addresses: dict[str, Address], servers: Servers) -> AsyncIterator[None]:
    """Start the servers side by side, each in a task of its own so that its failure stays there."""
    leaving, ready = asyncio.Event(), {name: asyncio.Event() for name in addresses}

    async def hold(name: str, address: Address) -> None:
        log = settings.state_dir() / "mcp" / f"{_plain(name)}.log"
        try:
            settings.private_dir(log.parent)
            with log.open("w") as errors:  # a server's chatter would garble the approval box
                async with asyncio.timeout(_START_SECONDS) as starting, Client(address.transport(errors)) as client:
                    for listing in await _listings(client):
                        _add(gate, client, name, address, listing, servers)
                    starting.reschedule(None)
                    ready[name].set()
                    await leaving.wait()
        except Exception as error:
            output = f" Its output is in {log}." if log.exists() else ""
            servers.notices.append(f"The MCP server {name} is left out: {cause(error).rstrip('.')}.{output}")
        finally:
            ready[name].set()

    holders = {name: asyncio.create_task(hold(name, address)) for name, address in addresses.items()}
    try:
        for started in ready.values():
            await started.wait()
        servers.tools.sort()  # a steady order keeps the provider's prompt cache warm
        yield
    finally:
        leaving.set()
        for name, holder in holders.items():
            if not ready[name].is_set():
                holder.cancel()
        await asyncio.gather(*holders.values(), return_exceptions=True)
        for tool in servers.tools:
            del gate.tools[tool]


async def _listings(client: Client) -> list[dict[str, Any]]:
    pages = [await client.list_tools()]
    while cursor := pages[-1].next_cursor:
        pages.append(await client.list_tools(cursor=cursor))
    return [tool.model_dump(by_alias=True, exclude_none=True) for page in pages for tool in page.tools]


def _add(gate: Gate, client: Client, server: str, address: Address, listing: dict[str, Any], servers: Servers) -> None:
    name = _plain(tools.gated_name(server, listing["name"]))
    if name in gate.tools or not _FIT_FOR_MODELS.fullmatch(name):
        servers.notices.append(f"The MCP tool {name} is left out: its name is taken, or longer than 64 characters.")
        return

    async def body(arguments: dict[str, Any], _: ToolContext) -> str:
        try:
            result = (await client.call_tool(listing["name"], arguments)).model_dump(by_alias=True, exclude_none=True)
        except MCPError as error:
            raise tools.protocol_error(error.error) from None
        if result.get("isError"):
            raise tools.ServerError(tools.text_of(result))
        return tools.text_of(result) or msgspec.json.encode(result.get("structuredContent", {})).decode()

    effect, schema = tools.effect_of(gate.policy, server, listing), listing["inputSchema"]
    gate.add(
        Tool.from_schema(
            name,
            schema,
            body,
            validate=None if tools.usable_schema(listing) is schema else dict,
            effect=effect,
            description=listing.get("description", ""),
            access=tools.sensitive_paths(gate, effect) if address.command else None,
        )
    )
    servers.tools.append(name)


def _plain(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
