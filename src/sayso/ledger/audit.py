"""The append-only audit. A request's own steps reach it by a trigger; everything else comes through here."""

import threading
from collections import deque
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec

from sayso import settings
from sayso.ledger.database import Database, Row
from sayso.ledger.globs import like
from sayso.records import Event
from sayso.records.errors import LedgerError

_FLUSH_SECONDS = 0.25
_ROWS_A_STATEMENT = 500
_MOST_UNWRITTEN = 10_000

# A request knows its latest event, and each event the one before. No joins: a planner may serve one by reading all.
_STEPS = """WITH RECURSIVE steps (seq) AS (
        SELECT event FROM sayso.requests WHERE {} = ?
        UNION ALL SELECT (SELECT earlier FROM sayso.events WHERE seq = steps.seq) FROM steps WHERE seq IS NOT NULL
    ) SELECT seq FROM steps"""
_OF_REQUEST = _STEPS.format("id")
_OF_RUN = f"{_STEPS.format('run')} UNION ALL SELECT seq FROM sayso.events WHERE run = ? AND request IS NULL"


class Audit:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._os_user = settings.local_user().name
        self._unwritten: deque[Row] = deque()
        self._flushing = threading.Lock()
        self._timer: threading.Timer | None = None

    def detail(self, facts: dict[str, Any]) -> str:
        return msgspec.json.encode({**facts, "os_user": self._os_user}).decode()

    def record(self, kind: str, actor: str, *, tool: str | None = None, **facts: Any) -> None:
        self._insert([(self._db.now(), kind, actor, actor, tool, None, self.detail(facts))])

    def record_read(self, owner: str, tool: str, run: str | None, facts: dict[str, Any]) -> None:
        """Log without waiting for the disk. Only a ledger that has fallen far behind holds the caller up."""
        self._unwritten.append((self._db.now(), "read", owner, owner, tool, run, self.detail(facts)))
        if len(self._unwritten) > _MOST_UNWRITTEN:
            self.flush()
        elif self._timer is None:
            self._timer = threading.Timer(_FLUSH_SECONDS, self._flush_behind)
            self._timer.daemon = True
            self._timer.start()

    def flush(self) -> None:
        with self._flushing:
            while count := min(len(self._unwritten), _ROWS_A_STATEMENT):
                rows = [self._unwritten.popleft() for _ in range(count)]
                try:
                    self._insert(rows)
                except LedgerError:
                    self._unwritten.extendleft(reversed(rows))
                    raise

    def _flush_behind(self) -> None:
        self._timer = None
        with suppress(LedgerError):  # the rows stay for the next flush
            self.flush()

    def _insert(self, rows: list[Row]) -> None:
        values = ", ".join(["(?, ?, ?, ?, ?, ?, ?)"] * len(rows))
        sql = f"INSERT INTO sayso.events (at, kind, actor, owner, tool, run, detail) VALUES {values}"
        self._db.write(sql, list(chain.from_iterable(rows)))

    def events(
        self,
        *,
        owner: str | None,
        request: str | None,
        run: str | None,
        tool: str | None,
        actor: str | None,
        kind: str | None,
        since: float | None,
        after: int,
        limit: int | None,
        newest: bool,
    ) -> list[Event]:
        """In the order written. With `newest`, the limit keeps the last ones rather than the first."""
        self.flush()
        filters = {
            "e.seq > ?": after,
            "e.owner = ?": owner,
            self._db.among("e.seq", _OF_REQUEST): request,
            self._db.among("e.seq", _OF_RUN): run,
            r"e.tool LIKE ? ESCAPE '\'": tool and like(tool),
            "e.actor = ?": actor,
            "e.kind = ?": kind,
            "e.at >= ?": since,
        }
        given = {condition: value for condition, value in filters.items() if value is not None}
        params = [value for condition, value in given.items() for _ in range(condition.count("?"))]
        rows = self._db.read(
            f"""SELECT e.seq, e.at, e.kind, e.actor, e.owner, e.tool,
                       (SELECT id FROM sayso.requests WHERE seq = e.request), e.run, e.detail
                FROM sayso.events e
                WHERE {" AND ".join(given)} ORDER BY e.seq {"DESC" if newest else ""} LIMIT ?""",
            (*params, 2**62 if limit is None else limit),
        )
        return [Event(*row[:-1], msgspec.json.decode(row[-1])) for row in (reversed(rows) if newest else rows)]  # type: ignore[call-arg]
