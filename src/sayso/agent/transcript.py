"""A log of messages, read as a history that any provider accepts: each call is followed by exactly one result."""

from collections import Counter, deque
from collections.abc import Sequence
from itertools import takewhile

import msgspec

from sayso.agent import wording
from sayso.agent.logs import Interim, Item, Refusal, Stored, Summary
from sayso.ledger.runs import Entry
from sayso.records import State
from sayso.records.messages import Message, ModelMessage, ToolCall, ToolResult, UserMessage

CHARACTERS_PER_TOKEN = 3  # on the safe side for prose, about right for code

_encode = msgspec.json.Encoder().encode


class Transcript:
    """One log, from the point of view of one run. What is added goes to `unsaved`, for the journal to store."""

    def __init__(self, log: str, run: str, stored: Stored, unsaved: deque[Entry]) -> None:
        self.messages: list[Message] = []  # of the whole conversation
        self.own: list[Item] = []  # of this run, which no summary replaces
        self._tokens = self._counted = 0  # in so many of the messages
        self._log, self._run, self._unsaved = log, run, unsaved
        self._turns: Counter[str] = Counter()  # for each run, its replies that made calls
        self._owed: dict[str, list[tuple[str, ToolCall]]] = {}  # for each run, its calls that have no result
        self._open: list[ToolCall] = []  # the calls at the end of `messages` that have none there
        self._caller = ""  # the run that made those
        self._apply(stored)

    def add(self, item: Item) -> None:
        self._unsaved.append((self._log, _encode(item).decode()))
        self._apply([(self._run, [item])])

    @property
    def tokens(self) -> int:
        """The provider's last count, plus an estimate of what came since."""
        if since := self.messages[self._counted :]:
            self._tokens += len(_encode(since).decode()) // CHARACTERS_PER_TOKEN
            self._counted += len(since)
        return self._tokens

    @property
    def unanswered(self) -> list[tuple[str, ToolCall]]:
        """This run's calls that have no result, each with a name made of its turn and its place in that turn."""
        return list(self._owed.get(self._run, ()))

    @property
    def answer(self) -> str | None:
        for last in reversed(self.own):
            if not isinstance(last, Summary):
                return last.text if isinstance(last, ModelMessage) and not last.calls else None
        return None

    @property
    def turn_refusals(self) -> set[State]:
        turn = takewhile(lambda item: not isinstance(item, ModelMessage), reversed(self.own))
        return {item.state for item in turn if isinstance(item, Refusal)}

    @property
    def step_failed(self) -> bool:
        """Whether a call went without a person's approval. After a denial there may be a way that is allowed."""
        return any(isinstance(item, Refusal) and item.state is not State.DENIED for item in self.own)

    @property
    def open_places(self) -> list[tuple[str, str]]:
        """For each call at the end of the messages that has no result there: its run, and its name in that run."""
        owed = self._owed.get(self._caller, [])[-len(self._open) :] if self._open else []
        return [(self._caller, place) for place, _ in owed]

    def results(self, tool: str) -> list[ToolResult]:
        """What this run's calls of one tool have returned so far."""
        calls = [call for item in self.own if isinstance(item, ModelMessage) for call in item.calls]
        results = [item for item in self.own if isinstance(item, ToolResult)]
        return [result for call, result in zip(calls, results, strict=False) if call.name == tool]

    def waiting(self) -> list[ToolCall]:
        """The calls of any run that still have no result of their own."""
        return [call for calls in self._owed.values() for _, call in calls]

    def history(self) -> list[Message]:
        """What the model is sent."""
        self._close_turn()
        if isinstance(self.messages[-1], ModelMessage):  # a later run of the conversation has answered since
            return [*self.messages, UserMessage(wording.CARRY_ON)]
        return self.messages

    def _apply(self, entries: Stored) -> None:
        for run, items in entries:
            if run == self._run:
                self.own += items
            for item in items:
                if type(item) is not UserMessage and type(item) is not ModelMessage:
                    self._apply_other(run, item)
                    continue
                if self._open:
                    self._close_turn()
                self.messages.append(item)
                if type(item) is ModelMessage:
                    if item.calls:
                        self._open_turn(run, item.calls)
                    if (usage := item.usage).input_tokens:
                        self._tokens, self._counted = usage.input_tokens + usage.output_tokens, len(self.messages)

    def _open_turn(self, run: str, calls: Sequence[ToolCall]) -> None:
        turn = self._turns[run] = self._turns[run] + 1
        self._owed[run] = [(f"{turn}.{index}", call) for index, call in enumerate(calls)]
        self._open, self._caller = list(calls), run

    def _apply_other(self, run: str, item: Item) -> None:
        if isinstance(item, ToolResult):
            _, call = self._owed[run].pop(0)
            if self._open and self._caller == run:
                del self._open[0]
                self.messages.append(item)
            else:
                self._close_turn()
                self.messages.append(UserMessage(wording.describe_late(call.name, item.text)))
        elif isinstance(item, Interim) and self._open:
            self.messages.append(ToolResult(self._open.pop(0).id, item.text))
        elif isinstance(item, Summary):
            self.messages, self._tokens, self._counted = list(item.messages), 0, 0
            self._open = _open_calls(item.messages)

    def _close_turn(self) -> None:
        self.messages += [ToolResult(call.id, wording.UNANSWERED) for call in self._open]
        self._open = []


def _open_calls(messages: Sequence[Message]) -> list[ToolCall]:
    for answered, message in enumerate(reversed(messages)):
        if not isinstance(message, ToolResult):
            return list(message.calls[answered:]) if isinstance(message, ModelMessage) else []
    return []
