"""Looking at the ledger, and keeping it: lists, the audit, the stop switch, pruning."""

from sayso.gate import lifecycle
from sayso.gate.core import Core, require_principal
from sayso.records import Event, Principal, Request, State
from sayso.records.errors import InvalidInput, Unavailable


class Oversight(Core):
    def pending(
        self, *, by: Principal, state: State = State.PENDING, limit: int | None = None, after: str | None = None
    ) -> list[Request]:
        """What `by` owns or may decide that is pending (or unknown), oldest first, from past the id `after`."""
        require_principal(by)
        if state not in (State.PENDING, State.UNKNOWN):
            raise InvalidInput(f"Requests wait as pending or unknown, not as {str(state)[:40]!a}.")
        while True:
            if state == State.UNKNOWN:
                self.sweep()
            page = self.ledger.lists.waiting(by, State(state), limit, _id(after))
            now = self.now()
            if not any(lifecycle.is_overdue(request, now) for request in page):
                return page
            self.sweep()

    def history(
        self, *, by: Principal, limit: int | None = 50, before: str | None = None, run: str | None = None
    ) -> list[Request]:
        """What `by` owns or may decide, in any state, newest first, from before the id `before`."""
        require_principal(by)
        return [self._current(request) for request in self.ledger.lists.history(by, limit, _id(before), _id(run))]

    def resolve(self, prefix: str, *, by: Principal) -> str:
        """The whole id of the one request of `by`'s that starts so."""
        start = prefix.strip().lower()
        found = self.ledger.requests.starting_with(start) if start.isascii() and start.isalnum() else []
        match [request.id for request in found if request.is_for(by)]:
            case [id]:
                return id
            case []:
                raise Unavailable(f"There is no request {prefix[:40]!a} that {by.name} may see.")
            case ids:
                raise InvalidInput(f"Several requests start with {start}: {', '.join(id[:12] for id in ids[:5])}.")

    def audit(
        self,
        *,
        by: Principal | None = None,
        request: str | None = None,
        run: str | None = None,
        tool: str | None = None,
        actor: str | None = None,
        kind: str | None = None,
        since: float | None = None,
        after: int = 0,
        limit: int | None = None,
        newest: bool = False,
    ) -> list[Event]:
        """Events in the order written. `by` keeps to that person's own, or to one `request` that they may see.

        `tool` is a glob and `after` an event's `seq`. With `newest`, the limit keeps the last events.
        """
        owner = by.name if by else None
        if by and request:
            owner = self.get(request, by=by).owner.name
        filters = {"request": _id(request), "run": _id(run), "tool": tool, "actor": _id(actor), "kind": _id(kind)}
        return self.ledger.audit.events(owner=owner, since=since, after=after, limit=limit, newest=newest, **filters)

    def halt(self, tool: str = "*", *, by: Principal) -> None:
        """Refuse every new claim for the tools that match this glob, in every process, until it is lifted."""
        with self.ledger.db.transaction():
            self.ledger.halts.add(tool)
            self.ledger.audit.record("halt", by.name, tool=tool)

    def lift(self, tool: str = "*", *, by: Principal) -> None:
        """Lift the halt that was made with this glob, or with `*` every halt."""
        with self.ledger.db.transaction():
            if not self.ledger.halts.remove(_id(tool) or "") and tool != "*":
                raise InvalidInput(f"There is no halt on {tool!r}. In force: {', '.join(self.halts()) or 'none'}.")
            self.ledger.audit.record("halt lifted", by.name, tool=tool)
        self.ledger.db.notify()

    def halts(self) -> list[str]:
        return self.ledger.halts.all()

    def prune(self, older_than_seconds: float, *, by: Principal) -> int:
        """Drop the arguments and results of old settled requests, and count them. Keys and the audit stay."""
        if not older_than_seconds >= 0:
            raise InvalidInput("An age cannot be negative.")
        self.sweep()
        before = self.now() - older_than_seconds
        pruned = self.ledger.requests.prune(before)
        self.ledger.audit.record("prune", by.name, before=before, requests=pruned)
        return pruned


def _id(text: str | None) -> str | None:
    """PostgreSQL cannot even look for a NUL."""
    if text and not text.isprintable():
        raise InvalidInput(f"{text[:40]!a} is not a name or an id.")
    return text
