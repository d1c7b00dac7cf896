"""A tool: its parameters, its effect, its body, and the hooks by which it describes a call."""

import re
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, TypedDict, Unpack

from sayso.gate import callers
from sayso.gate.context import ToolContext
from sayso.gate.parameters import FromSchema, Parameters
from sayso.records import Effect
from sayso.records.errors import InvalidInput, SetupError, UnknownTool

Function = Callable[..., Any]
_TAKES_KEYWORDS = 0x08  # a code object's CO_VARKEYWORDS


class Options(TypedDict, total=False):
    description: str
    preview: Function | None  # -> Preview | str: what a person is shown
    access: Function | None  # -> Access | None: the paths and the command, for the policy
    rehearse: Function | None  # -> Preview: the slow preview that follows one marked `rehearsing`
    is_stale: Function | None  # -> bool: whether the approved preview no longer holds
    when: Function | None  # -> Ruling | bool | None, or that and a reason: can only tighten; True means ask
    reconciler: Function | None  # -> Reconciled | None: asks the outside system about an unknown outcome
    roles: Collection[str]  # the owner needs all of them
    idempotent: bool  # running it again under the same operation id has no second effect
    transactional: bool  # all that it changes, it changes through `ToolContext.transaction`
    timeout: float | None  # seconds
    secret: Collection[str]  # fields that stay out of the audit and the logs


class Hook:
    """A function of the user's, sync or async, that gets the arguments it names and a context if it asks for one."""

    def __init__(self, function: Function) -> None:
        self.function = function

    @cached_property
    def _wants(self) -> tuple[list[str] | None, list[str]]:
        code = None if hasattr(self.function, "__wrapped__") else getattr(self.function, "__code__", None)
        if code and code.co_flags & _TAKES_KEYWORDS and not code.co_argcount + code.co_kwonlyargcount:
            return None, []  # told without `inspect`, which is a tenth of a host hook's start
        from sayso.gate.signatures import is_context, open_signature

        parameters = open_signature(self.function).parameters.values()
        named = [p.name for p in parameters if not is_context(p)]
        takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
        return None if takes_all else named, [p.name for p in parameters if is_context(p)]

    def __call__(self, arguments: dict[str, Any], context: Callable[[], ToolContext]) -> Any:
        result = self._start(arguments, context)
        if hasattr(result, "__await__"):
            return (callers.current.get() or callers.Caller()).finish(result)
        return result

    def _start(self, arguments: dict[str, Any], context: Callable[[], ToolContext]) -> Any:
        named, contexts = self._wants
        given = arguments if named is None else {name: arguments[name] for name in named if name in arguments}
        return self.function(**given, **{name: context() for name in contexts})


class _WholeHook(Hook):
    """A body that takes its arguments as one dict."""

    def _start(self, arguments: dict[str, Any], context: Callable[[], ToolContext]) -> Any:
        return self.function(arguments, context())


class Tool:
    """Build one with `from_function`, `from_schema` or `external`."""

    def __init__(self, parameters: Parameters, body: Hook | None, effect: str | None, options: Options) -> None:
        self.name = name = parameters.tool
        if not re.fullmatch(r"[^\s]{1,200}", name) or not name.isprintable():
            raise InvalidInput(f"A tool's name is up to 200 printable characters with no space, not {name[:80]!a}.")
        if unknown := options.keys() - Options.__annotations__.keys():
            raise SetupError(
                f"The tool {name} has no option {min(unknown)!r}: use {', '.join(Options.__annotations__)}."
            )
        try:
            self.effect = Effect(effect or Effect.UNCLASSIFIED)
        except ValueError:
            raise SetupError(f"The effect of {name} must be one of {', '.join(Effect)}, not {effect!r}.") from None
        self.parameters = parameters
        self.body = body
        self.description = options.get("description", "")
        self.preview = _hook(options.get("preview"))
        self.access = _hook(options.get("access"))
        self.rehearse = _hook(options.get("rehearse"))
        self.is_stale = _hook(options.get("is_stale"))
        self.when = _hook(options.get("when"))
        self.reconciler = _hook(options.get("reconciler"))
        self.roles = names(options.get("roles", ()))
        self.idempotent = options.get("idempotent", False)
        self.transactional = options.get("transactional", False)
        self.timeout = options.get("timeout")
        if self.transactional and (body is None or parameters.is_async or self.timeout):
            raise SetupError(f"The transactional tool {name} must be a plain `def` with no timeout: it holds a lock.")

    @classmethod
    def from_function(
        cls, function: Function, *, name: str | None = None, effect: str | None = None, **options: Unpack[Options]
    ) -> "Tool":
        from sayso.gate.annotated import FromFunction

        parameters = FromFunction(name, _secret(options), function)
        options.setdefault("description", parameters.description)
        return cls(parameters, Hook(function), effect, options)

    @classmethod
    def from_schema(
        cls,
        name: str,
        schema: dict[str, Any],
        body: Callable[[dict[str, Any], ToolContext], Any] | None = None,
        *,
        validate: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
        effect: str | None = None,
        **options: Unpack[Options],
    ) -> "Tool":
        """With no body another program executes it, through `claim` and `report`. `validate` replaces the schema's."""
        parameters = FromSchema(name, _secret(options), schema, validate)
        return cls(parameters, _WholeHook(body) if body else None, effect, options)

    @classmethod
    def external(
        cls,
        name: str,
        effect: str | None = None,
        body: Callable[[dict[str, Any], ToolContext], Any] | None = None,
        **options: Unpack[Options],
    ) -> "Tool":
        """A tool that checks its own arguments, so that a process without its code can edit a request for it."""
        return cls(Parameters(name, _secret(options)), _WholeHook(body) if body else None, effect, options)

    @property
    def schema(self) -> dict[str, Any]:
        return self.parameters.schema

    @property
    def secret(self) -> tuple[str, ...]:
        return self.parameters.secret

    def require_runnable(self) -> None:
        """Asked before the claim, so that a caller who cannot run the body does not spend the approval."""
        if self.body is None:
            raise UnknownTool(f"{self.name} is executed by the program that proposed it. Nothing ran.")


def names(given: Collection[str]) -> tuple[str, ...]:
    """One name, or several."""
    return (given,) if isinstance(given, str) else tuple(sorted(given))


def _secret(options: Options) -> tuple[str, ...]:
    return names(options.get("secret", ()))


def _hook(function: Function | None) -> Hook | None:
    return Hook(function) if function else None
