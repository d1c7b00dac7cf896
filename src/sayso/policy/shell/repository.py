"""What a repository's own files make git do: the programs that they name, and the secret files that they track.

This reads git's files and does not run git, which would obey them.
"""

import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from sayso.policy.names import is_secret
from sayso.policy.paths import View
from sayso.policy.stamps import stamp

_T = TypeVar("_T")
_SECTION = re.compile(r'\s*\[([\w.-]+)(?:[ \t]+"((?:[^"\\]|\\.)*)")?\]')
_SETTING = re.compile(r"\s*([A-Za-z][\w-]*)\s*(?:=(.*)|[#;].*)?|\s*(?:[#;].*)?", re.DOTALL)
# Settings that make a reading command run a program, or read or write some other file.
_DANGEROUS = r"""(?x) core\.(fsmonitor|pager|sshcommand|gitproxy|askpass|alternaterefscommand) | pager\.
    | include(if)?\. | diff\.(external|orderfile|.*\.(command|textconv)) | filter\. | merge\..*\.driver | hook\.
    | gpg\..*(program|command) | log\.showsignature | (format\.pretty|pretty\.).*%\(?(G|signature) | mailmap\.file
    | blame\.ignorerevsfile=(?!\.git-blame-ignore-revs$) | remote\..*\.(uploadpack|vcs) | protocol\..*allow"""
_HARMLESS = r"""(?x) (core\.pager|pager\.\w+)=(false|cat|) | core\.fsmonitor=(true|false) | log\.showsignature=false
    | filter\.lfs\.required=true | filter\.lfs\.\w+=git-lfs\ (clean|smudge|filter-process)(\ --skip)?(\ --\ %f)?"""
_MOST_NESTED = 8
_parsed: dict[str, tuple[object, Any]] = {}


class Tracked:
    def __init__(self, files: list[str], submodules: list[str]) -> None:
        self.files = files
        self.submodules = submodules

    @cached_property
    def secrets(self) -> list[str]:
        return list(filter(is_secret, self.files))


class Repository(Struct, frozen=True):
    top: str
    git_dir: str
    common_dir: str

    @property
    def settings(self) -> list[str]:
        """Each as `section.name=value`."""
        own = _load(f"{self.git_dir}/config.worktree", _settings) or []
        return (_load(f"{self.common_dir}/config", _settings) or []) + own

    def setting(self, name: str) -> str | None:
        return _last(self.settings, name)

    @property
    def tracked(self) -> Tracked:
        """Raises ValueError if the index is of a kind that is not known."""
        return _load(f"{self.git_dir}/index", _index) or Tracked([], [])

    def danger(self, view: View, depth: int = 0) -> str | None:
        """Why git's reading commands are not safe here, to complete "It runs git in a repository ..."."""
        if self.top == self.git_dir:
            return "that has no working folder, and whose settings could be anyone's"
        try:
            settings, submodules = self.settings, self.tracked.submodules
        except (ValueError, OSError):
            return "whose settings or index cannot be read"
        for setting in settings:
            if re.match(_DANGEROUS, setting) and not re.fullmatch(_HARMLESS, setting):
                return f"whose own settings can make it run or read something else ({setting.partition('=')[0]})"
        if any(setting.startswith("credential.") for setting in settings) and self.is_partial():
            return "that fetches files as it needs them, with a credential helper of its own"
        tree = self.setting("core.worktree")
        if tree is not None and os.path.realpath(os.path.join(self.git_dir, tree)) != self.top:
            return "whose own settings move its working folder (core.worktree)"
        if not view.may_read(self.common_dir) and tree is None and not self._is_linked():
            return "whose history lies outside the workspace"
        hooks = os.path.join(self.top, os.path.expanduser(self.setting("core.hookspath") or f"{self.common_dir}/hooks"))
        if os.access(f"{hooks}/post-index-change", os.F_OK):
            return "whose post-index-change hook would run"
        for path in submodules:
            inner = _at(os.path.join(self.top, path))
            if inner and (why := inner.danger(view, depth + 1) if depth < _MOST_NESTED else "nested too deeply"):
                return f"with a submodule, {path}, {why}"
        return None

    def is_partial(self) -> bool:
        """Whether git fetches missing files when it needs them."""
        return any(re.match(r"remote\..*\.promisor=|extensions\.partialclone=", setting) for setting in self.settings)

    def in_force(self, name: str) -> str:
        """A setting's value in lower case, with the user's own files counted too."""
        config = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        files = [os.path.expanduser(path) for path in (f"{config}/git/config", "~/.gitconfig")]
        try:
            settings = [setting for file in files for setting in _load(file, _settings) or []] + self.settings
        except (ValueError, OSError):
            return ""
        return (_last(settings, name) or "").strip('"').lower()

    def signs_commits(self) -> bool:
        return self.in_force("commit.gpgsign") in ("true", "yes", "on", "1")

    def _is_linked(self) -> bool:
        """Whether this is a worktree that the repository itself knows of."""
        return os.path.realpath(_pointer(self.git_dir, "gitdir") or "/") == f"{self.top}/.git"


def enclosing(folder: str) -> Repository | None:
    while not (found := _at(folder)):
        folder, name = os.path.split(folder)
        if not name:
            return None
    return found


def _at(folder: str) -> Repository | None:
    dot_git = f"{folder}/.git"
    if os.access(dot_git, os.F_OK):
        git_dir = dot_git if os.path.isdir(dot_git) else _pointer(folder, ".git") or dot_git
        git_dir = os.path.realpath(git_dir) if git_dir != dot_git or os.path.islink(dot_git) else git_dir
        common = _pointer(git_dir, "commondir")
        common = os.path.realpath(common) if common else git_dir
        whole = all(os.access(path, os.F_OK) for path in (f"{git_dir}/HEAD", f"{common}/objects", f"{common}/refs"))
        if whole and re.match(r"ref: refs/|[0-9a-f]{40}", _load(f"{git_dir}/HEAD", os.fsdecode) or ""):
            return Repository(folder, git_dir, common)
    # git passes over a .git that is not whole, and takes any folder with a HEAD for a repository.
    if os.access(f"{folder}/HEAD", os.F_OK) and any(os.access(f"{folder}/{n}", os.F_OK) for n in ("refs", "commondir")):
        return Repository(folder, folder, folder)
    return Repository(dot_git, dot_git, dot_git) if os.access(f"{dot_git}/HEAD", os.F_OK) else None


def _last(settings: list[str], name: str) -> str | None:
    return next((s.partition("=")[2] for s in reversed(settings) if s.startswith(f"{name}=")), None)


def _pointer(folder: str, name: str) -> str | None:
    text = _load(f"{folder}/{name}", os.fsdecode)
    return text and os.path.join(folder, text.removeprefix("gitdir: ").rstrip("\r\n"))


def _load(path: str, parse: Callable[[bytes], _T]) -> _T | None:
    if not os.access(path, os.F_OK):
        return None
    now = stamp(path)
    if path not in _parsed or _parsed[path][0] != now:
        if not os.path.isfile(path):
            raise ValueError(f"{path} is not a regular file")
        _parsed[path] = now, parse(Path(path).read_bytes())
    parsed: _T = _parsed[path][1]
    return parsed


def _settings(content: bytes) -> list[str]:
    settings, section = [], ""
    for line in content.decode("utf-8-sig", "replace").split("\n"):
        while header := _SECTION.match(line):
            section = header[1].lower() + (f".{header[2]}" if header[2] is not None else "")
            line = line[header.end() :]
        if line.rstrip().endswith("\\") or not (found := _SETTING.fullmatch(line)):
            raise ValueError("a line that is not understood")
        if found[1]:
            value = "true" if found[2] is None else found[2].strip()
            if found[1].lower() in ("worktree", "hookspath") and re.search(r'["#;\\]', value):
                raise ValueError("a path that is not understood")
            settings.append(f"{section.replace('=', '_')}.{found[1].lower()}={value}")
    return settings


def _index(content: bytes) -> Tracked:
    """Versions 2 to 4, with SHA-1 names, as gitformat-index(5) describes them."""
    version, count = int.from_bytes(content[4:8]), int.from_bytes(content[8:12])
    if not content.startswith(b"DIRC") or version not in (2, 3, 4):
        raise ValueError("not an index")
    files: list[str] = []
    submodules: list[str] = []
    name, at = b"", 12
    for _ in range(count):
        flags = int.from_bytes(content[at + 60 : at + 62])
        start = at + (64 if flags & 0x4000 else 62)
        is_submodule = content[at + 26 : at + 27] == b"\xe0"
        if version == 4:  # a count of bytes to drop from the name before, then the rest
            drop = -1
            for byte in content[start : start + 4]:
                drop, start = ((drop + 1) << 7) | (byte & 0x7F), start + 1
                if byte < 0x80:
                    break
            end = content.index(0, start)
            name, at = name[: len(name) - drop] + content[start:end], end + 1
        else:
            end = content.index(0, start)
            name, at = content[start:end], at + (end - at + 8) // 8 * 8
        if min(len(name), 0xFFF) != flags & 0xFFF or not name:
            raise ValueError("an index of another kind")
        (submodules if is_submodule else files).append(name.decode(errors="surrogateescape"))
    if content.startswith(b"link", at):
        raise ValueError("a split index")
    return Tracked(files, submodules)
