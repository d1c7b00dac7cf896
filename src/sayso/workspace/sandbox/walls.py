"""Notices where a rehearsal met the sandbox's walls, and so may differ from a real run."""

import os
import re
import stat
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import TextIO

from sayso.policy.paths import within
from sayso.workspace.changes import git
from sayso.workspace.changes.kinds import Part, part_of
from sayso.workspace.sandbox.overlay import touched
from sayso.workspace.sandbox.syscalls import Attempt
from sayso.workspace.words import named

_NETWORK = "It tried to use the network, which the sandbox does not have."
_LOCAL_PORT = (
    "It tried a local port where nothing in the sandbox listened: this machine's own servers are out of reach."
)
_COUNTERS = {
    "OutNoRoutes": _NETWORK, "Ip6OutNoRoutes": _NETWORK, "NoPorts": _NETWORK, "Udp6NoPorts": _NETWORK,
    "AttemptFails": _LOCAL_PORT,
}  # fmt: skip
_MESSAGES = {
    "Read-only file system": "It tried to write to a place that is read-only in the sandbox.",
    "Invalid cross-device link": "It tried a rename or a hard link that fails only in the sandbox.",
    "Value too large for defined data type": "It met a file of another user or group, which the sandbox cannot change.",
    "no new privileges": "It tried to gain privileges, which the sandbox does not give.",
    "Device or resource busy": "It tried to remove or rename a folder that is a mount in the sandbox.",
}
_AS_ROOT = "It was refused a permission that root has outside the sandbox."
_OPTIONAL_SOCKETS = ("/run/nscd", "/var/run/nscd", "/run/systemd/userdb", "/run/systemd/journal", "/dev/log")
_PYTEST_RUN = re.compile(r"/pytest-of-[^/]+/[^/]+$")  # each run tidies those of earlier ones away, and may fail to
_HOME_CACHES = ("~/.cache", "~/.npm/_logs", "~/.npm/_cacache", "~/.npm/_update-notifier-last-checked")


class Walls:
    def __init__(self, root: str) -> None:
        self._root = root
        self._counters: list[TextIO] = []
        self._renamed: set[str] = set()
        self._sockets: set[str] = set()

    def watch_network(self, pid: int, stack: ExitStack) -> None:
        """The kernel counts each packet that had nowhere to go. An open counter outlives its namespace's processes."""
        for name in ("snmp", "snmp6"):
            with suppress(FileNotFoundError):
                self._counters.append(stack.enter_context(open(f"/proc/{pid}/net/{name}")))  # noqa: SIM115

    def see(self, attempt: Attempt) -> None:
        with suppress(OSError):
            if not attempt.target:
                if stat.S_ISSOCK(os.stat(attempt.path).st_mode) and not attempt.path.startswith(_OPTIONAL_SOCKETS):
                    self._sockets.add(attempt.path)
            elif attempt.program != "mv" and not _PYTEST_RUN.search(attempt.path):  # mv copies instead
                crosses = within(attempt.path, self._root) != within(attempt.target, self._root)
                if crosses or stat.S_ISDIR(os.lstat(attempt.path).st_mode):
                    self._renamed.add(self._local(attempt.path))

    def met(self, output: str) -> list[str]:
        """Ask before the counters are closed."""
        counts = {name: count for counter in self._counters for name, count in _counts(counter.read())}
        found = [wall for name, wall in _COUNTERS.items() if counts.get(name, "0") != "0"]
        if self._sockets:
            found.append(f"It tried this machine's socket {named(self._sockets)}, which the sandbox cannot reach.")
        if self._renamed:
            found.append(f"It tried to rename {named(self._renamed)}, which fails only in the sandbox.")
            output = output.replace("Invalid cross-device link", "")
        found += [wall for message, wall in _MESSAGES.items() if message in output]
        if os.getuid() == 0 and ("Permission denied" in output or "Operation not permitted" in output):
            found.append(_AS_ROOT)
        return list(dict.fromkeys(found))

    def outside(self, uppers: Mapping[str, str]) -> tuple[list[str], list[str]]:
        """The walls met by writing outside the workspace, and a note of the temporary files that are dropped."""
        temporary = {os.path.realpath(folder) for folder in ("/tmp", "/var/tmp", tempfile.gettempdir())}
        caches = [
            os.path.expanduser(cache) for cache in (*_HOME_CACHES, os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        ]
        dropped: set[str] = set()
        written: set[str] = set()
        for folder in uppers.keys() - {self._root}:
            for path, is_new in touched(folder, uppers[folder]):
                is_cache = part_of(path) == Part.CACHE or any(within(path, cache) for cache in caches)
                if not is_cache and (is_new or not _PYTEST_RUN.search(path)):
                    (dropped if is_new and any(within(path, place) for place in temporary) else written).add(path)
        walls = []
        if (written or dropped) and os.path.isfile(os.path.join(self._root, ".git")):
            common = git.ask(self._root, "rev-parse", "--path-format=absolute", "--git-common-dir") or b"\0"
            if in_git := {path for path in written | dropped if within(path, os.fsdecode(common.rstrip(b"\n")))}:
                walls.append(
                    "It changed this worktree's git folder, which lies outside the workspace: that is dropped."
                )
                written, dropped = written - in_git, dropped - in_git
        if written:
            walls.append(f"It wrote outside the workspace, and that is dropped: {named(written)}.")
        return walls, [f"Its temporary files outside the workspace are dropped: {named(dropped)}."] if dropped else []

    def _local(self, path: str) -> str:
        return os.path.relpath(path, self._root) if within(path, self._root) else path


def _counts(table: str) -> list[tuple[str, str]]:
    """IPv4's table has a row of names above each row of numbers. IPv6's has a name and a number on each row."""
    rows = [line.split() for line in table.splitlines()]
    if all(len(row) == 2 for row in rows):
        return [(name, count) for name, count in rows]
    return [
        pair for names, counts in zip(rows[::2], rows[1::2], strict=False) for pair in zip(names, counts, strict=False)
    ]
