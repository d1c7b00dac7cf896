"""How a change set moves git's branches, tags and stashes, whether git keeps them in files or in a reftable."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from sayso.workspace.changes import reftable
from sayso.workspace.changes.store import Store
from sayso.workspace.changes.tree import Entry, Tree, fate_of, is_file

STASH = "refs/stash"
_PACKED = ".git/packed-refs"
_LOOSE = re.compile(r"\.git/(HEAD$|refs/(?!heads$))")  # beside a reftable, refs/heads is a file that wards off old gits

Move = tuple[bytes, bytes]  # before and after; empty for none


class References:
    """By names such as `refs/heads/main`, for entries whose contents are saved and that are not applied yet.

    `moves` has the targets of those that change, and `logs` the reflogs that change with them or with the stash.
    """

    def __init__(self, store: Store, root: str, entries: Iterable[Entry]) -> None:
        changed = {entry.path: entry for entry in entries if entry.path.startswith(".git/")}
        self.moves = _in_files(store, root, changed)
        self.logs: dict[str, Move] = {
            name: (store.contents(log.before) or b"", store.contents(log.after) or b"")
            for name in (*self.moves, STASH)
            if (log := changed.get(f".git/logs/{name}"))
        }
        if any(path.startswith(reftable.FOLDER) for path in changed):
            with reftable.before_and_after(store, root, changed) as sides:
                self._add_tables(*sides)

    def _add_tables(self, before: reftable.Tables, after: reftable.Tables) -> None:
        was, now = before.targets, after.targets
        for name in {name for name, _ in was.items() ^ now.items()}:
            old, new = self.moves.get(name, (b"", b""))  # a migration leaves one format for the other
            self.moves[name] = was.get(name, old), now.get(name, new)
        self.moves = {name: (old, new) for name, (old, new) in self.moves.items() if old != new}
        staying = [name for name in self.moves if name in now and name.startswith(("refs/heads/", "refs/remotes/"))]
        old_logs, new_logs = (side.logs(staying) | _stashes(side) for side in (before, after))
        for name in {name for name, _ in old_logs.items() ^ new_logs.items()}:
            old, new = self.logs.get(name, (b"", b""))
            old, new = old_logs.get(name, old), new_logs.get(name, new)
            if name in was and name.startswith("refs/heads/") and not old:  # its earlier rows have expired
                new = after.with_origin(name, new)
            self.logs[name] = old, new


def _stashes(tables: reftable.Tables) -> dict[str, bytes]:
    """Asked apart, since one broken branch fails a whole question. If this fails, the top stash stands for all."""
    top = tables.targets.get(STASH)
    return tables.logs([STASH]) or ({STASH: b"- %b\tstashes that git cannot list\n" % top} if top else {})


def _in_files(store: Store, root: str, changed: dict[str, Entry]) -> dict[str, Move]:
    """Each is a file of its own, or else a line of packed-refs."""
    tree = Tree(root)
    loose = {path: e for path, e in changed.items() if _LOOSE.match(path) and is_file(e)}
    if packed := changed.get(_PACKED):
        was, now = (_unpacked(store.contents(node)) for node in (packed.before, packed.after))
    else:
        needed = any(fate_of(entry) != "changed" for entry in loose.values()) and tree.node(_PACKED)
        was = now = _unpacked(Path(tree.place(_PACKED)).read_bytes() if needed else None)
    moves = {}
    for path in loose.keys() | {path for path, _ in was.items() ^ now.items() if not tree.node(path)}:
        entry = loose.get(path) or Entry(b"", None, None)
        old = (store.contents(entry.before) or was.get(path, b"")).strip()
        new = (store.contents(entry.after) or now.get(path, b"")).strip()
        if old != new:
            moves[path.removeprefix(".git/")] = old, new
    return moves


def _unpacked(packed: bytes | None) -> dict[str, bytes]:
    """packed-refs, as the files that it stands for."""
    rows = re.findall(rb"^([0-9a-f]+) (refs/.+)$", packed or b"", re.MULTILINE)
    return {f".git/{os.fsdecode(name)}": id for id, name in rows}
