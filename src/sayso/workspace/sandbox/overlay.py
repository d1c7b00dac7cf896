"""Reads an overlay's upper folder as a change set, at a cost that follows what was touched."""

import filecmp
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from sayso.workspace.changes.kinds import Part, part_of
from sayso.workspace.changes.tree import Node, Tree, is_folder, node_of, same, walk


class Difference:
    """`before` and `after` hold what stands at each changed path, with no contents saved yet."""

    def __init__(self, root: str, upper: str) -> None:
        self.before: dict[str, Node] = {}
        self.after: dict[str, Node] = {}
        self.hard_linked: list[str] = []
        self._tree, self._upper = Tree(root), upper
        pending = [(".", False)]
        while pending:
            pending += self._visit(*pending.pop())

    def disturbed_since(self, moment: int) -> bool:
        """Whether somebody changed one of these paths while the command ran, so that it saw an older one."""
        try:
            removed = (path for path, node in self.before.items() if not is_folder(self.after.get(path)))
            return any(os.lstat(self._tree.place(path)).st_ctime_ns >= moment for path in removed)
        except (FileNotFoundError, NotADirectoryError):
            return True

    def _visit(self, path: str, opaque: bool) -> list[tuple[str, bool]]:
        """Note one path, and return its children. In an opaque folder, nothing shows through from below."""
        place = os.path.join(self._upper, path)
        before, (after, status) = self._tree.node(path), _opened(place)  # a whiteout is a device, and so None
        if self._differs(path, before, after):
            if before:
                self.before[path] = before
            if after:
                self.after[path] = after
        if after and after.kind == "file" and (status.st_nlink > 1 or self._splits_links(path)):
            self.hard_linked.append(path)
        if not is_folder(after):
            if is_folder(before):
                self.before.update(walk(self._tree.place(path), f"{path}/"))
            return []
        prefix = "" if path == "." else f"{path}/"
        names = set(os.listdir(place))
        if (opaque := opaque or _is_opaque(place)) and is_folder(before):
            for name in set(os.listdir(self._tree.place(path))) - names:
                self._removed(prefix + name)
        return [(prefix + name, opaque) for name in names]

    def _removed(self, path: str) -> None:
        if node := self._tree.node(path):
            self.before[path] = node
            if node.kind == "folder":
                self.before.update(walk(self._tree.place(path), f"{path}/"))

    def _differs(self, path: str, before: Node | None, after: Node | None) -> bool:
        """A file is copied up as soon as it is opened for writing, so its presence proves nothing."""
        if before is None or after is None:
            return before is not after
        if (before.kind, before.mode, before.size, before.target) != (after.kind, after.mode, after.size, after.target):
            return True
        if before.kind != "file":
            return False
        if before.mtime != after.mtime and part_of(path) != Part.GIT:  # `touch` matters to make
            return True
        return not _same_bytes(self._tree.place(path), os.path.join(self._upper, path))

    def _splits_links(self, path: str) -> bool:
        was_file = path in self.before and self.before[path].kind == "file"
        return was_file and os.lstat(self._tree.place(path)).st_nlink > 1


def touched(folder: str, upper: str) -> Iterator[tuple[str, bool]]:
    """The outermost paths changed under a folder, each with whether it is new."""
    for name in os.listdir(upper):
        path, place = os.path.join(folder, name), os.path.join(upper, name)
        before, (after, _) = _node(path), _opened(place)
        if before and after and is_folder(before) and is_folder(after):
            if before.mode == after.mode and not _is_opaque(place):
                yield from touched(path, place)
                continue
        elif same(before, after) and (not before or before.kind != "file" or _same_bytes(path, place)):
            continue
        yield path, before is None


def remove(scratch: str) -> None:
    """Delete a sandbox's folder, whatever modes the command left in it."""
    folders = [scratch]
    for folder in folders:
        with suppress(OSError):
            os.chmod(folder, 0o700)
            for item in os.scandir(folder):
                folders.append(item.path) if item.is_dir(follow_symlinks=False) else os.unlink(item.path)
    for folder in reversed(folders):
        with suppress(OSError):
            os.rmdir(folder)


def _node(path: str) -> Node | None:
    try:
        return node_of(path, os.lstat(path))
    except OSError:
        return None


def _opened(place: str) -> tuple[Node | None, os.stat_result]:
    """Describe a path in the upper folder, then make it readable."""
    status = os.lstat(place)
    needed = {stat.S_IFDIR: 0o500, stat.S_IFREG: 0o400}.get(stat.S_IFMT(status.st_mode), 0)
    if status.st_mode & needed != needed:
        os.chmod(place, status.st_mode | needed)
    return node_of(place, status), status


def _is_opaque(folder: str) -> bool:
    return "user.overlay.opaque" in os.listxattr(folder) and os.getxattr(folder, "user.overlay.opaque") == b"y"


def _same_bytes(a: str, b: str) -> bool:
    try:
        return filecmp.cmp(a, b, shallow=False)
    except PermissionError:
        return False
