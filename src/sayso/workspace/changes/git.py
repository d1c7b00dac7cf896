"""What git knows of a change set. It only reads the repository, with commands that run none of its hooks or filters."""

import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence

from sayso.policy.programs import path_outside
from sayso.workspace.changes.store import Store
from sayso.workspace.changes.tree import Entry, Node, Tree

INDEX = ".git/index"
_LARGEST = 64 * 2**20  # a larger file counts as lost, unread


def ask(root: str, *arguments: str, input: bytes = b"", index: str | None = None) -> bytes | None:
    """git's answer, or None with no git, no repository or an error."""
    environment = os.environ | {"PATH": path_outside(root), "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
    if index:
        environment["GIT_INDEX_FILE"] = index
    command = ["git", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", *arguments]
    try:
        done = subprocess.run(command, cwd=root, env=environment, input=input, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout if done.returncode == 0 else None


def _staged(store: Store, root: str, index: Node | None) -> set[bytes] | None:
    """A saved index's entries, without the file times that git keeps there for speed. None if it cannot be read."""
    if index is None:
        return set()
    if not store.has(index):
        return None
    with tempfile.NamedTemporaryFile(dir=store.folder) as file:
        file.write(store.read(index))
        file.flush()
        return _listing(root, file.name)


def _listing(root: str, index: str | None = None) -> set[bytes] | None:
    listing = ask(root, "ls-files", "--stage", "-v", "-z", index=index)
    return None if listing is None else set(listing.split(b"\0")[:-1])


def only_refreshed(store: Store, root: str, path: str, expected: Node | None) -> bool:
    """Whether `path` is git's index, and stages the same as the saved one."""
    if path != INDEX or expected is None:
        return False
    return (now := _listing(root)) is not None and now == _staged(store, root, expected)


def restaged(store: Store, root: str, index: Entry) -> set[str] | None:
    """The paths that a change of the index stages or unstages. None if either side cannot be read."""
    old, new = _staged(store, root, index.before), _staged(store, root, index.after)
    if old is None or new is None:
        return None
    return {os.fsdecode(row.partition(b"\t")[2]) for row in old ^ new}


def loses_objects(entries: Sequence[Entry]) -> bool:
    """Whether objects go, and not into a new pack."""
    objects = [entry for entry in entries if entry.path.startswith(".git/objects/")]
    goes = any(entry.before and entry.before.kind == "file" and not entry.after for entry in objects)
    return goes and not any(entry.after and entry.path.endswith(".pack") for entry in objects)


def recoverable(store: Store, root: str, entries: Sequence[Entry], doomed: Sequence[Entry]) -> dict[bytes, bool]:
    """For each doomed file that git tracks or stores: whether git will hold its present contents after `entries`."""
    changed = {entry.path: entry for entry in entries}
    if loses_objects(entries) or not os.path.exists(os.path.join(root, ".git")):
        return {}
    # New objects are what a commit or a stash keeps.
    new = (entry for entry in entries if entry.path.startswith(".git/objects/") and not entry.before)
    added = {entry.name.removeprefix(b".git/objects/").replace(b"/", b"") for entry in new}
    found: dict[bytes, bool] = {}

    def look_in(place: bytes, nodes: dict[bytes, Node]) -> None:
        questions = b"".join(place + name + b"\n" for name in nodes)
        answers = ask(root, "cat-file", "--batch-check=%(objectname)", input=questions) if nodes else None
        for (name, node), answer in zip(nodes.items(), (answers or b"").split(b"\n"), strict=False):
            tracked = answer.isalnum()
            held = bool(tracked or added) and any(id == answer or id in added for id in _object_ids(store, node))
            if tracked or held:
                found[name] = held

    nodes = {entry.name: entry.before for entry in doomed if entry.before and not re.search(rb"[\r\n]", entry.name)}
    look_in(b"HEAD:", nodes)
    stash, index = changed.get(".git/refs/stash"), Tree(root).node(INDEX)
    if index and (INDEX not in changed or (stash and stash.after)):
        # Reading the index takes time in proportion to the tree, and it cannot hold what was written after it.
        look_in(
            b":0:", {name: node for name, node in nodes.items() if node.mtime <= index.mtime and not found.get(name)}
        )
    return found


def _object_ids(store: Store, node: Node) -> Iterator[bytes]:
    """The names that git could have for these contents, with either hash and either line ending."""
    if node.kind == "link" or (node.digest and node.size <= _LARGEST):
        content = store.read(node) if node.kind == "file" else node.target
        for form in (content, content.replace(b"\r\n", b"\n")):
            for kind in ("sha1", "sha256"):
                yield hashlib.new(kind, b"blob %d\0%b" % (len(form), form)).hexdigest().encode()


def is_pushed(root: str, commit: str) -> bool:
    return bool(ask(root, "for-each-ref", "--count=1", f"--contains={commit}", "refs/remotes"))
