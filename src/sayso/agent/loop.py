"""The loop that every agent runs: ask the model, give each of its calls one result, and ask again.

It keeps no position of its own. Run on a stored transcript, it carries on from wherever that ends.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import NamedTuple, TypeVar

from sayso.agent import compaction, events, wording
from sayso.agent.calls import Calls, Outcome, Paused
from sayso.agent.journal import Journal
from sayso.agent.logs import Refusal
from sayso.agent.memory import Memory
from sayso.agent.models import Model, ToolSpec
from sayso.agent.stage import Stage
from sayso.agent.transcript import Transcript
from sayso.gate import Gate, Tool
from sayso.records import Effect, Origin, Request, State
from sayso.records.errors import ModelError
from sayso.records.messages import ModelMessage, ToolCall, ToolResult, UserMessage
from sayso.records.runs import Run, RunState

_T = TypeVar("_T")
_MAX_REPEATS = 5


class Ended(Exception):
    """The run is over, with no answer."""

    def __init__(self, reason: str, state: RunState = RunState.STOPPED) -> None:
        super().__init__(reason)
        self.state = state


class Delegate(NamedTuple):
    """Offered to the model as a tool, it only starts more loops: whatever those do meets the gate."""

    spec: ToolSpec
    work: Callable[["Loop", str, ToolCall], Awaitable[Outcome]]


@dataclass(frozen=True)
class Role:
    """An agent as the loop sees it."""

    name: str
    model: Model
    instructions: str
    tools: Mapping[str, Tool]
    delegates: Mapping[str, Delegate] = field(default_factory=dict)
    memory: Memory | None = None


class Shared:
    """What all the loops of a held run have in common."""

    def __init__(self, gate: Gate, journal: Journal, stage: Stage, stopping: asyncio.Event | None) -> None:
        self.gate, self.journal, self.stage, self.stopping = gate, journal, stage, stopping
        self.calls = Calls(gate, journal.run)
        self.writing = asyncio.Lock()  # two agents' changes to one file must not interleave
        self.repeats = 0

    def attempt(self, key: str, call: ToolCall, origin: Origin) -> Outcome | Request:
        self.journal.save()
        return self.calls.attempt(key, call, origin)

    def attempt_alone(self, key: str, call: ToolCall, origin: Origin, *, unattended: bool) -> Outcome | Request:
        """As `attempt`, in fewer commits, for a call with an effect while nothing else of the run is at work.

        The model's reply shares the request's commit. So does the pause, if the call is `unattended`: nobody can be
        asked, and no other call is behind it.
        """

        def store(request: Request | None) -> None:
            if unattended and request and request.state is State.PENDING and not request.review.preview.rehearsing:
                self.suspend(Paused(request))
            else:
                self.journal.save()

        tool = self.gate.tools[call.name]
        if tool.access or tool.preview or tool.when or self.gate.guards.any_at("call"):
            self.journal.save()  # hooks take their time, and a crash in one must not lose the reply
        outcome = self.calls.attempt(key, call, origin, store)
        self.journal.save()
        return outcome

    def suspend(self, pause: Paused, state: RunState = RunState.PAUSED) -> Run:
        waiting = self.calls.waiting(*pause.waiting)
        return self.journal.release(state, waiting=waiting, error=pause.reason, retry=pause.retry)


class Loop:
    def __init__(self, shared: Shared, role: Role, transcript: Transcript, path: str, parent: "Loop | None") -> None:
        self.shared, self.role, self.transcript = shared, role, transcript
        self.agents: tuple[str, ...] = (*(parent.agents if parent else ()), role.name)
        self._path, self._is_root = path, parent is None
        self._origin = shared.journal.run.origin(*self.agents)
        self._hop, self._show = shared.gate.aio.run, shared.stage.show

    async def run(self) -> str:
        """Return the answer. Raises `Paused`, `Ended` or `ModelError`."""
        while (answer := self.transcript.answer) is None:
            if self.shared.stopping is not None and self.shared.stopping.is_set():
                raise Paused(retry=0)
            if calls := self.transcript.unanswered:
                await self._answer([(f"{self._path}/{place}", call) for place, call in calls])
            else:
                await self._ask_model()
        return answer

    async def child(self, role: Role, path: str, brief: str) -> "Loop":
        """The loop of a sub-agent, as far as it had come. `path` is the same whenever the run is resumed."""

        def open_transcript() -> Transcript:
            journal = self.shared.journal
            transcript = journal.open(path)
            if not transcript.own:
                recalled = role.memory.remind(brief, by=journal.run.owner) if role.memory else ""
                transcript.add(UserMessage(recalled + brief))
            return transcript

        return Loop(self.shared, role, await self._hop(open_transcript), path, self)

    async def _ask_model(self) -> None:
        gate, journal = self.shared.gate, self.shared.journal
        if journal.run.turns >= gate.limits.max_turns:
            raise Ended(f"The task stopped at its limit of {gate.limits.max_turns} model turns (SAYSO_MAX_TURNS).")
        if cut := compaction.due(self.transcript, self.role.model):
            journal.spend(await compaction.compact(self.transcript, self.role.model, cut))
            self._show(events.Compacted(self.agents, cut))
        guarded = self._is_root and gate.guards.any_at("answer")  # then nothing is shown before the guards have seen it
        reply = await self._stream(live=not guarded)
        journal.spend(reply.usage, turns=1)
        if guarded:
            if not reply.calls:
                text = await self._hop(gate.guards.apply, "answer", reply.text)
                reply = ModelMessage(text, usage=reply.usage)
            self._show(events.Text(self.agents, reply.text))
        self.transcript.add(reply)
        if not self._is_root:  # nothing may follow for a while that would store it
            await self._hop(journal.save)
        self._show(events.TurnEnded(self.agents, reply.usage))

    async def _stream(self, *, live: bool) -> ModelMessage:
        role = self.role
        specs = {name: ToolSpec(name, tool.description, tool.schema) for name, tool in role.tools.items()}
        specs |= {name: delegate.spec for name, delegate in role.delegates.items()}
        stream = role.model.stream(role.instructions, self.transcript.history(), list(specs.values()))
        async with aclosing(stream):
            async for piece in stream:
                if isinstance(piece, ModelMessage):
                    return piece
                if live:
                    self._show(events.Text(self.agents, piece.text, piece.reasoning))
        raise ModelError("The model's stream ended before its reply did.")

    async def _answer(self, calls: list[tuple[str, ToolCall]]) -> None:
        """Settle the next call, or the next reads side by side, and record the results in the model's order."""
        batch = list(takewhile(lambda keyed: self._is_read(keyed[1]), calls)) or calls[:1]
        outcomes, pause = await together([self._settle(key, call) for key, call in batch])
        for (key, call), outcome in zip(batch, outcomes, strict=True):
            if outcome is None:
                break
            self._record(key, call, outcome, len(calls))
        if pause is None:
            return
        behind = [(key, call) for key, call in calls[len(batch) :] if call.name in self.role.tools]
        if behind and not self.transcript.turn_refusals and any(r.state is State.PENDING for r in pause.waiting):
            pause.waiting += tuple(await self._hop(self.shared.calls.propose_ahead, behind, self._origin))
        raise pause

    async def _settle(self, key: str, call: ToolCall) -> Outcome:
        calls = self.shared.calls
        self._show(events.CallStarted(self.agents, key, call.name, call.arguments))
        if call.name not in self.role.tools and call.name not in self.role.delegates:
            unknown = wording.describe_unknown_tool(call.name, [*self.role.tools, *self.role.delegates])
            return await self._hop(calls.abandon, key, Outcome(State.FAILED, unknown))
        refusals = None if self._is_read(call) else self.transcript.turn_refusals
        if refusals and (held_back := await self._hop(calls.hold_back, key, refusals)):
            return held_back
        if delegate := self.role.delegates.get(call.name):
            return await delegate.work(self, key, call)
        return await self.through_gate(key, call)

    async def through_gate(self, key: str, call: ToolCall) -> Outcome:
        shared, screen, asked = self.shared, self.shared.stage.screen, None
        writes = shared.gate.tools[call.name].effect is Effect.WRITE
        attempt = shared.attempt
        if self._is_root and not self._is_read(call):
            attempt = partial(shared.attempt_alone, unattended=screen is None and len(self.transcript.unanswered) == 1)
        while True:
            async with shared.writing if writes else nullcontext():
                outcome = await self._hop(attempt, key, call, self._origin)
            if not isinstance(outcome, Request):
                return outcome
            if outcome.id == asked or (screen is None and not outcome.review.preview.rehearsing):
                raise Paused(outcome)
            asked = outcome.id
            if screen is None:  # so that the run pauses at a request that can be approved
                await shared.gate.aio.rehearse(asked, by=outcome.owner)
                continue
            async with shared.stage.alone():
                if request := await self._hop(shared.calls.needs_asking, asked):
                    await screen.ask(request)

    def _record(self, key: str, call: ToolCall, outcome: Outcome, sharing: int) -> None:
        text = wording.shorten(outcome.text, compaction.room_for_result(self.role.model, sharing))
        self.transcript.add(ToolResult(call.id, text, is_error=outcome.state is not State.SUCCEEDED))
        if outcome.holds_back:
            self.transcript.add(Refusal(outcome.state))
        self._show(events.CallFinished(self.agents, key, call.name, outcome.state, text, outcome.request))
        self.shared.repeats += outcome.repeat
        if self.shared.repeats >= _MAX_REPEATS:
            raise Ended(f"The task stopped: the model repeated a call that had its answer {_MAX_REPEATS} times.")

    def _is_read(self, call: ToolCall) -> bool:
        tool = self.role.tools.get(call.name)
        return tool is not None and tool.effect is Effect.READ


async def together(jobs: list[Awaitable[_T]]) -> tuple[list[_T | None], Paused | None]:
    """Take every job as far as it goes. Gives None for each that paused, and one pause that stands for them all."""
    try:
        ends = [await jobs[0]] if len(jobs) == 1 else await asyncio.gather(*jobs, return_exceptions=True)
    except Paused as pause:
        return [None], pause
    pauses = [end for end in ends if isinstance(end, Paused)]
    for end in ends:
        if isinstance(end, BaseException) and not isinstance(end, Paused):
            raise end
    return [None if isinstance(end, BaseException) else end for end in ends], _merge(pauses) if pauses else None


def _merge(pauses: list[Paused]) -> Paused:
    return Paused(
        *(request for pause in pauses for request in pause.waiting),
        reason=max(pause.reason for pause in pauses),
        retry=min((pause.retry for pause in pauses if pause.retry is not None), default=None),
    )
