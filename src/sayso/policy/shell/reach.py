"""What a program that walks folders could come upon without ever naming it."""

import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from sayso.policy.findings import Finding
from sayso.policy.folders import Listing, listing, walk
from sayso.policy.paths import PIPE, View, within
from sayso.records import Effect, Risk, Ruling

_IGNORE_FILES = (".gitignore", ".ignore", ".rgignore", ".git/info/exclude")


class Reach(Struct, frozen=True):
    """Errs on the wide side: every file that the program could take is in it."""

    roots: tuple[str, ...]
    content: bool = True  # files are read, not just listed
    links: bool = True  # a link among the files is opened
    follows: bool = False  # a link to a folder is walked too
    deep: bool = True
    only_files: bool = False  # no folder is among the names
    takes: Callable[[str], bool] | None = None  # by a file's name
    skips: Callable[[str, str], bool] | None = None  # by a file's or folder's parent and name
    prefixed: bool = False  # each name is printed after its root, and so cannot look like an option
    spoiled: re.Pattern[str] | None = None  # names that would turn into other words on their way


def first_problem(reach: Reach, view: View, spend: Callable[[float], None]) -> Finding | None:
    waiting = []
    for root in reach.roots:
        if problem := view.reading(root, content=reach.content):
            return problem
        if reach.spoiled and reach.spoiled.search(root):
            return _spoiled(root)
        if root == "/dev/stdin":
            return Finding(Effect.READ, "searches its input, which could be any folder", Ruling.ASK, Risk.MEDIUM)
        waiting += [view.real(root)] if root != PIPE else []
    seen = set()
    while waiting:
        top = waiting.pop()
        if top in seen or not os.path.isdir(top):
            continue
        seen.add(top)
        secrets = reach.content and not (view.hides_secrets and within(top, view.workspace))
        if secrets and (state := view.state_under(top)) and _could_take(reach, state):
            return Finding(Effect.READ, f"can read sayso's own state, in {state}", Ruling.ASK, Risk.HIGH)
        if not (secrets or reach.links or reach.follows or reach.spoiled):
            continue
        for folder, found in walk(top, reach.skips) if reach.deep else [(top, listing(top))]:
            spend(1 / 8)
            if (found.secrets or found.links or found.awkward) and (
                problem := _problem_in(folder, found, reach, view, secrets, waiting)
            ):
                return problem
    return None


def _problem_in(
    folder: str, found: Listing, reach: Reach, view: View, secrets: bool, more: list[str]
) -> Finding | None:
    def met(names: tuple[str, ...]) -> list[str]:
        return [os.path.join(folder, name) for name in names if not (reach.skips and reach.skips(folder, name))]

    for path in met(found.secrets) if secrets else ():
        if _could_take(reach, path):
            does = f"can read the secret file {os.path.relpath(path, view.cwd)}, which lies in its reach"
            return Finding(Effect.READ, does, Ruling.ASK, Risk.HIGH)
    for path in met(found.links) if reach.links or reach.follows else ():
        walked = reach.follows and os.path.isdir(path)
        if walked or _could_take(reach, path, unless_folder=False):
            if problem := view.reading(os.path.relpath(path, view.cwd), content=reach.content):
                return problem
            more += [os.path.realpath(path)] if walked else []
    for path in met(found.awkward) if reach.spoiled else ():
        if reach.spoiled and reach.spoiled.search(os.path.basename(path)) and _could_take(reach, path):
            return _spoiled(os.path.relpath(path, view.cwd))
    return None


def _could_take(reach: Reach, path: str, *, unless_folder: bool = True) -> bool:
    return reach.takes is None or reach.takes(os.path.basename(path)) or (unless_folder and os.path.isdir(path))


def _spoiled(path: str) -> Finding:
    return Finding(Effect.EXECUTE, f"passes on file names, and {path!r} would not arrive as one plain name")


def may_match(name: str, glob: str) -> bool:
    """False only if no dialect of globs would match. Only the glob's last part is looked at."""
    if re.search(r"[\[\\{\s#]|^/*$", glob) or not name.isascii():
        ending = re.fullmatch(r"\*\.\{([\w,]+)\}", glob)
        return not ending or name.rpartition(".")[2].lower() in ending[1].lower().split(",")
    return fnmatchcase(name.lower(), glob.rstrip("/").rpartition("/")[2].lower())


def must_match(name: str, glob: str) -> bool:
    """True only if every dialect would match, wherever the file lies."""
    return not re.search(r"[\[\\{/?]", glob) and fnmatchcase(name, glob)


class Ignored:
    """Whether ripgrep is sure to pass over a name, as hidden or by a plain line of a .gitignore."""

    def __init__(self, *, hidden: bool, listed: bool, globs: list[str]) -> None:
        self._hidden, self._listed = hidden, listed
        self._known = {"": _Lines(False, frozenset(), frozenset(), tuple(globs))}

    def __call__(self, folder: str, name: str) -> bool:
        lines = self._lines(folder)
        skipped = self._hidden and name.startswith(".")
        if self._listed and not skipped:
            skipped = name in lines.anywhere or name in lines.here
            if f"{name}/" in lines.anywhere or f"{name}/" in lines.here:
                skipped = skipped or name in listing(folder).folders
        return skipped and not any(may_match(name, glob) for glob in lines.taken_back)

    def _lines(self, folder: str) -> "_Lines":
        if folder not in self._known:
            parent = os.path.dirname(folder)
            above = self._lines(parent if parent != folder else "")
            files = {name: _read_lines(os.path.join(folder, name)) for name in _IGNORE_FILES}
            is_root = os.path.exists(os.path.join(folder, ".git"))
            own = files[".gitignore"] if is_root or above.in_repository else []
            plain = [line for line in own if re.fullmatch(r"/?[\w.-]+/?", line)]
            self._known[folder] = _Lines(
                is_root or above.in_repository,
                frozenset(plain).union(() if is_root else above.anywhere),
                frozenset(line[1:] for line in plain if line[0] == "/"),
                (*above.taken_back, *(line[1:].rstrip() for f in files.values() for line in f if line[:1] == "!")),
            )
        return self._known[folder]


class _Lines(Struct, frozen=True):
    in_repository: bool
    anywhere: frozenset[str]
    here: frozenset[str]
    taken_back: tuple[str, ...]  # a glob that starts with ! overrides both hiding and ignoring


def _read_lines(path: str) -> list[str]:
    try:
        return (
            Path(path).read_text("utf-8-sig").split("\n") if os.access(path, os.F_OK) and os.path.isfile(path) else []
        )
    except (OSError, UnicodeError):
        return ["!*"]
