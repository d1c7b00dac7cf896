"""A client's tool call, from the gate's verdict through the wait to the answer that its model reads."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec
from mcp_types import (
    INVALID_PARAMS,
    PROTOCOL_VERSION_META_KEY,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
)

from sayso.adapters import waiting
from sayso.adapters.mcp.exchange import Exchange
from sayso.adapters.mcp.proxied import ProxiedTools
from sayso.adapters.mcp.upstream import Reply, Upstream, failure
from sayso.agent.wording import describe_edit
from sayso.gate import Gate, lifecycle, values
from sayso.records import Origin, Principal, Receipt, Request, State
from sayso.records.errors import ApprovalPending, InProgress, RequestError, SaysoError, Superseded

_BEAT_SECONDS = 5.0


class _Params(msgspec.Struct, rename={"meta": "_meta", "state": "requestState"}):
    name: str
    arguments: dict[str, Any] | None = None
    meta: dict[str, Any] | None = None
    state: str | None = None


class Calls:
    def __init__(
        self,
        gate: Gate,
        owner: Principal,
        upstream: Upstream,
        notify: Callable[[JSONRPCMessage], Awaitable[None]],
        wait: float,
    ) -> None:
        self._gate, self._owner, self._upstream, self._notify, self._wait = gate, owner, upstream, notify, wait
        self._origin = Origin(agents=(f"mcp:{upstream.name}",))
        # An approval holds for this server as started here, and not for another that goes by its name.
        address = upstream.address
        instance = values.digest(address.url or [str(Path.cwd()), address.command, *address.args])[:12]
        self._context = {"mcp_server": upstream.name, "mcp_instance": instance}
        self._tools = ProxiedTools(gate, upstream)
        self._unheard: dict[str, str] = {}  # a call that was left pending, and its request
        self._asking: dict[str, Exchange] = {}
        self._beats: dict[object, int] = {}  # a progress token, and how far our own notifications took it
        self.executions: set[asyncio.Task[None]] = set()

    async def answer(self, request: JSONRPCRequest) -> Reply:
        """Cancelling this starts nothing more. The gate's request stays open for one matching retry."""
        try:
            params = msgspec.convert(request.params, _Params)
        except msgspec.ValidationError as error:
            return failure(request.id, f"The call is unreadable: {error}. Nothing ran.", INVALID_PARAMS)
        if params.state is None:
            exchange = Exchange(self._upstream, request, self._asking)
            exchange.execution = asyncio.create_task(self._execute(exchange, params))
            self.executions.add(exchange.execution)
            exchange.execution.add_done_callback(self.executions.discard)
        elif params.state in self._asking:
            exchange = self._asking.pop(params.state)
            exchange.resume(request)
        else:
            return _refusal(request, "This requestState was already used, or has expired. Nothing more ran.")
        try:
            return await exchange.outbox.get()
        except asyncio.CancelledError:
            exchange.execution.cancel()
            raise

    def continue_progress(self, progress: dict[str, Any]) -> None:
        """Progress must rise, so the server's carries on from where our own stopped."""
        if beats := self._beats.get(progress.get("progressToken")):
            for field in ("progress", "total"):
                if isinstance(progress.get(field), int | float):
                    progress[field] += beats

    async def _execute(self, exchange: Exchange, params: _Params) -> None:
        try:
            reply = await self._reply(exchange, await self._receipt(exchange, params))
        except RequestError as refused:
            reply = _refusal(exchange.request, waiting.explain(refused.request))
        except SaysoError as error:
            reply = _refusal(exchange.request, str(error))
        except Exception as error:  # a message of the wrong shape must not leave the client waiting
            reply = _refusal(exchange.request, f"It could not handle this call: {type(error).__name__}: {error}")
        finally:
            self._beats.pop(_progress_token(params), None)
        exchange.outbox.put_nowait(reply)

    async def _receipt(self, exchange: Exchange, params: _Params) -> Receipt:
        gate, arguments = self._gate.aio, params.arguments or {}
        name = await self._tools.prepare(params.name, arguments, params.meta or {})
        if self._unheard and (unheard := self._unheard.pop(values.digest(name, arguments), None)):
            waiting.raise_if_rejected(await gate.latest(unheard, by=self._owner))
        try:
            return await gate.call(
                name, arguments, owner=self._owner, context=self._context, origin=self._origin, deps=exchange
            )
        except (ApprovalPending, Superseded) as held:
            return await self._see_through(held.request, exchange, params, values.digest(name, arguments))

    async def _see_through(self, request: Request, exchange: Exchange, params: _Params, call: str) -> Receipt:
        gate, clock, token = self._gate.aio, asyncio.get_running_loop().time, _progress_token(params)
        end = clock() + self._wait
        while True:
            self._unheard[call] = request.id
            request = await gate.latest(request.id, by=self._owner)
            if request.state is State.PENDING:
                if (left := end - clock()) <= 0:
                    raise lifecycle.refusal(request)
                if token is not None:
                    await self._beat(token, request)
                await gate.wait(request.id, by=self._owner, timeout=min(left, _BEAT_SECONDS))
                continue
            self._unheard.pop(call, None)
            await self._tools.prepare(params.name, params.arguments or {}, params.meta or {})
            try:
                return await gate.execute(request.id, by=self._owner, deps=exchange)
            except Superseded:
                continue
            except InProgress:
                if clock() > end:
                    raise

    async def _beat(self, token: object, request: Request) -> None:
        beats = self._beats.get(token, 0)
        self._beats[token] = beats + 1
        progress = {"progressToken": token, "progress": beats, "message": request.outcome}
        await self._notify(JSONRPCNotification(jsonrpc="2.0", method="notifications/progress", params=progress))

    async def _reply(self, exchange: Exchange, receipt: Receipt) -> Reply:
        """The server's own reply, whole, with a note if a person edited the call or its outcome is in doubt."""
        held = await self._gate.aio.get(receipt.id, by=self._owner) if receipt.id else None
        note = describe_edit(held) if held else ""
        reply = exchange.reply
        if reply is None and receipt.state is State.SUCCEEDED:  # a twin of this call, waiting beside it, ran it
            result = {"content": [_text(receipt.result)]} if receipt.cut else receipt.result
            reply = JSONRPCResponse(jsonrpc="2.0", id=exchange.request.id, result=result)
        if reply is None:
            return _refusal(exchange.request, waiting.explain(held) if held else receipt.error)
        if isinstance(reply, JSONRPCResponse):
            if held and held.state is State.UNKNOWN:
                note = waiting.explain(held)
            if note:
                reply.result["content"] = [*reply.result.get("content", ()), _text(f"sayso: {note}")]
        return reply


def _progress_token(params: _Params) -> int | str | None:
    token = (params.meta or {}).get("progressToken")
    return token if isinstance(token, int | str) else None


def _refusal(request: JSONRPCRequest, text: str) -> Reply:
    params, text = request.params or {}, f"sayso: {text}"
    if "task" in params:  # the client expects a task's handle or an error, and could not read a result
        return failure(request.id, text, INVALID_PARAMS)
    result = {"content": [_text(text)], "isError": True}
    if PROTOCOL_VERSION_META_KEY in (params.get("_meta") or {}):
        result["resultType"] = "complete"
    return JSONRPCResponse(jsonrpc="2.0", id=request.id, result=result)


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
