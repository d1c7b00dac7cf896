"""Work that only git's index, a stash, a branch or a tag holds, and that a change set takes from it."""

import os
import re
from collections.abc import Mapping

from sayso.workspace.changes import git
from sayso.workspace.changes.references import STASH, References
from sayso.workspace.changes.store import Store
from sayso.workspace.changes.tree import Entry, Tree

_STAGED_FILE = re.compile(rb". 1[02]\d{4} (\w+) 0\t(.+)", re.DOTALL)  # not a submodule, nor a side of a conflict
_LASTING = re.compile(r"refs/(heads|tags|remotes)/")


def lost_from_index(
    store: Store, root: str, was: set[bytes], now: set[bytes], entries: Mapping[str, Entry], references: References
) -> list[str]:
    """The files whose staged contents will be nowhere: not in the index, a commit, a stash or the file itself.

    `was` and `now` are the index's rows. Staging newer work on a file in their place is no loss.
    """
    if not (old := _ids(was - now)):
        return []
    new, tree = _ids(now), Tree(root)
    safe = {*new.values(), *git.blob_ids(b"")}
    gone = {name: id for name, id in old.items() if id not in safe}
    committed = git.ids_in(root, b"HEAD:", gone)

    def is_in_the_file(name: bytes) -> bool:
        """Where the file had them and loses them too, its own line says so."""
        path = os.fsdecode(name)
        entry = entries.get(path) or Entry(name, tree.node(path), None)
        before = set(git.object_ids(store, entry.before, tree.place(path))) if entry.before else set()
        newer = new.get(name) in before - {committed.get(name)}
        return newer or gone[name] in before or bool(entry.after and gone[name] in git.object_ids(store, entry.after))

    lost = [name for name, id in gone.items() if id != committed.get(name) and not is_in_the_file(name)]
    if lost and (commits := _new_commits(references)):
        with git.new_objects(store, entries) as objects:
            for commit in commits:
                kept = git.ids_in(root, commit + b":", lost, objects)
                lost = [name for name in lost if kept.get(name) != gone[name]]
    return list(map(os.fsdecode, lost))


def is_popped(root: str, stash: str, entries: Mapping[str, Entry]) -> bool:
    """Whether each file of a stash is among those that change."""
    options = ("--include-untracked", "--name-only", "--no-renames", "-z")
    names = git.ask(root, "stash", "show", *options, stash) if stash.isalnum() else None
    return names is not None and all(os.fsdecode(name) in entries for name in names.split(b"\0")[:-1])


def orphaned(store: Store, root: str, references: References, entries: Mapping[str, Entry]) -> set[str]:
    """The branches and tags that leave commits behind which no other has, nor their own reflog."""
    moves, logs = references.moves, references.logs
    left = {
        name: old + b"^{commit}"
        for name, (old, _) in moves.items()
        if name.startswith(("refs/heads/", "refs/tags/")) and old.isalnum()
        if not (name in logs and old in logs[name][1])
    }
    if not (tips := git.ids_in(root, b"", left.values())):
        return set()
    targets = git.targets(root) | {name: new for name, (_, new) in moves.items()}
    kept = [b"^" + id for name, id in targets.items() if _LASTING.match(name) and id.isalnum()]
    with git.new_objects(store, entries) as objects:
        question = b"\n".join([*tips.values(), *kept, b""])
        answer = git.ask(root, "rev-list", "--ignore-missing", "--stdin", input=question, objects=objects)
    unreachable = set(tips.values() if answer is None else answer.split())
    return {name for name, tip in left.items() if tips.get(tip) in unreachable}


def _ids(rows: set[bytes]) -> dict[bytes, bytes]:
    return {found[2]: found[1] for found in map(_STAGED_FILE.fullmatch, rows) if found}


def _new_commits(references: References) -> list[bytes]:
    """Where the references that change will point. A stash keeps the index as its second parent."""
    return [id + b"^2" if name == STASH else id for name, (_, id) in references.moves.items() if id.isalnum()]
