"""The gate whole, and its decorators."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, cast, overload

from sayso import settings
from sayso.gate import lifecycle
from sayso.gate.decisions import Decisions
from sayso.gate.execution import Acting, Ending, Execution, acting, endings
from sayso.gate.guards import Guard, Point
from sayso.gate.oversight import Oversight
from sayso.gate.tools import Options, Tool
from sayso.records import Principal, Receipt, Request, State
from sayso.records.errors import ApprovalPending, CallFailed, InvalidInput, OutcomeUnknown, Superseded, ToolFailed

if TYPE_CHECKING:
    from sayso.gate.aio import AsyncGate
    from sayso.gate.annotated import FromFunction

_F = TypeVar("_F", bound=Callable[..., Any])


class Gate(Execution, Decisions, Oversight):
    """Holds tools, and lets each call through as the policy and, where it asks, a person decide."""

    @cached_property
    def aio(self) -> "AsyncGate":
        """The same methods, awaitable."""
        from sayso.gate.aio import AsyncGate

        return AsyncGate(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @overload
    def tool(self, function: _F) -> _F: ...
    @overload
    def tool(
        self, *, effect: str | None = None, name: str | None = None, **options: Unpack[Options]
    ) -> Callable[[_F], _F]: ...
    def tool(self, function: Any = None, **options: Any) -> Any:
        """Register a function. Calling what this returns goes through the gate too."""

        def register(function: _F) -> _F:
            tool = Tool.from_function(function, **options)
            self.add(tool)

            @wraps(function)
            def gated(*args: Any, **kwargs: Any) -> Any:
                return self._call_function(tool, args, kwargs)

            @wraps(function)
            async def gated_async(*args: Any, **kwargs: Any) -> Any:
                return await self.aio.run(self._call_function, tool, args, kwargs)

            chosen = gated_async if tool.parameters.is_async else gated
            # Without the way back to the bare body, which libraries that unwrap decorators would take.
            chosen.__dict__["__signature__"] = cast("FromFunction", tool.parameters).signature
            del chosen.__wrapped__
            return cast(_F, chosen)

        return register if function is None else register(function)

    def guard(self, point: Point) -> Callable[[Guard], Guard]:
        """Register a guard of the user's `input` or the model's `answer` (text), a `call` or its `result` (receipt).

        It returns None to pass, or the new text, arguments or result, or raises `Stopped`.
        """

        def register(guard: Guard) -> Guard:
            self.guards.add(point, guard)
            return guard

        return register

    @contextmanager
    def acting_as(
        self, owner: Principal, *, key: str | None = None, context: dict[str, Any] | None = None
    ) -> Iterator[None]:
        """Make `owner`, rather than the local user, own the decorated functions' calls in this block."""
        outer = acting.set(Acting(owner, key, context))
        try:
            yield
        finally:
            acting.reset(outer)

    def _ask(self, request: Request) -> Request:
        """Let a person who is present decide, and give the last request. Here nobody is."""
        return request

    @cached_property
    def _local_user(self) -> Acting:
        return Acting(settings.local_user())

    def _call_function(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        caller = acting.get() or self._local_user
        names = cast("FromFunction", tool.parameters).signature.parameters
        arguments = dict(zip(names, args, strict=False), **kwargs)
        if len(arguments) != len(args) + len(kwargs):
            raise InvalidInput(f"{tool.name} takes {', '.join(names) or 'no arguments'}, each once. Nothing ran.")
        seen: dict[Tool, Ending] = {}
        outer = endings.set(seen)
        try:
            receipt = self._see_through(tool, arguments, caller)
        finally:
            endings.reset(outer)
        ending = seen.get(tool)
        if receipt.state is State.SUCCEEDED:
            if receipt.id is None:
                return receipt.result
            if ending and ending.state is State.SUCCEEDED and not self.guards.any_at("result"):
                return ending.result
            return tool.parameters.restore_result(receipt.result)
        raised = ending.raised if ending else None
        if receipt.id is None and isinstance(raised, Exception) and not isinstance(raised, ToolFailed):
            raise raised  # a read changes nothing, so its own exception says it all
        if receipt.state is State.FAILED:
            raise CallFailed(receipt.error) from raised
        request = self.get(receipt.id or "", by=caller.owner)
        raise OutcomeUnknown(str(lifecycle.refusal(request)), request) from raised

    def _see_through(self, tool: Tool, arguments: dict[str, Any], caller: Acting) -> Receipt:
        owner, key, context = caller
        try:
            return self.call(tool, arguments, owner=owner, key=key, context=context)
        except (ApprovalPending, Superseded) as waiting:
            request = waiting.request
        while True:
            request = self.latest(request.id, by=owner)
            if request.state is State.PENDING:
                request = self._ask(request)
            try:
                return self.execute(request.id, by=owner)
            except Superseded as stale:
                request = stale.request
