"""Work that only git's index, a stash, a branch or a tag holds, and that a change set takes from it."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sayso.workspace.changes import git
from sayso.workspace.changes.store import Store
from sayso.workspace.changes.tree import Entry, Tree

_STAGED_FILE = re.compile(rb". 1[02]\d{4} (\w+) 0\t(.+)", re.DOTALL)  # not a submodule, nor a side of a conflict
_LASTING = re.compile(r"\.git/refs/(heads|tags|remotes)/")


def lost_from_index(
    store: Store, root: str, was: set[bytes], now: set[bytes], entries: Mapping[str, Entry]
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
    if lost and (commits := _new_commits(store, entries)):
        with _new_objects(store, entries) as objects:
            for commit in commits:
                kept = git.ids_in(root, commit + b":", lost, objects)
                lost = [name for name in lost if kept.get(name) != gone[name]]
    return list(map(os.fsdecode, lost))


def is_popped(root: str, stash: str, entries: Mapping[str, Entry]) -> bool:
    """Whether each file of a stash is among those that change."""
    options = ("--include-untracked", "--name-only", "--no-renames", "-z")
    names = git.ask(root, "stash", "show", *options, stash) if stash.isalnum() else None
    return names is not None and all(os.fsdecode(name) in entries for name in names.split(b"\0")[:-1])


def orphaned(
    store: Store, root: str, moves: Mapping[str, tuple[bytes, bytes]], entries: Mapping[str, Entry]
) -> set[str]:
    """The branches and tags that leave commits behind which no other has, nor their own reflog.

    `moves` gives each reference's file that changes, with its old and its new target.
    """

    def is_logged(path: str, id: bytes) -> bool:
        log = entries.get(path.replace(".git/", ".git/logs/", 1))
        return log is not None and id in (store.contents(log.after) or b"")

    left = {
        path: old + b"^{commit}"
        for path, (old, _) in moves.items()
        if path.startswith((".git/refs/heads/", ".git/refs/tags/")) and old.isalnum() and not is_logged(path, old)
    }
    if not (tips := git.ids_in(root, b"", left.values())):
        return set()
    rows = git.ask(root, "for-each-ref", "--format=%(objectname) %(refname) %(symref)") or b""
    targets = {f".git/{os.fsdecode(name)}": id for id, name in re.findall(rb"^(\w+) (\S+) $", rows, re.MULTILINE)}
    targets |= {path: new for path, (_, new) in moves.items()}
    kept = [b"^" + id for path, id in targets.items() if _LASTING.match(path) and id.isalnum()]
    with _new_objects(store, entries) as objects:
        question = b"\n".join([*tips.values(), *kept, b""])
        answer = git.ask(root, "rev-list", "--ignore-missing", "--stdin", input=question, objects=objects)
    unreachable = set(tips.values() if answer is None else answer.split())
    return {path for path, name in left.items() if tips.get(name) in unreachable}


def _ids(rows: set[bytes]) -> dict[bytes, bytes]:
    return {found[2]: found[1] for found in map(_STAGED_FILE.fullmatch, rows) if found}


def _new_commits(store: Store, entries: Mapping[str, Entry]) -> list[bytes]:
    """Where the references that change will point. A stash keeps the index as its second parent."""
    commits = []
    for path, entry in entries.items():
        if re.match(r"\.git/(HEAD$|refs/)", path) and (id := (store.contents(entry.after) or b"").strip()).isalnum():
            commits.append(id + b"^2" if path == ".git/refs/stash" else id)
    return commits


@contextmanager
def _new_objects(store: Store, entries: Mapping[str, Entry]) -> Iterator[str]:
    """A folder in which git can find the objects that are not applied yet."""
    with tempfile.TemporaryDirectory(dir=store.folder) as folder:
        for path, entry in entries.items():
            if re.match(r"\.git/objects/(?!info/)", path) and entry.after and entry.after.digest:
                place = folder + path.removeprefix(".git/objects")
                os.makedirs(os.path.dirname(place), exist_ok=True)
                with open(place, "wb") as file:
                    store.copy(entry.after, file)
        yield folder
