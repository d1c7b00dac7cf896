"""Paths and sizes as a person reads them."""

import os
from collections.abc import Iterable


def shown(path: str) -> str:
    """A name as valid text on one line."""
    return os.fsencode(path).decode(errors="backslashreplace").replace("\n", "\\n")


def named(paths: Iterable[str], most: int = 3) -> str:
    names = sorted(paths)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + rest


def size(count: float) -> str:
    """A number of bytes, for people."""
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:.1f} GiB"
