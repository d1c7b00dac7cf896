"""The tools that read files and folders."""

import os
from collections.abc import Callable
from typing import Annotated

from annotated_types import Ge

from sayso.gate import ToolContext
from sayso.records import Access, ToolFailed
from sayso.workspace.files import explained, locate, open_regular
from sayso.workspace.text import UNDECODED, is_utf8

_MOST_CHARACTERS = 100_000
_MOST_NAMES = 1000


class Reading:
    def __init__(self, root: str, on_read: Callable[[str, ToolContext], None]) -> None:
        self._root, self._on_read = root, on_read

    def access(self, path: str) -> Access:
        return Access(self._root, reads=(os.path.expanduser(path),))

    def read_file(
        self, path: str, ctx: ToolContext, start: Annotated[int, Ge(1)] = 1, lines: Annotated[int, Ge(1)] = 2000
    ) -> str:
        """Read a text file. For a long one, `start` is the first line to return and `lines` how many."""
        self._on_read(path, ctx)
        with explained(path), open_regular(locate(self._root, path)) as file:
            if b"\0" in file.read(8192):
                raise ToolFailed(f"{path} is binary or UTF-16, and only UTF-8 text can be read.")
            file.seek(0)
            kept: list[bytes] = []
            number, room, rest = 1, _MOST_CHARACTERS, ""
            while piece := file.readline(_MOST_CHARACTERS):
                if number >= start + lines or (kept and len(piece) > room):
                    whole = kept[-1].endswith(b"\n")
                    rest = f"[Read on with start={number}.]" if whole else f"\n[Line {number} is cut: it is too long.]"
                    break
                if number >= start:
                    kept.append(piece)
                    room -= len(piece)
                number += piece.endswith(b"\n")
        if not kept:
            return "[The file is empty.]" if start == 1 else f"[The file ends before line {start}.]"
        content = b"".join(kept)
        if len(kept[0]) < _MOST_CHARACTERS and not is_utf8(content):  # a cut line may end within a character
            rest += f"[This file is not UTF-8. {UNDECODED} stands for bytes that edit_file keeps, but cannot match.]"
        return content.decode("utf-8-sig", "replace").replace("\r\n", "\n") + rest

    def list_dir(self, path: str = ".") -> str:
        """List a folder. A folder's name ends in / and a link's in @."""
        with explained(path), os.scandir(locate(self._root, path)) as items:
            names = sorted(item.name + ("@" if item.is_symlink() else "/" * item.is_dir()) for item in items)
        if len(names) > _MOST_NAMES:
            names[_MOST_NAMES:] = [f"[and {len(names) - _MOST_NAMES:,} more]"]
        return os.fsencode("\n".join(names)).decode(errors="backslashreplace") or "[The folder is empty.]"
