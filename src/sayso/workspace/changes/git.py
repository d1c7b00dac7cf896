"""What git knows of a change set. It only reads the repository, with commands that run none of its hooks or filters."""

import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from sayso.policy.programs import path_outside
from sayso.workspace.changes.store import Store
from sayso.workspace.changes.tree import Entry, Node, Tree

INDEX = ".git/index"
_LARGEST = 64 * 2**20  # a larger file counts as lost, unread


def ask(
    root: str, *arguments: str, input: bytes = b"", index: str | None = None, objects: str | None = None
) -> bytes | None:
    """git's answer, or None with no git, no repository or an error. `objects` is a folder of further ones."""
    environment = os.environ | {"PATH": path_outside(root), "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
    if index:
        environment["GIT_INDEX_FILE"] = index
    if objects:  # quoted, or a colon would split it
        environment["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = '"' + re.sub(r'["\\]', r"\\\g<0>", objects) + '"'
    command = ["git", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", *arguments]
    try:
        done = subprocess.run(command, cwd=root, env=environment, input=input, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout if done.returncode == 0 else None


@contextmanager
def new_objects(store: Store, entries: Mapping[str, Entry]) -> Iterator[str]:
    """A folder in which git can find the objects that are not applied yet."""
    with tempfile.TemporaryDirectory(dir=store.folder) as folder:
        for path, entry in entries.items():
            if re.match(r"\.git/objects/(?!info/)", path) and entry.after and entry.after.digest:
                place = folder + path.removeprefix(".git/objects")
                os.makedirs(os.path.dirname(place), exist_ok=True)
                with open(place, "wb") as file:
                    store.copy(entry.after, file)
        yield folder


def targets(root: str, *options: str, objects: str | None = None) -> dict[str, bytes]:
    """Where each reference points: an id, or `ref: ` and another's name. `options` are git's own."""
    shape = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)"
    rows = ask(root, *options, "for-each-ref", shape, objects=objects) or b""
    return {os.fsdecode(name): target for name, target in re.findall(rb"^(\S+) (.+)$", rows, re.MULTILINE)}


def staged(store: Store, root: str, index: Node | None) -> set[bytes] | None:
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
    return (now := _listing(root)) is not None and now == staged(store, root, expected)


def loses_objects(entries: Sequence[Entry]) -> bool:
    """Whether objects go, and not into a new pack."""
    objects = [entry for entry in entries if entry.path.startswith(".git/objects/")]
    goes = any(entry.before and entry.before.kind == "file" and not entry.after for entry in objects)
    return goes and not any(entry.after and entry.path.endswith(".pack") for entry in objects)


def recoverable(
    store: Store, root: str, entries: Sequence[Entry], doomed: Sequence[Entry], *, stashes: bool
) -> dict[bytes, bool]:
    """For each doomed file that git tracks or stores: whether git will hold its present contents after `entries`."""
    if loses_objects(entries) or not os.path.exists(os.path.join(root, ".git")):
        return {}
    # New objects are what a commit or a stash keeps.
    new = (entry for entry in entries if entry.path.startswith(".git/objects/") and not entry.before)
    added = {entry.name.removeprefix(b".git/objects/").replace(b"/", b"") for entry in new}
    found: dict[bytes, bool] = {}

    def look_in(place: bytes, nodes: dict[bytes, Node]) -> None:
        stored = ids_in(root, place, nodes)
        for name, node in nodes.items():
            tracked = stored.get(name)
            held = bool(tracked or added) and any(id == tracked or id in added for id in object_ids(store, node))
            if tracked or held:
                found[name] = held

    nodes = {entry.name: entry.before for entry in doomed if entry.before}
    look_in(b"HEAD:", nodes)
    index = Tree(root).node(INDEX)
    if index and (stashes or all(entry.path != INDEX for entry in entries)):
        # Reading the index takes time in proportion to the tree, and it cannot hold what was written after it.
        look_in(
            b":0:", {name: node for name, node in nodes.items() if node.mtime <= index.mtime and not found.get(name)}
        )
    return found


def ids_in(root: str, place: bytes, names: Iterable[bytes], objects: str | None = None) -> dict[bytes, bytes]:
    """The id of each of these files that is in a place such as `HEAD:`."""
    names = [name for name in names if not re.search(rb"[\r\n]", name)]
    questions = b"".join(place + name + b"\n" for name in names)
    answers = ask(root, "cat-file", "--batch-check=%(objectname)", input=questions, objects=objects) if names else None
    return {name: id for name, id in zip(names, (answers or b"").split(b"\n"), strict=False) if id.isalnum()}


def object_ids(store: Store, node: Node, place: str | None = None) -> Iterator[bytes]:
    """The names that git could have for a node's contents: saved, or else still at `place`."""
    if node.kind == "link":
        yield from blob_ids(node.target)
    elif node.kind == "file" and node.size <= _LARGEST:
        if node.digest:
            yield from blob_ids(store.read(node))
        elif place and os.access(place, os.R_OK):
            yield from blob_ids(Path(place).read_bytes())


def blob_ids(content: bytes) -> Iterator[bytes]:
    """With either hash and either line ending."""
    for form in (content, content.replace(b"\r\n", b"\n")):
        for kind in ("sha1", "sha256"):
            yield hashlib.new(kind, b"blob %d\0%b" % (len(form), form)).hexdigest().encode()


def is_pushed(root: str, commit: str) -> bool:
    return bool(ask(root, "for-each-ref", "--count=1", f"--contains={commit}", "refs/remotes"))
