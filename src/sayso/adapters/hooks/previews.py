"""What a host's write would change, bound to the files as they are now."""

import hashlib
import os
from typing import Any, NamedTuple

from msgspec.structs import replace

from sayso.adapters.hooks import patches
from sayso.records import Change, Preview
from sayso.workspace import diffs, words

_LARGEST_DIFFED = 8 * 2**20


def preview(arguments: dict[str, Any], cwd: str, workspace: str) -> Preview:
    files = _Files(cwd, workspace)
    if "patch" in arguments:
        changes = [_patched(section, files) for section in patches.sections(arguments["patch"])]
    else:
        changes = [_written(arguments, files)]
    return Preview(changes=tuple(changes), binding=files.seen.hexdigest())


class _File(NamedTuple):
    name: str  # to show
    content: bytes | None  # None if it is no file, or was not read
    unread: str  # why a file was not read


class _Files:
    def __init__(self, cwd: str, workspace: str) -> None:
        self._cwd, self._workspace = cwd, workspace
        self.seen = hashlib.sha256()

    def open(self, path: str) -> _File:
        real = os.path.realpath(os.path.join(self._cwd, path))
        content, unread, state = None, "", ""
        if os.path.isfile(real):
            with open(real, "rb") as file:
                status = os.fstat(file.fileno())
                if status.st_size > _LARGEST_DIFFED:
                    unread = f"{words.size(status.st_size)}, too large to compare"
                    state = f"{status.st_size} {status.st_mtime_ns}"
                else:
                    content = file.read()
                    state = hashlib.sha256(content).hexdigest()
        self.seen.update(repr((real, state)).encode())
        return _File(real.removeprefix(self._workspace + os.sep), content, unread)


def _written(arguments: dict[str, Any], files: _Files) -> Change:
    name, before, unread = files.open(arguments["path"])
    if unread or (before and b"\0" in before):
        return Change("changed", name, unread or "binary")
    match arguments:
        case {"content": str(content)}:
            return diffs.change(name, before, content.encode())
        case {"old": "", "new": str(new)} if not before:
            return diffs.change(name, before, new.encode())
        case {"old": str(old), "new": str(new)}:
            return _replaced(name, before or b"", old.encode(), new.encode(), bool(arguments.get("replace_all")))
    return Change("changed", name)


def _replaced(name: str, text: bytes, old: bytes, new: bytes, everywhere: bool) -> Change:
    # The hosts match across line endings, and keep the file's own.
    text, old, new = (part.replace(b"\r\n", b"\n") for part in (text, old, new))
    if old and old in text:
        return diffs.change(name, text, text.replace(old, new, -1 if everywhere else 1))
    return replace(diffs.change(name, old + b"\n", new + b"\n"), note="no exact match: the host picks the place")


def _patched(section: patches.Section, files: _Files) -> Change:
    name, before, unread = files.open(section.path)
    if unread and section.action in ("Add File", "Delete File"):
        return Change("deleted" if section.action == "Delete File" else "changed", name, unread)
    if section.action == "Add File":
        lines = (line[1:] + "\n" for line in section.lines.split("\n") if line.startswith("+"))
        return diffs.change(name, before, "".join(lines).encode())
    if section.action == "Delete File":
        return diffs.change(name, before or b"", None)
    diff = section.lines and f"--- {name}\n+++ {name}\n{section.lines}"
    if section.action == "Move to":
        is_new = before is None and not unread
        return Change("created" if is_new else "changed", name, "the file above moves here", diff=diff)
    return Change("changed", name, diff=diff)
