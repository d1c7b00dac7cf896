"""A change set as a person reads it: what would be lost first, and what is bulky in one line."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from sayso.records import Change
from sayso.records.text import count
from sayso.workspace import diffs
from sayso.workspace.changes import git
from sayso.workspace.changes.kinds import PACKAGES, Part, controls_git, part_of
from sayso.workspace.changes.references import STASH, References
from sayso.workspace.changes.repository import RepositoryAccount
from sayso.workspace.changes.store import Store
from sayso.workspace.changes.tree import Entry, Fate, fate_of, is_file, is_leaf, same, same_content
from sayso.workspace.words import shown, size

_VERBS: dict[Fate, str] = {"deleted": "deletes", "changed": "changes", "created": "creates"}
_LISTED = 8  # a folder that comes or goes with more files than this takes one line
_DIFF_FILE, _DIFF_TOTAL = 2**20, 4 * 2**20


class Account:
    """`summary` and `changes` for entries whose contents are saved, made before they are applied."""

    def __init__(self, store: Store, root: str, entries: Sequence[Entry], *, judge_losses: bool = True) -> None:
        self._store, self._root = store, root
        self._diff_budget = _DIFF_TOTAL
        entries = sorted((entry for entry in entries if not same(entry.before, entry.after)), key=lambda e: e.name)
        control, repository, caches, files = self._sort(entries)
        doomed = [e for e in files if judge_losses and is_leaf(e.before) and not same_content(e.before, e.after)]
        self._moves = _moves(files)
        doomed = [entry for entry in doomed if entry.name not in self._moves]
        references = References(store, root, repository)
        stashes = STASH in references.moves and bool(references.moves[STASH][1])
        held = git.recoverable(store, root, entries, doomed, stashes=stashes)
        self._losses = {
            entry.name: "uncommitted changes" if entry.name in held else "not in git"
            for entry in doomed
            if not held.get(entry.name, part_of(entry.path) == Part.PACKAGES)  # untracked ones can be installed again
        }
        of_git = [self._line(entry, "git runs or obeys this") for entry in control]
        of_git += RepositoryAccount(store, root, references, judge_losses=judge_losses).lines(repository, files)
        lines = sorted(self._lines(files), key=lambda line: list(_VERBS).index(line.kind))
        lines = sorted([*of_git, *lines], key=lambda line: not line.lost)
        if cached := sum(map(is_file, caches)):
            lines.append(Change("changed", "caches", count(cached, "file")))
        self.changes = tuple(lines)
        self.summary = self._summary(files, bool(of_git), bool(caches))

    @staticmethod
    def _sort(entries: list[Entry]) -> tuple[list[Entry], list[Entry], list[Entry], list[Entry]]:
        control, repository, caches, files = [], [], [], []
        for entry in entries:
            part = part_of(entry.path)
            if part == Part.GIT and controls_git(entry.path) and is_file(entry):
                control.append(entry)
            elif entry.path.partition("/")[0] == ".git":
                repository.append(entry)
            elif part == Part.CACHE:
                caches.append(entry)
            else:
                files.append(entry)
        return control, repository, caches, files

    def _summary(self, files: list[Entry], of_git: bool, caches: bool) -> str:
        leaves = [entry for entry in files if is_file(entry)]
        totals = Counter(map(fate_of, leaves or files))
        lost = Counter(fate_of(entry) for entry in leaves if entry.name in self._losses)
        parts = []
        for kind, verb in _VERBS.items():
            if total := totals[kind]:
                loss = f", {lost[kind]:,} of them not in git" if lost[kind] else ""
                loss = " that git could not bring back" if lost[kind] == total else loss
                parts.append(f"{verb} {count(total, 'file' if leaves else 'folder')}{loss}")
        if of_git:
            parts.append("changes the git repository")
        return "; ".join(parts) or ("changes only caches" if caches else "changes nothing")

    def _lines(self, files: list[Entry]) -> Iterator[Change]:
        whole = {entry.path for entry in files if fate_of(entry) != "changed" and not is_file(entry)}
        groups: dict[str, list[Entry]] = defaultdict(list)
        for entry in files:
            groups[_group_of(entry.path, whole)].append(entry)
        for folder, members in groups.items():
            leaves = [entry for entry in members if is_file(entry)]
            parents = {os.path.dirname(entry.path) for entry in members if fate_of(entry) != "changed"}
            ends = [e for e in members if is_file(e) or fate_of(e) == "changed" or e.path not in parents]
            if len(ends) <= _LISTED:
                yield from map(self._line, ends)
                continue
            # What is lost is named even so, unless that would be a long list again.
            lost = [entry for entry in leaves if entry.name in self._losses]
            named_apart = len(lost) <= _LISTED
            note = count(len(leaves), "file") if leaves else count(len(members), "folder")
            note += "" if named_apart else f", {len(lost):,} not in git"
            kind = fate_of(members[0]) if folder in whole else "changed"
            listing = "".join(self._listed(entry) for entry in leaves)
            yield Change(kind, f"{shown(folder)}/", note, lost=not named_apart, diff=listing)
            if named_apart:
                yield from map(self._line, lost)

    def _listed(self, entry: Entry) -> str:
        """A summed-up folder's file, as `v` shows it."""
        if part_of(entry.path) == Part.WORK and entry.after and (diff := self._line(entry).diff):
            return diff
        sign = {"created": "+", "changed": " ", "deleted": "-"}[fate_of(entry)]
        loss = f"  ({self._losses[entry.name]})" if entry.name in self._losses else ""
        return f"{sign}{shown(entry.path)}{loss}\n"

    def _line(self, entry: Entry, remark: str = "") -> Change:
        before, after = entry.before, entry.after
        line = Change(fate_of(entry), shown(entry.path) + ("" if is_file(entry) else "/"))
        files = [node for node in (before, after) if node and node.kind == "file"]
        if entry.name in self._moves:
            line = replace(line, note=self._moves[entry.name])
        elif files and not same_content(before, after):
            weight = sum(node.size for node in files)
            if all(node.digest for node in files) and weight <= min(_DIFF_FILE, self._diff_budget):
                self._diff_budget -= weight
                line = replace(
                    diffs.change(line.path, self._store.contents(before), self._store.contents(after)), kind=line.kind
                )
            else:
                line = replace(line, note=size(files[-1].size))
        notes = [self._losses.get(entry.name, ""), remark, line.note]
        if after and after.kind == "link":
            notes.append(f"link to {shown(os.fsdecode(after.target))}")
        elif before and after and before.kind != after.kind:
            notes.append(f"{before.kind} becomes {after.kind}")
        elif before and after and before.mode != after.mode:
            notes.append(f"mode {before.mode:o} to {after.mode:o}")
        elif after and after.kind == "file" and after.mode & 0o6000:
            notes.append(f"mode {after.mode:o}")
        return replace(line, note=", ".join(filter(None, notes)), lost=entry.name in self._losses)


def _moves(files: list[Entry]) -> dict[bytes, str]:
    """A note for each deleted file whose contents turn up under a new name."""
    written = (e for e in files if not same_content(e.before, e.after))
    arrived = {e.after.digest: e for e in written if e.after and e.after.digest and e.after.size}
    departed = (e for e in files if not e.after)
    return {e.name: f"moved to {shown(to.path)}" for e in departed if e.before and (to := arrived.get(e.before.digest))}


def _group_of(path: str, whole: set[str]) -> str:
    """The outermost folder that comes or goes with this path, or that holds packages; else the path itself."""
    packages = PACKAGES.search(path)
    end = path.find("/", 1)
    while end > 0:
        if path[:end] in whole or (packages and end == packages.end()):
            return path[:end]
        end = path.find("/", end + 1)
    return path
