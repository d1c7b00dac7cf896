"""Exact and regular-expression search, straight from the files."""

from collections.abc import Callable, Iterator
from pathlib import Path

import re2

from sayso.records.errors import ToolFailed
from sayso.workspace.index.files import LeftOut, read, walk

_MOST_BYTES = 32 * 2**20
_MARGIN = 120


def grep(root: Path, pattern: str, *, regex: bool, under: str, shown: Callable[[str], bool]) -> Iterator[str]:
    """A `path:number: line` for each line on which a match starts. RE2 takes linear time, whatever a model writes."""
    options = re2.Options()
    options.log_errors = False
    wanted = pattern.replace("\r\n", "\n").encode(errors="replace")
    try:
        compiled = re2.compile(b"(?m)" + (wanted if regex else re2.escape(wanted)), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "", 1)
        raise ToolFailed(
            f"Not a valid regular expression: {reason}. There is no lookaround or backreference."
        ) from None
    for path in sorted(path for path in walk(root) if not under or f"{path}/".startswith(f"{under}/")):
        try:
            data = read(root / path, _MOST_BYTES)
        except LeftOut as why:
            if str(why) != "binary" and shown(path):
                yield f"{path}: not searched ({why})"
            continue
        if not (compiled.search(data) and shown(path)):
            continue
        number, start, position = 1, 0, 0
        while position < len(data) and (found := compiled.search(data, position)):
            at = found.start()
            if at == len(data) and data.endswith(b"\n"):
                break
            number += data.count(b"\n", start, at)
            start = data.rfind(b"\n", 0, at) + 1
            position = data.find(b"\n", at) + 1 or len(data)
            left, right = max(start, at - _MARGIN), min(position, at + 2 * _MARGIN)
            line = data[left:right].decode(errors="replace").rstrip("\n")
            yield f"{path}:{number}: {'…' * (left > start)}{line}{'…' * (right < position - 1)}"
