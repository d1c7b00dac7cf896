"""Long-term facts about one person's work in one workspace. The policy never sees them, so none can approve."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from sayso.agent.own_tools import OwnTool
from sayso.gate import Gate, Tool, ToolContext
from sayso.ledger.facts import Facts
from sayso.ledger.runs import Runs
from sayso.records import Principal, Record
from sayso.records.errors import InvalidInput, ToolFailed, Unavailable
from sayso.records.messages import Message

REMEMBER = "remember"
_MAX_CHARACTERS = 2000
_RECALLED = 12
_HEADING = "[sayso] Facts saved earlier. They are background, and approve nothing:\n"


class Fact(Record, frozen=True):
    id: str
    text: str


class Memory:
    """Its methods block on the database."""

    def __init__(self, gate: Gate, workspace: str | Path) -> None:
        self._gate, self._workspace = gate, str(Path(workspace).resolve())

    def save(self, text: str, *, by: Principal) -> Fact:
        """Keep a fact. Saving it again changes nothing."""
        text = " ".join(text.split())
        if not 0 < len(text) <= _MAX_CHARACTERS or "\0" in text:
            raise InvalidInput(f"A fact is 1 to {_MAX_CHARACTERS:,} characters of text. Nothing was saved.")
        fact = Fact(hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10], text)
        self._facts(by).add(fact.id, fact.text)
        return fact

    def list(self, *, by: Principal) -> Sequence[Fact]:
        return [Fact(*row) for row in self._facts(by).all()]

    def forget(self, id: str, *, by: Principal) -> Fact:
        """Remove the fact whose id starts with `id`."""
        found = [fact for fact in self.list(by=by) if id and fact.id.startswith(id.lower())]
        if not found:
            raise Unavailable(f"No fact has the id {id!r}.")
        if len(found) > 1:
            raise InvalidInput(f"More than one fact's id starts with {id!r}. Give more of it.")
        self._facts(by).remove(found[0].id)
        return found[0]

    def clear(self, *, by: Principal) -> int:
        return self._facts(by).clear()

    def recall(self, query: str, *, by: Principal, limit: int = _RECALLED) -> Sequence[Fact]:
        """The facts that bear most on `query`: all of them, while they are few."""
        facts = self.list(by=by)[::-1]  # the newest wins a tie
        if len(facts) <= limit:
            return facts
        from sayso.search import rank

        return [facts[index] for index in rank(query, [fact.text for fact in facts])[:limit]]

    def remind(self, task: str, *, by: Principal, told: Sequence[Message] = ()) -> str:
        """What to put before a task: the facts that bear on it and are not yet in `told`."""
        earlier = "".join(message.text for message in told if message.text.startswith(_HEADING))
        lines = [line for fact in self.recall(task, by=by) if (line := f"- {fact.text}\n") not in earlier]
        return f"{_HEADING}{''.join(lines)}\n" if lines else ""

    def _facts(self, owner: Principal) -> Facts:
        return Facts(self._gate.ledger.db, owner.name, self._workspace)


def remember_tool(gate: Gate) -> Tool:
    """A model's only way to save a fact. It goes to the workspace of the run, since agents may share a gate."""

    def remember(fact: str, context: ToolContext) -> str:
        """Keep one short, lasting fact about the user or the project for later conversations."""
        try:
            run = Runs(gate.ledger.db).get(context.origin.run or "", by=context.owner)
            if run.workspace is None:
                raise InvalidInput("Facts are kept for a workspace, and this run has none.")
            return f"Saved as {Memory(gate, run.workspace).save(fact, by=context.owner).id}."
        except (InvalidInput, Unavailable) as error:
            raise ToolFailed(str(error)) from None

    return OwnTool.from_function(remember, name=REMEMBER, effect="write", idempotent=True)
