"""What stands at a path, and a change to it."""

import hashlib
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from typing import Literal

from msgspec.structs import replace

from sayso.records import Record

Kind = Literal["file", "folder", "link", "fifo"]
Fate = Literal["created", "changed", "deleted"]
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link", stat.S_IFIFO: "fifo"}
_ENCODING = sys.getfilesystemencoding()
_CLOCK_TICK_NS = 50_000_000  # within this, a file can change again and keep its change time


class Node(Record, frozen=True, array_like=True, gc=False):
    kind: Kind
    mode: int
    size: int = 0
    mtime: int = 0
    digest: str = ""  # of a file's contents, if they are saved
    target: bytes = b""  # of a link
    owner: tuple[int, int] = (-1, -1)
    stamp: tuple[int, int] | None = None  # inode and change time: while they stay, the file need not be read again
    closed: bool = False  # a folder whose contents this user cannot see


class Entry(Record, frozen=True, array_like=True, gc=False):
    """One path's change. None stands for nothing there."""

    name: bytes  # relative to the workspace, or absolute for a file outside it; not every name is valid text
    before: Node | None
    after: Node | None

    @property
    def path(self) -> str:
        return self.name.decode(_ENCODING, "surrogateescape")  # os.fsdecode, at a third of the cost


def node_of(path: str, status: os.stat_result) -> Node | None:
    """Describe a path without reading it. Sockets and devices count as nothing, since they cannot be put back."""
    kind = _KINDS.get(stat.S_IFMT(status.st_mode))
    mode, owner = stat.S_IMODE(status.st_mode), (status.st_uid, status.st_gid)
    if kind == "file":
        settled = time.time_ns() - status.st_ctime_ns > _CLOCK_TICK_NS
        stamp = (status.st_ino, status.st_ctime_ns) if settled else None
        return Node(kind, mode, status.st_size, status.st_mtime_ns, owner=owner, stamp=stamp)
    if kind == "link":
        return Node(kind, 0o777, target=os.readlink(os.fsencode(path)), owner=owner)
    closed = kind == "folder" and not os.access(path, os.R_OK | os.X_OK)
    return Node(kind, mode, owner=owner, closed=closed) if kind else None


def same_content(a: Node | None, b: Node | None) -> bool:
    if a is None or b is None:
        return a is b
    if (a.kind, a.size, a.target) != (b.kind, b.size, b.target):
        return False
    return a.digest == b.digest if a.digest and b.digest else a.mtime == b.mtime


def same(a: Node | None, b: Node | None) -> bool:
    return a is b or (a is not None and b is not None and a.mode == b.mode and same_content(a, b))


def is_folder(node: Node | None) -> bool:
    return node is not None and node.kind == "folder"


def is_leaf(node: Node | None) -> bool:
    return node is not None and not is_folder(node)


def is_file(entry: Entry) -> bool:
    return is_leaf(entry.before) or is_leaf(entry.after)


def fate_of(entry: Entry) -> Fate:
    return "created" if entry.before is None else "deleted" if entry.after is None else "changed"


def walk(folder: str, prefix: str = "", skip: Callable[[str], bool] | None = None) -> Iterator[tuple[str, Node]]:
    """All below a folder, parents first, named from `prefix` on. Follows no link, and skips what it cannot list."""
    pending = [(folder, prefix)]
    while pending:
        folder, prefix = pending.pop()
        try:
            items = list(os.scandir(folder))
        except OSError:
            continue
        for item in items:
            try:
                node = node_of(item.path, item.stat(follow_symlinks=False))
            except OSError:  # it changed as we looked
                continue
            if node and not (skip and skip(item.path)):
                yield prefix + item.name, node
                if node.kind == "folder":
                    pending.append((item.path, f"{prefix}{item.name}/"))


class Tree:
    """A look at the workspace that follows no link. It remembers folders, so make a new one after any change."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._folders = {"": True}

    def place(self, path: str) -> str:
        return path if path.startswith("/") else f"{self.root}/{path}"

    def holds(self, path: str) -> bool:
        """Whether every step down to the path's parent is a real folder."""
        parent = path.rpartition("/")[0]
        if parent not in self._folders:
            self._folders[parent] = is_folder(self.node(parent))
        return self._folders[parent]

    def node(self, path: str) -> Node | None:
        try:
            return node_of(place := self.place(path), os.lstat(place)) if self.holds(path) else None
        except FileNotFoundError:
            return None

    def still(self, path: str, expected: Node | None) -> bool:
        """Whether the path is as expected, reading the file only if it must."""
        found = self.node(path)
        if found and expected and expected.digest and found.kind == "file" and found.size == expected.size:
            if found.stamp and found.stamp == expected.stamp:
                return True
            if os.access(self.place(path), os.R_OK):
                with open(self.place(path), "rb") as file:
                    found = replace(found, digest=hashlib.file_digest(file, "sha256").hexdigest())
        return same(found, expected)
