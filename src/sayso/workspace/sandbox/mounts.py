"""The file system that a sandbox sees: the host's own files, each folder through an overlay.

A read-only bind would leave the host's sockets and FIFOs usable. Through an overlay they are other inodes, with
nobody at the far end.
"""

import os
import re
import stat
from collections.abc import Iterable, Mapping

from sayso.policy.paths import within

_OWN = ("/proc", "/sys", "/dev")
_OVERLAID = {
    "9p", "bcachefs", "btrfs", "ecryptfs", "erofs", "ext2", "ext3", "ext4", "f2fs", "jfs", "nfs", "nfs4", "overlay",
    "ramfs", "rootfs", "squashfs", "tmpfs", "virtiofs", "xfs", "zfs",
}  # fmt: skip
_WITHOUT_SOCKETS = {"vfat", "exfat"}  # which no overlay accepts either
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")  # bubblewrap's choice
_IN_MEMORY = ("--size", str(2**30), "--tmpfs")


class Mounts:
    """bubblewrap's arguments. With a `scratch` folder, writes go there; with none, all is read-only."""

    def __init__(
        self,
        root: str,
        scratch: str | None,
        hidden: Iterable[str],
        stand_ins: Mapping[str, str],
        devices: Mapping[str, str],
    ) -> None:
        """`hidden` folders look empty. Each file of `stand_ins`, and each of the `devices`, shows another."""
        self.null = devices.get(os.devnull, os.devnull)
        self.uppers: dict[str, str] = {}  # for each overlaid folder, where its changes are
        self.arguments: list[str] = []
        self.scratch = scratch
        self._sealed = ["/", "/proc", "/dev"]
        self._types = _mount_types()
        self._split = {parent for point in self._types for parent in _parents(point)}
        self._show("/", "")
        self.arguments += ["--proc", "/proc", "--ro-bind", "/sys", "/sys", "--dev", "/dev"]
        self.arguments += [*_IN_MEMORY, "/dev/shm"]
        for device, copy in devices.items():
            self.arguments += ["--dev-bind", copy, device]
        # An ordinary user cannot copy up a folder of root's, so these two need overlays of their own.
        own = {root, *(["/var/tmp"] if os.path.realpath("/var") in self.uppers and os.path.isdir("/var/tmp") else [])}
        hidden = set(hidden)
        hidden -= {f for f in hidden for other in hidden if other != f and within(f, other) and not within(root, other)}
        for folder in sorted(own | hidden):
            if folder in hidden:
                self.arguments += ["--tmpfs", folder]
                self._sealed.append(folder)
            elif folder not in self.uppers:
                self._overlay(folder)
        for file, stand_in in stand_ins.items():
            self.arguments += ["--ro-bind", stand_in, file]
        for folder in self._sealed:
            if not any(within(folder, other) and folder != other and not within(root, other) for other in hidden):
                self.arguments += ["--remount-ro", folder]

    def _show(self, path: str, kind: str) -> None:
        """An overlay cannot span mounts, so a folder with mounts below it is rebuilt one entry at a time."""
        kind = self._types.get(path, kind)
        if path in _OWN or not (kind in _OVERLAID or kind in _WITHOUT_SOCKETS or path in self._split):
            return
        try:
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                self.arguments += ["--symlink", os.readlink(path), path]
            elif stat.S_ISREG(mode) or (kind in _WITHOUT_SOCKETS and path not in self._split):
                self.arguments += ["--ro-bind-try", path, path]
            elif stat.S_ISDIR(mode) and not os.access(path, os.X_OK):
                self.arguments += ["--perms", "0", "--dir", path]
            elif stat.S_ISDIR(mode) and path in self._split:
                is_temporary = self.scratch and mode & stat.S_ISVTX  # such as /tmp, without which little works
                self.arguments += [*_IN_MEMORY, path] if is_temporary else ["--dir", path]
                for name in os.listdir(path):
                    self._show(os.path.join(path, name), kind)
            elif stat.S_ISDIR(mode):
                self._overlay(path)
        except (FileNotFoundError, PermissionError):
            return

    def _overlay(self, folder: str) -> None:
        if self.scratch is None:
            self.arguments += ["--overlay-src", folder, "--tmp-overlay", folder]
            self._sealed.append(folder)
            return
        mode = stat.S_IMODE(os.stat(folder).st_mode)
        upper, work = (f"{self.scratch}/{name}{len(self.uppers)}" for name in ("upper", "work"))
        os.mkdir(work)
        os.mkdir(upper)
        os.chmod(upper, mode)  # the overlay's own top folder shows it
        self.uppers[folder] = upper
        self.arguments += ["--overlay-src", folder, "--overlay", upper, work, folder]


def copy_devices(folder: str) -> dict[str, str]:
    """Stand-ins for the host's device nodes that this user owns, as root does: chmod needs no capability."""
    copies = {}
    for device in _DEVICES:
        if (status := os.stat(device)).st_uid == os.getuid():
            copies[device] = copy = os.path.join(folder, os.path.basename(device))
            os.mknod(copy, stat.S_IFCHR | 0o600, status.st_rdev)
    return copies


def mounted_under(folder: str) -> str | None:
    return next((point for point in _mount_types() if point != folder and within(point, folder)), None)


def _mount_types() -> dict[str, str]:
    with open("/proc/self/mounts", "rb") as table:
        rows = [line.split(b" ") for line in table]
    return {_unescaped(row[1]): row[2].decode() for row in rows}


def _unescaped(name: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), name))


def _parents(path: str) -> Iterable[str]:
    while path != (path := os.path.dirname(path)):
        yield path
