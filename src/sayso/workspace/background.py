"""Long-lived commands, such as a development server. They end with the workspace, or with its process."""

import threading
from itertools import count
from typing import Annotated, NamedTuple

from annotated_types import Interval

from sayso.gate import ToolContext
from sayso.records import ToolFailed
from sayso.workspace.processes import Job, Process
from sayso.workspace.results import result

FIRST_LOOK = 1.0  # seconds in which a command that cannot start usually says so
_MOST = 16


class _Started(NamedTuple):
    owner: str
    process: Process
    reader: threading.Thread


class Background:
    def __init__(self) -> None:
        self._commands: dict[int, _Started] = {}
        self._numbers = count(1)

    def start(self, job: Job, ctx: ToolContext) -> str:
        if sum(started.reader.is_alive() for started in list(self._commands.values())) >= _MOST:
            raise ToolFailed(f"{_MOST} background commands are running, which is the limit. Stop one first.")
        process = Process(job._replace(timeout=None, stopping=threading.Event()))
        reader = threading.Thread(target=process.wait, name="sayso-background", daemon=True)
        reader.start()
        self._commands[id := next(self._numbers)] = _Started(ctx.owner.name, process, reader)
        return self.read_output(id, ctx, FIRST_LOOK)

    def read_output(self, id: int, ctx: ToolContext, wait: Annotated[float, Interval(ge=0, le=60)] = 0) -> str:
        """Read what a background command has printed since the last time, after waiting up to `wait` seconds."""
        _, process, reader = self._find(id, ctx)
        while wait > 0 and reader.is_alive() and not ctx.stopping.is_set():
            reader.join(min(wait, 0.1))
            wait -= 0.1
        if reader.is_alive():
            return f"running as background command {id}\n{process.output.take()}".rstrip("\n")
        return result(process.status, process.output.take(), process.stopped)

    def stop_command(self, id: int, ctx: ToolContext) -> str:
        """Stop a background command and all that it started."""
        started = self._find(id, ctx)
        started.process.job.stopping.set()
        started.reader.join()
        return self.read_output(id, ctx)

    def close(self) -> None:
        running, self._commands = list(self._commands.values()), {}
        for started in running:
            started.process.job.stopping.set()
        for started in running:
            started.reader.join()

    def _find(self, id: int, ctx: ToolContext) -> _Started:
        started = self._commands.get(id)
        if started is None or started.owner != ctx.owner.name:
            raise ToolFailed(f"There is no background command {id}. Each one ends with the chat that started it.")
        return started
