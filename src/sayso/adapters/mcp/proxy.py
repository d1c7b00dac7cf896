"""The relay between an MCP client on standard input and its server. All but tool calls passes through."""

import asyncio
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, cast

import anyio
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCMessage, JSONRPCNotification, JSONRPCRequest, RequestId

from sayso.adapters.mcp.address import Address
from sayso.adapters.mcp.calls import Calls
from sayso.adapters.mcp.upstream import Upstream, failure
from sayso.gate import Gate
from sayso.records import Principal
from sayso.records.errors import ToolFailed


async def serve(gate: Gate, owner: Principal, address: Address, *, name: str, wait: float) -> None:
    """Relay until the client leaves. A call that asks is held for `wait` seconds at most."""
    async with stdio_server(stdout=cast(Any, _Output())) as (reader, writer), writer:
        relay = _Relay(gate, owner, Upstream(address, name), writer, wait)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(relay.upstream.run, relay.from_server)
            async for received in reader:
                if isinstance(received, SessionMessage):  # the SDK deals with a line that is no message
                    await relay.from_client(received.message)
            await relay.abandon()
            tasks.cancel_scope.cancel()


class _Output:
    """Standard output, without the SDK's two trips to a thread for each message."""

    async def write(self, text: str) -> None:
        with suppress(BrokenPipeError):  # the client has left, as the end of its input is about to say
            sys.stdout.buffer.write(text.encode())
            sys.stdout.buffer.flush()

    async def flush(self) -> None:
        pass


class _Relay:
    def __init__(self, gate: Gate, owner: Principal, upstream: Upstream, client: Any, wait: float) -> None:
        self.upstream = upstream
        self._client = client
        self._calls = Calls(gate, owner, upstream, self._to_client, wait)
        self._answering: dict[RequestId, asyncio.Task[None]] = {}

    async def from_client(self, message: JSONRPCMessage) -> None:
        match message:
            case JSONRPCRequest(method="tools/call"):
                self._start(message.id, self._calls.answer(message))
            case JSONRPCRequest():
                self._start(message.id, self._pass(message))
            case JSONRPCNotification(method="tools/call"):
                pass  # it could not be refused, and a lax server would run it
            case JSONRPCNotification(method="notifications/cancelled", params={"requestId": int(id) | str(id)}):
                reached_server = self.upstream.awaits(id)
                if task := self._answering.get(id):
                    task.cancel()
                if reached_server:
                    await self.upstream.send(message)
            case _:
                await asyncio.sleep(0)  # lets the requests that came before it go first
                await self.upstream.send(message)

    async def from_server(self, message: JSONRPCMessage) -> None:
        if isinstance(message, JSONRPCNotification) and message.method == "notifications/progress":
            self._calls.continue_progress(message.params or {})
        await self._to_client(message)

    async def abandon(self) -> None:
        """The client has left, so nothing that it asked for may start."""
        tasks = [*self._answering.values(), *self._calls.executions]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, id: RequestId, answering: Coroutine[Any, Any, JSONRPCMessage]) -> None:
        async def answer() -> None:
            try:
                reply = await answering
            except Exception as error:  # a message of the wrong shape must not leave the client waiting
                reply = failure(id, f"sayso could not handle this request: {type(error).__name__}: {error}")
            await self._to_client(reply)

        task = self._answering[id] = asyncio.create_task(answer())
        task.add_done_callback(lambda _: self._answering.get(id) is task and self._answering.pop(id))
        task.add_done_callback(lambda _: answering.close())  # cancelled before it began

    async def _pass(self, request: JSONRPCRequest) -> JSONRPCMessage:
        try:
            return await self.upstream.request(request)
        except ToolFailed as error:
            return failure(request.id, str(error))

    async def _to_client(self, message: JSONRPCMessage) -> None:
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            await self._client.send(SessionMessage(message))
