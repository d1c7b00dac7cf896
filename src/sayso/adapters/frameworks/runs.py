"""A framework's agent that behaves like sayso's own: a run has an owner, pauses in the ledger, and resumes by id."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import asdict
from pydantic_core import to_json

from sayso.adapters.frameworks.calls import Leg
from sayso.adapters.frameworks.tools import Effects, Toolbox
from sayso.agent import endings, starts
from sayso.agent.calls import Calls
from sayso.agent.holding import holding
from sayso.agent.worker import Worker
from sayso.gate import Gate, values
from sayso.ledger.runs import UNSETTLED, Hold, Runs, new_id
from sayso.records import Principal
from sayso.records.errors import Conflict, InProgress, InvalidInput, Stopped
from sayso.records.runs import Run, RunState

_NOT_TEXT = "(the framework's own input)"  # as a run's task


class WrappedRun(Run, frozen=True, kw_only=True):
    result: Any = None  # the framework's own, from the call that finished the run. Never stored.


class Job(NamedTuple):
    """What an adapter gets for one leg of a run."""

    task: Any
    history: Any  # as the conversation's last run left it, if there was one
    saved: Any  # the last snapshot, if there is one: then the task has already begun
    deps: Any
    options: dict[str, Any]


class Finished(NamedTuple):
    answer: Any
    result: Any
    history: Callable[[], Any]  # gives JSON


class Wrapped(ABC):
    """What each adapter's `wrap` returns.

    `deps` is the framework's context object, and other keywords go to the framework's own `run`. Neither is stored:
    pass them again to `resume`. A framework's exception is raised as it is, and the run can then be resumed.
    """

    def __init__(self, gate: Gate, name: str, version: str, effects: Effects | None) -> None:
        self.gate, self.name, self.version = gate, name, version
        self._tools = Toolbox(gate, effects)

    async def start(
        self,
        task: Any,
        *,
        owner: Principal,
        context: dict[str, Any] | None = None,
        conversation: str | None = None,
        deps: Any = None,
        **options: Any,
    ) -> WrappedRun:
        """Run a task, given as text or as the framework's own input, until it ends or a call waits for a person."""
        run = Run(
            id=new_id(),
            owner=owner,
            agent=self.name,
            version=self.version,
            conversation=new_id() if conversation is None else conversation,
            task=task if isinstance(task, str) else _NOT_TEXT,
            context=context or {},
        )
        hold = await self.gate.aio.run(self._create, run, task)
        return await self._attend(hold, hold.run.task if isinstance(task, str) else task, deps, options)

    async def resume(
        self, run_id: str, *, by: Principal, accept_version: bool = False, deps: Any = None, **options: Any
    ) -> WrappedRun:
        """Carry on as far as the decisions allow. A run that has ended is returned as it is."""
        take = partial(starts.take, self.gate, run_id, by, self.name, self.version, accept_version=accept_version)
        if isinstance(taken := await self.gate.aio.run(take), Run):
            return WrappedRun(**asdict(taken))
        return await self._attend(taken, taken.run.task, deps, options)

    async def get(self, run_id: str, *, by: Principal) -> WrappedRun:
        run = await self.gate.aio.run(lambda: Calls(self.gate, self._runs.get(run_id, by=by)).with_pending())
        return WrappedRun(**asdict(run))

    async def cancel(self, run_id: str, *, by: Principal) -> WrappedRun:
        """End the run, and withdraw its requests that have not started."""

        def cancel() -> None:
            if not (run := self._runs.get(run_id, by=by)).state.final:
                hold = self._runs.take(run, lease=self.gate.limits.lease_seconds, force=True)
                self._end(hold, RunState.CANCELLED)

        await self.gate.aio.run(cancel)
        return await self.get(run_id, by=by)

    def worker(self, on_finish: Callable[[Run], object] | None = None, *, deps: Any = None, **options: Any) -> Worker:
        """While its `async with` block lasts, each run is resumed as soon as its request is decided or expires."""

        async def proceed(hold: Hold, stopping: asyncio.Event) -> Run:
            return await self._proceed(hold, hold.run.task, deps, options)

        return Worker(self.gate, self.name, self.version, proceed, on_finish=on_finish)

    @abstractmethod
    async def _advance(self, leg: Leg, job: Job) -> Finished | None:
        """Run the framework to its answer, or to a pause. A snapshot is saved before any call of its is proposed."""

    @property
    def _runs(self) -> Runs:
        return Runs(self.gate.ledger.db)

    def _create(self, run: Run, task: Any) -> Hold:
        if not isinstance(task, str) and self.gate.guards.any_at("input"):
            raise InvalidInput("This gate has an input guard, which reads text: give the task as text. Nothing ran.")
        run = starts.checked(self.gate, run)
        if unfinished := self._runs.unfinished(run.conversation, by=run.owner):
            raise Conflict(f"Run {unfinished[0].short_id} of this conversation is not over: resume or cancel it.")
        return self._runs.create(run, lease=self.gate.limits.lease_seconds)

    async def _attend(self, hold: Hold, task: Any, deps: Any, options: dict[str, Any]) -> WrappedRun:
        """Cancelling the caller cancels the run, so that nothing of it runs later."""
        try:
            return await self._proceed(hold, task, deps, options)
        except asyncio.CancelledError:
            await self.cancel(hold.run.id, by=hold.run.owner)
            raise

    async def _proceed(self, hold: Hold, task: Any, deps: Any, options: dict[str, Any]) -> WrappedRun:
        try:
            return await self._run_leg(hold, task, deps, options)
        except InProgress as loss:  # it was cancelled from elsewhere, or another worker has taken it
            return WrappedRun(**asdict(await self.gate.aio.run(endings.after_losing, self.gate, hold.run, loss)))

    async def _run_leg(self, hold: Hold, task: Any, deps: Any, options: dict[str, Any]) -> WrappedRun:
        self._tools.running = True
        async with holding(self.gate, hold):
            leg = Leg(hold, self._tools)
            history, saved = await self.gate.aio.run(lambda: (self._last(_history_log(hold.run)), self._last(leg.log)))
            if task == _NOT_TEXT and saved is None:
                raise InvalidInput(f"Run {hold.run.short_id} ended before its input was stored. Start a new one.")
            try:
                finished = await self._advance(leg, Job(task, history, saved, deps, options))
            finally:
                await leg.close()
            if leg.failure:
                raise leg.failure
            run = await self.gate.aio.run(lambda: self._finish(hold, finished) if finished else self._pause(hold, leg))
        return WrappedRun(**asdict(run), result=finished.result if finished and run.state is RunState.DONE else None)

    def _last(self, log: str) -> Any:
        entries = self._runs.entries(log)
        return json.loads(entries[-1][1]) if entries else None

    def _pause(self, hold: Hold, leg: Leg) -> Run:
        # A request that was decided after its call met it must wake the run, so what the call saw comes first.
        waiting = [leg.waiting.pop(each.id, each) for each in Calls(self.gate, hold.run).requests(*UNSETTLED)]
        waiting += leg.waiting.values()
        return hold.release(RunState.PAUSED, waiting=waiting, error=leg.pause.reason, retry=leg.pause.retry)

    def _finish(self, hold: Hold, finished: Finished) -> Run:
        output = finished.answer
        answer = output if isinstance(output, str) else to_json(output, fallback=str).decode()
        try:
            answer = self.gate.guards.apply("answer", values.as_text(answer))
        except Stopped as stop:
            return self._end(hold, RunState.STOPPED, error=str(stop))
        with self.gate.ledger.db.transaction():
            hold.keep(_history_log(hold.run), to_json(finished.history()).decode())
            return self._end(hold, RunState.DONE, answer=answer)

    def _end(self, hold: Hold, state: RunState, *, answer: str | None = None, error: str = "") -> Run:
        Calls(self.gate, hold.run).cancel_all("Its run has ended.")
        return hold.release(state, answer=answer, error=error)


def _history_log(run: Run) -> str:
    return f"history {values.digest(run.owner.name, run.agent, run.conversation)}"
