"""A rule's `when`, in CEL.

The library spoils a whole input for one value that it cannot take, and cuts text at NUL. So a condition is handed only
the fields that it names, each converted exactly or not at all.
"""

import dataclasses
import datetime
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from functools import cache
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec
from cel_expr_python import cel  # type: ignore[import-untyped]
from cel_expr_python.ext import ext_strings  # type: ignore[import-untyped]

from sayso.records import Call, Effect

# A chain of fields, short of a method at its end. A chain cut too early only hands over more than is needed.
_CHAIN = re.compile(r"""\b(args|owner|context|effect)\b((?:\.\w+\b(?!\s*[(/])|\["[\w -]+"\]|\['[\w -]+'\])*)""")
_CUT_OR_REFUSED = re.compile("[\x00\ud800-\udfff]")


class _Inexact(Exception):
    """CEL has no value that is the same as this one."""


@cache
def _environment() -> cel.Env:
    text = cel.Type.STRING
    fields = cel.Type.Map(text, cel.Type.DYN)
    variables = {"args": fields, "owner": fields, "context": fields, "effect": text}
    return cel.NewEnv(variables=variables, extensions=[ext_strings.ExtStrings()])


class Condition:
    def __init__(self, source: str) -> None:
        """Raises ValueError for text that is not CEL, or that cannot come out true or false."""
        try:
            self._program = _environment().compile(source)
        except RuntimeError as error:
            raise ValueError(re.sub(r"^.*?<input>:\d+:\d+: ", "", str(error).splitlines()[0])) from None
        if self._program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise ValueError("it must come out true or false")
        chains = {(root, *re.findall(r"[\w -]+", rest)) for root, rest in _CHAIN.findall(source)}
        self._chains = [chain for chain in chains if not any(chain[:n] in chains for n in range(1, len(chain)))]
        for chain in self._chains:
            if chain[0] == "owner" and chain[1:2] not in ((), ("name",), ("roles",)):
                raise ValueError(f"an owner has a name and roles, but no {chain[1]}")

    def holds(self, call: Call, effect: Effect) -> bool | None:
        """None if the condition cannot be evaluated."""
        scope = {"args": call.arguments, "owner": call.owner, "context": call.context or {}, "effect": effect}
        data: dict[str, Any] = {}
        try:
            for chain in self._chains:
                _copy(scope, data, chain)
            result = self._program.eval(data=data).value()
        except (_Inexact, RuntimeError):
            return None
        return result if isinstance(result, bool) else None


def _copy(source: Mapping[str, Any], target: dict[str, Any], chain: tuple[str, ...]) -> None:
    name = chain[0]
    if name not in source:
        return
    if len(chain) > 1 and (fields := _fields(source[name])) is not None:
        _copy(fields, target.setdefault(name, {}), chain[1:])
    else:
        target[name] = _exact(source[name])


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value) if hasattr(type(value), "model_fields") else None


def _exact(value: Any) -> Any:
    match value:
        case Enum():
            return _exact(value.value)
        case None | bool() | bytes():
            return value
        case str() if not _CUT_OR_REFUSED.search(value):
            return str(value)
        case int() if -(2**63) <= value < 2**63:
            return int(value)
        case float() if math.isfinite(value):
            return float(value)
        case Decimal() if value.is_finite() and value.adjusted() < 19 and value == int(value):
            return _exact(int(value))
        case Decimal() if value.is_finite() and Decimal(repr(float(value))) == value:
            return float(value)
        case datetime.date() | datetime.time():
            return value.isoformat()
        case UUID() | PurePath():
            return _exact(str(value))
        case list() | tuple() | set() | frozenset():
            return [_exact(item) for item in value]
    if (fields := _fields(value)) is None:
        raise _Inexact
    return {_exact(name): _exact(item) for name, item in fields.items()}
