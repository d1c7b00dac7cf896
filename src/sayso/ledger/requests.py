"""Requests: one statement adds one, and one compare-and-set makes each step."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sayso.ledger import rows
from sayso.ledger.audit import Audit
from sayso.ledger.database import Database, Row
from sayso.ledger.halts import NOT_HALTED
from sayso.records import Request, State

_RECALLED_REQUESTS = 512
_SHORT_BODY = 16 * 2**10
_PAGE = 500

_OPEN_TWINS = """(SELECT seq, state, due FROM sayso.requests WHERE closed IS NULL AND owner = ? AND digest = ? UNION ALL
    SELECT seq, state, due FROM sayso.requests WHERE closed IS NULL AND owner = ? AND first_digest = ?) AS twins"""
_OPEN_TWIN = f"SELECT seq FROM {_OPEN_TWINS}"
# No index can serve a CASE, so the planner keeps to those of the digests.
_DOUBTFUL_TWIN = f"{_OPEN_TWIN} WHERE CASE state WHEN 'running' THEN due <= ? ELSE state = 'unknown' END"
_PENDING = "SELECT count(*) FROM sayso.requests WHERE owner = ? AND state = 'pending'"
_INSERT = """INSERT INTO sayso.requests (id, owner, key, tool, effect, risk, digest, first_digest, audience, run,
        closed, state, version, due, event, event_at, event_kind, event_actor, event_detail, progress, body)
    SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NEXT_EVENT, ?, ?, ?, ?, ?, ? WHERE"""
_UPDATE = """UPDATE sayso.requests SET state = ?, version = ?,
    event = NEXT_EVENT, event_at = ?, event_kind = ?, event_actor = ?, event_detail = ?, progress = ?"""
_KEEP_LONG = "INSERT INTO sayso.long_bodies VALUES (?, ?) ON CONFLICT (request) DO UPDATE SET body = excluded.body"
_UNUSED_LONG = """SELECT request FROM sayso.long_bodies
    WHERE (SELECT r.body FROM sayso.requests r WHERE id = request) IS NULL"""


class Step(NamedTuple):
    """The audit event that goes with a change."""

    at: float
    kind: str
    actor: str | None
    facts: dict[str, Any]


class Requests:
    def __init__(self, db: Database, audit: Audit) -> None:
        self._db = db
        self._audit = audit
        self._recent: dict[str, Row] = {}

    def add(self, request: Request, step: Step, *, unless_open: bool, max_pending: int) -> bool:
        """False if its key is taken, the same call is in doubt (or open, if asked), or its owner has no room."""
        owner, digest, state = request.owner.name, request.digest, request.state
        body, progress, due = rows.body_of(request), rows.progress_of(request), rows.due_of(request)
        closed = step.at if state.settled else None
        params: list[object] = [request.id, owner, request.key, request.tool]
        params += [request.review.effect.value, request.risk.value, digest, request.first_digest]
        params += [rows.audience_of(request), request.origin.run, closed, state.value, 0, due]
        params += [step.at, step.kind, step.actor, self._audit.detail(step.facts), progress, _in_row(body)]
        conditions: dict[str, Row] = {"1 = 1": ()}
        if closed is None and unless_open:
            conditions[f"NOT EXISTS ({_OPEN_TWIN})"] = _twins(owner, request.digests)
        elif closed is None:
            conditions[f"NOT EXISTS ({_DOUBTFUL_TWIN})"] = (*_twins(owner, request.digests), step.at)
        if state is State.PENDING:
            conditions[f"({_PENDING}) < ?"] = (owner, max_pending)
        sql = f"{_INSERT} {' AND '.join(conditions)} ON CONFLICT DO NOTHING"
        added = self._write(sql, sum(conditions.values(), tuple(params)), owner, request.id, body)
        if added and len(body) <= _SHORT_BODY:
            self._remember(request.id, (body, progress, state.value, 0, due))
        return added

    def advance(self, old: Request, new: Request, step: Step) -> bool:
        """Store `new`, whose version is the next, if the request is still `old`. The audit event commits with it."""
        recalled = self._recent.pop(old.id, None)
        progress, due = rows.progress_of(new), rows.due_of(new)
        sql = _UPDATE
        params = [
            new.state.value,
            new.version,
            step.at,
            step.kind,
            step.actor,
            self._audit.detail(step.facts),
            progress,
        ]
        # Only what changes is set, since SQLite rewrites the index of every column that a statement names.
        if due != rows.due_of(old):
            sql += ", due = ?"
            params.append(due)
        if new.state.settled or new.permission_only:
            sql += ", closed = ?, key = NULL" if new.state is State.SUPERSEDED else ", closed = ?"
            params.append(step.at)
        if body := "" if new.review is old.review else rows.body_of(new):
            sql, recalled = sql + ", body = ?", None
            params.append(_in_row(body))
        sql += " WHERE id = ? AND version = ?"
        params += (old.id, old.version)
        if new.claims > old.claims:
            sql += f" AND {NOT_HALTED}"
            if recalled:  # what was checked must be what is stored
                sql += " AND body = ?"
                params.append(recalled[0])
        elif step.kind == "unknown" and step.actor is None:  # a renewal does not change the version
            sql += " AND due <= ?"
            params.append(step.at)
        # Adding the successor takes this lock. A repeat that holds it waits for this row's key, so it must come first.
        lock = old.owner.name if new.state is State.SUPERSEDED else None
        advanced = self._write(sql, params, lock, old.id, body)
        if advanced and recalled and new.state is State.APPROVED and not self._db.in_transaction:  # it may roll back
            self._remember(new.id, (recalled[0], progress, new.state.value, new.version, due))
        return advanced

    def renew(self, id: str, lease: float) -> None:
        self._db.write("UPDATE sayso.requests SET due = ? WHERE id = ? AND state = 'running'", (lease, id))

    def recall(self, id: str) -> Request | None:
        """As this process last saw it, with no query. Only a compare-and-set may rely on that."""
        row = self._recent.get(id)
        return None if row is None else rows.load(row)

    def get(self, id: str) -> Request | None:
        self._recent.pop(id, None)
        return self._one("id = ?", (id,)) if id.isascii() and id.isalnum() else None

    def by_key(self, owner: str, key: str) -> Request | None:
        return self._one("owner = ? AND key = ?", (owner, key))

    def open_twin(self, owner: str, digests: tuple[str, str]) -> Request | None:
        return self._one(f"seq IN ({_OPEN_TWIN}) ORDER BY seq", _twins(owner, digests))

    def doubtful_twin(self, owner: str, digests: tuple[str, str], now: float) -> Request | None:
        return self._one(f"seq IN ({_DOUBTFUL_TWIN})", (*_twins(owner, digests), now))

    def count_pending(self, owner: str) -> int:
        return int(self._db.read(_PENDING, (owner,))[0][0])

    def starting_with(self, prefix: str) -> list[Request]:
        return self.select("id >= ? AND id < ? LIMIT ?", (prefix, prefix + "~", _PAGE))

    def overdue(self, now: float) -> list[Request]:
        """A page of those past their deadline or their lease."""
        return self.select("due <= ? ORDER BY due LIMIT ?", (now, _PAGE))

    def versions(self, ids: Collection[str]) -> dict[str, int]:
        found: dict[str, int] = {}
        listed = list(ids)
        for start in range(0, len(listed), _PAGE):
            page = listed[start : start + _PAGE]
            marks = ", ".join("?" * len(page))
            found.update(self._db.read(f"SELECT id, version FROM sayso.requests WHERE id IN ({marks})", page))
        return found

    def prune(self, before: float) -> int:
        """Drop the payloads of requests settled earlier. Keys and states stay, and so does all of an open run."""
        [(last,)] = self._db.read("SELECT coalesce(max(seq), 0) FROM sayso.requests")
        stride = 20 * _PAGE  # short transactions, so that other writers get their turn
        pruned = sum(
            self._db.write(
                """UPDATE sayso.requests SET body = NULL, progress = NULL, event_detail = '{}'
                   WHERE seq > ? AND seq <= ? AND closed < ? AND due IS NULL AND body IS NOT NULL
                   AND NOT EXISTS (SELECT 1 FROM sayso.runs WHERE id = run)""",
                (start, start + stride, before),
            )
            for start in range(0, last, stride)
        )
        for (id,) in self._db.read(_UNUSED_LONG):
            self._db.write("DELETE FROM sayso.long_bodies WHERE request = ?", (id,))
        return pruned

    def select(self, clause: str, params: Row) -> list[Request]:
        return [rows.load(row) for row in self._rows(clause, params)]

    def _rows(self, clause: str, params: Row) -> list[Row]:
        return self._db.read(f"SELECT {rows.COLUMNS} FROM sayso.requests WHERE {clause}", params)

    def _one(self, clause: str, params: Row) -> Request | None:
        found = self._rows(f"{clause} LIMIT 1", params)
        return rows.load(found[0]) if found else None

    def _write(self, sql: str, params: Sequence[Any], lock: str | None, id: str, body: str) -> bool:
        """A statement on one request, and with it the request's new body, if that is too long for its row."""
        if len(body) <= _SHORT_BODY:
            return self._db.write(sql, params, lock=lock) == 1
        with self._db.one_commit():
            return self._db.write(sql, params, lock=lock) == 1 and self._db.write(_KEEP_LONG, (id, body)) == 1

    def _remember(self, id: str, row: Row) -> None:
        if len(self._recent) >= _RECALLED_REQUESTS:
            self._recent.clear()
        self._recent[id] = row


def _in_row(body: str) -> str:
    return body if len(body) <= _SHORT_BODY else ""


def _twins(owner: str, digests: tuple[str, str]) -> Row:
    return owner, digests[0], owner, digests[1]
