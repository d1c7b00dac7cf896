"""An MCP server whose effects are lines in a file: `python shop.py FILE [PORT]`."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp_types import ToolAnnotations
from pydantic import BaseModel, Field

shop = MCPServer("calls itself anything", log_level="ERROR")
READS = ToolAnnotations(read_only_hint=True)


def effect(line):
    with Path(sys.argv[1]).open("a") as effects:
        print(line, file=effects)


@shop.tool(annotations=READS)
def stock(size: int = 1) -> str:
    return "x" * size


@shop.tool()
async def pay(to: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Payee"})], cents: int, ctx: Context) -> str:
    await ctx.report_progress(0, 1)
    effect(f"{to} {cents}")
    if to == "crash":
        os._exit(1)
    if to == "error":
        raise RuntimeError("The bank hung up.")
    if to == "slow":
        await asyncio.sleep(600)
    return f"Paid {to}."


class Colour(BaseModel):
    colour: str


def ask_colour() -> Elicit[Colour]:
    return Elicit("Which colour?", Colour)


@shop.tool()
def order(item: str, choice: Annotated[Colour, Resolve(ask_colour)]) -> str:
    effect(f"{choice.colour} {item}")
    return "Ordered."


@shop.resource("shop://hours")
def hours() -> str:
    return "9 to 5"


@shop.prompt()
def greet(name: str) -> str:
    return f"Greet {name}."


if __name__ == "__main__":
    if sys.argv[2:]:
        shop.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
    else:
        shop.run()
