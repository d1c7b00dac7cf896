"""The form in which a person edits a call: made from the tool's schema, and read back exactly."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from sayso.gate import values
from sayso.records.errors import InvalidInput
from sayso.records.text import visible
from sayso.settings import Limits

_ABSENT: Any = object()
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number"}


class Field(NamedTuple):
    key: str  # the control's name, since an argument's own is untrusted
    name: str
    kind: Literal["text", "number", "json"]
    text: str
    choices: dict[str, str]  # as JSON, each with its label
    hint: str
    nullable: bool


def fields_of(arguments: dict[str, Any], schema: Mapping[str, Any]) -> list[Field]:
    """A field for each parameter. Where the schema is silent, the present value says what it takes."""
    properties = schema.get("properties", {})
    return [
        _field(f"f{number}", name, arguments.get(name, _ABSENT), properties.get(name), schema)
        for number, name in enumerate(arguments | properties)
    ]


def read_form(
    fields: list[Field], form: Mapping[str, str], arguments: dict[str, Any], limits: Limits
) -> dict[str, Any]:
    """The arguments after the edit. A field that was not touched keeps its exact value."""
    edited = dict(arguments)
    for field in fields:
        text = form.get(field.key, field.text).replace("\r\n", "\n")  # a browser sends every line end as CRLF
        if text == field.text:
            continue
        if not text and field.nullable:
            edited[field.name] = None
        elif field.kind == "text":
            edited[field.name] = text.replace("\n", "\r\n") if _is_crlf(arguments.get(field.name)) else text
        elif not text.strip():
            edited.pop(field.name, None)
        else:
            try:
                edited[field.name] = values.parse(text, f"The contents of {field.name}", limits, exact=True)
            except InvalidInput:
                if field.kind == "number":
                    raise InvalidInput(f"{field.name} takes a number, such as 1200. Nothing changed.") from None
                raise
    return edited


def _field(key: str, name: str, value: Any, declared: Any, root: Mapping[str, Any]) -> Field:
    options = _options(declared, root)
    real = [option for option in options if option.get("type") != "null"]
    nullable, only = len(real) < len(options), real[0] if len(real) == 1 else {}
    kind = only.get("type") or _JSON_TYPES.get(type(value))
    hint = " ".join(_hints(only | (declared if isinstance(declared, dict) else {})))
    empty = value is _ABSENT or (value is None and nullable)
    text = "" if empty else _json(value)
    if choices := only.get("enum") or ([True, False] if kind == "boolean" else []):
        labels = {_json(choice): choice if isinstance(choice, str) else _json(choice) for choice in choices}
        blank = {"": "(none)"} if empty or nullable else {}
        return Field(key, name, "json", text, blank | {text: text or "(none)"} | labels, hint, nullable)
    if kind in ("integer", "number"):
        return Field(key, name, "number", text, {}, hint, nullable)
    if kind == "string" and (empty or isinstance(value, str)):
        plain = "" if empty else value.replace("\r\n", "\n") if _is_crlf(value) else value
        if visible(plain) == plain:
            return Field(key, name, "text", plain, {}, hint, nullable)
        hint += " It holds hidden characters, so they are spelled out here."
    return Field(key, name, "json", text, {}, f"{hint} Write it as JSON.".strip(), nullable)


def _options(schema: Any, root: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The alternatives that a parameter allows, with references to the schema's own definitions followed."""
    if not isinstance(schema, dict):
        return []
    if isinstance(types := schema.get("type"), list):
        return [schema | {"type": one} for one in types]
    found = [
        root.get("$defs", {}).get(option.get("$ref", "").removeprefix("#/$defs/"), option)
        for option in schema.get("anyOf", [schema])
        if isinstance(option, dict)
    ]
    return [option for option in found if isinstance(option, dict)]


def _hints(schema: dict[str, Any]) -> list[str]:
    phrases = {
        "description": "{}",
        "format": "Format: {}.",
        "minimum": "At least {}.",
        "exclusiveMinimum": "More than {}.",
        "maximum": "At most {}.",
        "exclusiveMaximum": "Less than {}.",
        "maxLength": "At most {} characters.",
    }
    return [phrase.format(schema[keyword]) for keyword, phrase in phrases.items() if keyword in schema]


def _json(value: Any) -> str:
    """JSON in which every hidden character is an escape, so that it survives the page and can be seen."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return re.sub(r"[^\n -~]", lambda c: c[0] if visible(c[0]) == c[0] else json.dumps(c[0])[1:-1], text)


def _is_crlf(value: Any) -> bool:
    return isinstance(value, str) and value.count("\r\n") == value.count("\n") > 0
