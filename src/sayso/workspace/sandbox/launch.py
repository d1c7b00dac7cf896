"""Starts bubblewrap, and watches it to its end."""

import os
import select
import threading
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from io import FileIO

import msgspec

from sayso.records import Record, ToolFailed
from sayso.workspace.processes import Job, Process, find_program
from sayso.workspace.sandbox import syscalls
from sayso.workspace.sandbox.bounds import Bounds, Meter
from sayso.workspace.sandbox.mounts import Mounts
from sayso.workspace.sandbox.walls import Walls

_ISOLATION = (
    "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--new-session", "--die-with-parent",
)  # fmt: skip


class Outcome(Record, frozen=True):
    status: int | None
    output: str
    stopped: str  # why sayso ended it
    walls: tuple[str, ...] = ()  # each way in which it may differ from a real run
    notes: tuple[str, ...] = ()
    upper: str = ""  # where the workspace's changes are


def launch(job: Job, mounts: Mounts, bounds: Bounds, stack: ExitStack, walls: Walls | None = None) -> Outcome:
    """A filter stays with its thread, so a new one starts the command while this one answers the filter."""
    confined: Future[int | None] = Future()
    finished: Future[Outcome] = Future()
    abandoned = threading.Event()
    done, finishing = _pipe()

    def run() -> None:
        with finishing:
            try:
                confined.set_result(syscalls.confine(watch=walls is not None))
                finished.set_result(_watch(job, mounts, bounds, stack, walls, abandoned))
            except BaseException as error:
                (finished if confined.done() else confined).set_exception(error)

    threading.Thread(target=run, name="sayso-sandbox").start()
    with done, ExitStack() as closing:
        closing.callback(abandoned.set)
        if (listener := confined.result()) is not None and walls:
            closing.callback(os.close, listener)
            poller = select.poll()
            poller.register(listener, select.POLLIN)
            poller.register(done, select.POLLIN)
            while done.fileno() not in dict(poller.poll()):
                if attempt := syscalls.serve(listener):
                    walls.see(attempt)
        return finished.result()


def _watch(
    job: Job, mounts: Mounts, bounds: Bounds, stack: ExitStack, walls: Walls | None, abandoned: threading.Event
) -> Outcome:
    if not (program := find_program("bwrap", job.root)):
        raise ToolFailed("The sandbox did not start: bubblewrap is not installed.")
    (report, reporting), (held, release) = _pipe(), _pipe()
    with report, reporting, held, release, ExitStack() as ending:
        ends = (reporting.fileno(), held.fileno())
        bwrap = [program, *_ISOLATION, *mounts.arguments, "--chdir", job.cwd]
        bwrap += ["--json-status-fd", str(ends[0]), "--block-fd", str(ends[1]), "--"]
        process = Process(job, sandbox=bwrap, pass_fds=ends, null=mounts.null)
        reporting.close()
        meter = None
        with suppress(OSError, msgspec.DecodeError):  # then it failed to start, and says why in its output
            pid = msgspec.json.decode(report.readline())["child-pid"]
            ending.callback(_end_all, syscalls.open_process(pid))
            stack.callback(os.close, os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY))  # puts off the unmounting
            if walls:
                walls.watch_network(pid, stack)
            meter = Meter(bounds, pid, mounts.scratch)
            release.write(b"go")
        process.wait(lambda: meter.check() if meter and not abandoned.is_set() else "could not be watched")
        ending.close()
        output = process.output.take()
        if not meter or not (process.stopped or b"exit-code" in report.read()):
            raise ToolFailed(f"The sandbox did not start: {output.strip() or process.stopped}.")
        return Outcome(process.status, output, process.stopped or meter.check_disk())


def _end_all(first_process: int) -> None:
    """The first process of a namespace is the last to go. Only then is the overlay still, and safe to read."""
    with suppress(ProcessLookupError):
        syscalls.kill_process(first_process)
    poller = select.poll()
    poller.register(first_process, select.POLLIN)
    poller.poll()
    os.close(first_process)


def _pipe() -> tuple[FileIO, FileIO]:
    reading, writing = os.pipe()
    return FileIO(reading), FileIO(writing, "w")
