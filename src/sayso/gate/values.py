"""Arguments, contexts and results as JSON: exact, bounded, and alike on every database."""

import hashlib
import math
import re
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from enum import Enum
from functools import cache
from itertools import chain
from typing import Any

import msgspec

from sayso.records.errors import InvalidInput, LimitExceeded
from sayso.settings import Limits

_SCALARS = frozenset({str, int, bool, type(None)})
_NESTING = frozenset({dict, list, tuple})
_JSON = _SCALARS | _NESTING | {float}
_TEXT = frozenset({str})
_OBJECTS = (dict, Mapping)
_CONTAINERS = (dict, list, tuple, set, frozenset, Mapping)
_AUDITED_CHARACTERS = 1000
_REDACTED = "[secret]"
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class _Unfit(Exception):
    """A value that JSON cannot hold. Its path grows as the exception climbs."""

    def __init__(self, why: str, kind: type[InvalidInput] = InvalidInput) -> None:
        self.why, self.kind = why, kind
        self.path: list[object] = []


def as_object(given: object, what: str, limits: Limits) -> tuple[dict[str, Any], bytes]:
    """A private copy of `given` in JSON's types, and its encoding. Refuses what would not come back the same."""
    if not isinstance(given, _OBJECTS):
        raise InvalidInput(f"{what} must be an object with named fields, not {type(given).__name__}. Nothing ran.")
    try:
        data, encoded = _copy(given, limits.max_argument_depth, _revealed)
    except _Unfit as unfit:
        field = ".".join(map(str, unfit.path[::-1][:6]))
        raise unfit.kind(f"{what}: the field {field!a} {unfit.why}. Nothing ran.") from None
    except (UnicodeEncodeError, ValueError) as error:
        why = "holds a lone surrogate, which is not text" if isinstance(error, UnicodeError) else "has too many digits"
        fields = _plain(given, limits.max_argument_depth, _revealed)
        field = next(name for name, value in fields.items() if not _encodes({name: value}))
        raise InvalidInput(f"{what}: the field {field!a} {why}. Nothing ran.") from None
    _check_size(len(encoded), what, limits)
    return data, encoded


def parse(text: str, what: str, limits: Limits, *, exact: bool) -> object:
    """Read JSON text. With `exact`, a number that no float can hold becomes a Decimal."""
    _check_size(len(text), what, limits)
    try:
        return _parser(exact)(text.strip() or "{}")
    except RecursionError:
        raise LimitExceeded(f"{what} are nested deeper than SAYSO_MAX_ARGUMENT_DEPTH allows. Nothing ran.") from None
    except (ValueError, ArithmeticError) as error:
        raise InvalidInput(f"{what} are not valid JSON: {error}. Nothing ran.") from None


def as_result(value: object, limits: Limits) -> tuple[Any, bool]:
    """What a receipt keeps of a result, and whether it was cut. A tool has run by now, so this never refuses."""
    try:
        kept, encoded = _copy(value, limits.max_argument_depth, _masked)
    except Exception:
        kept = as_text(value if isinstance(value, str) else _describe(value))
        encoded = kept.encode()
    if len(encoded) <= limits.max_result_bytes:
        return kept, False
    whole = kept.encode() if isinstance(kept, str) else encoded
    start = whole[: limits.max_result_bytes].decode(errors="ignore")
    return f"{start}\n[cut: the result has {len(whole):,} bytes]", True


def as_text(text: str) -> str:
    """With lone surrogates spelt out, so that it can be stored."""
    return text.encode(errors="backslashreplace").decode()


def digest(*parts: object) -> str:
    return hashlib.sha256(_encode_sorted(parts)).hexdigest()[:32]


def for_audit(arguments: dict[str, Any], secret: Collection[str]) -> dict[str, Any]:
    """Without secret fields, and with only the start of each long value."""
    return {name: _REDACTED if name in secret else _abridged(value) for name, value in arguments.items()}


def without_secrets(text: str, arguments: dict[str, Any], secret: Collection[str]) -> str:
    """For text that may quote the arguments, such as an error or a reason."""
    import json

    leaves = _leaves([arguments.get(name) for name in secret])
    spellings = {spelt for leaf in leaves for spelt in (leaf, repr(leaf)[1:-1], json.dumps(leaf)[1:-1])}
    quoted = sorted((spelt for spelt in spellings if spelt in text), key=len, reverse=True)
    return re.sub("|".join(map(re.escape, quoted)), _REDACTED, text) if quoted else text


def mistaken_class(given: Any, validated: Any) -> tuple[str, str] | None:
    """JSON has no classes, so one member of a union may come back as another. These are the names of such a pair."""
    if _is_typed(given) and _is_typed(validated):
        if not isinstance(given, type(validated)):
            return type(given).__name__, type(validated).__name__
        if not isinstance(given, Enum):
            given, validated = _fields(given), _fields(validated)
    elif isinstance(given, _OBJECTS) and _is_typed(validated) and not isinstance(validated, Enum):
        validated = _fields(validated)
    if isinstance(given, _OBJECTS) and isinstance(validated, dict):
        given, validated = list(given.values()), [validated.get(name) for name in given]
    if isinstance(given, list | tuple) and isinstance(validated, list | tuple):
        return next(filter(None, map(mistaken_class, given, validated)), None)
    return None


def _is_dataclass(value: object) -> bool:
    return hasattr(value, "__dataclass_fields__")


def _is_typed(value: object) -> bool:
    return isinstance(value, Enum) or hasattr(value, "model_dump") or _is_dataclass(value)


def _fields(record: Any) -> dict[str, Any]:
    if _is_dataclass(record):
        from dataclasses import fields

        return {field.name: getattr(record, field.name) for field in fields(record)}
    return dict(record)


def _copy(value: Any, depth: int, unwrap: Callable[[Any], Any]) -> tuple[Any, bytes]:
    """In JSON's types, with its encoding. What is JSON already is copied natively."""
    if _is_flat(value):
        return value.copy(), _encode(value)
    if type(value) in _NESTING and _is_json(value, depth):
        return _decode(encoded := _encode(value)), encoded
    copy = _plain(value, depth, unwrap)
    return copy, _encode(copy)


def _is_json(value: Any, depth: int) -> bool:
    """Of exactly JSON's types, within `depth`. The encoder reads past a subclass's methods, and loops in a cycle."""
    level: Collection[Any] = [value]
    for _ in range(depth):
        objects = [each for each in level if type(each) is dict]
        arrays = [each for each in level if type(each) is not dict]
        members = list(chain.from_iterable(chain(map(dict.values, objects), arrays)))
        kinds = set(map(type, members))
        if not (kinds <= _JSON and _TEXT.issuperset(map(type, chain.from_iterable(objects)))):
            return False
        if float in kinds and not all(math.isfinite(each) for each in members if type(each) is float):
            return False
        if kinds.isdisjoint(_NESTING):
            return True
        nested = [each for each in members if type(each) in _NESTING]
        level = nested if len(set(map(id, nested))) == len(nested) else {id(each): each for each in nested}.values()
    return False


def _plain(value: Any, depth: int, unwrap: Callable[[Any], Any]) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, _CONTAINERS):
        if depth == 0:
            raise _Unfit("is nested deeper than SAYSO_MAX_ARGUMENT_DEPTH allows", LimitExceeded)
        return _plain_members(value, depth - 1, unwrap)
    if isinstance(value, float | Decimal):
        if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
            raise _Unfit("is not a finite number")
        return str(value) if isinstance(value, Decimal) else float(value)
    return _plain(unwrap(value), depth, unwrap)


def _plain_members(container: Any, depth: int, unwrap: Callable[[Any], Any]) -> Any:
    if _is_flat(container):
        return container.copy()
    place: object = None
    try:
        if isinstance(container, _OBJECTS):
            fields = {}
            for place, member in container.items():
                name = place if type(place) is str else str(_plain(place, depth, unwrap))
                fields[name] = _plain(member, depth, unwrap)
            if len(fields) < len(container):
                raise _Unfit("is named twice")
            return fields
        items = []
        for place, member in enumerate(container):  # noqa: B007 - the handler names the place
            items.append(_plain(member, depth, unwrap))
    except _Unfit as unfit:
        unfit.path.append(place)
        raise
    return sorted(items, key=repr) if isinstance(container, set | frozenset) else items


def _is_flat(container: Any) -> bool:
    """Whether it is already JSON with nothing nested, found without a step of Python for each member."""
    if type(container) is dict:
        return _TEXT.issuperset(map(type, container)) and _SCALARS.issuperset(map(type, container.values()))
    return type(container) is list and _SCALARS.issuperset(map(type, container))


def _revealed(value: Any) -> Any:
    """For arguments: pydantic would write asterisks for a secret, and the tool would get those."""
    return value.get_secret_value() if hasattr(value, "get_secret_value") else _unwrapped(value)


def _masked(value: Any) -> Any:
    """For results, which go on to a model."""
    return _REDACTED if hasattr(value, "get_secret_value") else _unwrapped(value)


def _unwrapped(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True, round_trip=True)
    if _is_dataclass(value):
        return _fields(value)
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    from pydantic_core import to_jsonable_python

    try:
        return to_jsonable_python(value)
    except ValueError:
        raise _Unfit(f"is a {type(value).__name__} that has no JSON form") from None


def _check_size(size: int, what: str, limits: Limits) -> None:
    if size > (most := limits.max_argument_bytes):
        raise LimitExceeded(
            f"{what}: {size:,} bytes pass the limit of {most:,} (SAYSO_MAX_ARGUMENT_BYTES). Nothing ran."
        )


@cache
def _parser(exact: bool) -> Callable[[str], object]:
    import json

    return json.JSONDecoder(object_pairs_hook=_unique, parse_float=_number if exact else float).decode


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"the field {name!a} is given twice")
        fields[name] = value
    return fields


def _number(text: str) -> float | Decimal:
    rounded, exact = float(text), Decimal(text)
    return rounded if Decimal(repr(rounded)) == exact or math.isinf(rounded) else exact


def _encodes(value: object) -> bool:
    try:
        _encode(value)
    except ValueError:
        return False
    return True


def _describe(value: object) -> str:
    try:
        return repr(value)
    except Exception:
        return f"<{type(value).__name__}>"


def _abridged(value: Any) -> Any:
    text = value if isinstance(value, str) else _encode(value).decode()
    return value if len(text) <= _AUDITED_CHARACTERS else f"{text[:_AUDITED_CHARACTERS]}… [{len(text):,} characters]"


def _leaves(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [leaf for member in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(member)]
    return [] if value in (None, "") or isinstance(value, bool) else [str(value)]
