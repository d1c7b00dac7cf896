"""A policy's files, kept up to date."""

import hashlib
import os
import threading
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from sayso import settings
from sayso.policy import files
from sayso.policy.judge import Grants, Judge
from sayso.policy.paths import POLICY_NAME, Places
from sayso.policy.rules import Rule
from sayso.policy.stamps import stamp
from sayso.records import Call, Effect, Grant, Record, Verdict
from sayso.records.errors import PolicyError

_NO_GRANTS = Grants()


class _Loaded(Record, frozen=True):
    contents: list[bytes | None]
    trusted: bool  # the workspace's file
    judge: Judge
    counted: list[files.PolicyFile]  # those that may loosen
    untrusted: Path | None


class Policy:
    """Judges calls by what its files say at that moment. `Policy()` has no files, so effects alone decide.

    A file that is wrong, or has become so, raises PolicyError.
    """

    def __init__(
        self,
        file: str | os.PathLike[str] | None = None,
        workspace: str | os.PathLike[str] | None = None,
        *,
        approvers: Iterable[str] = (),
        protected: Iterable[str] = (),
    ) -> None:
        """`approvers` decide where no rule names any. `protected` is more of sayso's state, such as a ledger's file."""
        self._approvers = tuple(sorted({approvers} if isinstance(approvers, str) else set(approvers)))
        self._given = file and os.path.abspath(file)
        self._workspace = os.path.realpath(workspace) if workspace else None
        self._user = settings.user_policy()
        self._local = Path(self._workspace, POLICY_NAME) if self._workspace else None
        self._paths = [str(path) for path in (self._given, self._local and self._user, self._local) if path]
        self._marks = [str(settings.trust_mark(self._local))] if self._local else []
        state = map(str, (settings.state_dir(), settings.config_dir(), settings.database(), *protected))
        self._state = tuple(dict.fromkeys(os.path.realpath(place) for place in state if "://" not in place))
        self._lock = threading.Lock()
        self._refresh(None)

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], *, approvers: Iterable[str] = (), protected: Iterable[str] = ()
    ) -> "Policy":
        """One file, trusted as given."""
        return cls(path, approvers=approvers, protected=protected)

    @classmethod
    def for_workspace(
        cls, workspace: str | os.PathLike[str], *, approvers: Iterable[str] = (), protected: Iterable[str] = ()
    ) -> "Policy":
        """The user's policy, and the workspace's sayso.toml, which loosens only while it is trusted."""
        return cls(None, workspace, approvers=approvers, protected=protected)

    def judge(self, call: Call, grants: Grants = _NO_GRANTS) -> Verdict:
        return self._current().judge.verdict(call, grants)

    def effect_of(self, tool: str) -> Effect | None:
        """What `[effects]` says of a tool: its entry by exact name, else the gravest glob that matches."""
        entries = [entry for file in self._current().counted for entry in file.effects.items()]
        effects = [effect for name, effect in entries if name == tool]
        effects = effects or [effect for pattern, effect in entries if fnmatchcase(tool, pattern)]
        return max(effects, key=lambda effect: effect.rank, default=None)

    def trusts(self, server: str) -> bool:
        """Whether an MCP server's own account of its tools counts."""
        return any(server in file.trusted_servers for file in self._current().counted)

    @property
    def version(self) -> str:
        return self._current().judge.version

    @property
    def rules(self) -> tuple[Rule, ...]:
        """Those in force."""
        return self._current().judge.rules

    @property
    def files(self) -> tuple[Path, ...]:
        """Those that exist."""
        found = zip(self._paths, self._current().contents, strict=True)
        return tuple(Path(path) for path, content in found if content is not None)

    @property
    def untrusted(self) -> Path | None:
        """The workspace's file, if some of it is ignored for want of trust."""
        return self._current().untrusted

    @property
    def remembers(self) -> bool:
        """Whether the user's policy is part of this one, so that `remember` can work."""
        return self._workspace is not None

    def remember(self, grant: Grant) -> str:
        """Add a rule for the grant to the user's policy, and return its TOML."""
        if not self.remembers or grant.workspace is None:
            raise PolicyError("Nothing was saved: a rule can be remembered only for a workspace.")
        rule = files.rule_for(grant)
        before = _read(str(self._user)) or b""
        addition = (f"\n{rule}" if before else rule).encode(errors="surrogateescape")
        if b"\r\n" in before:
            addition = addition.replace(b"\n", b"\r\n")
        *earlier, added = files.parse(str(self._user), before + addition).rules
        if added not in earlier:
            settings.private_dir(self._user.parent)
            try:
                with open(self._user, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                    file.write(addition)
            except OSError as error:
                raise PolicyError(f"Cannot save the rule to {self._user}: {error.strerror}.") from None
        return rule

    def _current(self) -> _Loaded:
        """On every call's path, so it makes one system call for each file, and none that raises."""
        for path, last in self._stamps:
            if os.access(path, os.F_OK) if last is None else stamp(path) != last:
                with self._lock:
                    self._refresh(self._loaded)
                break
        return self._loaded

    def _refresh(self, last: _Loaded | None) -> None:
        stamps = [(path, stamp(path)) for path in self._paths + self._marks]
        self._loaded: _Loaded = self._load(last)
        # Trust matters only while the workspace has a file.
        self._stamps = stamps if self._marks and self._loaded.contents[-1] else stamps[: len(self._paths)]

    def _load(self, last: _Loaded | None) -> _Loaded:
        contents = [_read(path) for path in self._paths]
        if self._given and contents[0] is None:
            raise PolicyError(f"The policy file {self._given} does not exist.")
        trusted = self._local is None or not contents[-1] or settings.is_trusted(self._local, contents[-1])
        if last and (last.contents, last.trusted) == (contents, trusted):
            return last
        counted = [files.parse(path, content or b"") for path, content in zip(self._paths, contents, strict=True)]
        untrusted = None if trusted else counted.pop()
        policy_files = tuple(map(os.path.realpath, {*self._paths, str(self._user)}))
        judge = Judge(
            [rule for file in counted for rule in file.rules],
            untrusted.rules if untrusted else (),
            Places(self._state, policy_files, tuple(folder for file in counted for folder in file.readable)),
            self._approvers,
            self._workspace,
            hashlib.sha256(repr((contents, trusted, self._approvers)).encode()).hexdigest()[:12],
            settings.Limits.from_environment().deadline_seconds,
        )
        return _Loaded(contents, trusted, judge, counted, self._local if untrusted and untrusted.loosens else None)


def _read(path: str) -> bytes | None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise PolicyError(f"The policy file {path} is not a regular file.")
    try:
        return Path(path).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise PolicyError(f"Cannot read the policy file {path}: {error.strerror}.") from None
