"""The proxy's line to the real server, message by message, so that client and server negotiate with each other."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any
from uuid import uuid4

import anyio
import httpx2
from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types import (
    CONNECTION_CLOSED,
    PROTOCOL_VERSION_META_KEY,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
)

from sayso.adapters.mcp.address import Address, cause
from sayso.records.errors import ToolFailed

Reply = JSONRPCResponse | JSONRPCError


class Upstream:
    def __init__(self, address: Address, name: str) -> None:
        self.address, self.name = address, name
        self._writer: Any = None
        self._ready = asyncio.Event()
        self._gone = ""  # why the server cannot be reached any more
        self._revision = ""  # agreed by a handshake, which later revisions do without
        self._replies: dict[RequestId, asyncio.Future[SessionMessage]] = {}
        self._listings: dict[str, dict[str, Any]] = {}

    async def run(self, deliver: Callable[[JSONRPCMessage], Awaitable[None]]) -> None:
        """Connect, and hand `deliver` all that the server says unasked, until it is gone."""
        try:
            async with self.address.transport() as (reader, self._writer):
                self._ready.set()
                async for received in reader:
                    if isinstance(received, SessionMessage):  # the SDK has logged any line that is no message
                        await self._receive(received, deliver)
                self._lose("has exited")
        except Exception as error:
            self._lose(f"cannot be reached ({cause(error)})")

    def check(self) -> None:
        """Raise ToolFailed if the server is known to be gone."""
        if self._gone:
            raise ToolFailed(f"{self._gone} Nothing ran. Restart it from your MCP client.")

    async def send(self, message: JSONRPCMessage) -> None:
        """Send a message, or drop it if nobody is left to hear."""
        await self._ready.wait()
        if not self._gone:
            metadata = ClientMessageMetadata(headers=self._headers(message)) if self.address.url else None
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                await self._writer.send(SessionMessage(message, metadata))

    async def request(self, request: JSONRPCRequest) -> Reply:
        """The server's reply, or an error if the line broke. Raises ToolFailed only if the request never left."""
        await self._ready.wait()
        self.check()
        awaited = self._replies[request.id] = asyncio.get_running_loop().create_future()
        try:
            await self.send(request)
            received = await awaited
        finally:
            self._replies.pop(request.id, None)
        if isinstance(error := getattr(received.metadata, "cause", None), httpx2.ConnectError | httpx2.ConnectTimeout):
            raise ToolFailed(f"The MCP server {self.name} cannot be reached ({cause(error)}). Nothing ran.")
        reply = received.message
        assert isinstance(reply, Reply)
        if isinstance(reply, JSONRPCResponse):
            if request.method == "initialize":
                self._revision = reply.result.get("protocolVersion", "")
            elif request.method == "tools/list":
                self._listings |= {tool["name"]: tool for tool in reply.result.get("tools", ())}
        return reply

    async def listing(self, tool: str, meta: Mapping[str, Any]) -> dict[str, Any]:
        """What the server lists for a tool. A client may call from a list that it kept, so ask if need be."""
        params: dict[str, Any] = {"_meta": {key: value for key, value in meta.items() if key != "progressToken"}}
        cursors = {None}
        while tool not in self._listings:
            page = await self.request(JSONRPCRequest(jsonrpc="2.0", id=uuid4().hex, method="tools/list", params=params))
            if isinstance(page, JSONRPCError) or (cursor := page.result.get("nextCursor")) in cursors:
                break
            cursors.add(cursor)
            params["cursor"] = cursor
        return self._listings.get(tool, {"name": tool})

    def awaits(self, request: RequestId) -> bool:
        return request in self._replies

    async def _receive(self, received: SessionMessage, deliver: Callable[[JSONRPCMessage], Awaitable[None]]) -> None:
        message = received.message
        if not isinstance(message, Reply):
            if message.method == "notifications/tools/list_changed":
                self._listings.clear()
            await deliver(message)
        elif message.id is not None and (awaited := self._replies.get(message.id)) and not awaited.done():
            awaited.set_result(received)

    def _lose(self, why: str) -> None:
        self._gone = self._gone or f"The MCP server {self.name} {why}."
        self._ready.set()
        for request, awaited in self._replies.items():
            if not awaited.done():
                awaited.set_result(SessionMessage(failure(request, self._gone)))

    def _headers(self, message: JSONRPCMessage) -> dict[str, str]:
        """HTTP repeats parts of the body in headers. Made here, they agree with arguments that a person edited."""
        if isinstance(message, JSONRPCRequest | JSONRPCNotification):
            params = message.params or {}
            if revision := (params.get("_meta") or {}).get(PROTOCOL_VERSION_META_KEY):
                headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: revision, inbound.MCP_METHOD_HEADER: message.method}
                name = params.get(inbound.NAME_BEARING_METHODS.get(message.method, ""))
                if isinstance(name, str):
                    headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
                if message.method == "tools/call":
                    mirrored = inbound.x_mcp_header_map(self._listings.get(params["name"], {}).get("inputSchema"))
                    headers |= inbound.mcp_param_headers(mirrored, params["arguments"])
                return headers
        return {inbound.MCP_PROTOCOL_VERSION_HEADER: self._revision} if self._revision else {}


def failure(request: RequestId, text: str, code: int = CONNECTION_CLOSED) -> JSONRPCError:
    return JSONRPCError(jsonrpc="2.0", id=request, error=ErrorData(code=code, message=text))
