"""Puts a change set on disk. Doing so again after a crash, at any point, ends in the same tree."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from sayso.workspace.changes.store import Store
from sayso.workspace.changes.tree import Entry, Node, Tree, is_folder, same_content

_SYNC_ONE_BY_ONE = 256  # past this many entries, one flush of the disk is quicker


class Writer:
    def __init__(self, root: str, store: Store, id: str) -> None:
        self._root, self._store = root, store
        self.temporary = f".sayso-{id}.tmp"

    def write(self, entries: Sequence[Entry]) -> None:
        """Make each path what its entry says comes after. A folder that holds something else stays."""
        entries = sorted(entries, key=lambda entry: entry.name)  # a folder comes before all that it holds
        few = len(entries) <= _SYNC_ONE_BY_ONE
        parents = sorted({os.path.dirname(entry.path) for entry in entries})
        with self._opened(parents) as modes:
            tree = Tree(self._root)
            for entry in reversed(entries):
                self._clear(tree, entry)
            tree = Tree(self._root)
            for entry in entries:
                if entry.after:
                    self._make(tree, entry, entry.after, sync=few)
                    if entry.after.kind == "folder":
                        modes[entry.path] = entry.after.mode
            if few:
                self._sync(parents)
            else:
                os.sync()

    @contextmanager
    def _opened(self, folders: list[str]) -> Iterator[dict[str, int]]:
        """Let read-only folders be written, as the command itself must have, and set all modes at the end."""
        modes: dict[str, int] = {}
        tree = Tree(self._root)
        for path in folders:
            node = tree.node(path)
            if node and node.kind == "folder" and node.mode & 0o700 != 0o700 and node.owner[0] == os.getuid():
                os.chmod(tree.place(path), node.mode | 0o700)
                modes[path] = node.mode
        try:
            yield modes
        finally:
            tree = Tree(self._root)
            for path in sorted(modes, reverse=True):
                if (node := tree.node(path)) and node.kind == "folder" and node.mode != modes[path]:
                    os.chmod(tree.place(path), modes[path])

    def _clear(self, tree: Tree, entry: Entry) -> None:
        found = tree.node(entry.path)
        if found is None or (entry.after and is_folder(entry.after) == is_folder(found)):
            return
        if not is_folder(found):
            os.unlink(tree.place(entry.path))
            return
        try:
            os.rmdir(tree.place(entry.path))
        except OSError as error:
            if entry.after or error.errno != errno.ENOTEMPTY:
                raise

    def _make(self, tree: Tree, entry: Entry, node: Node, *, sync: bool) -> None:
        place = tree.place(entry.path)
        if not tree.holds(entry.path):
            raise NotADirectoryError(errno.ENOTDIR, "Its folder is gone or has become a link", place)
        found = tree.node(entry.path)
        if node.kind == "folder":
            if found is None:
                os.mkdir(place, 0o700)
                _give(place, node)
            return
        if found and found.kind == node.kind == "file" and same_content(entry.before, node):
            _dress(place, node)
            return
        temporary = os.path.join(os.path.dirname(place), self.temporary)
        try:
            if node.kind == "link":
                os.symlink(node.target, os.fsencode(temporary))
            elif node.kind == "fifo":
                os.mkfifo(temporary)
            else:
                with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    self._store.copy(node, file)
                    if sync:
                        file.flush()
                        os.fsync(file)
            _give(temporary, node)
            if node.kind != "link":
                _dress(temporary, node)
            os.replace(temporary, place)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise

    def _sync(self, folders: list[str]) -> None:
        for folder in folders:
            with suppress(OSError):  # it may be one that the set removes
                descriptor = os.open(os.path.join(self._root, folder), os.O_DIRECTORY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)


def _give(place: str, node: Node) -> None:
    with suppress(OSError):  # only root may give a file away
        os.chown(place, *node.owner, follow_symlinks=False)


def _dress(place: str, node: Node) -> None:
    os.chmod(place, node.mode)
    if node.mtime:
        os.utime(place, ns=(node.mtime, node.mtime))
