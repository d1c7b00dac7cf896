"""Undo for a real run: save the tree beforehand, and record how it differs afterwards."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

from sayso.workspace.changes.account import named
from sayso.workspace.changes.journal import Journal
from sayso.workspace.changes.store import Heading, within_budget
from sayso.workspace.changes.tree import Entry, Node, same, walk
from sayso.workspace.diffs import size

BUDGET = 512 * 2**20
MOST_PATHS = 300_000
_LATEST = Heading("snapshot")


class Snapshots:
    def __init__(self, journal: Journal, is_private: Callable[[str], bool]) -> None:
        self._journal, self._store, self._root = journal, journal.store, journal.root
        self._is_private = is_private

    def gaps(self) -> list[str]:
        """What undo would not cover inside the workspace if a real run started now."""
        nodes = self._scan()
        if nodes is None:
            return [f"Undo will not cover this run: the workspace holds more than {MOST_PATHS:,} files."]
        saved = set(within_budget(nodes, BUDGET))
        left = [path for path, node in nodes.items() if node.kind == "file" and path not in saved]
        if not left:
            return []
        return [f"Undo saves at most {size(BUDGET)}, and will not cover {named(left)}."]

    @contextmanager
    def watching(self, heading: Heading) -> Iterator[None]:
        """Record what changes meanwhile. If this process dies, the next start records it."""
        with self._journal.locked(), self._store.transaction():
            before = self._take()
            if before is not None:
                self._store.put(heading, "watching", _as_entries(before))
            alive = open(self._store.folder / heading.id, "w")  # noqa: SIM115
            fcntl.flock(alive, fcntl.LOCK_EX)
        with alive:
            try:
                yield
            finally:
                if before is not None:
                    self._record(heading, before)
                os.unlink(alive.name)

    def recover(self) -> None:
        """Record the real runs whose process died."""
        for heading in self._store.headings("watching"):
            with open(self._store.folder / heading.id, "w") as alive:
                try:
                    fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                if self._store.headings("watching", heading.id):
                    self._record(heading, self._load(heading))
                os.unlink(alive.name)

    def _record(self, heading: Heading, before: dict[str, Node]) -> None:
        with self._journal.locked(), self._store.transaction():
            after = self._take(before)
            if after is None:
                self._store.drop(heading.id)
                return
            entries = [
                Entry(os.fsencode(path), before.get(path), after.get(path))
                for path in before.keys() | after.keys()
                if before.get(path) is not after.get(path) and not same(before.get(path), after.get(path))
            ]
            self._store.put(self._journal.weighed(heading, entries), "applied", entries)
            self._store.put(_LATEST, "snapshot", _as_entries(after))

    def _take(self, known: dict[str, Node] | None = None) -> dict[str, Node] | None:
        """The tree with its contents saved. Only files that changed since the last snapshot are read."""
        nodes = self._scan()
        if nodes is not None:
            for path, old in (self._load(_LATEST) if known is None else known).items():
                if old.stamp and (new := nodes.get(path)) and new.stamp == old.stamp:
                    nodes[path] = old
            self._store.save_files(self._root, nodes, BUDGET)
        return nodes

    def _scan(self) -> dict[str, Node] | None:
        nodes = dict(islice(walk(self._root, skip=self._is_private), MOST_PATHS + 1))
        return nodes if len(nodes) <= MOST_PATHS else None

    def _load(self, heading: Heading) -> dict[str, Node]:
        return {entry.path: entry.before for entry in self._store.entries(heading.id) if entry.before}


def _as_entries(nodes: dict[str, Node]) -> Iterator[Entry]:
    return (Entry(os.fsencode(path), node, None) for path, node in nodes.items())
