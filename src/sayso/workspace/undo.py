"""Takes back a turn, as a gated tool whose own changes are a turn in their turn."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from sayso.gate import ToolContext
from sayso.records import Access, Alternative, Preview, Record, ToolFailed
from sayso.records.text import count
from sayso.workspace.changes.account import Account
from sayso.workspace.changes.journal import Journal, new_heading
from sayso.workspace.changes.kinds import Part, part_of
from sayso.workspace.changes.reversal import Reversal
from sayso.workspace.changes.store import Heading
from sayso.workspace.changes.tree import Entry, is_file
from sayso.workspace.words import named

_OVERWRITE = Alternative("overwrite what it would leave alone", {"overwrite": True})


class Turn(Record, frozen=True):
    """What one run of an agent changed, or one call that no agent made."""

    id: str
    at: float
    titles: tuple[str, ...]  # its commands and file tools

    def __str__(self) -> str:
        first = " ".join(self.titles[0].split())
        more = f" and {count(len(self.titles) - 1, 'other call')}" if len(self.titles) > 1 else ""
        return (first if len(first) <= 80 else f"{first[:79]}…") + more


class Undo:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._store = journal, journal.store

    def find(self, which: str = "") -> Turn:
        """A turn by its id or its number in `list`, by default the last."""
        turns = self.list()
        if not turns:
            raise ToolFailed("There is nothing to undo: no change to this workspace is saved. No file was changed.")
        for number, turn in enumerate(turns, 1):
            if (which or "1") in (str(number), turn.id):
                return turn
        raise ToolFailed(f"There is no turn {which!r} to undo. The list has the numbers 1 to {len(turns)}.")

    def listing(self) -> str:
        """`list`, for people."""
        lines = (
            f"{number:>3}  {time.strftime('%b %d %H:%M', time.localtime(turn.at))}  {turn}"
            for number, turn in enumerate(self.list(), 1)
        )
        return "\n".join(lines) or "There is nothing to undo."

    def news(self, conversation: str) -> str:
        """What the model of this conversation has yet to hear of undos, from any process. Each is told once."""
        if not self._store.file.exists():
            return ""
        with self._store.transaction():
            untold = [h for h in self._store.headings("applied") if h.untold and h.conversation == conversation]
            for heading in untold:
                self._store.mark(replace(heading, untold=False), "applied")
        return "".join(
            f"[The user ran undo. {heading.result} Read files again before you use them.]\n" for heading in untold
        )

    def access(self) -> Access:
        return Access(self._journal.root)

    def preview(self, turn: str, overwrite: bool) -> Preview:
        with self._journal.locked():
            found = self.find(turn)
            plan = Reversal(self._journal, self._headings(found), overwrite)
            account = Account(self._store, self._journal.root, plan.entries, judge_losses=False)
        summary = f"Takes back `{found}`: {account.summary}"
        alternative = _OVERWRITE if plan.could_overwrite else None
        return Preview(summary, account.changes, tuple(plan.warnings), alternative=alternative, binding=plan.binding)

    def undo(self, turn: str, ctx: ToolContext, overwrite: bool = False) -> str:
        """Take back what a turn changed in the workspace. Later changes stay, unless `overwrite` is set."""
        with self._journal.locked():
            found = self.find(turn)
            headings = self._headings(found)
            plan = Reversal(self._journal, headings, overwrite)
            if plan.binding != ctx.preview.binding:
                raise ToolFailed("The files changed just as this was to be undone, so nothing was. Ask again.")
            done = f"Took back `{found}`{_deeds(plan.entries)}." if plan.entries else "Nothing was undone."
            told = " ".join([done, *plan.warnings])
            if plan.entries:
                conversation = ctx.origin.conversation or headings[-1].conversation
                heading = new_heading(f"undo of {found}", ctx)
                heading = replace(heading, turn=ctx.operation_id, conversation=conversation, result=told, untold=True)
                self._journal.apply(heading, plan.entries)
        return told

    def _headings(self, turn: Turn) -> Sequence[Heading]:
        return [heading for heading in self._store.headings("applied") if heading.turn == turn.id]

    def list(self) -> "Sequence[Turn]":
        """The turns that changed more than caches, newest first."""
        turns: dict[str, Turn] = {}
        with self._journal.locked():
            for heading in self._store.headings("applied"):
                if heading.matters:
                    earlier = turns.pop(heading.turn).titles if heading.turn in turns else ()
                    turns[heading.turn] = Turn(heading.turn, heading.at, (*earlier, heading.title))
        return [*reversed(turns.values())]


def _deeds(entries: Sequence[Entry]) -> str:
    files = [entry for entry in entries if part_of(entry.path) == Part.WORK and is_file(entry)]
    groups = {"restoring": [e.path for e in files if e.after], "removing": [e.path for e in files if not e.after]}
    deeds = " and ".join(f"{verb} {named(paths, 10)}" for verb, paths in groups.items() if paths)
    return deeds and f", {deeds}"
