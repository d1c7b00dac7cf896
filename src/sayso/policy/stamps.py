"""Telling cheaply whether a file or a folder's listing has changed."""

import os
import time

_TICK_NS = 20_000_000


def stamp(path: str) -> object:
    """A value that equals an earlier one only if the path has not changed since. None if it cannot be seen."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    changed = status.st_ctime_ns
    # A second change within one tick of the file system's clock would leave no trace. Some tick in whole seconds.
    if abs(time.time_ns() - changed) < (_TICK_NS if changed % 10**9 else 2 * 10**9):
        return object()
    return changed, status.st_mtime_ns, status.st_size, status.st_ino
