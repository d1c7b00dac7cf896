"""Renders the templates. Every value is escaped, and its hidden characters are spelled out."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from itertools import groupby, islice
from typing import Any, NamedTuple

import jinja2
import msgspec
from fastapi import Request as Http
from fastapi.responses import HTMLResponse
from markupsafe import Markup
from starlette.concurrency import run_in_threadpool

from sayso.records import Request
from sayso.records.text import visible
from sayso.server.site import MAX_REASON, Visit

_CARD_FIELDS = 6
_CARD_CHARACTERS = 200
_ONE_LINE = 80  # of JSON
_DIFF_LINES = {"+": "created", "-": "deleted", "@": "hunk", "\\": "hunk"}
_STEPS = {
    "pending": "Asked for a decision",
    "allowed": "Allowed by the policy",
    "report": "A report arrived that changed nothing",
    "approval": "Gave an approval",
    "running": "Started",
    "unknown": "Outcome unknown",
    "superseded": "Replaced by a new request",
    "reconciler": "Asked the outside system",
}


async def page(http: Http, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    visit = Visit.of(http)
    shared = {
        "base": visit.base,
        "here": visit.path,
        "me": visit.caller.person if visit.caller and visit.caller.agent is None else None,
        "csrf": Markup('<input type="hidden" name="csrf" value="{}">').format(visit.csrf),
        "own_sign_in": http.app.state.site.own_sign_in,
    }
    # On a thread, since a review can hold megabytes.
    return HTMLResponse(await run_in_threadpool(_templates().get_template(template).render, shared | values), status)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("sayso.server"),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else visible(str(value)),
    )
    templates.globals["MAX_REASON"] = MAX_REASON
    templates.filters |= {
        "before_edit": _before_edit,
        "beside_command": _beside_command,
        "brief": _brief,
        "glance": _glance,
        "step": lambda kind: _STEPS.get(kind, kind.capitalize()),
        "stretches": _stretches,
        "switches_and_rest": _switches_and_rest,
        "text": _text,
        "utc": lambda at: datetime.fromtimestamp(at, UTC),
    }
    return templates


def _text(value: Any) -> str:
    """Text as it is. Blank text, which would not show, and any other value as JSON."""
    if isinstance(value, str) and value.strip():
        return value
    compact = _json(value)
    return msgspec.json.format(compact, indent=0 if len(compact) <= _ONE_LINE else 2)


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _brief(value: Any) -> Any:
    """The value itself if it fits on a card, and otherwise the start of its text."""
    text, most = (value, _CARD_CHARACTERS) if isinstance(value, str) else (_json(value), _ONE_LINE)
    start = text[:most].partition("\n")[0]
    return value if start == text else f"{start} …"


class _Glance(NamedTuple):
    summary: str
    fields: dict[str, Any]
    more: list[str]  # what a card leaves to the review; with any, it offers no Approve button


def _glance(request: Request) -> _Glance:
    preview, command = request.review.preview, request.review.command
    whole = _beside_command(request)
    fields = {_brief(name): _brief(value) for name, value in islice(whole.items(), _CARD_FIELDS)}
    summary = _brief(preview.summary)
    more = {
        "the whole call": (fields, summary, _brief(command)) != (whole, preview.summary, command),
        "warnings": preview.warnings,
        "changes": preview.changes,
        "output": preview.output,
        "context": request.context,
        "an edit": request.edit,
    }
    return _Glance(summary, fields, [what for what, present in more.items() if present])


def _beside_command(request: Request) -> dict[str, Any]:
    """The arguments, less the command, which is shown on its own."""
    command = request.review.command
    return {name: value for name, value in request.arguments.items() if (name, value) != ("command", command or ...)}


def _switches_and_rest(arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    switches = {name: value for name, value in arguments.items() if isinstance(value, int | float | None)}
    return switches, {name: value for name, value in arguments.items() if name not in switches}


def _before_edit(request: Request) -> dict[str, Any]:
    old, new = request.edit.original if request.edit else {}, request.arguments
    return {name: old.get(name) for name in old | new if old.get(name) != new.get(name)}


def _stretches(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Neighbouring lines of one kind together, so that a long diff makes few elements."""
    for kind, stretch in groupby(lines, lambda line: _DIFF_LINES.get(line[:1], "")):
        yield kind, "\n".join(stretch)
