"""The files that a search may look into."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

import rignore

from sayso import settings
from sayso.gate.callers import stopping
from sayso.policy.names import is_secret
from sayso.records.errors import ToolFailed

_NEVER_SOURCE = ["!.git", "!.hg/", "!.svn/", "!.venv/", "!node_modules/", "!__pycache__/"]
_MOST_IGNORE_BYTES = 2**20


class LeftOut(Exception):
    """A file that cannot be searched. The message is one word for why."""


def walk(root: Path) -> Iterator[str]:
    """The regular files that .gitignore leaves, by their path from `root`: no link, secret or state of sayso's."""
    folders = settings.state_dir().resolve(), settings.config_dir().resolve()
    own = tuple(os.path.join(folder, "") for folder in folders if folder not in root.parents)
    start = len(os.path.join(root, ""))
    rechecked: dict[str, set[str]] = {}
    for path, mode in _entries(root):
        if stat.S_ISDIR(mode) and (patterns := _undecodable_ignores(path)):
            rechecked[os.path.join(path, "")] = {kept for kept, _ in _entries(Path(path), patterns)}
        if rechecked and any(path.startswith(folder) and path not in kept for folder, kept in rechecked.items()):
            continue
        if stat.S_ISREG(mode) and not path.startswith(own) and not is_secret(path):
            yield path[start:].replace(os.sep, "/")


def _entries(folder: Path, overrides: Sequence[str] = ()) -> Iterator[tuple[str, int]]:
    """Each path with its mode, a folder before what it holds."""
    entries = rignore.walk(
        folder,
        ignore_hidden=False,
        read_ignore_files=False,
        read_parents_ignores=False,
        require_git=False,
        overrides=[*overrides, *_NEVER_SOURCE],
    )
    while True:
        _heed_ctrl_c()
        try:
            path = str(next(entries))
            mode = os.lstat(path).st_mode
        except StopIteration:
            return
        except (OSError, ValueError):  # a folder that may not be read, a file just gone, a name that is not text
            continue
        yield path, mode


def _undecodable_ignores(folder: str) -> list[str]:
    """A .gitignore that is not UTF-8, as overrides, whose `!` is the other way round.

    Git reads all of such a file, but rignore silently stops at the first such line.
    """
    file = os.path.join(folder, ".gitignore")
    try:
        text = read(Path(file), _MOST_IGNORE_BYTES).decode(errors="replace") if os.path.isfile(file) else ""
    except LeftOut:
        return []
    if "\ufffd" not in text:
        return []
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    return ["*", *(line[1:] if line.startswith("!") else f"!{line}" for line in lines)]


def read(file: Path, most_bytes: int) -> bytes:
    """A text file's bytes, with plain line feeds and no byte-order mark. Raises `LeftOut`."""
    _heed_ctrl_c()
    try:
        with open(file, "rb") as opened:
            if b"\0" in opened.peek():
                raise LeftOut("binary")
            if os.fstat(opened.fileno()).st_size > most_bytes:
                raise LeftOut("huge")
            return opened.read().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    except OSError:
        raise LeftOut("unreadable") from None


def _heed_ctrl_c() -> None:
    """The gate waits for a tool that it has asked to stop, and a very large folder takes minutes."""
    if stopping():
        raise ToolFailed("The search was stopped.")
