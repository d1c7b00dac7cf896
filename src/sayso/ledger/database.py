"""What the stores ask of a database, and all of it that the two dialects share.

SQL is written once, with `?` for parameters and `sayso.` before each table. `NEXT_EVENT` numbers an audit event.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

from sayso.ledger.commits import GroupCommit
from sayso.records.errors import InvalidInput, LedgerError

Row = tuple[Any, ...]


class Statement(NamedTuple):
    sql: str
    params: Sequence[Any]
    lock: str | None


class _Joined(threading.local):
    connection: Any = None


class Database(ABC):
    dialect: str
    name: str  # for messages, so without a password
    errors: tuple[type[Exception], ...]  # what the driver raises

    def __init__(self, clock: Callable[[], float] | None) -> None:
        self.now = clock or self._now
        self._joined = _Joined()
        self._commits = GroupCommit(self._write_alone, self._write_together)

    @property
    def in_transaction(self) -> bool:
        return self._joined.connection is not None

    def read(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        try:
            if (connection := self._joined.connection) is None:
                return self._read_alone(sql, params)
            return list(self._execute(connection, Statement(sql, params, None)).fetchall())
        except self.errors as error:
            raise self._refusal("read", error) from error

    def write(self, sql: str, params: Sequence[Any] = (), *, lock: str | None = None) -> int:
        """Run one statement durably, and count the rows that it changed.

        Statements with the same `lock` take turns, each seeing what the others wrote. A statement whose connection
        broke is sent again, so write it to be harmless twice.
        """
        statement = Statement(sql, params, lock)
        try:
            if (connection := self._joined.connection) is None:
                return self._commits.write(statement)
            return int(self._execute(connection, statement).rowcount)
        except self.errors as error:
            raise self._refusal("write to", error) from error

    def write_lease(self, sql: str, params: Sequence[Any]) -> int:
        """As `write`, for a statement that only says which process is at work: it need not outlast that process."""
        if self.in_transaction:
            return self.write(sql, params)
        try:
            return self._write_lease(Statement(sql, params, None))
        except self.errors as error:
            raise self._refusal("write to", error) from error

    @contextmanager
    def transaction(self) -> Iterator[Any]:
        """Join this thread's reads and writes in one commit, and give the driver's connection. These nest."""
        outer = self._joined.connection
        try:
            with self._begin() if outer is None else self._savepoint(outer) as connection:
                self._joined.connection = connection
                yield connection
        except self.errors[0] as error:
            raise self._refusal("write to", error) from error
        finally:
            self._joined.connection = outer

    def one_commit(self) -> AbstractContextManager[Any]:
        """As `transaction`, but inside another it only joins that: for work that has nothing to undo if it raises."""
        return nullcontext() if self.in_transaction else self.transaction()

    @contextmanager
    def lent(self, connection: Any) -> Iterator[None]:
        """While a tool uses the connection of this thread's transaction, which it can neither end nor leave changed."""
        row_factory = connection.row_factory
        try:
            yield
        finally:
            connection.row_factory = row_factory

    def among(self, key: str, query: str) -> str:
        """A condition that finds each row by its `key`, for a query that gives a few of a table's many."""
        return f"{key} IN ({query})"

    def before_fork(self) -> None:  # noqa: B027 - only SQLite has anything to do
        """Let go of whatever a child process must not inherit."""

    def _refusal(self, action: str, error: Exception) -> Exception:
        if isinstance(error, UnicodeError):
            return InvalidInput("A name or an id holds a lone surrogate, which is not text.")
        cause = str(error).strip().partition("\n")[0]
        return LedgerError(f"Cannot {action} the ledger {self.name}: {cause}.")

    def _now(self) -> float:
        return time.time()

    def _write_lease(self, statement: Statement) -> int:
        return self._commits.write(statement)

    @abstractmethod
    def notify(self) -> None:
        """Wake the listeners of every process. A request's steps do so by themselves."""

    @abstractmethod
    def listen(self, tick: float) -> Iterator[bool]:
        """Yield True at once and after any process writes, and False after `tick` quiet seconds."""

    @abstractmethod
    def run_script(self, script: str) -> None:
        """Run the statements of a migration in the current transaction."""

    @abstractmethod
    def lock_schema(self) -> None:
        """Make other processes that migrate wait for the current transaction."""

    @abstractmethod
    def has_schema(self) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _execute(self, connection: Any, statement: Statement) -> Any: ...

    @abstractmethod
    def _read_alone(self, sql: str, params: Sequence[Any]) -> list[Row]: ...

    @abstractmethod
    def _write_alone(self, statement: Statement) -> int: ...

    @abstractmethod
    def _write_together(self, statements: list[Statement]) -> list[int]: ...

    @abstractmethod
    def _begin(self) -> AbstractContextManager[Any]: ...

    @abstractmethod
    def _savepoint(self, connection: Any) -> AbstractContextManager[Any]: ...
