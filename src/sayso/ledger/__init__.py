"""All SQL of the shared database."""

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from sayso.ledger.audit import Audit
from sayso.ledger.database import Database
from sayso.ledger.halts import Halts
from sayso.ledger.heartbeat import Heartbeat
from sayso.ledger.lists import Lists
from sayso.ledger.migrate import migrate
from sayso.ledger.requests import Requests, Step
from sayso.ledger.wakeups import Wakeups
from sayso.records.errors import LedgerError, SetupError, needs_extra

__all__ = ["Database", "Ledger", "Step", "locate"]


class Ledger:
    """The stores that the gate uses, on one open database. `on_tick` runs every second while anybody waits."""

    def __init__(
        self, address: str | Path, lease: float, on_tick: Callable[[], object], clock: Callable[[], float] | None
    ) -> None:
        self.db = _connect(address, clock)
        try:
            migrate(self.db)
        except LedgerError:
            self.db.close()
            raise
        self.audit = Audit(self.db)
        self.requests = Requests(self.db, self.audit)
        self.lists = Lists(self.db, self.requests)
        self.halts = Halts(self.db)
        self.heartbeat = Heartbeat(lease / 4)
        self.wakeups = Wakeups(self.db, self.requests, on_tick)
        self.inherited = False  # by a forked child, which needs connections and threads of its own
        _told_of_forks().add(self)

    def close(self) -> None:
        if self.inherited:
            return
        with suppress(LedgerError):
            self.audit.flush()
        self.db.close()


@cache
def _told_of_forks() -> weakref.WeakSet[Ledger]:
    ledgers: weakref.WeakSet[Ledger] = weakref.WeakSet()

    def before() -> None:
        for ledger in list(ledgers):
            ledger.db.before_fork()

    def in_child() -> None:
        for ledger in ledgers:
            ledger.inherited = True

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before, after_in_child=in_child)
    return ledgers


def locate(address: str) -> str | Path:
    """A PostgreSQL URL as it is, or the absolute path of a SQLite file."""
    scheme, is_url, _ = address.partition("://")
    if is_url and scheme in ("postgresql", "postgres"):
        return address
    if is_url or address in ("", ":memory:"):
        given = f"{scheme}://…" if is_url else repr(address)
        raise SetupError(f"The ledger must be a file's path or a postgresql:// URL, not {given}.")
    return Path(address).expanduser().absolute()


def _connect(address: str | Path, clock: Callable[[], float] | None) -> Database:
    if isinstance(address, Path):
        from sayso.ledger.sqlite import Sqlite

        return Sqlite(address, clock)
    with needs_extra("postgres", "A PostgreSQL ledger"):
        from sayso.ledger.postgres import Postgres
    return Postgres(address, clock)
