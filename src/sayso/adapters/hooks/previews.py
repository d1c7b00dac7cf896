"""What a host's write would change, bound to the files as they are now."""

import hashlib
import os
from typing import Any

from msgspec.structs import replace

from sayso.adapters.hooks import patches
from sayso.records import Change, Preview
from sayso.workspace import diffs

_LARGEST_DIFFED = 8 * 2**20


def preview(arguments: dict[str, Any], cwd: str, workspace: str) -> Preview:
    files = _Files(cwd, workspace)
    if "patch" in arguments:
        changes = [_patched(section, files) for section in patches.sections(arguments["patch"])]
    else:
        changes = [_written(arguments, files)]
    return Preview(changes=tuple(changes), binding=files.seen.hexdigest())


class _Files:
    def __init__(self, cwd: str, workspace: str) -> None:
        self._cwd, self._workspace = cwd, workspace
        self.seen = hashlib.sha256()

    def open(self, path: str) -> tuple[str, bytes | None]:
        """The name to show, and the contents if it is a file."""
        real, content = os.path.realpath(os.path.join(self._cwd, path)), None
        if os.path.isfile(real):
            with open(real, "rb") as file:
                status = os.fstat(file.fileno())
                large = status.st_size > _LARGEST_DIFFED
                content = f"\0{status.st_size} {status.st_mtime_ns}".encode() if large else file.read()
        self.seen.update(repr((real, content is None or hashlib.sha256(content).digest())).encode())
        return real.removeprefix(self._workspace + os.sep), content


def _written(arguments: dict[str, Any], files: _Files) -> Change:
    name, before = files.open(arguments["path"])
    if before and b"\0" in before:
        return Change("changed", name, "binary, or too large to compare")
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
    name, before = files.open(section.path)
    if section.action == "Add File":
        lines = (line[1:] + "\n" for line in section.lines.split("\n") if line.startswith("+"))
        return diffs.change(name, before, "".join(lines).encode())
    if section.action == "Delete File":
        return diffs.change(name, before or b"", None)
    diff = section.lines and f"--- {name}\n+++ {name}\n{section.lines}"
    if section.action == "Move to":
        return Change("created" if before is None else "changed", name, "the file above moves here", diff=diff)
    return Change("changed", name, diff=diff)
