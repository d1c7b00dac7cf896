"""Runs and their logs: who holds a run, when a worker may take it, and what it has appended."""

import os
import sys
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from sayso.ledger.database import Database
from sayso.records import Principal, Request, State
from sayso.records.errors import Conflict, InProgress, InvalidInput, Unavailable
from sayso.records.messages import Usage
from sayso.records.runs import Run, RunState

Entry = tuple[str, str]  # the name of a log, and the text to append to it

UNSETTLED = tuple(state for state in State if not state.settled)
_SELECT = "SELECT start, progress, state, version FROM sayso.runs"
_UNFINISHED = "ended IS NULL"
_STRIDE = 5000
_START = msgspec.json.Decoder(Run)
_PROGRESS = msgspec.json.Decoder(tuple[str | None, str, int, Usage])


def new_id() -> str:
    return os.urandom(12).hex()


class Runs:
    """To anyone but its owner, a run looks exactly like one that does not exist."""

    def __init__(self, db: Database) -> None:
        self.db = db

    def get(self, id: str, *, by: Principal) -> Run:
        """Find a run by its id or a unique prefix. `pending` is not filled in: see `request_ids`."""
        found = []
        if id.isascii() and id.isalnum():
            found = self._select("id >= ? AND id < ? AND owner || '' = ? LIMIT 2", id, f"{id}~", by.name)
        if not found:
            raise Unavailable(f"{by.name} has no run {id!r}.")
        if len(found) > 1:
            raise InvalidInput(f"More than one run starts with {id!r}. Give more of its id.")
        return found[0]

    def latest(
        self, *, by: Principal, workspace: str | None = None, unfinished: bool = False, limit: int = 20
    ) -> list[Run]:
        """A person's runs, newest first: those of one workspace, if it is given."""
        where, values = "owner = ?", [by.name]
        if workspace is not None:
            where, values = f"{where} AND workspace = ? AND workspace <> ''", [*values, workspace]
        if unfinished:
            where += f" AND {_UNFINISHED}"
        return self._select(f"{where} ORDER BY seq DESC LIMIT ?", *values, limit)

    def unfinished(self, conversation: str, *, by: Principal) -> list[Run]:
        runs = self._select(f"owner = ? AND conversation = ? AND {_UNFINISHED}", by.name, conversation)
        return sorted(runs, key=lambda run: run.created)

    def due(self, agent: str, version: str, workspace: str | None, *, limit: int) -> list[Run]:
        """The runs that a decision woke, or whose holder is lost."""
        where = "agent = ? AND version = ? AND workspace = ? AND due <= ? ORDER BY due LIMIT ?"
        return self._select(where, agent, version, workspace or "", self.db.now(), limit)

    def is_held(self, run: Run) -> bool:
        """Whether `take` would find a holder that may be alive."""
        sql = "SELECT holder FROM sayso.runs WHERE id = ? AND holder IS NOT NULL AND due > ?"
        return any(not _has_died(holder) for (holder,) in self.db.read(sql, (run.id, self.db.now())))

    def request_ids(self, run: str, states: Collection[State], key_prefix: str = "") -> list[str]:
        """The run's requests that are in one of `states`, oldest first."""
        # `|| ''` keeps the planner off the indexes of states, where this run's requests are a few among millions.
        where = f"run = ? AND state || '' IN ({', '.join('?' * len(states))})"
        values = [run, *(state.value for state in states)]
        if key_prefix:
            where, values = f"{where} AND substr(key, 1, {len(key_prefix)}) = ?", [*values, key_prefix]
        return [id for (id,) in self.db.read(f"SELECT id FROM sayso.requests WHERE {where} ORDER BY seq", values)]

    def left_open(self, run: Run) -> list[str]:
        """The unsettled requests of the other runs of a conversation."""
        others = f"SELECT id FROM sayso.runs WHERE owner = ? AND conversation = ? AND {_UNFINISHED} AND id <> ?"
        ids = self.db.read(others, (run.owner.name, run.conversation, run.id))
        return [request for (id,) in ids for request in self.request_ids(id, UNSETTLED)]

    def entries(self, log: str) -> list[tuple[str, str]]:
        """A log from its start: for each entry, the run that appended it and its text."""
        return self.db.read("SELECT run, body FROM sayso.entries WHERE log = ? ORDER BY seq", (log,))

    def append(self, run: str, entries: Sequence[Entry]) -> None:
        """Append with no hold. A run's own progress goes through `Hold.append`."""
        for log, body in entries:
            self.db.write("INSERT INTO sayso.entries (log, run, body) VALUES (?, ?, ?)", (log, run, body))

    def append_at(self, position: int, run: str, entry: Entry) -> bool:
        """Append only if the log still has just `position` entries."""
        sql = "INSERT INTO sayso.entries (log, run, body) SELECT ?, ?, ?"
        log, body = entry
        unchanged = "(SELECT count(*) FROM sayso.entries WHERE log = ?) = ?"
        return bool(self.db.write(f"{sql} WHERE {unchanged}", (log, run, body, log, position)))

    def create(self, run: Run, entries: Sequence[Entry] = (), *, lease: float) -> "Hold":
        """Store a new run, held by the caller."""
        now = self.db.now()
        hold = Hold(self, replace(run, created=now), lease)
        names = (run.id, run.owner.name, run.conversation, run.agent, run.version, run.workspace or "")
        values = (*names, hold.token, now + lease, now, _progress(run), msgspec.json.encode(hold.run).decode())
        with self.db.transaction():
            self.db.write(
                "INSERT INTO sayso.runs (id, owner, conversation, agent, version, workspace, holder, due, updated,"
                " progress, start, state) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'running')",
                values,
            )
            self.append(run.id, entries)
        return hold

    def take(self, run: Run, *, lease: float, if_due: bool = False, force: bool = False) -> "Hold":
        """Become the one holder of an unfinished run, and store `run.version` as its version.

        Raises `InProgress` if another holder lives, or was quicker and has finished it. `if_due` takes only a run
        that `due` would list. `force` takes it from a live holder, who finds out at their next write.
        """
        now = self.db.now()
        hold = Hold(self, run, lease)

        def seize(free: str, value: object) -> int:
            sql = f"UPDATE sayso.runs SET state = 'running', holder = ?, due = ?, version = ? WHERE id = ? AND {free}"
            return self.db.write_lease(sql, (hold.token, now + lease, run.version, run.id, value))

        if if_due:
            taken = seize("due <= ?", now)
        else:
            taken = seize(f"{_UNFINISHED} AND (holder IS NULL OR due <= ?)", float("inf") if force else now)
        if not taken:
            holders = self.db.read("SELECT holder FROM sayso.runs WHERE id = ? AND holder IS NOT NULL", (run.id,))
            if not any(_has_died(holder) and seize("holder = ?", holder) for (holder,) in holders):
                raise InProgress(f"Run {run.short_id} is in progress in another worker. Nothing was run here.")
        [(progress,)] = self.db.read("SELECT progress FROM sayso.runs WHERE id = ?", (run.id,))
        hold.run = replace(_progressed(run, progress), state=RunState.RUNNING, error="", pending=[])
        return hold

    def prune(self, before: float) -> int:
        """Remove the runs last active before a time, with their entries, unless held or waiting on a request."""
        removed = self._delete(
            "runs",
            "updated < ? AND (holder IS NULL OR due < ?)"
            " AND NOT EXISTS (SELECT 1 FROM sayso.requests WHERE run = old.id AND closed + 0 IS NULL)",
            before,
            min(before, self.db.now()),
        )
        self._delete("entries", "NOT EXISTS (SELECT 1 FROM sayso.runs WHERE id = old.run)")
        return removed

    def _delete(self, table: str, where: str, *values: object) -> int:
        """In short commits, so that other writers get their turn. The newest go first: a log's start reads alone."""
        [(last,)] = self.db.read(f"SELECT coalesce(max(seq), 0) FROM sayso.{table}")
        sql = f"DELETE FROM sayso.{table} AS old WHERE seq > ? AND seq <= ? AND {where}"
        return sum(self.db.write(sql, (end - _STRIDE, end, *values)) for end in range(last, 0, -_STRIDE))

    def _select(self, where: str, *values: Any) -> list[Run]:
        return [_load(row) for row in self.db.read(f"{_SELECT} WHERE {where}", values)]


class Hold:
    """The right to advance a run, for as long as it is renewed. Once it is lost, every write raises `InProgress`."""

    def __init__(self, runs: Runs, run: Run, lease: float) -> None:
        self.runs, self.run, self.lease = runs, run, lease
        self.token = f"{_machine()} {os.getpid()} {os.urandom(4).hex()}"

    def renew(self) -> None:
        db = self.runs.db
        db.write(
            "UPDATE sayso.runs SET due = ? WHERE id = ? AND holder = ?",
            (db.now() + self.lease, self.run.id, self.token),
        )

    def append(self, entries: Sequence[Entry]) -> None:
        """Store entries, and the turns and usage that `run` has now."""
        with self.runs.db.one_commit():
            self._update(self.run)
            self.runs.append(self.run.id, entries)

    def keep(self, log: str, body: str) -> None:
        """Make `body` a log's only entry. For a framework's snapshot, which holds all of its history each time."""
        with self.runs.db.transaction():
            self.runs.db.write("DELETE FROM sayso.entries WHERE log = ?", (log,))
            self.append([(log, body)])

    def release(
        self,
        state: RunState,
        entries: Sequence[Entry] = (),
        *,
        answer: str | None = None,
        error: str = "",
        waiting: Sequence[Request] = (),
        retry: float | None = None,
    ) -> Run:
        """Store the last entries and let go, in one commit.

        A paused run becomes due when any of its requests changes state: at once, if one of `waiting` already has
        since the caller read it. With `retry`, it is also due after that many seconds.
        """
        db = self.runs.db
        pending = [request for request in waiting if request.state in (State.PENDING, State.UNKNOWN)]
        run = replace(self.run, state=state, answer=answer, error=error, pending=pending)
        ending = {"ended": db.now()} if state.final else {}  # named only then, or SQLite would rewrite its index
        with db.one_commit():
            self._update(run, holder=None, state=state.value, due=None if retry is None else db.now() + retry, **ending)
            self.runs.append(run.id, entries)
            woken = sum(
                db.write(
                    "UPDATE sayso.runs SET due = 0 WHERE id = ?"
                    " AND EXISTS (SELECT 1 FROM sayso.requests WHERE id = ? AND state <> ?)",
                    (run.id, request.id, request.state.value),
                )
                for request in waiting
            )
        if woken or retry == 0:
            db.notify()
        self.run = run
        return run

    def _update(self, run: Run, **columns: object) -> None:
        db = self.runs.db
        columns |= {"updated": db.now(), "progress": _progress(run)}
        sql = f"UPDATE sayso.runs SET {' = ?, '.join(columns)} = ? WHERE id = ? AND holder = ?"
        if not db.write(sql, (*columns.values(), run.id, self.token)):
            raise InProgress(f"Run {run.short_id} was cancelled, or taken over by another worker.")


def check_agent(run: Run, agent: str, version: str, workspace: str | None = None, *, accept_version: bool) -> Run:
    """Return `run` under `version`, ready for `Runs.take`. Raises `Conflict` if this agent may not continue it."""
    if run.agent != agent:
        raise Conflict(f"Run {run.short_id} belongs to the agent {run.agent!r}, not {agent!r}. Nothing was run.")
    if run.workspace != workspace:
        raise Conflict(
            f"Run {run.short_id} was started in {run.workspace or 'no workspace'}, and this agent works in "
            f"{workspace or 'none'}. Nothing was run. Resume it where it was started."
        )
    if run.version != version and not accept_version:
        raise Conflict(
            f"Run {run.short_id} was started by version {run.version!r} of {agent!r}, and this is version "
            f"{version!r}. Nothing was run. Resume it with that version, or accept this one (accept_version)."
        )
    return replace(run, version=version)


@cache
def _machine() -> str:
    """The same for two processes only if they can see each other's ids. Empty where that cannot be told."""
    try:
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}{Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return os.uname().nodename if sys.platform == "darwin" else ""


def _has_died(holder: str) -> bool:
    """Whether a holder was a process of this machine that is gone, so that nobody need wait out its lease."""
    machine, process, _ = holder.rsplit(" ", 2)
    if not machine or machine != _machine():
        return False
    try:
        os.kill(int(process), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _progress(run: Run) -> str:
    return msgspec.json.encode((run.answer, run.error, run.turns, run.usage)).decode()


def _load(row: tuple[Any, ...]) -> Run:
    start, progress, state, version = row
    return replace(_progressed(_START.decode(start), progress), state=RunState(state), version=version)


def _progressed(run: Run, progress: str) -> Run:
    answer, error, turns, usage = _PROGRESS.decode(progress)
    return replace(run, answer=answer, error=error, turns=turns, usage=usage)
