"""Commands that only look: pending, show and audit."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Annotated

from msgspec.structs import asdict

from sayso import terminal
from sayso.cli import usage
from sayso.cli.common import Id, Shared, print_json, say, seconds
from sayso.cli.waiting import next_step
from sayso.records import Event, State
from sayso.records.errors import SetupError, UnknownTool
from sayso.terminal.tables import event_row, request_row, table

_PAGE = 5000
_LATEST = 50
_MOST = 10**9


def pending(
    limit: Annotated[int | None, usage.Option(min=1, max=_MOST, metavar="N", help="List only the oldest N.")] = None,
    *,
    shared: Shared,
) -> None:
    """List what waits for you: requests to decide, and unknown outcomes to reconcile."""
    by = shared.by
    with shared.ledger() as gate:
        waiting = [*gate.pending(by=by, state=State.UNKNOWN, limit=limit), *gate.pending(by=by, limit=limit)][:limit]
        if shared.json:
            print_json([request.document() for request in waiting])
        elif waiting:
            now = gate.now()
            header = ("ID", "STATE", "RISK", "OWNER", "ASKED", "TOOL", "CALL")
            say(table([header, *(request_row(request, now) for request in waiting)]))
            say(f"\nSee one in full with `sayso show ID{shared.again}`.")
        else:
            held = f" ({', '.join(sorted(by.roles))})" if by.roles else ""
            say(f"Nothing waits for {by.name}{held} in {gate.ledger.db.name}.")


def show(id: Id, *, shared: Shared) -> None:
    """Show one request in full: its arguments, changes, output and receipt."""
    by = shared.by
    with shared.ledger() as gate:
        request = gate.get(gate.resolve(id, by=by), by=by)
    if request.review.preview.rehearsing and request.state is State.PENDING:  # its process may have been killed
        from sayso.cli.wiring import equipped

        with suppress(SetupError, UnknownTool), equipped(request, shared.db, shared.app) as gate:
            request = gate.rehearse(request.id, by=by)
    if shared.json:
        print_json(request.document())
        return
    terminal.show(request, full=True)
    if step := next_step(request, shared):
        say(step)


def audit(
    request: Annotated[str | None, usage.Argument(metavar="[ID]", help="Only this request's events.")] = None,
    run: Annotated[str | None, usage.Option(metavar="ID", help="Only this run's events.")] = None,
    tool: Annotated[str | None, usage.Option(metavar="GLOB", help="Only these tools.")] = None,
    actor: Annotated[str | None, usage.Option(metavar="NAME", help="Only what this person did.")] = None,
    kind: Annotated[str | None, usage.Option(metavar="WORD", help="Only this kind, such as approved.")] = None,
    since: Annotated[str | None, usage.Option(metavar="WHEN", help="An age (2h) or an ISO date or time.")] = None,
    limit: Annotated[
        int | None,
        usage.Option(min=1, max=_MOST, metavar="N", help=f"Only the last N. Default: {_LATEST}, or all as JSON."),
    ] = None,
    jsonl: Annotated[bool, usage.Option("--jsonl", help="Export as JSON Lines, one event a line.")] = False,
    *,
    shared: Shared,
) -> None:
    """Look back at who did what. It covers the whole ledger, or with --as that person's part."""
    if shared.json and jsonl:
        raise usage.BadParameter("Choose one of --json and --jsonl.")
    by = shared.by
    with shared.ledger() as gate:
        if run is not None:
            from sayso.ledger.runs import Runs

            run = Runs(gate.ledger.db).get(run, by=by).id if len(run) < 24 else run
        read = partial(
            gate.audit,
            by=by if shared.as_ else None,
            request=request and gate.resolve(request, by=by),
            run=run,
            tool=tool,
            actor=actor,
            kind=kind,
            since=None if since is None else _moment(since, gate.now()),
        )
        limit = limit or (None if shared.json or jsonl else _LATEST)
        events = read(limit=limit, newest=True) if limit else _all(read)
        if jsonl:
            for event in events:
                print_json(asdict(event))
        elif shared.json:
            print_json([asdict(event) for event in events])
        else:
            say(table([event_row(event) for event in events]) or f"No such events in {gate.ledger.db.name}.")


def _all(read: Callable[..., list[Event]]) -> Iterator[Event]:
    """Page by page, so that an export of any size takes little memory."""
    after = 0
    while page := read(after=after, limit=_PAGE):
        yield from page
        after = page[-1].seq


def _moment(text: str, now: float) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        return now - seconds(text)
