"""What may be read and written where: the workspace, secret files, files that run by themselves, sayso's own."""

import os
from collections.abc import Iterator
from functools import lru_cache

from sayso.policy.findings import Finding
from sayso.policy.folders import walk
from sayso.policy.names import is_secret, runs_by_itself
from sayso.records import Access, Effect, Record, Risk, Ruling

POLICY_NAME = "sayso.toml"
_LONGEST_PATH, _MOST_LINKS = 4000, 64
PIPE = "/dev/fd/63"  # stands for the path of a process substitution
_STREAMS = frozenset({"/dev/null", "/dev/stdin", PIPE})
_SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")


def secret_files(folder: str | os.PathLike[str]) -> Iterator[str]:
    """The path of every secret file under a folder. Links are not followed."""
    for parent, listing in walk(os.fspath(folder)):
        for name in listing.secrets:
            yield os.path.join(parent, name)


def within(path: str, folder: str) -> bool:
    """Whether one real path is, or lies under, another."""
    return path.startswith(folder) and (len(path) == len(folder) or os.sep in (path[len(folder)], folder[-1]))


def resolve(path: str, start: str) -> str:
    """`os.path.realpath` from a folder that is already real, which spares looking at that folder's parents again."""
    if os.name == "nt":
        return os.path.realpath(os.path.join(start, path))
    if "\0" in path:
        raise ValueError("a path cannot hold NUL")
    here, rest = "" if path.startswith("/") else start.rstrip("/"), path.split("/")[::-1]
    links, exists = 0, True
    while rest:
        name = rest.pop()
        if here == "/proc":  # its links lead elsewhere for each process
            return "/".join([here, name, *rest[::-1]])
        if name == "..":
            here, exists = here.rpartition("/")[0], True
        elif name not in ("", "."):
            parent, here = here, f"{here}/{name}"
            if len(here) > _LONGEST_PATH or links > _MOST_LINKS:
                raise ValueError("a path that is too long to follow")
            exists = exists and os.access(here, os.F_OK, follow_symlinks=False)
            if exists and os.path.islink(here):
                target = os.readlink(here)
                here, links = "" if target.startswith("/") else parent, links + 1
                rest += target.split("/")[::-1]
    return here or "/"


@lru_cache(256)
def real_workspace(workspace: str) -> str:
    return os.path.realpath(workspace)


class Places(Record, frozen=True):
    """The real paths that a policy treats specially."""

    state: tuple[str, ...] = ()
    policy_files: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()

    def seen_from(self, access: Access) -> "View":
        workspace = real_workspace(access.workspace)
        view = View(self, workspace, workspace, access.hides_secrets)
        return View(self, workspace, view.real(access.cwd), access.hides_secrets) if access.cwd else view


class View(Record, frozen=True):
    """Checks paths as one call would meet them. Each check returns what is wrong, or None."""

    places: Places
    workspace: str
    cwd: str
    hides_secrets: bool

    def real(self, path: str) -> str:
        if within(path, self.workspace):
            return resolve(path[len(self.workspace) :].lstrip(os.sep), self.workspace)
        return resolve(path, self.cwd)

    def may_read(self, real: str) -> bool:
        return within(real, self.workspace) or any(within(real, folder) for folder in self.places.readable)

    def is_state(self, real: str) -> bool:
        folded = real.lower()  # some file systems ignore case
        if folded.endswith(_SQLITE_SIDE_FILES):
            folded = folded.rpartition("-")[0]
        for place in self.places.state:
            if folded.startswith(start := place.lower()) and within(folded, start):
                encloses_workspace = place != self.workspace and within(self.workspace, place)
                if not (encloses_workspace and within(real, self.workspace)):
                    return True
        return False

    def state_under(self, real: str) -> str | None:
        return next((place for place in self.places.state if within(place, real) and os.path.exists(place)), None)

    def reading(self, path: str, *, content: bool = True) -> Finding | None:
        """Without `content` only names and sizes are read, which a secret file may show."""
        if path in _STREAMS:
            return None
        real = self.real(path)
        if self.is_state(real) and real not in self.places.policy_files:
            return Finding(Effect.READ, f"reads sayso's own state ({path})", Ruling.DENY, Risk.CRITICAL)
        if content and (is_secret(real) or (not real.endswith(path) and is_secret(path))) and not os.path.isdir(real):
            return Finding(Effect.READ, f"reads the secret file {path}", Ruling.ASK, Risk.HIGH)
        if not self.may_read(real):
            return Finding(Effect.READ, f"reads {self._outside(path, real)}", Ruling.ASK, Risk.MEDIUM)
        return None

    def writing(self, path: str, verb: str = "writes") -> Finding | None:
        if path == "/dev/null":
            return None
        real = self.real(path)
        written = os.path.normpath(os.path.join(self.cwd, path))
        spellings, outside = {real, written}, not within(real, self.workspace)
        if real in self.places.policy_files or any(p.lower().endswith(os.sep + POLICY_NAME) for p in spellings):
            return Finding(Effect.WRITE, f"{verb} the policy file {path}", Ruling.DENY, Risk.CRITICAL)
        if self.is_state(real):
            return Finding(Effect.WRITE, f"{verb} sayso's own state ({path})", Ruling.DENY, Risk.CRITICAL)
        if any(runs_by_itself(self._local(spelling)) for spelling in spellings):
            does = f"{verb} {path}, which can later run code by itself"
        elif any(map(is_secret, spellings)):
            does = f"{verb} the secret file {path}"
        elif outside:
            does = f"{verb} {self._outside(path, real)}"
        else:
            return None
        return Finding(Effect.WRITE, does, Ruling.ASK, Risk.HIGH, outside)

    def _local(self, path: str) -> str:
        """A workspace may itself lie in a folder such as .claude/worktrees, which says nothing of its files."""
        inside = within(path, self.workspace) and not runs_by_itself(os.path.basename(self.workspace))
        return path[len(self.workspace) :] if inside else path

    def _outside(self, path: str, real: str) -> str:
        linked = real != os.path.normpath(os.path.join(self.cwd, path))
        return f"{path}, which leads outside the workspace to {real}" if linked else f"{path}, outside the workspace"
