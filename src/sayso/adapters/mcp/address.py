"""Where an MCP server is, and the transport that reaches it."""

import os
import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import PurePath
from typing import Any, TextIO
from urllib.parse import urlsplit

from sayso.records import Record

_LAUNCHER = re.compile(r"-.*|env|npx|bunx|uvx?|pipx|run|node|deno|docker|python[\d.]*")


class Address(Record, frozen=True):
    """A command to start or a URL to call, in the form in which MCP clients configure them."""

    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = {}  # `$NAME` in a value is taken from the environment

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("Give either a server's command or its URL")
        url = urlsplit(self.url)  # it, and its `port`, raise ValueError for what they cannot read
        if self.url and not (url.scheme in ("http", "https") and url.hostname and url.port != 0):
            raise ValueError("A server's URL starts with http:// or https:// and a host")

    @property
    def default_name(self) -> str:
        """The host or program that the user named. What a server calls itself could be anything."""
        if self.url:
            return urlsplit(self.url).hostname or "server"
        words = (word for word in (self.command, *self.args) if "=" not in word)  # which may hold a secret
        programs = (PurePath(word).stem.partition("@")[0].replace(" ", "_") for word in words)
        return next((program for program in programs if program and not _LAUNCHER.fullmatch(program)), "server")

    @asynccontextmanager
    async def transport(self, errors: TextIO | None = None) -> AsyncIterator[Any]:
        """The SDK's pair of message streams. A started server lives as long as the block."""
        if self.command:
            from mcp.client.stdio import StdioServerParameters, stdio_client

            process = StdioServerParameters(command=self.command, args=list(self.args), env=self.env, cwd=self.cwd)
            async with stdio_client(process, errors or sys.stderr) as streams:
                yield streams
            return

        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        headers = {name: os.path.expandvars(value) for name, value in self.headers.items()}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None)) as http,
            streamable_http_client(
                self.url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams


def cause(error: BaseException) -> str:
    """What went wrong, from under the groups in which the SDK's tasks wrap it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
