"""What a log holds, and reading it."""

import msgspec

from sayso.ledger.runs import Runs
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
Stored = list[tuple[str, Item, int]]  # each item with the run that appended it, and its size in characters

_decode = msgspec.json.Decoder(Item).decode


def conversation_log(conversation: str, owner: Principal) -> str:
    """Each person has their own conversations, whatever they are named."""
    return f"{owner.name}\n{conversation}"


def read(runs: Runs, log: str) -> Stored:
    try:
        return [(run, _decode(body), len(body)) for run, body in runs.entries(log)]
    except msgspec.MsgspecError as error:
        raise LedgerError(f"A stored conversation is damaged: {error}.") from None
