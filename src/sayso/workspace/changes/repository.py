"""What a change set does to .git, in git's own words: branches, commits, stashes and staged files."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from sayso.records import Change
from sayso.records.text import count
from sayso.workspace.changes import git
from sayso.workspace.changes.losses import is_popped, lost_from_index, orphaned
from sayso.workspace.changes.store import Store
from sayso.workspace.changes.tree import Entry, Node, Tree, fate_of, is_file
from sayso.workspace.words import named, shown

_PACKED = ".git/packed-refs"
_ORPHANS = "commits on no other branch or tag"
_BOOKKEEPING = re.compile(r"\.git/(objects/|refs/|(index|HEAD|packed-refs|AUTO_MERGE|[A-Z_]+_(HEAD|EDITMSG))$)")


class RepositoryAccount:
    def __init__(self, store: Store, root: str, *, judge_losses: bool) -> None:
        self._store, self._root, self._judge_losses = store, root, judge_losses

    def lines(self, entries: list[Entry], files: list[Entry]) -> Iterator[Change]:
        """`entries` are the changes in .git, and `files` those beside it."""
        by_path = {entry.path: entry for entry in (*entries, *files)}
        if (top := by_path.get(".git")) and fate_of(top) != "changed":
            gone = top.after is None
            yield Change(fate_of(top), ".git/", "the repository's whole history" if gone else "a repository", gone)
            return
        lines = list(self._references(by_path))
        if log := by_path.get(".git/logs/refs/stash"):
            for stash, note in self._logged(log.before, log.after):
                popped = any(entry.after for entry in files) and is_popped(self._root, stash, by_path)
                lines.append(Change("deleted", "git: stash", note, not popped))
        if index := by_path.get(git.INDEX):
            lines += self._staging(index, by_path)
        if gone_objects := sum(e.path.startswith(".git/objects/") and is_file(e) and not e.after for e in entries):
            lines.append(Change("deleted", "git: objects", count(gone_objects, "file"), git.loses_objects(entries)))
        yield from lines
        rest = [entry for entry in entries if is_file(entry) and not _BOOKKEEPING.match(entry.path)]
        if rest := [e for e in rest if not (e.path.startswith(".git/logs/") and (lines or _grows(e)))]:
            yield Change("changed", ".git/", named(entry.path.removeprefix(".git/") for entry in rest))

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
            and (lost := lost_from_index(self._store, self._root, old, new or set(), by_path))
        ):
            yield Change("deleted", "git: staged contents", named(lost), lost=True)

    def _references(self, by_path: dict[str, Entry]) -> Iterator[Change]:
        """git keeps each in a file of its own, or else in a line of packed-refs."""
        tree = Tree(self._root)
        loose = {path: e for path, e in by_path.items() if re.match(r"\.git/(HEAD$|refs/)", path) and is_file(e)}
        if packed := by_path.get(_PACKED):
            was, now = (_unpacked(self._store.contents(node)) for node in (packed.before, packed.after))
        else:
            needed = any(fate_of(entry) != "changed" for entry in loose.values()) and tree.node(_PACKED)
            was = now = _unpacked(Path(tree.place(_PACKED)).read_bytes() if needed else None)
        moves = {}
        for path in sorted(loose.keys() | {path for path, _ in was.items() ^ now.items() if not tree.node(path)}):
            entry = loose.get(path) or Entry(b"", None, None)
            old, new = (
                self._store.contents(entry.before) or was.get(path),
                self._store.contents(entry.after) or now.get(path),
            )
            if old != new:
                moves[path] = (old or b"").strip(), (new or b"").strip()
        lost = orphaned(self._store, self._root, moves, by_path) if self._judge_losses else set()
        for path, (old, new) in moves.items():
            for line in self._reference(path.removeprefix(".git/"), _target(old), _target(new), by_path):
                yield replace(line, note=f"{_ORPHANS}, {line.note}", lost=True) if path in lost else line

    def _reference(self, reference: str, old: str, new: str, by_path: dict[str, Entry]) -> Iterator[Change]:
        name = reference.replace("refs/heads/", "branch ").replace("refs/tags/", "tag ").removeprefix("refs/")
        note = f"{old} to {new}" if old and new else new or f"was {old}"
        if reference != "HEAD" and (log := by_path.get(f".git/logs/{reference}")):
            steps = [message for _, message in self._logged(log.after, log.before)]
            note = "; ".join(steps[-3:]) + (f" (the last of {len(steps)})" if len(steps) > 3 else "") or note
            if name == "stash" and not steps:
                return  # each stash that goes has a line of its own
        yield Change("changed" if old and new else "created" if new else "deleted", f"git: {shown(name)}", note)

    def _logged(self, log: Node | None, other: Node | None) -> list[tuple[str, str]]:
        """The commits and messages in one reflog that another lacks. A row's first word is ignored: git rewrites it."""
        rows, others = (
            [row.partition(" ")[2] for row in (self._store.contents(node) or b"").decode(errors="replace").splitlines()]
            for node in (log, other)
        )
        return [(row.partition(" ")[0], row.partition("\t")[2]) for row in (Counter(rows) - Counter(others)).elements()]


def _unpacked(packed: bytes | None) -> dict[str, bytes]:
    """packed-refs, as the files that it stands for."""
    rows = re.findall(rb"^([0-9a-f]+) (refs/.+)$", packed or b"", re.MULTILINE)
    return {f".git/{os.fsdecode(name)}": id + b"\n" for id, name in rows}


def _grows(entry: Entry) -> bool:
    return entry.after is not None and (entry.before is None or entry.after.size > entry.before.size)


def _target(content: bytes) -> str:
    text = content.decode(errors="replace")
    return text.removeprefix("ref: ").removeprefix("refs/heads/")[:80] if text.startswith("ref: ") else text[:7]
