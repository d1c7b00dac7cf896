"""Notices that wait to be sent. A trigger writes them with a request's step, whichever process takes it."""

from sayso.ledger.database import Database
from sayso.records import Record, State

_ABANDONED_SECONDS = 7 * 86400
_ONE = "channel = ? AND request = ? AND version = ? AND attempts = ?"


class Notice(Record, frozen=True):
    """That a request began or ceased to wait for a person. It holds nothing of the arguments."""

    request: str
    version: int
    attempts: int  # this one included
    state: State
    at: float
    tool: str
    owner: str
    current: bool  # the request is still in that state


class Outbox:
    """The notices of one channel."""

    def __init__(self, db: Database, channel: str) -> None:
        self._db = db
        self._channel = channel

    def open(self) -> None:
        """Collect notices for this channel from now on, and drop the channels that nobody has opened for a week."""
        now = self._db.now()
        self._db.write(
            "INSERT INTO sayso.channels VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET served = excluded.served",
            (self._channel, now),
        )
        self._drop("served < ?", now - _ABANDONED_SECONDS)

    def close(self) -> None:
        self._drop("id = ?", self._channel)

    def claim(self, seconds: float) -> Notice | None:
        """Take the notice that has been due longest. No other sender gets it for `seconds`."""
        while rows := self._db.read(
            """SELECT o.request, o.version, o.attempts, o.state, o.at, r.tool, r.owner, r.state
               FROM sayso.outbox o JOIN sayso.requests r ON r.id = o.request
               WHERE o.channel = ? AND o.due <= ? ORDER BY o.due LIMIT 1""",
            (self._channel, now := self._db.now()),
        ):
            request, version, attempts, state, at, tool, owner, state_now = rows[0]
            if self._db.write(
                f"UPDATE sayso.outbox SET attempts = attempts + 1, due = ? WHERE {_ONE}",
                (now + seconds, self._channel, request, version, attempts),
            ):
                return Notice(request, version, attempts + 1, State(state), at, tool, owner, state == state_now)
        return None

    def postpone(self, notice: Notice, seconds: float) -> None:
        self._db.write(f"UPDATE sayso.outbox SET due = ? WHERE {_ONE}", (self._db.now() + seconds, *self._key(notice)))

    def remove(self, notice: Notice) -> None:
        self._db.write(f"DELETE FROM sayso.outbox WHERE {_ONE}", self._key(notice))

    def _key(self, notice: Notice) -> tuple[str, str, int, int]:
        return self._channel, notice.request, notice.version, notice.attempts

    def _drop(self, condition: str, value: str | float) -> None:
        if self._db.write(f"DELETE FROM sayso.channels WHERE {condition}", (value,)):
            self._db.write("DELETE FROM sayso.outbox WHERE channel NOT IN (SELECT id FROM sayso.channels)")
