"""From what a caller gave to a verdict: validation, guards, the policy, and the tool's own conditions."""

from copy import deepcopy
from typing import Any, NamedTuple

from msgspec.structs import replace

from sayso.gate import values
from sayso.gate.context import ToolContext
from sayso.gate.core import Core, require_principal
from sayso.gate.parameters import Arguments
from sayso.gate.tools import Tool
from sayso.policy import Grants
from sayso.records import Access, Call, Origin, Principal, Ruling, Verdict
from sayso.records.errors import InvalidInput, LimitExceeded, SaysoError, Stopped

Given = dict[str, Any] | str  # arguments, or their JSON text
NOWHERE = Origin()
_NO_GRANTS = Grants()


class Judged(NamedTuple):
    tool: Tool
    arguments: Arguments
    call: Call
    origin: Origin
    verdict: Verdict

    @property
    def workspace(self) -> str | None:
        return self.call.access.workspace if self.call.access else None

    @property
    def digest(self) -> str:
        return values.digest(self.tool.name, self.arguments.data, self.call.context, self.workspace)

    @property
    def first_digest(self) -> str | None:
        """Of the call as it was given, where a repeat of it may get other defaults and so another digest."""
        given = self.arguments.given
        if given is None or given == self.arguments.data:
            return None
        return values.digest(self.tool.name, given, self.call.context, self.workspace)


class Judging(Core):
    def check(
        self,
        tool: str | Tool,
        arguments: Given,
        *,
        owner: Principal,
        context: dict[str, Any] | None = None,
        origin: Origin = NOWHERE,
    ) -> Verdict:
        """What the gate would say of this call. Stores nothing and runs nothing."""
        return self._judge(tool, arguments, owner, context, origin).verdict

    def digest(self, tool: str, arguments: Given, *, owner: Principal, context: dict[str, Any] | None = None) -> str:
        """The `digest` or `first_digest` by which an earlier request for this call is known."""
        judged = self._judge(tool, arguments, owner, context, NOWHERE)
        return judged.first_digest or judged.digest

    def _judge(
        self,
        tool: str | Tool,
        given: Given,
        owner: Principal,
        context: dict[str, Any] | None,
        origin: Origin,
        *,
        guarded: bool = True,
    ) -> Judged:
        require_principal(owner)
        tool = tool if isinstance(tool, Tool) else self._tool_named(tool)
        context = values.as_object(context, "The context", self.limits)[0] if context else {}
        arguments = tool.parameters.accept(given, self.limits)
        stop = ""
        if guarded and self.guards.any_at("call"):
            arguments, stop = self._guarded(tool, arguments, owner, context)

        def tool_context() -> ToolContext:
            return self._context(owner=owner, context=context, origin=origin)

        access = self._access(tool, arguments, tool_context) if tool.access else None
        call = Call(tool.name, tool.effect, arguments.values, owner, context, access)
        verdict = self.policy.judge(call, self._grants.get((owner.name, origin.conversation), _NO_GRANTS))
        if stop:
            verdict = _tightened(verdict, Ruling.DENY, stop, "a guard")
        if tool.roles and (missing := set(tool.roles) - owner.roles):
            reason = f"{tool.name} needs the role {', '.join(sorted(missing))}, which {owner.name} does not have."
            verdict = _tightened(verdict, Ruling.DENY, reason, "the tool's roles")
        if tool.when and verdict.ruling is not Ruling.DENY:
            verdict = _tightened(verdict, *_predicate(tool, arguments, tool_context), "the tool's own")
        return Judged(tool, arguments, call, origin, verdict)

    def _guarded(
        self, tool: Tool, arguments: Arguments, owner: Principal, context: dict[str, Any]
    ) -> tuple[Arguments, str]:
        """The arguments as the guards leave them, and the reason if one stopped the call."""

        def rewritten(call: Call, given: Given) -> Call:
            return replace(call, arguments=tool.parameters.accept(given, self.limits).values)

        try:
            call = self.guards.apply("call", Call(tool.name, tool.effect, arguments.values, owner, context), rewritten)
        except Stopped as stop:
            return arguments, _told(str(stop), tool, arguments) or "A guard stopped it."
        final = tool.parameters.accept(call.arguments, self.limits)  # a guard may have changed them in place
        return final._replace(given=arguments.given), ""

    def _access(self, tool: Tool, arguments: Arguments, context: Any) -> Access | None:
        access: Access | None = described(tool, "access", arguments, context)
        if access and access.command and len(access.command.encode()) > (most := self.limits.max_command_bytes):
            raise LimitExceeded(
                f"The command passes the limit of {most:,} bytes (SAYSO_MAX_COMMAND_BYTES). Nothing ran."
            )
        return access


def described(tool: Tool, hook: str, arguments: Arguments, context: Any) -> Any:
    """Ask one of the hooks that describe a call. One that raises refuses the call; none can change it."""
    try:
        return getattr(tool, hook)(deepcopy(arguments.values), context)
    except InvalidInput:
        raise
    except Exception as error:
        own_words = isinstance(error, SaysoError)
        cause = str(error) if own_words else f"The {hook} of {tool.name} raised {type(error).__name__}: {error}"
        raise InvalidInput(_told(cause, tool, arguments)) from error


def _predicate(tool: Tool, arguments: Arguments, context: Any) -> tuple[Ruling, str]:
    try:
        answer = described(tool, "when", arguments, context)
        answer, reason = answer if isinstance(answer, tuple) else (answer, "")
        ruling = Ruling.ASK if answer is True else Ruling(answer or Ruling.ALLOW)
    except (InvalidInput, ValueError) as error:  # it might have meant to deny
        return Ruling.DENY, f"The predicate of {tool.name} gave no ruling. {error}"
    return ruling, _told(
        str(reason), tool, arguments
    ) or f"{tool.name} has a condition of its own, which says {ruling}."


def _told(text: str, tool: Tool, arguments: Arguments) -> str:
    """What the user's code said of a call, fit to store and to log."""
    return values.as_text(values.without_secrets(text, arguments.data, tool.secret))


def _tightened(verdict: Verdict, ruling: Ruling, reason: str, rule: str) -> Verdict:
    if ruling.rank > verdict.ruling.rank:
        return replace(verdict, ruling=ruling, reason=reason, rules=(rule,), offer=None)
    if ruling is Ruling.ASK is verdict.ruling:
        return replace(verdict, rules=(*verdict.rules, rule), offer=None)
    return verdict
