"""What a change set does to .git, in git's own words: branches, commits, stashes and staged files."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from sayso.records import Change
from sayso.records.text import count
from sayso.workspace.changes import git, reftable
from sayso.workspace.changes.losses import is_popped, lost_from_index, orphaned
from sayso.workspace.changes.references import STASH, References
from sayso.workspace.changes.store import Store
from sayso.workspace.changes.tree import Entry, fate_of, is_file
from sayso.workspace.words import named, shown

_ORPHANS = "commits on no other branch or tag"
_LOG_ROW = re.compile(r"^\S+ (\w+)[^\t\n]*\t?(.*)", re.MULTILINE)
_BOOKKEEPING = re.compile(r"\.git/(objects/|refs/|(index|HEAD|packed-refs|AUTO_MERGE|[A-Z_]+_(HEAD|EDITMSG))$)")


class RepositoryAccount:
    def __init__(self, store: Store, root: str, references: References, *, judge_losses: bool) -> None:
        self._store, self._root, self._references, self._judge_losses = store, root, references, judge_losses

    def lines(self, entries: list[Entry], files: list[Entry]) -> Iterator[Change]:
        """`entries` are the changes in .git, and `files` those beside it."""
        by_path = {entry.path: entry for entry in (*entries, *files)}
        if (top := by_path.get(".git")) and fate_of(top) != "changed":
            gone = top.after is None
            yield Change(fate_of(top), ".git/", "the repository's whole history" if gone else "a repository", gone)
            return
        lines = list(self._moves(by_path))
        if log := self._references.logs.get(STASH):
            for stash, note in _logged(*log):
                popped = any(entry.after for entry in files) and is_popped(self._root, stash, by_path)
                lines.append(Change("deleted", "git: stash", note, not popped))
        if index := by_path.get(git.INDEX):
            lines += self._staging(index, by_path)
        if gone_objects := sum(e.path.startswith(".git/objects/") and is_file(e) and not e.after for e in entries):
            lines.append(Change("deleted", "git: objects", count(gone_objects, "file"), git.loses_objects(entries)))
        yield from lines
        rest = [entry for entry in entries if is_file(entry) and not _BOOKKEEPING.match(entry.path)]
        rest = [entry for entry in rest if not (entry.path.startswith(".git/logs/") and _grows(entry))]
        # A reflog that is cut short gets no line of its own, so it shows here when nothing else does.
        if rest := [entry for entry in rest if not (lines and entry.path.startswith((".git/logs/", reftable.FOLDER)))]:
            paths = (reftable.FOLDER if entry.path.startswith(reftable.FOLDER) else entry.path for entry in rest)
            yield Change("changed", ".git/", named({path.removeprefix(".git/") for path in paths}))

    def _staging(self, index: Entry, by_path: dict[str, Entry]) -> Iterator[Change]:
        old, new = (git.staged(self._store, self._root, node) for node in (index.before, index.after))
        if old is None or new is None:
            yield Change("changed", "git: staged files")
        elif old != new:
            paths = {os.fsdecode(row.partition(b"\t")[2]) for row in old ^ new}
            yield Change("changed", "git: staged files", named(paths))
        if (
            self._judge_losses
            and old
            and (lost := lost_from_index(self._store, self._root, old, new or set(), by_path, self._references))
        ):
            yield Change("deleted", "git: staged contents", named(lost), lost=True)

    def _moves(self, by_path: dict[str, Entry]) -> Iterator[Change]:
        lost = orphaned(self._store, self._root, self._references, by_path) if self._judge_losses else set()
        for reference, (old, new) in sorted(self._references.moves.items()):
            for line in self._move(reference, _target(old), _target(new)):
                yield replace(line, note=f"{_ORPHANS}, {line.note}", lost=True) if reference in lost else line

    def _move(self, reference: str, old: str, new: str) -> Iterator[Change]:
        name = reference.replace("refs/heads/", "branch ").replace("refs/tags/", "tag ").removeprefix("refs/")
        note = f"{old} to {new}" if old and new else new or f"was {old}"
        if reference != "HEAD" and (log := self._references.logs.get(reference)):
            steps = [message for _, message in _logged(*reversed(log))]
            note = "; ".join(steps[-3:]) + (f" (the last of {len(steps)})" if len(steps) > 3 else "") or note
            if name == "stash" and not steps:
                return  # each stash that goes has a line of its own
        yield Change("changed" if old and new else "created" if new else "deleted", f"git: {shown(name)}", note)


def _logged(log: bytes, other: bytes) -> list[tuple[str, str]]:
    """The commits and messages in one reflog that another lacks."""
    rows, others = (Counter(_LOG_ROW.findall(text.decode(errors="replace"))) for text in (log, other))
    return list((rows - others).elements())


def _grows(entry: Entry) -> bool:
    return entry.after is not None and (entry.before is None or entry.after.size > entry.before.size)


def _target(content: bytes) -> str:
    text = content.decode(errors="replace")
    return text.removeprefix("ref: ").removeprefix("refs/heads/")[:80] if text.startswith("ref: ") else text[:7]
