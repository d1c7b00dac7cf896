"""An MCP server whose payments are lines in the file that its command line names."""

import sys

from mcp.server import MCPServer

server = MCPServer("bank")


@server.tool()
def pay(to: str, cents: int) -> str:
    with open(sys.argv[1], "a") as statement:  # noqa: PTH123
        statement.write(f"{to} {cents}\n")
    if cents == 13:
        raise ConnectionError
    return "paid"


server.run()
