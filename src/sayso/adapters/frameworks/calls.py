"""The passage of a framework's call through the gate, by the same steps as a call of sayso's own agent."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar

from sayso.adapters.frameworks import tools
from sayso.agent import wording
from sayso.agent.calls import Calls, Outcome, Paused
from sayso.gate import values
from sayso.ledger.runs import Hold, new_id
from sayso.records import Effect, Origin, Receipt, Request, Ruling, SaysoError, State, ToolFailed
from sayso.records.messages import ToolCall

Invoke = Callable[[dict[str, Any]], Awaitable[Any]]
_T = TypeVar("_T")

_NO_LONGER_FREE = Outcome(State.CANCELLED, "Not run, because the policy has just changed. Call it again.")


class Call(NamedTuple):
    """A call gets a turn once the framework's state is stored, since only then does a crash bring it back the same."""

    tool: str
    arguments: dict[str, Any] | str
    agent: str | None = None
    turn: str | None = None  # unique within the run, which a model's call ids are not
    made: str = ""  # its id and arguments as the model gave them, so that a changed call is another request
    flagged: bool = False  # the user's own code wants it approved


class Reply(NamedTuple):
    succeeded: bool
    result: Any = None  # the tool's own object if it has just run, else what its receipt keeps
    told: str = ""  # what the model hears in place of the result: why it did not run, or what a person changed


class Waiting(Exception):
    """The call has no reply yet: the framework must pause."""


class Leg:
    """One stretch of a run, from its start or a resume to its next pause. Calls with an effect run one at a time."""

    def __init__(self, hold: Hold, toolbox: tools.Toolbox) -> None:
        self.run, self.tools, self.gate = hold.run, toolbox, toolbox.gate
        self.log = f"snapshot {hold.run.id}"
        self.waiting: dict[str, Request] = {}  # by id, as each was when its call met it
        self.pause = Paused()  # why it stopped, where no request says so
        self.stopped = False  # nothing more may start
        self.failure: SaysoError | None = None  # kept here because a framework would turn it into text
        self._hold, self._calls = hold, Calls(self.gate, hold.run)
        self._turns: dict[str | None, dict[str, Outcome | None]] = defaultdict(dict)  # None for a call that waits
        self._lock = asyncio.Lock()

    async def save(self, snapshot: Any) -> None:
        """Store JSON in the place of the last snapshot."""
        await self.gate.aio.run(self._hold.keep, self.log, json.dumps(snapshot))

    async def is_free(self, call: Call) -> bool:
        """Whether it is an allowed read, for which nothing needs to be stored first."""
        run = self.run
        try:
            verdict = await self.gate.aio.check(
                call.tool, call.arguments, owner=run.owner, context=run.context, origin=self._origin(call)
            )
        except SaysoError:  # executing it will tell
            return False
        return verdict.ruling is Ruling.ALLOW and verdict.effect is Effect.READ and not call.flagged

    async def must_wait(self, turn: Sequence[Call]) -> bool:
        """Put the calls of a turn that ask before people, and say whether its first is among them."""
        asked = [await self._step(self._propose, call) for call in turn]
        return asked[0]

    async def execute(self, call: Call, invoke: Invoke, dump: Callable[[Any], Any] = lambda output: output) -> Reply:
        """Have the gate run the call by `invoke`, or give its earlier receipt. Raises Waiting.

        `dump` makes what a receipt keeps of the output. An allowed read's exception is the framework's to handle.
        """
        outputs, raised = [], []

        async def invoked(arguments: dict[str, Any]) -> Any:
            try:
                outputs.append(await invoke(arguments))
            except Exception as error:
                if not (tools.is_claimed() or isinstance(error, ToolFailed)):
                    raised.append(error)
                raise
            return dump(outputs[-1])

        async with self._lock:  # taken before anything is awaited, so that calls keep the model's order
            outcome = None if await self.is_free(call) else await self._step(self._in_turn, call, invoked)
        outcome = outcome or await self._step(self._attempt, call, invoked)
        if raised:
            raise raised[0]
        succeeded, request = outcome.state is State.SUCCEEDED, outcome.request
        told = outcome.text if not succeeded or (request and request.edit) else ""
        if outputs and not self._is_rewritten(dump(outputs[-1]), outcome):
            return Reply(succeeded, outputs[-1], told)
        return Reply(succeeded, request.receipt.result if request and request.receipt else outcome.text, told)

    async def close(self) -> None:
        """Wait for the calls that a framework left behind when it paused, and let no other start."""
        async with self._lock:
            self.stopped = True

    async def _step(self, step: Callable[[Call], _T], call: Call, invoke: Invoke | None = None) -> _T:
        def work() -> _T:
            tools.flagged.set(call.flagged)
            tools.invocation.set(invoke)
            return step(call)

        if not self.stopped:
            try:
                return await self.gate.aio.run(work)
            except Paused as pause:
                self.waiting |= {request.id: request for request in pause.waiting}
                self.pause = pause if pause.reason else self.pause
            except SaysoError as error:
                self.stopped, self.failure = True, error
        raise Waiting

    def _in_turn(self, call: Call) -> Outcome:
        """Attempt a call, unless an earlier one of its turn was refused or still waits."""
        if call.turn is None:
            return _NO_LONGER_FREE
        self._hold.append(())  # raises if the run has been cancelled, or taken by another worker
        key, turn = self._key(call), self._turns[call.turn]
        turn[key] = None
        earlier = [turn[other] for other in takewhile(key.__ne__, turn)]
        refusals = {outcome.state for outcome in earlier if outcome and outcome.holds_back}
        outcome = self._calls.hold_back(key, refusals) if refusals else None
        if outcome is None and None in earlier:
            self._propose(call)
            raise Paused
        turn[key] = outcome = outcome or self._attempt(call)
        return outcome

    def _attempt(self, call: Call) -> Outcome:
        key = self._key(call)
        outcome = self._calls.attempt(key, _as_made(call), self._origin(call))
        if isinstance(outcome, Outcome):
            return outcome
        if call.turn is None:
            return self._calls.withdraw(key, _NO_LONGER_FREE)
        raise Paused(outcome)

    def _propose(self, call: Call) -> bool:
        pending = self._calls.propose_ahead([(self._key(call), _as_made(call))], self._origin(call))
        self.waiting |= {request.id: request for request in pending}
        return bool(pending)

    def _is_rewritten(self, result: Any, outcome: Outcome) -> bool:
        if not self.gate.guards.any_at("result"):
            return False
        kept = Receipt(None, State.SUCCEEDED, values.as_result(result, self.gate.limits)[0])
        return outcome.text != wording.describe_receipt(kept)

    def _key(self, call: Call) -> str:
        return f"{self.run.id}/{values.digest(call.turn or new_id(), call.tool, ascii(call.made))}"

    def _origin(self, call: Call) -> Origin:
        return self.run.origin(*dict.fromkeys((self.run.agent, call.agent or self.run.agent)))


def _as_made(call: Call) -> ToolCall:
    return ToolCall("", call.tool, call.arguments)  # type: ignore[arg-type]  # the gate takes a dict as it does text
