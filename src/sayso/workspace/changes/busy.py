"""Finds the files that another program is using, such as a running server's database or log.

A change set replaces a file by renaming a new one over it. That program would write on into the old one, which no
longer has a name. And a rehearsal cannot see its locks, so SQLite there takes the server's log for a leftover.
"""

import fcntl
import os
import signal
import struct
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress

from sayso.workspace.changes.tree import Entry, same_content

_REMOTE = (b" - nfs", b" - cifs", b" - smb")  # these refuse leases for reasons of their own


def in_use(root: str, entries: Iterable[Entry]) -> list[str]:
    """The files to be replaced that are open for writing, and those to be deleted that are locked. Linux only."""
    files = (e for e in entries if e.before and e.before.kind == "file" and not same_content(e.before, e.after))
    return [e.path for e in files if _is_held(os.path.join(root, e.path), _is_written if e.after else _is_locked)]


def _is_held(place: str, test: Callable[[int], bool]) -> bool:
    with suppress(OSError):
        descriptor = os.open(place, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            return sys.platform == "linux" and test(descriptor)
        finally:
            os.close(descriptor)
    return False


def _is_written(descriptor: int) -> bool:
    """The kernel grants a read lease only on a file that nobody has open for writing."""
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # for whoever opens it just now; the default would kill us
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        device = os.fstat(descriptor).st_dev
        number = b" %d:%d " % (os.major(device), os.minor(device))
        with open("/proc/self/mountinfo", "rb") as mounts:
            return not any(number in mount and kind in mount for mount in mounts for kind in _REMOTE)
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def _is_locked(descriptor: int) -> bool:
    holder = fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, struct.pack("hhqqq", fcntl.F_WRLCK, 0, 0, 0, 0))
    return bool(struct.unpack_from("h", holder)[0] != fcntl.F_UNLCK)
