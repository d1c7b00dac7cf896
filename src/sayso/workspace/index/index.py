"""Keeps the index level with the files, and answers from it."""

import atexit
import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Literal

from sayso import settings
from sayso.records.errors import SaysoError, SetupError, ToolFailed
from sayso.search.embeddings import embedder, model_name
from sayso.workspace.index.finding import find
from sayso.workspace.index.grep import grep
from sayso.workspace.index.results import Hit, Summary
from sayso.workspace.index.store import VERSION, Store
from sayso.workspace.index.upkeep import Progress, embed, quietly, update

Mode = Literal["ranked", "exact", "regex"]

_MOST_RESULTS = 200
_PATIENCE_SECONDS = 15.0  # how long a search waits for a first index of a very large workspace
_ENOUGH_VECTORS = 0.9  # with fewer, meaning would favour whichever files happened to be done first


def _any_file(path: str) -> bool:
    return True


class CodeIndex:
    """Search over one workspace. Its methods block, and may be called from several threads and processes."""

    def __init__(self, workspace: str | os.PathLike[str]) -> None:
        self.root = Path(workspace).resolve()
        self._updating = threading.Lock()
        self._starting = threading.Lock()
        self._background: threading.Thread | None = None
        self._stopping = threading.Event()

    def refresh(self, progress: Progress | None = None) -> Summary:
        """Bring words and vectors up to date, downloading the model if need be.

        `progress(stage, done, total)` may raise to interrupt: what is done stays done.
        """
        report = progress or quietly
        self.close()
        with self._store(self._file()) as store:
            with self._updating:
                update(store, self.root, report)
            try:
                report("Loading the embedding model", 0, 1)
                embed(store, embedder(download=True), report)
                notice = ""
            except SetupError as error:
                notice = str(error)
            files = store.files()
            return Summary(files[None], *store.counts(), {why: n for why, n in files.items() if why}, notice)

    def search(self, query: str, limit: int = 10) -> list[Hit]:
        """The best chunks of the files as they are now. Vectors are made in the background, never waited for."""
        return self._search(query, limit, "", _any_file)[0]

    def report(
        self,
        query: str,
        mode: Mode = "ranked",
        path: str = ".",
        limit: int = 0,
        shown: Callable[[str], bool] = _any_file,
    ) -> str:
        """A search as a model reads it. Nothing in it tells whether a file that is not to be `shown` matched."""
        if not query:
            raise ToolFailed("The query is empty.")
        under, limit = self._relative(path), max(0, min(limit, _MOST_RESULTS))
        if mode == "ranked":
            hits, waiting = self._search(query, limit or 8, under, shown)
            found = [hit.excerpt(query) for hit in hits] or ["No matches."]
            if waiting:
                found.append(f"[{waiting:,} files are not indexed yet. Search again, or use an exact search.]")
            return "\n\n".join(found)
        lines = grep(self.root, query, regex=mode == "regex", under=under, shown=shown)
        found = list(islice(lines, limit or 50))
        if next(lines, None):
            found.append(f"[There are more. Narrow the search, or raise the limit to at most {_MOST_RESULTS}.]")
        return "\n".join(found) or "No matches."

    def close(self) -> None:
        """Stop the background work. The next search takes it up again."""
        if background := self._background:
            self._stopping.set()
            background.join()
            self._stopping.clear()
            atexit.unregister(self.close)

    def _relative(self, path: str) -> str:
        try:
            under = (self.root / path).resolve(strict=True).relative_to(self.root)
        except (OSError, ValueError, RuntimeError):
            raise ToolFailed(f"{path!r} is not a file or folder inside the workspace.") from None
        return "/".join(under.parts)

    def _search(self, query: str, limit: int, under: str, shown: Callable[[str], bool]) -> tuple[list[Hit], int]:
        with self._store(self._file()) as store:
            with self._updating:
                waiting = update(store, self.root, deadline=time.monotonic() + _PATIENCE_SECONDS)
            with store.transaction(writing=False):
                total, embedded = store.counts()
                by_meaning = embedded > total * _ENOUGH_VECTORS
                hits = find(store, query, under, limit, lambda path: path not in waiting and shown(path), by_meaning)
        if embedded < total:
            self._embed_in_background()
        return hits, len(waiting)

    def _file(self) -> Path:
        name = hashlib.sha256(os.fsencode(f"{VERSION}\0{self.root}\0{model_name()}")).hexdigest()[:24]
        return settings.private_dir(settings.state_dir() / "indexes") / f"{name}.db"

    @contextmanager
    def _store(self, file: Path) -> Iterator[Store]:
        try:
            with closing(Store(file)) as store:
                store.prepare()
                yield store
        except sqlite3.OperationalError as error:
            raise ToolFailed(f"Cannot use the code index {file}: {error}. Exact search works without it.") from None
        except sqlite3.DatabaseError:
            for part in file.parent.glob(f"{file.name}*"):
                part.unlink(missing_ok=True)
            raise ToolFailed("The code index was damaged and has been removed. Try again to rebuild it.") from None

    def _embed_in_background(self) -> None:
        def check(stage: str, done: int, total: int) -> None:
            if self._stopping.is_set():
                raise SaysoError

        def work(file: Path) -> None:
            with suppress(SaysoError):  # with no model, or no room on the disk, words still work
                model = embedder()
                with self._store(file) as store:
                    embed(store, model, check)

        with self._starting:
            if not (self._background and self._background.is_alive()):
                atexit.unregister(self.close)
                atexit.register(self.close)  # the runtime aborts if the interpreter ends beneath it
                thread = threading.Thread(target=work, args=[self._file()], name="sayso-embed", daemon=True)
                thread.start()
                self._background = thread
