"""Short plain phrases, shared by the box, the chat and the commands."""

import json
from datetime import datetime
from typing import Any

from sayso.policy.rules import Rule
from sayso.records import Event, Request
from sayso.records.text import short, visible

_UNITS = (("d", 86400), ("h", 3600), ("min", 60))
_BOOKKEEPING = ("arguments", "policy", "claim", "os_user", "conversation")  # of an event: left to the JSON form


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


def request_row(request: Request, now: float) -> tuple[str, ...]:
    waited = f"{span(now - request.created)} ago"
    return (
        request.short_id,
        request.state,
        request.risk,
        request.owner.name,
        waited,
        request.tool,
        gist(request.arguments),
    )


def event_row(event: Event) -> tuple[str, ...]:
    detail = event.detail
    notes = [gist(detail["arguments"], 48)] if isinstance(detail.get("arguments"), dict) else []
    unsaid = _BOOKKEEPING if notes else (*_BOOKKEEPING, "rules")  # the rules once, beside the arguments
    for name, value in detail.items():
        if value and name not in unsaid:
            text = ", ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
            notes.append(f"{name}: {one_line(text, 72)}")
    request = short(event.request or "-")
    return moment(event.at), event.kind, event.actor or "sayso", request, event.tool or "-", "; ".join(notes)


def rule_row(rule: Rule) -> tuple[str, ...]:
    covers = [f"`{' '.join(prefix)}`" for prefix in rule.prefixes] or list(rule.tools)
    terms = [
        rule.when and f"when {rule.when}",
        rule.contained and "in contained runs",
        rule.approvers and f"decided by {rule.quorum} of {' or '.join(rule.approvers)}",
    ]
    return rule.verdict, rule.name, " ".join([", ".join(covers), *(term for term in terms if term)])


def table(rows: list[tuple[str, ...]]) -> str:
    """Aligned columns, one row a line."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
