"""The requests that one person may see, a page at a time, at a cost that follows the page and not the ledger."""

from typing import Any

import msgspec

from sayso.ledger.database import Database, Row
from sayso.ledger.requests import Requests
from sayso.records import Principal, Request, State

_SEQ_OF = "(SELECT seq FROM sayso.requests WHERE id = ?)"

# Few sets of roles ever decide, so hop along the index from each to the next.
_AUDIENCES = """
    WITH RECURSIVE seen (audience) AS (
        SELECT min(audience) FROM sayso.requests WHERE audience IS NOT NULL
        UNION ALL
        SELECT (SELECT min(r.audience) FROM sayso.requests r WHERE r.audience > seen.audience)
        FROM seen WHERE audience IS NOT NULL
    )
    SELECT audience FROM seen WHERE audience IS NOT NULL
"""


class Lists:
    def __init__(self, db: Database, requests: Requests) -> None:
        self._db = db
        self._requests = requests

    def waiting(self, person: Principal, state: State, limit: int | None, after: str | None) -> list[Request]:
        """Pending or unknown, oldest first."""
        return self._requests.select(*self._waiting(person, state, limit, after))

    def waiting_versions(self, person: Principal, state: State, limit: int, after: str | None) -> dict[str, int]:
        """The same page by id, at a cost that does not follow the size of its requests."""
        clause, params = self._waiting(person, state, limit, after)
        return dict(self._db.read(f"SELECT id, version FROM sayso.requests WHERE {clause}", params))

    def history(self, person: Principal, limit: int | None, before: str | None, run: str | None) -> list[Request]:
        """In any state, newest first."""
        filters = {
            f"seq < {_SEQ_OF}": before and (before,),
            "seq IN (SELECT seq FROM sayso.requests WHERE run = ?)": run and (run,),
        }
        return self._requests.select(*self._page(person, filters, "DESC", limit))

    def _waiting(self, person: Principal, state: State, limit: int | None, after: str | None) -> tuple[str, Row]:
        # A permission that nobody reported on is unknown, but closed: it waits for no one.
        waits = "state = 'pending'" if state is State.PENDING else "state = 'unknown' AND closed IS NULL"
        return self._page(person, {waits: (), f"seq > {_SEQ_OF}": after and (after,)}, "ASC", limit)

    def _page(self, person: Principal, filters: dict[str, Any], order: str, limit: int | None) -> tuple[str, Row]:
        given = {condition: values for condition, values in filters.items() if isinstance(values, tuple)}
        most = 2**62 if limit is None else limit
        sources = [("owner", person.name)] + [("audience", audience) for audience in self._audiences(person)]
        queries, params = [], []
        for column, value in sources:
            where = " AND ".join([f"{column} = ?", *given])
            source = f"SELECT seq FROM sayso.requests WHERE {where} ORDER BY seq {order} LIMIT ?"
            queries.append(f"SELECT seq FROM ({source}) AS source")
            params += [value, *sum(given.values(), ()), most]
        chosen = f"{' UNION '.join(queries)} ORDER BY seq {order} LIMIT ?"
        return f"seq IN ({chosen}) ORDER BY seq {order}", (*params, most)

    def _audiences(self, person: Principal) -> list[str]:
        stored = self._db.read(_AUDIENCES) if person.roles else []
        return [audience for (audience,) in stored if not person.roles.isdisjoint(msgspec.json.decode(audience))]
