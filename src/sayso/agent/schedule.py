"""Runs the steps of a plan, each as a loop of its own, as soon as those before it are done."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from sayso.agent.events import PlanProgress, StepProgress, StepState
from sayso.agent.loop import Loop, Role, together
from sayso.agent.plans import Step

_SIDE_BY_SIDE = 4
_GAVE_UP = "FAILED"
_INSTRUCTIONS = (
    "You do one step of a larger task, while other agents do the others. Do only your step, then report what you "
    f"did and found in a few lines. If you could not do it, start your report with {_GAVE_UP} and say why."
)


class Schedule:
    """It stores nothing: on a resume each step's transcript says how far that step had come."""

    def __init__(self, parent: Loop, worker: Role, path: str, steps: Sequence[Step]) -> None:
        self._parent, self._path, self._steps = parent, path, steps
        self._worker = replace(worker, instructions=f"{worker.instructions}\n\n{_INSTRUCTIONS}".strip())
        self._progress = {step.id: StepProgress(step.id, step.task, "waiting") for step in steps}
        self._reports: dict[str, str] = {}
        self._ended = {step.id: asyncio.Event() for step in steps}
        self._room = asyncio.Semaphore(_SIDE_BY_SIDE)

    @property
    def undone(self) -> set[str]:
        return {step.id for step in self._progress.values() if step.state != "done"}

    async def run(self) -> str:
        """Give the report of every step. Raises `Paused` once no step can go further."""
        _, pause = await together([self._run(number, step) for number, step in enumerate(self._steps)])
        if pause is not None:
            raise pause
        return self._report([step.id for step in self._steps])

    async def _run(self, number: int, step: Step) -> None:
        try:
            for id in step.after:
                await self._ended[id].wait()
            if unmet := [id for id in step.after if self._progress[id].state in ("failed", "held back")]:
                self._mark(step, "held back", f"Not started, because step {unmet[0]} was not done.")
            elif all(self._progress[id].state == "done" for id in step.after):
                async with self._room:
                    await self._work(number, step)
        finally:
            self._ended[step.id].set()

    async def _work(self, number: int, step: Step) -> None:
        brief = f"The whole task: {self._parent.shared.journal.run.task}\n\n"
        if step.after:
            brief += f"{self._report(step.after)}\n\n"
        role = replace(self._worker, name=f"{self._worker.name} {step.id}")
        loop = await self._parent.child(role, f"{self._path}/{number}", f"{brief}Your step: {step.task}")
        self._mark(step, "running")
        try:
            report = await loop.run()
        except Exception:
            self._mark(step, "paused")
            raise
        failed = loop.transcript.step_failed or report.lstrip(" \n*#").startswith(_GAVE_UP)
        self._mark(step, "failed" if failed else "done", report)

    def _mark(self, step: Step, state: StepState, report: str = "") -> None:
        self._reports[step.id] = report
        progress = self._progress[step.id] = StepProgress(step.id, step.task, state)
        self._parent.shared.stage.show(PlanProgress(self._parent.agents, progress, tuple(self._progress.values())))

    def _report(self, ids: Sequence[str]) -> str:
        return "\n\n".join(f"Step {id} ({self._progress[id].state}): {self._reports[id]}" for id in ids)
