"""One execution of a tool, which spans several of the client's requests if the server has questions for it."""

import asyncio
import secrets
from typing import Any

from mcp_types import JSONRPCError, JSONRPCRequest

from sayso.adapters.mcp.tools import ServerError, protocol_error, text_of
from sayso.adapters.mcp.upstream import Reply, Upstream
from sayso.records.errors import ToolFailed

_ANSWER_SECONDS = 900  # for the client to come back with what the server asked of it


class Exchange:
    def __init__(self, upstream: Upstream, request: JSONRPCRequest, asking: dict[str, "Exchange"]) -> None:
        self.request = request  # the latest of the client's
        self.reply: Reply | None = None  # the server's last word, if it is for the client to read
        self.outbox: asyncio.Queue[Reply] = asyncio.Queue()
        self.execution: asyncio.Task[None]
        self._upstream, self._asking = upstream, asking
        self._answers: asyncio.Queue[JSONRPCRequest] = asyncio.Queue()

    async def forward(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The body of a proxied tool. Whatever the client sends in later rounds, the server gets these arguments."""
        state: dict[str, Any] = {}
        while True:
            given = self.request.params or {}
            # Only fields that we know: some servers would take `Arguments` for `arguments`.
            params = {field: given[field] for field in given.keys() & {"_meta", "task", "inputResponses"}}
            params |= {"name": tool, "arguments": arguments, **state}
            reply = await self._upstream.request(self.request.model_copy(update={"params": params}))
            if isinstance(reply, JSONRPCError) or reply.result.get("resultType") != "input_required":
                break
            state = {"requestState": reply.result["requestState"]} if "requestState" in reply.result else {}
            # Our own token stands in for the server's state, so the approval continues once and cannot be replayed.
            token = reply.result["requestState"] = secrets.token_urlsafe()
            self._asking[token] = self
            self.outbox.put_nowait(reply)
            try:
                self.request = await asyncio.wait_for(self._answers.get(), _ANSWER_SECONDS)
            except TimeoutError:
                raise ServerError("The client never answered the server's question.") from None
            finally:
                self._asking.pop(token, None)
        if isinstance(reply, JSONRPCError):
            error = protocol_error(reply.error)
            self.reply = reply if isinstance(error, ToolFailed) else None
            raise error
        self.reply = reply
        if reply.result.get("isError"):
            raise ServerError(text_of(reply.result))
        return reply.result

    def resume(self, request: JSONRPCRequest) -> None:
        self._answers.put_nowait(request)
