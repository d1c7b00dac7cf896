"""The index's own SQLite file. It is a cache: whatever is lost is built again."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path

from sayso.search.ranking import CANDIDATES
from sayso.search.words import TOKENIZER, expression, indexable, spaced
from sayso.workspace.index.chunks import Chunk

VERSION = 2  # part of the file's name: raise it when the schema, the chunks or what is embedded change

_SCHEMA = f"""
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, stamp TEXT NOT NULL, left_out TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT, start INTEGER, digest BLOB, defines TEXT
);
CREATE INDEX IF NOT EXISTS chunks_by_path ON chunks (path);
CREATE TABLE IF NOT EXISTS vectors (id INTEGER PRIMARY KEY, vector BLOB);
CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5(path, names, body, text UNINDEXED, tokenize='{TOKENIZER}');
"""
_UNDER = """(:under = '' OR +rowid IN (
    SELECT id FROM chunks WHERE path = :under OR path BETWEEN :under || '/' AND :under || '/' || char(0x10FFFF)))"""
_WEIGHTS = "4.0, 2.0, 1.0"  # of a word in the path, in a definition's name, and elsewhere


class Store:
    """One connection, for one thread."""

    def __init__(self, file: Path) -> None:
        self._db = sqlite3.connect(file, timeout=30, isolation_level=None)

    def prepare(self) -> None:
        with suppress(sqlite3.OperationalError):  # the switch does not wait for a rival, who is making it too
            self._db.execute("PRAGMA journal_mode = WAL")
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self, *, writing: bool = True) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield

    def stamps(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT path, stamp FROM files"))

    def put(self, path: str, stamp: str, chunks: Iterable[Chunk], left_out: str | None = None) -> None:
        """Make these the file's chunks. Those that only moved keep their words and vectors."""
        run = self._db.execute
        old = defaultdict(list)
        for id, start, digest in run("SELECT id, start, digest FROM chunks WHERE path = ? ORDER BY id DESC", [path]):
            old[digest].append((id, start))
        for chunk in chunks:
            digest = blake2b(f"{chunk.within}{chunk.text}".encode(), digest_size=16).digest()
            if old[digest]:
                id, start = old[digest].pop()
                if start != chunk.start:
                    run("UPDATE chunks SET start = ? WHERE id = ?", [chunk.start, id])
                continue
            defines = f" {' '.join(chunk.defines)} "
            id = run("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?)", [path, chunk.start, digest, defines]).lastrowid
            row = [id, spaced(path), spaced(" ".join(chunk.names)), indexable(chunk.text), chunk.text]
            run("INSERT INTO texts (rowid, path, names, body, text) VALUES (?, ?, ?, ?, ?)", row)
        gone = [[id] for same in old.values() for id, _ in same]
        for table in ("chunks", "texts", "vectors"):
            self._db.executemany(f"DELETE FROM {table} WHERE rowid = ?", gone)
        run("REPLACE INTO files VALUES (?, ?, ?)", [path, stamp, left_out])

    def drop(self, path: str) -> None:
        self.put(path, "", ())
        self._db.execute("DELETE FROM files WHERE path = ?", [path])

    def files(self) -> Counter[str | None]:
        """How many files were left out for each reason, and under None how many were not."""
        return Counter(dict(self._db.execute("SELECT left_out, count(*) FROM files GROUP BY left_out")))

    def counts(self) -> tuple[int, int]:
        """How many chunks there are, and how many of them have a vector."""
        chunks, vectors = self._db.execute("SELECT count(*), (SELECT count(*) FROM vectors) FROM chunks").fetchone()
        return chunks, vectors

    def without_vectors(self) -> list[int]:
        return [id for (id,) in self._db.execute("SELECT id FROM chunks EXCEPT SELECT id FROM vectors")]

    def searchable(self, id: int) -> tuple[str, str, str] | None:
        """A chunk's path, names and text, unless it has gone."""
        return next(self._db.execute("SELECT path, names, text FROM texts WHERE rowid = ?", [id]), None)

    def put_vector(self, id: int, vector: bytes) -> None:
        self._db.execute("REPLACE INTO vectors SELECT id, ? FROM chunks WHERE id = ?", [vector, id])

    def vectors(self, under: str) -> dict[int, bytes]:
        return dict(self._db.execute(f"SELECT id, vector FROM vectors WHERE {_UNDER}", {"under": under}))

    def matches(self, query: str, under: str) -> dict[int, float]:
        sql = f"""SELECT rowid, -bm25(texts, {_WEIGHTS}) AS score FROM texts(:words)
                  WHERE {_UNDER} ORDER BY score DESC LIMIT {CANDIDATES}"""
        return dict(self._db.execute(sql, {"words": expression(query), "under": under}))

    def definitions(self, name: str, under: str) -> list[int]:
        sql = f"SELECT id FROM chunks WHERE instr(defines, :name) AND {_UNDER} LIMIT {CANDIDATES}"
        return [id for (id,) in self._db.execute(sql, {"name": f" {name} ", "under": under})]

    def places(self, ids: Iterable[int]) -> dict[int, tuple[str, int]]:
        sql = f"SELECT id, path, start FROM chunks WHERE id IN ({','.join(map(str, ids))})"
        return {id: (path, start) for id, path, start in self._db.execute(sql)}

    def text(self, id: int) -> str:
        return str(self._db.execute("SELECT text FROM texts WHERE rowid = ?", [id]).fetchone()[0])
