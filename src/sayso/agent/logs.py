"""What a log holds, and reading it without decoding again what this process has already seen."""

import threading
from typing import NamedTuple

import msgspec

from sayso.ledger.runs import Runs
from sayso.records import Principal, Record, State
from sayso.records.errors import LedgerError
from sayso.records.messages import Message

_REMEMBERED_LOGS = 16


class Interim(Record, frozen=True, tag="interim"):
    """Stands in for the result of an earlier run's call that still waits."""

    text: str


class Refusal(Record, frozen=True, tag="refusal"):
    """Follows the result of a call that was refused, which holds back the later effects of its turn."""

    state: State


class Summary(Record, frozen=True, tag="summary"):
    """Replaces every message before it."""

    messages: tuple[Message, ...]


Item = Message | Interim | Refusal | Summary
Stored = list[tuple[str, Item, int]]  # each item with the run that appended it, and its size in characters

_decode = msgspec.json.Decoder(Item).decode


def conversation_log(conversation: str, owner: Principal) -> str:
    """Each person has their own conversations, whatever they are named."""
    return f"{owner.name}\n{conversation}"


class _Seen(NamedTuple):
    items: Stored
    last: tuple[int, str, str]


class Logs:
    """So that a turn of a long conversation reads only what is new. The database has the last word on every read."""

    def __init__(self) -> None:
        self._seen: dict[str, _Seen] = {}
        self._lock = threading.Lock()

    def read(self, runs: Runs, log: str) -> Stored:
        seen, known = self._seen.get(log), []
        rows = runs.entries_from(log, seen.last[0] if seen else 0)
        # What was seen may since have been pruned, or have had a gap where a slower commit has landed.
        if seen and rows[:1] == [seen.last] and runs.count_entries(log, seen.last[0]) == len(seen.items):
            known = seen.items[:-1]
        elif seen:
            rows = runs.entries_from(log, 0)
        try:
            items = known + [(run, _decode(body), len(body)) for _, run, body in rows]
        except msgspec.MsgspecError as error:
            raise LedgerError(f"A stored conversation is damaged: {error}.") from None
        with self._lock:
            self._seen.pop(log, None)
            if rows:
                self._seen[log] = _Seen(items, rows[-1])
            if len(self._seen) > _REMEMBERED_LOGS:
                del self._seen[next(iter(self._seen))]
        return items
