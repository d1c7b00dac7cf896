"""How much of the machine a sandbox may use, and the watch that stops it there."""

import os
import resource
import shutil
import time
from contextlib import suppress

from sayso.records import Record
from sayso.workspace.changes.tree import walk
from sayso.workspace.words import size

_BLOCK = 4096  # what even an empty file costs


class Bounds(Record, frozen=True):
    tasks: int = 2048  # processes and threads
    memory: int = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    disk: int = 4 * 2**30


class Meter:
    """Measures from outside. The kernel's own limits hold for single processes, and not for root's count of them."""

    def __init__(self, bounds: Bounds, pid: int, scratch: str | None) -> None:
        self._bounds, self._scratch = bounds, scratch
        self._processes = f"/proc/{pid}/root/proc"
        self._free = shutil.disk_usage(scratch).free if scratch else 0
        self._next_weighing = 0.0
        # Backstops for the time between two looks.
        for limit, most in ((resource.RLIMIT_NPROC, 2 * bounds.tasks), (resource.RLIMIT_FSIZE, bounds.disk)):
            if not 0 <= resource.getrlimit(limit)[0] <= most:
                resource.prlimit(pid, limit, (most, most))
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))

    def check(self) -> str:
        """Why the command must stop, or nothing."""
        tasks, memory = self._in_use()
        if tasks > self._bounds.tasks:
            return f"stopped at the sandbox's limit of {self._bounds.tasks:,} processes and threads"
        if memory > self._bounds.memory:
            return f"stopped at the sandbox's limit of {size(self._bounds.memory)} of memory"
        return self.check_disk() if time.monotonic() > self._next_weighing else ""

    def check_disk(self) -> str:
        if self._scratch is None:
            return ""
        started = time.monotonic()
        written = sum(max(node.size, _BLOCK) for _, node in walk(self._scratch))
        self._next_weighing = time.monotonic() + 10 * (time.monotonic() - started)
        if written >= self._bounds.disk:
            return f"stopped at the sandbox's limit of {size(self._bounds.disk)} of disk"
        if shutil.disk_usage(self._scratch).free < self._free / 2:
            return "stopped when half of the disk's free space was gone"
        return ""

    def _in_use(self) -> tuple[int, int]:
        tasks = pages = 0
        with suppress(OSError):
            if os.stat(self._processes).st_dev == os.stat("/proc").st_dev:  # it is not set up yet
                return 0, 0
            for pid in filter(str.isdigit, os.listdir(self._processes)):
                with suppress(OSError, IndexError), open(f"{self._processes}/{pid}/stat", "rb") as status:
                    fields = status.read().rpartition(b")")[2].split()
                    tasks, pages = tasks + int(fields[17]), pages + int(fields[21])
        return tasks, pages * resource.getpagesize()
