"""The tools that write files. Each makes one plan, which is both what its preview shows and what it applies."""

import errno
import hashlib
import io
import os
from collections.abc import Callable
from functools import cache, partial
from typing import Literal, NamedTuple

from msgspec.structs import replace

from sayso.gate import ToolContext
from sayso.policy.paths import within
from sayso.records import Access, Preview, ToolFailed
from sayso.records.text import count
from sayso.workspace import diffs, text
from sayso.workspace.changes.journal import Journal, new_heading
from sayso.workspace.changes.tree import Entry, Node, Tree
from sayso.workspace.files import explained, locate, open_regular
from sayso.workspace.scaffold import project_files
from sayso.workspace.words import size

_LARGEST = 64 * 2**20
ProjectKind = Literal["python", "node", "java"]


class _Write(NamedTuple):
    path: str  # real, and relative to the workspace if it lies inside
    before: bytes | None
    after: bytes


class Writing:
    def __init__(self, journal: Journal, may_read: Callable[[str, ToolContext], bool]) -> None:
        self._journal, self._root = journal, journal.root
        self._may_read = may_read
        # For each file that a run has written: the agents that know what it now holds.
        self._knowing: dict[tuple[str | None, str], set[tuple[str, ...]]] = {}

    def write_access(self, path: str) -> Access:
        return Access(self._root, writes=(os.path.expanduser(path),))

    def edit_access(self, path: str) -> Access:
        """Whether an edit fits tells what the file holds, so it is a read as well."""
        return replace(self.write_access(path), reads=(os.path.expanduser(path),))

    def project_access(self, name: str) -> Access:
        return self.write_access(name)

    def write_file(self, path: str, content: str, ctx: ToolContext) -> str:
        """Create a file, and any missing folder, or replace all of it. To change a part, use edit_file."""
        (write,) = self._apply(f"write_file {path}", partial(self._plan_write, path, content, ctx), ctx, whole=True)
        return f"{'Created' if write.before is None else 'Wrote'} {path} ({size(len(write.after))})."

    def edit_file(self, path: str, old: str, new: str, ctx: ToolContext, replace_all: bool = False) -> str:
        """Replace the exact text `old` with `new`. It must occur once, unless `replace_all` is set."""
        self._apply(f"edit_file {path}", partial(self._plan_edit, path, old, new, replace_all), ctx)
        return f"Edited {path}."

    def create_project(self, name: str, kind: ProjectKind, ctx: ToolContext) -> str:
        """Start a project, with a build file and a test, in the new folder `name`. Overwrites nothing."""
        writes = self._apply(f"create_project {name}", partial(self._plan_project, name, kind), ctx)
        return "Created:\n" + "\n".join(write.path for write in writes)

    def preview_write(self, path: str, content: str, ctx: ToolContext) -> Preview:
        return self._preview(path, partial(self._plan_write, path, content, ctx), ctx)

    def preview_edit(self, path: str, old: str, new: str, replace_all: bool, ctx: ToolContext) -> Preview:
        return self._preview(path, partial(self._plan_edit, path, old, new, replace_all), ctx)

    def preview_project(self, name: str, kind: ProjectKind, ctx: ToolContext) -> Preview:
        return self._preview(name, partial(self._plan_project, name, kind), ctx)

    def note_read(self, path: str, ctx: ToolContext) -> None:
        with explained(path):
            self._knowing.get((ctx.origin.run, self._name(path)), set()).add(ctx.origin.agents)

    def _plan_write(self, path: str, content: str, ctx: ToolContext) -> list[_Write]:
        name, before = self._current(path)
        if not self._knows(name, ctx):
            raise ToolFailed(f"Another agent of this task has changed {path}. Read it first, and keep their work.")
        return [_Write(name, before, text.rewritten(before or b"", content, path=path))]

    def _plan_edit(self, path: str, old: str, new: str, everywhere: bool) -> list[_Write]:
        name, before = self._current(path)
        if before is None:
            raise ToolFailed(f"{path} does not exist. Use write_file to create it.")
        return [_Write(name, before, text.edited(before, old, new, everywhere=everywhere, path=path))]

    def _plan_project(self, name: str, kind: ProjectKind) -> list[_Write]:
        writes = []
        files = project_files(name, kind)  # which refuses a bad name
        folder = locate(self._root, name)
        for part, content in files.items():
            path = os.path.join(name, part)
            real, before = self._current(path)
            if before is not None or locate(self._root, path) != os.path.join(folder, part):
                raise ToolFailed(f"{path} already exists or lies behind a link, and create_project overwrites nothing.")
            writes.append(_Write(real, None, content.encode()))
        return writes

    def _name(self, path: str) -> str:
        place = locate(self._root, path)
        return os.path.relpath(place, self._root) if within(place, self._root) else place

    def _current(self, path: str) -> tuple[str, bytes | None]:
        with explained(path):
            if path.endswith("/"):
                raise OSError(errno.EISDIR, "Is a folder's name")
            name = self._name(path)
            # Below a folder that is yet to be made, the system would not say so until the write is half done.
            if max(map(len, os.fsencode(name).split(b"/"))) > os.pathconf(self._root, "PC_NAME_MAX"):
                raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
            try:
                file = open_regular(os.path.join(self._root, name))
            except FileNotFoundError:
                return name, None
            with file:
                if os.fstat(file.fileno()).st_size > _LARGEST:
                    raise OSError(errno.EFBIG, f"Is larger than the {size(_LARGEST)} that the file tools change")
                if not os.access(file.name, os.W_OK):
                    raise OSError(errno.EACCES, "Is read-only")
                return name, file.read()

    def _knows(self, name: str, ctx: ToolContext) -> bool:
        knowing = self._knowing.get((ctx.origin.run, name))
        return knowing is None or ctx.origin.agents in knowing

    def _preview(self, path: str, plan: Callable[[], list[_Write]], ctx: ToolContext) -> Preview:
        try:
            writes = plan()
        except ToolFailed as error:
            if self._may_read(path, ctx):
                raise
            # To refuse now would answer a question about a file that the model may not read unasked.
            warning = f"This will fail, and approving tells the model why: {error}"
            return Preview("changes nothing", warnings=(warning,), binding=_digest(str(error).encode()))
        # Once a diff is approved, only the binding is compared.
        changes = () if ctx.preview.binding else tuple(diffs.change(*write) for write in writes)
        verb = "creates" if writes[0].before is None else "changes"
        return Preview(f"{verb} {count(len(writes), 'file')}", changes, binding=_binding(writes))

    def _apply(
        self, title: str, plan: Callable[[], list[_Write]], ctx: ToolContext, *, whole: bool = False
    ) -> list[_Write]:
        with self._journal.locked():
            writes = plan()
            if ctx.preview.binding not in ("", _binding(writes)):
                raise ToolFailed("The file changed just as this was to be written, so nothing was. Read it again.")
            with explained(writes[0].path), self._journal.store.transaction():
                entries = self._entries([write for write in writes if write.before != write.after])
            if entries:
                self._journal.apply(new_heading(title, ctx), entries)
            for write in writes if ctx.origin.run else ():
                knows = whole or self._knows(write.path, ctx)
                self._knowing[ctx.origin.run, write.path] = {ctx.origin.agents} if knows else set()
        return writes

    def _entries(self, writes: list[_Write]) -> list[Entry]:
        tree, store = Tree(self._root), self._journal.store
        entries = {}
        for path, old, new in writes:
            before = tree.node(path)
            after = before or Node("file", 0o666 & ~_umask())
            after = replace(after, size=len(new), digest=store.save(io.BytesIO(new)), mtime=0, stamp=None)
            if before and old is not None:
                before = replace(before, size=len(old), digest=store.save(io.BytesIO(old)))
            entries[path] = Entry(os.fsencode(path), before, after)
            while not tree.holds(path):
                path = os.path.dirname(path)
                entries[path] = Entry(os.fsencode(path), None, Node("folder", 0o777 & ~_umask()))
        return list(entries.values())


def staleness(preview: Callable[..., Preview]) -> Callable[..., bool]:
    """The gate's own check of a binding, without the cost of a second diff."""

    def is_stale(ctx: ToolContext, **arguments: object) -> bool:
        return preview(ctx=ctx, **arguments).binding != ctx.preview.binding

    return is_stale


def _binding(writes: list[_Write]) -> str:
    return _digest(repr([(path, before is None or _digest(before)) for path, before, _ in writes]).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@cache
def _umask() -> int:
    """It can only be read by setting it. What another thread creates in that instant is private, and no worse."""
    os.umask(mask := os.umask(0o077))
    return mask
