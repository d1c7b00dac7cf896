"""What a log holds: a line of JSON for each item, and an entry for the lines of one commit."""

from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

import msgspec

from sayso.ledger.runs import Entry
from sayso.records import Principal, Record, State
from sayso.records.errors import LedgerError
from sayso.records.messages import Message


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
Stored = Iterable[tuple[str, list[Item]]]  # the items of each entry, with the run that appended it

_decode = msgspec.json.Decoder(Item).decode_lines


def conversation_log(conversation: str, owner: Principal) -> str:
    """Each person has their own conversations, whatever they are named."""
    return f"{owner.name}\n{conversation}"


def packed(lines: Iterable[Entry]) -> list[Entry]:
    return [(log, "\n".join(line for _, line in group)) for log, group in groupby(lines, itemgetter(0))]


def unpacked(entries: Iterable[tuple[str, str]]) -> Stored:
    try:
        for run, body in entries:
            yield run, _decode(body)
    except msgspec.MsgspecError as error:
        raise LedgerError(f"A stored conversation is damaged: {error}.") from None
