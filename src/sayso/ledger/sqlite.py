"""The ledger in a file, for the processes of one machine."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from sayso import settings
from sayso.ledger.database import Database, Row, Statement
from sayso.records.errors import LedgerError

_BUSY_SECONDS = 15.0
_POLL_SECONDS = 0.005
_PRAGMAS = (
    "synchronous = FULL",
    "fullfsync = ON",
    "temp_store = MEMORY",
    "page_size = 2048",  # a step writes a little to several pages, and each is synced whole
    "cache_size = -8000",  # KiB at most: room for a long conversation
)


@lru_cache(maxsize=512)
def _translate(sql: str) -> str:
    sql = sql.replace("NEXT_EVENT", "(SELECT coalesce(max(seq), 0) + 1 FROM sayso.events)")
    return sql.replace("sayso.", "sayso_").replace("SERIAL_KEY", "INTEGER PRIMARY KEY")


class Sqlite(Database):
    dialect = "sqlite"
    errors = (sqlite3.Error, UnicodeEncodeError)

    def __init__(self, path: Path, clock: Callable[[], float] | None) -> None:
        super().__init__(clock)
        self.name = str(path)
        self._idle: list[sqlite3.Connection] = []
        self._writing = threading.Lock()  # SQLite's own wait for the write lock sleeps in coarse steps
        self._loans = 0  # counted only by the holder of that lock
        settings.private_dir(path.parent)
        try:
            # SQLite gives its other files this one's mode. Closing an existing file would drop our locks on it.
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except FileExistsError:
            pass
        except OSError as error:
            raise LedgerError(f"Cannot create the ledger {path}: {error.strerror}.") from None

    def notify(self) -> None:
        """Listeners see every commit."""

    def listen(self, tick: float) -> Iterator[bool]:
        try:
            with closing(self._connect()) as connection:
                seen, quiet_since = None, time.monotonic()
                while True:
                    version = connection.execute("PRAGMA data_version").fetchone()
                    if version != seen or time.monotonic() - quiet_since >= tick:
                        yield version != seen
                        seen, quiet_since = version, time.monotonic()
                    time.sleep(_POLL_SECONDS)
        except sqlite3.Error as error:
            raise self._refusal("read", error) from error

    def run_script(self, script: str) -> None:
        statement = ""  # `executescript` would commit first
        for line in script.splitlines(keepends=True):
            statement += line
            if sqlite3.complete_statement(statement):
                self.write(statement)
                statement = ""

    @contextmanager
    def lent(self, connection: sqlite3.Connection) -> Iterator[None]:
        """psycopg refuses `commit` and `rollback` inside a transaction block by itself; sqlite3 must be told to."""
        self._loans += 1
        connection.set_authorizer(_no_ending)
        try:
            with super().lent(connection):
                yield
        finally:
            self._loans -= 1
            connection.set_authorizer(_no_ending if self._loans else None)

    def lock_schema(self) -> None:
        """A transaction already holds the whole file."""

    def has_schema(self) -> bool:
        return bool(self.read("SELECT 1 FROM sqlite_master WHERE name = 'sayso.migrations'"))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def before_fork(self) -> None:
        """A connection carried into a child process holds no locks there, and could corrupt the file."""
        self.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.name, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        patience = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                return connection
            except sqlite3.OperationalError as error:  # the switch to WAL does not wait for a rival by itself
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > patience:
                    raise
                time.sleep(_POLL_SECONDS)

    def _take(self) -> sqlite3.Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return self._connect()

    def _execute(self, connection: sqlite3.Connection, statement: Statement) -> sqlite3.Cursor:
        if not connection.in_transaction:  # SQLite rolls back by itself when the disk is full
            raise sqlite3.OperationalError("the transaction has ended early")
        return connection.execute(_translate(statement.sql), statement.params)

    def _read_alone(self, sql: str, params: Sequence[Any]) -> list[Row]:
        connection = self._take()
        try:
            return connection.execute(_translate(sql), params).fetchall()
        finally:
            self._idle.append(connection)

    def _write_alone(self, statement: Statement) -> int:
        connection = self._take_for_writing()
        try:
            return connection.execute(_translate(statement.sql), statement.params).rowcount
        finally:
            self._idle.append(connection)
            self._writing.release()

    def _write_lease(self, statement: Statement) -> int:
        """Every holder is on this machine, and dies with it. The next commit's sync takes this one along."""
        connection = self._take_for_writing()
        try:
            connection.execute("PRAGMA synchronous = NORMAL")
            return connection.execute(_translate(statement.sql), statement.params).rowcount
        finally:
            try:
                connection.execute("PRAGMA synchronous = FULL")
                self._idle.append(connection)
            finally:
                self._writing.release()

    def _write_together(self, statements: list[Statement]) -> list[int]:
        with self._begin() as connection:
            return [self._execute(connection, statement).rowcount for statement in statements]

    def _take_for_writing(self) -> sqlite3.Connection:
        if not self._writing.acquire(timeout=_BUSY_SECONDS):
            raise sqlite3.OperationalError("database is locked")
        try:
            return self._take()
        except BaseException:
            self._writing.release()
            raise

    @contextmanager
    def _begin(self) -> Iterator[sqlite3.Connection]:
        connection = self._take_for_writing()
        try:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
        finally:
            self._idle.append(connection)
            self._writing.release()

    @contextmanager
    def _savepoint(self, connection: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
        connection.execute("SAVEPOINT nested")
        try:
            yield connection
        except BaseException:
            connection.execute("ROLLBACK TO nested")
            raise
        finally:
            connection.execute("RELEASE nested")


def _no_ending(action: int, *_: str | None) -> int:
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_TRANSACTION else sqlite3.SQLITE_OK
