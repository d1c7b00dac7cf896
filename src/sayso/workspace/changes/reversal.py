"""Works out how to take a turn back without harming what came after it."""

import hashlib
import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from sayso.records import ToolFailed
from sayso.workspace.changes import git
from sayso.workspace.changes.busy import in_use
from sayso.workspace.changes.journal import BUDGET, Journal, restorable, uncovered
from sayso.workspace.changes.kinds import Part, is_git_object, part_of
from sayso.workspace.changes.references import References
from sayso.workspace.changes.store import Heading
from sayso.workspace.changes.tree import Entry, Node, Tree, is_folder, same, same_content
from sayso.workspace.files import explained
from sayso.workspace.words import named


class Reversal:
    """The entries that lead from today's tree back to the one before a turn, and what they leave out."""

    def __init__(self, journal: Journal, headings: Sequence[Heading], overwrite: bool) -> None:
        self._journal, self._store, self._tree = journal, journal.store, Tree(journal.root)
        self._done, interrupted = self._joined(headings)
        self._in_the_way: list[str] = []
        with explained("Cannot look at the workspace"), self._store.transaction():
            self._now = self._present()
            wanted = [entry for entry in self._done.values() if self._is_wanted(entry)]
            missing = [e.path for e in wanted if e.before and e.before.digest and not self._store.has(e.before)]
            if missing:
                raise ToolFailed(f"Cannot undo: the saved copy of {named(missing)} is gone. No file was changed.")
            self._save_present()
            wanted = [entry for entry in wanted if not same(self._now.get(entry.path), entry.before)]
            later = {entry.path for entry in wanted if entry.path in interrupted or self._has_moved_on(entry)}
            self._busy = in_use(journal.root, (Entry(e.name, self._now.get(e.path), e.before) for e in wanted))
            self._only_copies = self._last_copies(wanted) - later
            disputed = later | self._only_copies
            kept = {_whole(path) for path in (*self._busy, *(() if overwrite else disputed))}
            self.entries = self._feasible([e for e in wanted if _whole(e.path) not in kept and restorable(e)])
        self._later = [path for path in later if part_of(path) != Part.CACHE]
        self.could_overwrite = bool(self._later or self._only_copies) and not overwrite
        gaps = {heading.gap for heading in headings if heading.gap}
        self.warnings = [*gaps, *self._warnings(overwrite), *uncovered(wanted), *uncovered(self.entries)]
        # An editor that refreshes git's index changes nothing that was shown.
        shown = [(e.name, (e.path != git.INDEX or e.path in later) and _identity(e.before)) for e in self.entries]
        self.binding = hashlib.sha256(repr(sorted(shown)).encode()).hexdigest()

    def _joined(self, headings: Sequence[Heading]) -> tuple[dict[str, Entry], set[str]]:
        """The turn as one change set, and the paths that somebody else changed between two of its calls."""
        done: dict[str, Entry] = {}
        interrupted = set()
        for heading in headings:
            for entry in self._store.entries(heading.id):
                if earlier := done.get(entry.path):
                    if not same(earlier.after, entry.before) and entry.path != git.INDEX:
                        interrupted.add(entry.path)
                    entry = replace(entry, before=earlier.before)
                done[entry.path] = entry
        return done, interrupted

    def _present(self) -> dict[str, Node]:
        """Where letter case is ignored, as on macOS, both names of a file renamed from a to A would seem to exist."""
        spellings = Counter(path.casefold() for path in self._done)
        listing = cache(lambda folder: set(os.listdir(self._tree.place(folder))))

        def is_spelt_so(path: str) -> bool:
            folder, name = os.path.split(path)
            return not name or (name in listing(folder) and is_spelt_so(folder))

        nodes = ((path, self._tree.node(path)) for path in self._done)
        return {path: node for path, node in nodes if node and (spellings[path.casefold()] == 1 or is_spelt_so(path))}

    def _save_present(self) -> None:
        """So that this undo can be undone. Where a file cannot be read, the turn's own copy of it serves."""
        self._store.save_files(self._tree.root, self._now, BUDGET)
        for path, node in self._now.items():
            if not node.digest and (after := self._done[path].after) and same(node, after):
                self._now[path] = after

    def _is_wanted(self, entry: Entry) -> bool:
        if same(entry.before, entry.after):
            return False
        # Other commits may need an object by now, and what a remote has is no less true after an undo.
        stays = is_git_object(entry.path) or entry.path.startswith((".git/refs/remotes/", ".git/logs/refs/remotes/"))
        return not (stays and entry.path in self._now)

    def _has_moved_on(self, entry: Entry) -> bool:
        if same(self._now.get(entry.path), entry.after):
            return False
        return not git.only_refreshed(self._store, self._tree.root, entry.path, entry.after)

    def _last_copies(self, wanted: list[Entry]) -> set[str]:
        """Files that cannot be saved, and those that an unsaved one may have been moved or packed into."""
        work = [entry for entry in wanted if part_of(entry.path) == Part.WORK]
        unsaved = {entry.before.size for entry in work if entry.before and not restorable(entry)}
        return {
            entry.path
            for entry in work
            if (now := self._now.get(entry.path)) and now.kind == "file" and not same_content(now, entry.before)
            if restorable(entry) and (not now.digest or now.size in unsaved or (unsaved and not entry.before))
        }

    def _feasible(self, wanted: list[Entry]) -> list[Entry]:
        """Leave a folder that holds something else, and whatever would have to go through a link or a file."""
        going: dict[str, Node | None] = {}
        for entry in sorted(wanted, key=lambda entry: entry.name, reverse=True):
            path, now = entry.path, self._now.get(entry.path)
            if is_folder(now) and not is_folder(entry.before):
                inside = (f"{path}/{name}" for name in os.listdir(self._tree.place(path)))
                if not all(child in going for child in inside):
                    self._in_the_way += [path] if entry.before else []
                    continue
            going[path] = _dated(entry.before, now)
        for path in sorted(going):
            if going[path] and not self._make_room(os.path.dirname(path), going):
                self._in_the_way.append(path)
                del going[path]
        return [Entry(os.fsencode(path), self._now.get(path), node) for path, node in going.items()]

    def _make_room(self, folder: str, going: dict[str, Node | None]) -> bool:
        if folder in going:
            return is_folder(going[folder])
        if folder in ("", "/") or (node := self._tree.node(folder)):
            return folder in ("", "/") or is_folder(node)
        if fits := self._make_room(os.path.dirname(folder), going):
            going[folder] = Node("folder", 0o755)
        return fits

    def _warnings(self, overwrite: bool) -> list[str]:
        warnings = []
        fate = "overwritten" if overwrite else "left alone"
        if self._later:
            names = named({"the git repository" if part_of(path) == Part.GIT else path for path in self._later}, 10)
            warnings.append(f"Changed since, and {fate}: {names}.")
        if self._only_copies:
            warnings.append(f"Perhaps a large file's only copy, and {fate}: {named(self._only_copies, 10)}.")
        if self._busy:
            warnings.append(f"Open in another program, and left alone: {named(self._busy)}. Stop that one first.")
        if self._in_the_way:
            warnings.append(f"Not restored, since something newer is in the way: {named(self._in_the_way)}.")
        for name, (old, new) in sorted(References(self._store, self._tree.root, self.entries).moves.items()):
            if name.startswith("refs/heads/") and old.isalnum():
                commit = old.decode()
                is_its_own = new or f".git/objects/{commit[:2]}/{commit[2:]}" in self._done
                if is_its_own and git.is_pushed(self._tree.root, commit):
                    warnings.append(f"Commit {commit[:7]} is already pushed, and stays on the remote.")
        return warnings


def _whole(path: str) -> str:
    """What a path is part of. Half of a commit, or of a SQLite database, taken back is worse than none."""
    return ".git" if part_of(path) == Part.GIT else re.sub(r"-(wal|shm|journal)$", "", path)


def _dated(old: Node | None, now: Node | None) -> Node | None:
    """Contents that replace others count as new, or a build would not notice them."""
    if old and now and old.kind == "file" and not same_content(old, now):
        return replace(old, mtime=time.time_ns())
    return old


def _identity(node: Node | None) -> object:
    return node and (node.kind, node.mode, node.digest or node.mtime, node.target)
