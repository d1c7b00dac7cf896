"""Short plain phrases, shared by the box, the chat and the commands."""

import json
from datetime import datetime
from typing import Any

from sayso.records.text import visible

_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def span(seconds: float) -> str:
    """A length of time, to the nearest of its natural unit."""
    for unit, size in _UNITS:
        if round(seconds / size, 1) >= 2:
            return f"{round(seconds / size)} {unit}"
    return f"{max(round(seconds), 0)} s"


def moment(at: float) -> str:
    return datetime.fromtimestamp(at).strftime("%Y-%m-%d %H:%M:%S")


def as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def one_line(text: str, limit: int | None = None) -> str:
    """Untrusted text that cannot start a line of its own, cut to `limit` characters."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def gist(arguments: dict[str, Any], limit: int = 72) -> str:
    """Enough of a call's arguments to recognise it by. Never enough to decide on."""
    for name in ("command", "path", "query"):
        if isinstance(arguments.get(name), str):
            return one_line(arguments[name], limit)
    return one_line(" ".join(f"{name}={as_text(value)[:limit]}" for name, value in arguments.items()), limit)
