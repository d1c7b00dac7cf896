"""Requests, events and rules as rows, and rows as aligned text."""

from sayso.policy.rules import Rule
from sayso.records import Event, Request
from sayso.records.text import short
from sayso.terminal.words import as_text, gist, moment, one_line, span

_BOOKKEEPING = ("arguments", "policy", "claim", "os_user", "conversation")  # of an event: left to the JSON form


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
    detail = dict(event.detail)
    if event.kind == "prune":
        detail["before"] = moment(max(detail["before"] or 0, 0))  # an age may reach back past any date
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
