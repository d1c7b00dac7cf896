"""`execute_command`: which of three ways a command runs, and what a person is shown of each."""

import os
from contextlib import nullcontext
from enum import StrEnum
from typing import Annotated

from annotated_types import Interval, MinLen
from msgspec.structs import replace

from sayso.gate import ToolContext
from sayso.records import Access, Alternative, Effect, Preview, ToolFailed
from sayso.workspace.background import FIRST_LOOK, Background
from sayso.workspace.changes.journal import new_heading
from sayso.workspace.changes.snapshots import Snapshots
from sayso.workspace.files import explained, locate
from sayso.workspace.processes import Echo, Job, Process
from sayso.workspace.rehearsals import Rehearsals
from sayso.workspace.results import result
from sayso.workspace.sandbox import Sandbox

_FOR_REAL = Alternative("run it for real", {"real": True})


class _Way(StrEnum):
    """A preview's binding is one of these, or the id of a finished rehearsal."""

    READ = "read"
    CONTAINED = "contained"
    REAL = "real"


class Commands:
    def __init__(
        self,
        root: str,
        sandbox: Sandbox,
        rehearsals: Rehearsals,
        snapshots: Snapshots,
        background: Background,
        echo: Echo | None,
    ) -> None:
        self._root, self._sandbox, self._echo = root, sandbox, echo
        self._rehearsals, self._snapshots, self._background = rehearsals, snapshots, background

    def execute_command(
        self,
        command: Annotated[str, MinLen(1)],
        ctx: ToolContext,
        cwd: str | None = None,
        timeout: Annotated[float, Interval(gt=0, le=12 * 3600)] = 120,
        real: bool = False,
        background: bool = False,
    ) -> str:
        """Run a bash command in the workspace or in `cwd`, with no input, for at most `timeout` seconds.

        It runs in a sandbox where it can: with no network, and only its changes to the workspace are kept. Pass
        real=true if it needs the network, a server on this machine, or to write elsewhere. Nothing that it starts
        outlives it: pass background=true for a server or a watcher, then use read_output and stop_command.
        """
        job = self._job(command, cwd, timeout, ctx)
        way = ctx.preview.binding or self._way(real, background, ctx)
        if way == _Way.READ:
            # Whoever approved a read was told that it sees secret files.
            outcome = self._sandbox.read(job._replace(echo=self._echo), secrets=bool(ctx.preview.binding))
            return result(outcome.status, outcome.output, outcome.stopped)
        if way == _Way.CONTAINED:
            return self._rehearsals.run(job, ctx)
        if way != _Way.REAL:
            return self._rehearsals.apply(way, ctx)
        with nullcontext(None) if _only_reads(ctx) else self._snapshots.watching(new_heading(command, ctx)) as pulse:
            if background:
                return self._background.start(job, ctx)
            process = Process(job._replace(echo=self._echo))
            process.wait(pulse)
        return result(process.status, process.output.take(), process.stopped)

    def access(self, command: str, cwd: str | None, real: bool, background: bool) -> Access:
        contained = self._contains(real, background)
        with explained(cwd or "."):
            folder = locate(self._root, cwd) if cwd else None
        reads = (folder,) if folder else ()
        return Access(self._root, folder, reads, command=command, contained=contained, hides_secrets=contained)

    def preview(self, real: bool, background: bool, ctx: ToolContext) -> Preview:
        way = self._way(real, background, ctx)
        if way == _Way.READ:
            return Preview("Runs in a read-only sandbox, where secret files can be read", binding=way)
        if way == _Way.CONTAINED:
            return Preview("Rehearsing in a sandbox", alternative=_FOR_REAL, binding=way, rehearsing=True)
        if _only_reads(ctx):
            return Preview("Runs for real, and only reads", binding=way)
        warnings = ["Undo covers the workspace only: not the network, nor the rest of this machine."]
        if background:
            warnings.append(f"It runs on in the background, and undo covers only its first {FIRST_LOOK:g} s.")
        return Preview("Runs for real, with no rehearsal", warnings=(*warnings, *self._snapshots.gaps()), binding=way)

    def rehearse(self, command: str, cwd: str | None, timeout: float, ctx: ToolContext) -> Preview:
        try:
            preview = self._rehearsals.preview(self._job(command, cwd, timeout, ctx))
        except ToolFailed as error:  # its cause may tell of a place that the model may not read unasked
            preview = self._rehearsals.failure(command, str(error))
        return replace(preview, alternative=_FOR_REAL)

    def is_stale(self, real: bool, background: bool, ctx: ToolContext) -> bool:
        binding = ctx.preview.binding
        if binding in (_Way.READ, _Way.REAL):
            return binding == _Way.READ and not self._contains(real, background)
        return self._rehearsals.is_stale(binding)

    def _contains(self, real: bool, background: bool) -> bool:
        return not (real or background or self._sandbox.obstacle)

    def _way(self, real: bool, background: bool, ctx: ToolContext) -> _Way:
        assert ctx.verdict
        if not self._contains(real, background):
            return _Way.REAL
        if _only_reads(ctx):
            return _Way.READ
        return _Way.REAL if ctx.verdict.uncontainable else _Way.CONTAINED

    def _job(self, command: str, cwd: str | None, timeout: float, ctx: ToolContext) -> Job:
        folder = locate(self._root, cwd or ".")
        if not os.path.isdir(folder):
            raise ToolFailed(f"Nothing ran: there is no folder {cwd or folder}.")
        return Job(command, self._root, folder, timeout, ctx.stopping)


def _only_reads(ctx: ToolContext) -> bool:
    return ctx.verdict is not None and ctx.verdict.effect is Effect.READ
