"""The one way in which a workspace changes: under a lock, written down first, and kept for undo."""

import fcntl
import os
import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from sayso import settings
from sayso.gate import ToolContext
from sayso.records import SaysoError, ToolFailed
from sayso.workspace.changes import git
from sayso.workspace.changes.kinds import Part, part_of
from sayso.workspace.changes.store import Heading, Store
from sayso.workspace.changes.tree import Entry, Tree, is_folder, same, same_content
from sayso.workspace.changes.writer import Writer
from sayso.workspace.words import named

BUDGET = 2**30  # the most that one change set saves of what it overwrites or deletes


class PartlyWritten(SaysoError):
    """A change set could be neither finished nor rolled back, so its outcome is unknown."""


def new_heading(title: str, ctx: ToolContext | None = None) -> Heading:
    """A turn is a run, or the request if no agent made it."""
    id = secrets.token_hex(8)
    if ctx is None:
        return Heading(id, title, id)
    return Heading(id, title, ctx.origin.run or ctx.operation_id or id, ctx.origin.conversation)


class Journal:
    def __init__(self, root: str) -> None:
        self.root = root
        self.store = Store(root)
        self._held = threading.local()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out every other thread and process, having first finished whatever one of them left half done."""
        if getattr(self._held, "lock", False):
            yield
            return
        with open(settings.private_dir(self.store.folder) / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._held.lock = True
            try:
                self._recover()
                yield
            finally:
                self._held.lock = False

    def is_stale(self, entries: Sequence[Entry]) -> bool:
        """Whether a path that they touch, or the listing of a folder that they remove, is no longer what it was."""
        tree = Tree(self.root)
        touched = {entry.path for entry in entries}
        for entry in entries:
            path = entry.path
            if not (tree.still(path, entry.before) or git.only_refreshed(self.store, self.root, path, entry.before)):
                return True
            if not tree.holds(path) and os.path.dirname(path) not in touched:
                return True
            if is_folder(entry.before) and not is_folder(entry.after):
                inside = (f"{path}/{name}" for name in os.listdir(tree.place(path)))
                if any(child not in touched and tree.node(child) for child in inside):
                    return True
        return False

    def apply(self, heading: Heading, entries: Sequence[Entry]) -> None:
        """Make the changes, all or none. The caller holds the lock, and has checked under it that they still apply."""
        self._finish(self.store.put(self.weighed(heading, entries), "applying", entries), entries, entries)

    def weighed(self, heading: Heading, entries: Sequence[Entry]) -> Heading:
        """Mark whether they change more than caches and file times, those in git's index included."""
        real = [entry for entry in entries if part_of(entry.path) != Part.CACHE and not same(entry.before, entry.after)]
        if [entry.path for entry in real] == [git.INDEX] and not heading.gap:
            old, new = (git.staged(self.store, self.root, node) for node in (real[0].before, real[0].after))
            return replace(heading, matters=old is None or old != new)
        return replace(heading, matters=bool(real or heading.gap))

    def _finish(self, heading: Heading, entries: Sequence[Entry], remaining: Sequence[Entry]) -> None:
        try:
            Writer(self.root, self.store, heading.id).write(remaining)
        except (OSError, ToolFailed) as error:
            self._revert(heading, entries)
            cause = f"{error.filename2 or error.filename}: {error.strerror}." if isinstance(error, OSError) else error
            raise ToolFailed(f"Nothing was changed, since the changes could not all be written. {cause}") from error
        with suppress(ToolFailed):  # the changes are made, and the next holder of the lock will say so
            self.store.mark(heading, "applied")

    def _revert(self, heading: Heading, entries: Sequence[Entry]) -> None:
        backwards = [Entry(entry.name, entry.after, entry.before) for entry in entries if restorable(entry)]
        try:
            self.store.mark(heading, "reverting")
            Writer(self.root, self.store, heading.id).write(self._remaining(heading, backwards))
            self.store.drop(heading.id)
        except (OSError, ToolFailed) as error:
            with suppress(ToolFailed):
                self.store.mark(heading, "applied")  # so that undo can take back what did happen
            raise PartlyWritten(
                f"The changes of `{heading.title}` are partly written: see `sayso undo`. {error}"
            ) from error

    def _recover(self) -> None:
        for heading in self.store.headings("applying"):
            entries = self.store.entries(heading.id)
            with suppress(ToolFailed):  # then it was rolled back
                self._finish(heading, entries, self._remaining(heading, entries))
        for heading in self.store.headings("reverting"):
            self._revert(heading, self.store.entries(heading.id))

    def _remaining(self, heading: Heading, entries: Sequence[Entry]) -> list[Entry]:
        """What an interrupted write has still to do. A path that somebody has changed since is theirs."""
        tree, temporary = Tree(self.root), Writer(self.root, self.store, heading.id).temporary
        for path in {os.path.join(os.path.dirname(entry.path), temporary) for entry in entries}:
            if tree.node(path):
                os.unlink(tree.place(path))

        def remains(entry: Entry) -> bool:
            found = tree.node(entry.path)
            if found is None:
                return entry.after is not None
            if is_folder(found):
                return is_folder(entry.before) or is_folder(entry.after)
            return tree.still(entry.path, entry.before)

        return [entry for entry in entries if remains(entry)]


def restorable(entry: Entry) -> bool:
    """Whether what stood there before was saved, or is still there."""
    before = entry.before
    return not before or before.kind != "file" or bool(before.digest) or same_content(before, entry.after)


def uncovered(entries: Sequence[Entry]) -> list[str]:
    """A warning if undo could not bring all of them back."""
    paths = [entry.path for entry in entries if not restorable(entry)]
    return [f"Undo does not cover {named(paths)}: too large to save, or unreadable."] if paths else []
