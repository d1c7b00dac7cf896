"""Edits that keep a file's byte-order mark, its line endings and every byte that they do not change."""

import re
from codecs import BOM_UTF8
from collections import defaultdict, deque

from sayso.records import ToolFailed

UNDECODED = "\ufffd"


def is_utf8(content: bytes) -> bool:
    return content.decode(errors="replace").encode() == content


def rewritten(before: bytes, content: str, *, path: str) -> bytes:
    """A whole new text, in the style of the file that it replaces."""
    if UNDECODED in content and not is_utf8(before):
        raise ToolFailed(f"{path} is not UTF-8, and each {UNDECODED} would destroy a character. Use edit_file.")
    mark = BOM_UTF8 if before.startswith(BOM_UTF8) else b""
    new = content.encode()
    return mark + _styled(new.removeprefix(mark), before.removeprefix(mark), _usual_ending(before))


def edited(before: bytes, old: str, new: str, *, everywhere: bool, path: str) -> bytes:
    if not old:
        raise ToolFailed("`old` is empty. Give the text to replace, or use write_file for a whole file.")
    if b"\0" in before:
        raise ToolFailed(f"{path} is binary or UTF-16, and only UTF-8 text can be edited.")
    if not (old + new).isascii() and not is_utf8(before):
        raise ToolFailed(f"{path} is not UTF-8, so `old` and `new` must be plain ASCII, or it would mix two encodings.")
    lines = re.split(rb"\r?\n", old.encode())
    pattern = re.compile(rb"\r?\n".join(map(re.escape, lines)))
    replacement = new.encode().replace(b"\r\n", b"\n") if "\r\n" in old else new.encode()
    ending = _usual_ending(before)
    after, found = pattern.subn(lambda match: _styled(replacement, match[0], ending), before)
    if not found:
        nearly = old.strip() and b" ".join(old.encode().split()) in b" ".join(before.split())
        cause = ", except with other spaces, tabs or line endings" if nearly else ""
        raise ToolFailed(f"`old` does not occur in {path}{cause}. Read the file again and copy the text exactly.")
    if found > 1 and not everywhere:
        raise ToolFailed(f"`old` occurs {found} times in {path}. Add the lines around it, or pass replace_all=true.")
    return after


def _usual_ending(content: bytes) -> bytes:
    return b"\r\n" if 2 * content.count(b"\r\n") > content.count(b"\n") else b"\n"


def _styled(new: bytes, old: bytes, usual: bytes) -> bytes:
    """A line that was there keeps its ending, and a new one gets the usual one."""
    if usual == b"\n" and b"\r\n" not in old:
        return new
    endings: dict[bytes, deque[bytes]] = defaultdict(deque)
    for line in old.split(b"\n")[:-1]:
        endings[line.removesuffix(b"\r")].append(b"\r\n" if line.endswith(b"\r") else b"\n")
    *lines, last = new.split(b"\n")

    def ended(line: bytes) -> bytes:
        if line.endswith(b"\r"):
            return line + b"\n"
        return line + (known.popleft() if (known := endings.get(line)) else usual)

    return b"".join(map(ended, lines)) + last
