"""Runs a shell command with closed input and bounded output, as a process group that cannot outlive sayso."""

import os
import select
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from sayso.policy.programs import path_outside
from sayso.records import ToolFailed

_KEPT = 16 * 2**10  # bytes, at each end of the output
_LONGEST_ARGUMENT = 100_000  # Linux refuses one of 128 KiB
_GRACE = 1.0
_TICK = 0.05
_WITHHELD = {
    "OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN",
    "SAYSO_DB", "SAYSO_NOTIFY", "SAYSO_WEBHOOK_SECRET",
}  # fmt: skip
# Its input is a pipe that only sayso holds, so the read ends when sayso does, however it dies.
_GUARD = 'read -r _ || kill -s KILL -- "-$1"'


Echo = Callable[[bytes], None]


class Job(NamedTuple):
    command: str
    root: str  # of the workspace
    cwd: str
    timeout: float | None
    stopping: threading.Event
    echo: Echo | None = None  # is given all the output, as it comes


def find_program(name: str, root: str) -> str | None:
    """Never one in the workspace, such as in its activated virtual environment: it would run uncontained."""
    return shutil.which(name, path=path_outside(root))


class Output:
    """The start and the end of a stream of any length."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._data = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        with self._lock:
            self._data += data
            if (excess := len(self._data) - 2 * _KEPT) > 0:
                del self._data[_KEPT:-_KEPT]
                self._dropped += excess

    def take(self) -> str:
        """What came since the last time."""
        with self._lock:
            data, dropped = self._data, self._dropped
            self._data, self._dropped = bytearray(), 0
        if dropped:
            data[_KEPT:_KEPT] = f"\n[{dropped:,} bytes left out]\n".encode()
        return data.decode(errors="replace").replace("\0", "\ufffd")


class Process:
    """A started command. Whoever starts one calls `wait`, which also ends all that the command left running."""

    def __init__(
        self, job: Job, *, sandbox: Sequence[str] = (), pass_fds: Sequence[int] = (), null: str = os.devnull
    ) -> None:
        self.job = job
        command, cwd = job.command, job.cwd
        self.output = Output()
        self.status: int | None = None
        self.stopped = ""  # why sayso ended it
        self._grace = 0.0 if sandbox else _GRACE
        environment = {name: value for name, value in os.environ.items() if name not in _WITHHELD} | {"PWD": cwd}
        with ExitStack() as stack:
            if len(os.fsencode(command)) > _LONGEST_ARGUMENT:
                script = stack.enter_context(tempfile.TemporaryFile())
                script.write(os.fsencode(command))
                script.seek(0)
                command, pass_fds = f'eval "$(command -p cat <&{script.fileno()})"', [*pass_fds, script.fileno()]
            try:
                self._child = subprocess.Popen(
                    [*sandbox, find_program("bash", job.root) or "/bin/sh", "-c", command],
                    cwd=cwd, env=environment, pass_fds=pass_fds, start_new_session=True,
                    stdin=stack.enter_context(open(null, "rb")), stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                )  # fmt: skip
            except (OSError, ValueError) as error:
                raise ToolFailed(f"The command did not start: {error}.") from error
        guard = ["/bin/sh", "-c", _GUARD, "sayso-guard", str(self._child.pid)]
        self._guard = subprocess.Popen(guard, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)

    def wait(self, check: Callable[[], str | None] | None = None) -> None:
        """Collect output until the command exits, its time runs out, it is asked to stop or `check` gives a reason."""
        started, timeout = time.monotonic(), self.job.timeout
        try:
            while not self._pump(_TICK):
                if self.job.stopping.is_set():
                    self.stopped = "stopped on request"
                elif timeout is not None and time.monotonic() - started > timeout:
                    self.stopped = f"stopped at the timeout of {timeout:g} s"
                elif check:
                    self.stopped = check() or ""
                if self.stopped:
                    self._signal(signal.SIGTERM)
                    self._pump(self._grace)
                    break
        finally:
            self._end()

    def _pump(self, seconds: float) -> bool:
        """Read for a while. True once the shell has exited, even if a child of it still holds the pipe."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            if self._read(left) == b"":
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(left)
                break
        return self._child.poll() is not None

    def _read(self, seconds: float) -> bytes | None:
        assert self._child.stdout
        poller = select.poll()
        poller.register(self._child.stdout, select.POLLIN)
        if not poller.poll(seconds * 1000):
            return None
        self.output.add(data := os.read(self._child.stdout.fileno(), 2**16))
        if self.job.echo and data:
            try:
                self.job.echo(data)
            except OSError:  # its reader has left, as `head` does
                self._signal(signal.SIGPIPE)
        return data

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)

    def _end(self) -> None:
        self._signal(signal.SIGKILL)
        code = self._child.wait()
        for _ in range(32):  # what the pipe still holds; a daemon that left the group could fill it for ever
            if not self._read(0):
                break
        assert self._child.stdout
        self._child.stdout.close()
        self._guard.communicate(b"done\n")
        self.status = code if code >= 0 else 128 - code
