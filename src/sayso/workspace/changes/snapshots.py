"""Undo for a real run: save the tree beforehand, and record how it differs afterwards."""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from msgspec.structs import replace

from sayso import settings
from sayso.records import ToolFailed
from sayso.workspace.changes.journal import Journal
from sayso.workspace.changes.store import Heading, within_budget
from sayso.workspace.changes.tree import Entry, Node, is_folder, same, walk
from sayso.workspace.words import named, size

BUDGET = 512 * 2**20
MOST_PATHS = 300_000  # before a run, and again of those that it adds
_LAST_BREATH = 1.0  # seconds after its last pulse in which a run may still have written
_LATEST = Heading("snapshot")


class Snapshots:
    def __init__(self, journal: Journal, is_private: Callable[[str], bool]) -> None:
        self._journal, self._store, self._root = journal, journal.store, journal.root
        self._is_private = is_private

    def gaps(self) -> list[str]:
        """What undo would not cover inside the workspace if a real run started now."""
        nodes = self._scan(MOST_PATHS)
        if nodes is None:
            return [f"Undo will not cover this run: the workspace holds more than {MOST_PATHS:,} files."]
        saved = set(within_budget(nodes, BUDGET))
        left = [path for path, node in nodes.items() if node.kind == "file" and path not in saved]
        gaps = [f"Undo saves at most {size(BUDGET)}, and will not cover {named(left)}."] if left else []
        if closed := [path for path, node in nodes.items() if node.closed]:
            gaps.append(f"Undo cannot look into {named(closed)}, and will not cover what is inside.")
        return gaps

    @contextmanager
    def watching(self, heading: Heading) -> Iterator[Callable[[], None]]:
        """Record what changes meanwhile. If this process dies, the next start does, up to the last pulse."""
        with open(settings.private_dir(self._store.folder) / heading.id, "w") as alive:
            fcntl.flock(alive, fcntl.LOCK_EX)
            with self._journal.locked(), self._store.transaction():
                if (before := self._scan(MOST_PATHS)) is not None:
                    self._save(before, self._load(_LATEST))
                    self._store.put(heading, "watching", _as_entries(before))
            os.utime(alive.fileno())
            try:
                yield lambda: os.utime(alive.fileno())
            finally:
                with suppress(ToolFailed, FileNotFoundError):  # the command has run, whatever became of the undo data
                    if before is not None:
                        self._record(heading, before)
                    os.unlink(alive.name)

    def recover(self) -> None:
        """Record the real runs whose process died."""
        for heading in self._store.headings("watching"):
            with open(self._store.folder / heading.id, "a") as alive:
                try:
                    fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                self._record(heading, self._load(heading), ended=os.stat(alive.name).st_mtime + _LAST_BREATH)
                os.unlink(alive.name)

    def _record(self, heading: Heading, before: dict[str, Node], ended: float | None = None) -> None:
        with self._journal.locked(), self._store.transaction():
            after = self._scan(len(before) + MOST_PATHS)
            if after is None:
                after = self._rescan(before)
                heading = replace(heading, gap=f"A real run added more than {MOST_PATHS:,} paths, which stay.")
            self._save(after, before)
            self._store.put(_LATEST, "snapshot", _as_entries(after))
            changed = [path for path in before.keys() | after.keys() if not same(before.get(path), after.get(path))]
            # What lies in a folder that opened or closed did not come or go.
            unseen = tuple(f"{path}/" for tree in (before, after) for path, node in tree.items() if node.closed)
            changed = [path for path in changed if not path.startswith(unseen)]
            for path in changed:
                # What the run left there is unknown, and undo must see today's file as somebody's later change.
                if ended and path in after and not is_folder(after[path]) and self._changed_at(path) > ended:
                    del after[path]
            entries = [Entry(os.fsencode(path), before.get(path), after.get(path)) for path in changed]
            self._store.put(self._journal.weighed(heading, entries), "applied", entries)

    def _changed_at(self, path: str) -> float:
        return os.lstat(os.path.join(self._root, path)).st_ctime

    def _save(self, nodes: dict[str, Node], known: dict[str, Node]) -> None:
        """Save the files' contents. Only those that differ from what is `known` are read."""
        for path, old in known.items():
            if old.stamp and (new := nodes.get(path)) and new.stamp == old.stamp:
                nodes[path] = old
        self._store.save_files(self._root, nodes, BUDGET)

    def _scan(self, most: int) -> dict[str, Node] | None:
        nodes = dict(islice(walk(self._root, skip=self._is_private), most + 1))
        return nodes if len(nodes) <= most else None

    def _rescan(self, paths: Iterable[str]) -> dict[str, Node]:
        places = {os.path.join(self._root, path) for path in paths}
        return dict(walk(self._root, skip=lambda place: place not in places))

    def _load(self, heading: Heading) -> dict[str, Node]:
        return {entry.path: entry.before for entry in self._store.entries(heading.id) if entry.before}


def _as_entries(nodes: dict[str, Node]) -> Iterator[Entry]:
    return (Entry(os.fsencode(path), node, None) for path, node in nodes.items())
