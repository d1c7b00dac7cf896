"""`sayso mcp`: the gate in front of an MCP server."""

import asyncio
import os
import re
from typing import Annotated

from sayso.adapters.mcp.address import Address
from sayso.cli import usage
from sayso.cli.common import As, Db, PolicyFile, Roles, open_gate, principal
from sayso.records.errors import needs_extra


def mcp(
    command: Annotated[
        list[str] | None, usage.Argument(metavar="[-- COMMAND...]", help="The command that starts the server.")
    ] = None,
    url: Annotated[str, usage.Option("--url", metavar="URL", help="A Streamable HTTP server, in its place.")] = "",
    header: Annotated[
        list[str] | None, usage.Option(metavar="'NAME: VALUE'", help="For --url; $VARIABLES are filled in. Repeatable.")
    ] = None,
    name: Annotated[
        str,
        usage.Option("--name", metavar="NAME", help="The server's name in the policy. Default: its program or host."),
    ] = "",
    wait: Annotated[
        float, usage.Option(metavar="SECONDS", min=0, help="Hold a call this long. Keep it under the client's timeout.")
    ] = 50,
    db: Db = None,
    policy: PolicyFile = None,
    as_: As = None,
    roles: Roles = None,
) -> None:
    """Serve an MCP client on standard input, and gate each tool call on its way to the real server."""
    fields = [line.partition(":") for line in header or ()]
    if not all(field.strip() and colon for field, colon, _ in fields):
        raise usage.BadParameter("A header is written 'NAME: VALUE'.")
    program, *words = command or [""]
    headers = {field.strip(): value.strip() for field, _, value in fields}
    try:
        address = Address(program, tuple(words), dict(os.environ), url=url, headers=headers)
    except ValueError as error:
        raise usage.BadParameter(f"{error}: `sayso mcp -- COMMAND` or `sayso mcp --url URL`.") from None
    if name and not re.fullmatch(r"[\w.-]+", name):
        raise usage.BadParameter("A server's name has only letters, digits, `.`, `_` and `-`.")
    with needs_extra("mcp", "The proxy"):
        from sayso.adapters.mcp.proxy import serve

    with open_gate(db, policy) as gate:
        asyncio.run(serve(gate, principal(as_, roles), address, name=name or address.default_name, wait=wait))
