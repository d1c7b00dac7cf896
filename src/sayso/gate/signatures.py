"""What a function takes and returns, be it a plain one, a bound method, a partial or a callable object."""

import inspect
import re
import typing
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

from sayso.gate.context import ToolContext
from sayso.gate.tools import Function


def underlying(function: Function) -> Function:
    """The function or class whose code a call enters."""
    if isinstance(function, partial):
        return underlying(function.func)
    return function if hasattr(function, "__name__") else type(function).__call__


def open_signature(function: Function) -> inspect.Signature:
    """Without what a partial has bound, which would otherwise be a default that the model can read and replace."""
    whole = inspect.signature(function)
    bound = function.keywords if isinstance(function, partial) else {}
    return whole.replace(parameters=[p for p in whole.parameters.values() if p.name not in bound])


def is_context(parameter: inspect.Parameter) -> bool:
    annotation = parameter.annotation
    if isinstance(annotation, str):
        return bool(re.search(rf"\b{ToolContext.__name__}\b", annotation))
    return annotation in (ToolContext, ToolContext | None)


def resolved(annotation: Any, function: Function) -> Any:
    """One annotation as a type. The function's others may name what only a type checker imports."""
    if annotation is inspect.Parameter.empty:
        return Any
    names = getattr(inspect.unwrap(underlying(function)), "__globals__", {})
    holder = SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(holder, names, include_extras=True)["it"]


def types_in(annotation: Any) -> Iterator[Any]:
    """The annotation, its arguments and the types of its fields, at any depth."""
    seen, waiting = [], [annotation]
    while waiting:
        if (kind := waiting.pop()) in seen:
            continue
        seen.append(kind)
        yield kind
        waiting += typing.get_args(kind)
        if inspect.isclass(kind) and hasattr(kind, "model_fields"):
            waiting += (field.annotation for field in kind.model_fields.values())
        elif inspect.isclass(kind):
            with suppress(NameError):
                waiting += typing.get_type_hints(kind).values()
