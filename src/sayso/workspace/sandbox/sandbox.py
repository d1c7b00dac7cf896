"""The two sandboxes: one for reads, and one for rehearsals."""

import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import msgspec

from sayso import settings
from sayso.policy.paths import secret_files
from sayso.records import ToolFailed
from sayso.workspace.changes import git
from sayso.workspace.processes import Job, find_program
from sayso.workspace.sandbox import overlay, syscalls
from sayso.workspace.sandbox.bounds import Bounds
from sayso.workspace.sandbox.launch import Outcome, launch
from sayso.workspace.sandbox.mounts import Mounts, copy_devices, mounted_under
from sayso.workspace.sandbox.walls import Walls

_MOST_SECRETS = 2000  # each is a mount, and bubblewrap takes only so many
_CLEANUP_DELAY = 0.1
_ABANDONED_SECONDS = 24 * 3600


class Sandbox:
    def __init__(self, root: str, folder: Path, private: Callable[[], list[str]]) -> None:
        """`folder` is for scratch space. `private` gives the files and folders of sayso's state."""
        self.bounds = Bounds()
        self._root, self._folder, self._private = root, folder, private
        self._cleanups: list[threading.Thread] = []
        self._closing = threading.Event()

    @cached_property
    def obstacle(self) -> str | None:
        """Why this workspace can have no sandbox, with the remedy. Found by trying."""
        if sys.platform != "linux" or os.uname().machine not in syscalls.MACHINES:
            return "it needs Linux on x86-64 or ARM64, such as a virtual machine"
        if not find_program("bwrap", self._root):
            return "install bubblewrap 0.11 or later"
        if mount := mounted_under(self._root):
            return f"an overlay cannot span the mount at {mount}, so work in a folder with no mount inside it"
        try:
            with self.rehearse(Job("true", self._root, self._root, 60, threading.Event())):
                return None
        except ToolFailed as error:
            said = str(error).removeprefix("The sandbox did not start: ").rstrip(".")
        if os.getuid() == 0 and ("/null" in said or "[Errno 1]" in said):
            return f"run as an ordinary user, or let root make device nodes in SAYSO_HOME ({said})"
        if "Unknown option" in said:
            return "this bubblewrap has no overlays, so install 0.11 or later"
        if "overlay" in said:
            return f"it needs Linux 5.11 or later, and SAYSO_HOME on a local disk and not in an overlay ({said})"
        return f"allow unprivileged user namespaces for bwrap, in sysctl, AppArmor or the container's profile ({said})"

    def read(self, job: Job, *, secrets: bool) -> Outcome:
        """Run where nothing can be written. Without `secrets`, the workspace's secret files look empty."""
        with self._scratch() as (scratch, stack):
            stand_ins = {} if secrets else self._without_secrets(scratch, job.command)
            return launch(job, self._mounts(scratch, False, stand_ins), self.bounds, stack)

    @contextmanager
    def rehearse(self, job: Job) -> Iterator[Outcome]:
        """Run against overlays, which last until the block ends."""
        with self._scratch() as (scratch, stack):
            mounts, walls = self._mounts(scratch, True, {}), Walls(self._root)
            outcome = launch(job, mounts, self.bounds, stack, walls)
            outside, notes = walls.outside(mounts.uppers)
            met = (*walls.met(outcome.output), *outside)
            yield msgspec.structs.replace(outcome, walls=met, notes=tuple(notes), upper=mounts.uppers[self._root])

    def close(self) -> None:
        """Wait until the scratch space is gone, and remove what a killed process left."""
        self._closing.set()
        for cleanup in self._cleanups:
            cleanup.join()
        self._closing.clear()
        for scratch in self._folder.glob("sandbox-*"):
            with suppress(FileNotFoundError):
                if scratch.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    overlay.remove(str(scratch))

    @contextmanager
    def _scratch(self) -> Iterator[tuple[str, ExitStack]]:
        stack = ExitStack()
        try:
            scratch = tempfile.mkdtemp(prefix="sandbox-", dir=settings.private_dir(self._folder).resolve())
            stack.callback(overlay.remove, scratch)
            yield scratch, stack
        except OSError as error:
            raise ToolFailed(f"The sandbox failed, and nothing was changed: {error}.") from error
        finally:
            self._clean_later(stack)

    def _clean_later(self, stack: ExitStack) -> None:
        """Unmounting an overlay flushes the whole disk, so let the result be stored and shown first."""

        def clean() -> None:
            self._closing.wait(_CLEANUP_DELAY)
            stack.close()

        cleanup = threading.Thread(target=clean, name="sayso-sandbox-cleanup", daemon=False)
        cleanup.start()
        self._cleanups = [*filter(threading.Thread.is_alive, self._cleanups), cleanup]

    def _mounts(self, scratch: str, writable: bool, stand_ins: Mapping[str, str]) -> Mounts:
        empty = os.path.join(scratch, "empty")
        Path(empty).touch()
        private = self._private()
        folders = list(filter(os.path.isdir, private))
        loose = [
            file for file in private if os.path.isfile(file) and not file.startswith(tuple(f"{f}/" for f in folders))
        ]
        files = {file: stand_in or empty for file, stand_in in (dict.fromkeys(loose, "") | dict(stand_ins)).items()}
        return Mounts(self._root, scratch if writable else None, folders, files, copy_devices(scratch))

    def _without_secrets(self, scratch: str, command: str) -> dict[str, str]:
        private = tuple(f"{folder}/" for folder in self._private() if not self._root.startswith(f"{folder}/"))
        secrets = [file for file in secret_files(self._root) if os.path.isfile(file) and not file.startswith(private)]
        if len(secrets) > _MOST_SECRETS:
            raise ToolFailed(f"Nothing ran: over {_MOST_SECRETS:,} secret files are too many to hide. Pass real=true.")
        stand_ins = dict.fromkeys(secrets, "")
        # git would show a tracked secret file as emptied, line by line. Give it an index that says not to look.
        if secrets and "git" in command:
            names = [os.path.relpath(file, self._root) for file in secrets]
            if tracked := git.ask(self._root, "--literal-pathspecs", "ls-files", "-z", "--", *names):
                found = git.ask(self._root, "rev-parse", "--path-format=absolute", "--git-path", "index") or b""
                index = os.fsdecode(found.rstrip(b"\n"))
                stand_ins[index] = shutil.copy2(index, os.path.join(scratch, "index"))
                flags = ("update-index", "--no-split-index", "--assume-unchanged", "-z", "--stdin")
                if git.ask(self._root, *flags, input=tracked, index=stand_ins[index]) is None:
                    raise ToolFailed("Nothing ran: secret files could not be hidden from git. Pass real=true.")
        return stand_ins
