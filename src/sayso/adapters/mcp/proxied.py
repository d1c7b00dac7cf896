"""The proxy's tools, kept in step with the policy and with what the server lists."""

from typing import Any, NamedTuple

from sayso.adapters.mcp import tools
from sayso.adapters.mcp.exchange import Exchange
from sayso.adapters.mcp.upstream import Upstream
from sayso.gate import Gate, Tool, ToolContext
from sayso.records import Effect
from sayso.records.errors import InvalidInput, ToolFailed


class _Known(NamedTuple):
    effect: Effect
    listing: dict[str, Any]
    checker: Tool


class ProxiedTools:
    def __init__(self, gate: Gate, upstream: Upstream) -> None:
        self._gate, self._upstream = gate, upstream
        self._known: dict[str, _Known] = {}

    async def prepare(self, tool: str, arguments: dict[str, Any], meta: dict[str, Any]) -> str:
        """Give the gate the tool as it is today, and return its name there. Raises if the call cannot be made."""
        gate, server = self._gate, self._upstream.name
        self._upstream.check()
        listing = await self._upstream.listing(tool, meta)
        name, effect = tools.gated_name(server, tool), tools.effect_of(gate.policy, server, listing)
        if self._known.get(name, ())[:2] != (effect, listing):
            access = tools.sensitive_paths(gate, effect) if self._upstream.address.command else None
            # External, so that the inbox can edit a request although it cannot reach the server.
            gate.tools[name] = Tool.external(name, effect, self._body(tool, name), access=access)
            self._known[name] = _Known(effect, listing, Tool.from_schema(name, tools.usable_schema(listing)))
        self._check(name, arguments)
        return name

    def _check(self, name: str, arguments: dict[str, Any]) -> None:
        """A server's own complaint would not say that nothing happened, and would come after a needless prompt."""
        if (known := self._known[name]).effect is not Effect.READ:
            known.checker.parameters.accept(arguments, self._gate.limits)

    def _body(self, tool: str, name: str) -> Any:
        async def body(arguments: dict[str, Any], context: ToolContext) -> dict[str, Any]:
            try:
                self._check(name, arguments)  # they may have been edited since
            except InvalidInput as error:
                raise ToolFailed(str(error)) from None
            exchange: Exchange = context.deps
            return await exchange.forward(tool, arguments)

        return body
