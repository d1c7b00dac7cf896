"""One workspace's saved contents and change sets, in a SQLite file of their own among sayso's state."""

import hashlib
import io
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import BinaryIO, Literal

import msgspec
from msgspec.structs import replace

from sayso import settings
from sayso.records import Record, ToolFailed
from sayso.workspace.changes.kinds import part_of
from sayso.workspace.changes.tree import Entry, Node

KEEP_SECONDS = 14 * 24 * 3600
KEEP_BYTES = 4 * 2**30
_PIECE = 4 * 2**20
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = 8388608;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS contents (digest TEXT, piece INTEGER, data BLOB, PRIMARY KEY (digest, piece));
CREATE TABLE IF NOT EXISTS sets (id TEXT PRIMARY KEY, stage TEXT, at REAL, heading BLOB, entries BLOB);
CREATE INDEX IF NOT EXISTS sets_by_stage ON sets (stage, at);
"""

# rehearsed: waits for approval · applying, reverting: half written · applied: can be undone
# watching: the tree before a real run that has not ended · snapshot: the tree after the last one
Stage = Literal["rehearsed", "applying", "reverting", "applied", "watching", "snapshot"]


class Heading(Record, frozen=True):
    """All of a change set but its entries."""

    id: str
    title: str = ""  # the command, or the tool and its path
    turn: str = ""
    conversation: str | None = None
    result: str = ""  # what the model gets once a rehearsal is applied
    matters: bool = False  # it changes more than caches
    untold: bool = False  # it is an undo of which the conversation has not heard
    gap: str = ""  # what its entries leave out, as a warning for whoever undoes it
    at: float = 0


class Store:
    """Safe for many threads and processes. Nothing is opened until it is used."""

    def __init__(self, root: str) -> None:
        self.folder = settings.state_dir() / "workspaces" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        self.file = self.folder / "undo.db"
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def _db(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if self._connection and not (self._connection.in_transaction or os.path.exists(self.file)):
                    self.close()  # somebody removed it, and what went into it now would be lost
                if self._connection is None:
                    settings.private_dir(self.folder)
                    db = sqlite3.connect(self.file, timeout=120, isolation_level=None, check_same_thread=False)
                    db.executescript(_SCHEMA)
                    self._connection = db
                yield self._connection
            except sqlite3.Error as error:
                remedy = " Remove that file to start afresh." if type(error) is sqlite3.DatabaseError else ""
                raise ToolFailed(f"Cannot use the undo data in {self.file}: {error}.{remedy}") from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Save contents in the same transaction as the set that names them, or pruning could take them."""
        with self._db() as db:
            if db.in_transaction:
                yield
                return
            db.execute("BEGIN IMMEDIATE")
            with db:
                yield

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def save(self, file: BinaryIO) -> str:
        """Keep a file's contents, once however often they are saved. Returns their digest."""
        with self._db() as db:
            data = file.read(_PIECE)
            digest = hashlib.sha256(data)
            if len(data) < _PIECE:
                db.execute("INSERT OR IGNORE INTO contents VALUES (?, 0, ?)", (digest.hexdigest(), data))
                return digest.hexdigest()
            # Named before it is written, since renaming a row writes all of it again.
            while data := file.read(_PIECE):
                digest.update(data)
            if self.has(Node("file", 0, file.tell(), digest=digest.hexdigest())):
                return digest.hexdigest()
            file.seek(0)
            return _save_pieces(db, file, digest.hexdigest())

    def save_files(self, folder: str, nodes: dict[str, Node], budget: int) -> None:
        """Save the files among `nodes` that fit the budget and can be read, and fill in their digests."""
        for path in within_budget(nodes, budget):
            if not nodes[path].digest:
                try:
                    with open(os.open(os.path.join(folder, path), os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                        nodes[path] = replace(nodes[path], digest=self.save(file), size=file.tell())
                except OSError:
                    continue  # it keeps no digest, which is how the box knows to say that it is not covered

    def copy(self, node: Node, file: BinaryIO) -> None:
        with self._db() as db:
            rows = db.execute("SELECT data FROM contents WHERE digest = ? ORDER BY piece", (node.digest,))
            if sum(file.write(data) for (data,) in rows) != node.size:
                raise ToolFailed(f"Saved data is missing from {self.file}.")

    def read(self, node: Node) -> bytes:
        self.copy(node, content := io.BytesIO())
        return content.getvalue()

    def contents(self, node: Node | None) -> bytes | None:
        """None for anything but a saved file."""
        return self.read(node) if node and node.digest else None

    def has(self, node: Node) -> bool:
        with self._db() as db:
            query = "SELECT sum(length(data)) FROM contents WHERE digest = ?"
            return bool(db.execute(query, (node.digest,)).fetchone()[0] == node.size)

    def put(self, heading: Heading, stage: Stage, entries: Iterable[Entry]) -> Heading:
        heading = replace(heading, at=time.time())
        with self._db() as db:
            row = (heading.id, stage, heading.at, msgspec.json.encode(heading), msgspec.msgpack.encode(list(entries)))
            db.execute("INSERT OR REPLACE INTO sets VALUES (?, ?, ?, ?, ?)", row)
        return heading

    def mark(self, heading: Heading, stage: Stage) -> None:
        with self._db() as db:
            row = (stage, msgspec.json.encode(heading), heading.id)
            db.execute("UPDATE sets SET stage = ?, heading = ? WHERE id = ?", row)

    def drop(self, id: str) -> None:
        with self._db() as db:
            db.execute("DELETE FROM sets WHERE id = ?", (id,))

    def headings(self, stage: Stage, id: str | None = None) -> list[Heading]:
        """Oldest first."""
        with self._db() as db:
            query = "SELECT heading FROM sets WHERE stage = ? AND id = coalesce(?, id) ORDER BY at"
            return [msgspec.json.decode(heading, type=Heading) for (heading,) in db.execute(query, (stage, id))]

    def entries(self, id: str) -> list[Entry]:
        with self._db() as db:
            row = db.execute("SELECT entries FROM sets WHERE id = ?", (id,)).fetchone()
        return msgspec.msgpack.decode(row[0], type=list[Entry]) if row else []

    def prune(self) -> None:
        """Forget old sets, then the oldest while the file is too large, and the contents that only they named."""
        finished = "stage IN ('applied', 'rehearsed', 'snapshot')"
        with self._db() as db, self.transaction():
            if db.execute(f"DELETE FROM sets WHERE {finished} AND at < ?", (time.time() - KEEP_SECONDS,)).rowcount:
                self._sweep(db)
            while self._bytes(db) > KEEP_BYTES:
                older_half = "ORDER BY at LIMIT (SELECT count(*) / 2 FROM sets)"
                dropped = db.execute(
                    f"DELETE FROM sets WHERE id IN (SELECT id FROM sets WHERE {finished} {older_half})"
                )
                self._sweep(db)
                if not dropped.rowcount:
                    break

    @staticmethod
    def _bytes(db: sqlite3.Connection) -> int:
        pages = "SELECT (page_count - freelist_count) * page_size"
        return int(db.execute(f"{pages} FROM pragma_page_count, pragma_freelist_count, pragma_page_size").fetchone()[0])

    def _sweep(self, db: sqlite3.Connection) -> None:
        unused = {digest for (digest,) in db.execute("SELECT digest FROM contents")}
        for (id,) in db.execute("SELECT id FROM sets").fetchall():
            unused -= {node.digest for entry in self.entries(id) for node in (entry.before, entry.after) if node}
        db.executemany("DELETE FROM contents WHERE digest = ?", [(digest,) for digest in unused])


def _save_pieces(db: sqlite3.Connection, file: BinaryIO, expected: str) -> str:
    """They end up under the digest of the very bytes that were read, even if the file has changed or fails."""
    digest = hashlib.sha256()
    db.execute("DELETE FROM contents WHERE digest = ?", (expected,))  # what is left of a damaged copy
    try:
        for piece in count():
            data = file.read(_PIECE)
            db.execute("INSERT INTO contents VALUES (?, ?, ?)", (expected, piece, data))
            digest.update(data)
            if len(data) < _PIECE:
                break
    finally:
        if digest.hexdigest() != expected:
            db.execute("UPDATE OR IGNORE contents SET digest = ? WHERE digest = ?", (digest.hexdigest(), expected))
            db.execute("DELETE FROM contents WHERE digest = ?", (expected,))
    return digest.hexdigest()


def within_budget(nodes: dict[str, Node], budget: int) -> list[str]:
    """The files to save: a person's work before what can be made again, and small before large."""
    files = [path for path, node in nodes.items() if node.kind == "file"]
    if sum(nodes[path].size for path in files) <= budget:
        return files
    chosen = []
    for path in sorted(files, key=lambda path: (part_of(path), nodes[path].size)):
        if nodes[path].size <= budget:
            budget -= nodes[path].size
            chosen.append(path)
    return chosen
