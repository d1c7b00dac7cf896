"""References in git's binary tables. git reads them itself, in a scratch repository with none of the real settings."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sayso.workspace.changes import git
from sayso.workspace.changes.store import Store
from sayso.workspace.changes.tree import Entry

FOLDER = ".git/reftable/"
_CONFIG = b"[core]\nrepositoryFormatVersion = 1\n[extensions]\nrefStorage = reftable\nobjectFormat = %b"
_LOG = ("log", "--walk-reflogs", "--no-show-signature", "--encoding=UTF-8", "--format=%gD %H%x09%gs", "--stdin")
_LOGS_AT_ONCE = 500  # git's time grows with the square of this


class Tables:
    """Answers in the shape of the files that git would otherwise keep."""

    def __init__(self, root: str, git_dir: Path, objects: str) -> None:
        self._root, self._where, self._objects = root, f"--git-dir={git_dir}", objects
        self.targets = git.targets(root, self._where, objects=objects)
        if branch := self._ask("symbolic-ref", "HEAD").strip():
            self.targets["HEAD"] = b"ref: " + branch
        elif commit := self._ask("rev-parse", "--verify", "HEAD").strip():
            self.targets["HEAD"] = commit

    def logs(self, names: Collection[str]) -> dict[str, bytes]:
        """With a placeholder for each row's old commit, which git does not print."""
        asked = [name for name in names if name in self.targets]
        rows = defaultdict(list)
        for start in range(0, len(asked), _LOGS_AT_ONCE):
            answer = self._ask(*_LOG, input=os.fsencode("\n".join([*asked[start : start + _LOGS_AT_ONCE], ""])))
            for name, row in reversed(re.findall(rb"^(\S+)@\{\d+\} (.*)$", answer, re.MULTILINE)):
                rows[os.fsdecode(name)].append(b"- %b\n" % row)
        return {name: b"".join(log) for name, log in rows.items()}

    def with_origin(self, name: str, log: bytes) -> bytes:
        """A log with the commit that its first row came from."""
        rows = log.count(b"\n")
        return self._ask("rev-parse", "--verify", f"{name}@{{{rows}}}").strip() + log

    def _ask(self, *arguments: str, input: bytes = b"") -> bytes:
        return git.ask(self._root, self._where, *arguments, input=input, objects=self._objects) or b""


@contextmanager
def before_and_after(store: Store, root: str, entries: Mapping[str, Entry]) -> Iterator[tuple[Tables, Tables]]:
    """The tables as they are, and as `entries` would leave them. Those that git cannot read hold nothing."""
    config = _CONFIG % (git.ask(root, "rev-parse", "--show-object-format") or b"sha1")
    present = [FOLDER + file.name for file in Path(root, FOLDER).glob("*")]

    def lay_out(place: Path, changes: Mapping[str, Entry]) -> Path:
        for folder in (FOLDER, ".git/refs"):
            (place / folder).mkdir(parents=True)
        (place / ".git/config").write_bytes(config)
        (place / ".git/HEAD").write_text("ref: refs/heads/.invalid\n")
        (place / ".git/objects").symlink_to(f"{root}/.git/objects")
        for path in present:
            if path not in changes:
                (place / path).symlink_to(f"{root}/{path}")
        for path, entry in changes.items():
            if os.path.dirname(path) + "/" == FOLDER and (contents := store.contents(entry.after)):
                (place / path).write_bytes(contents)
        return place / ".git"

    with tempfile.TemporaryDirectory(dir=store.folder) as scratch, git.new_objects(store, entries) as objects:
        before, after = lay_out(Path(scratch, "before"), {}), lay_out(Path(scratch, "after"), entries)
        yield Tables(root, before, objects), Tables(root, after, objects)
