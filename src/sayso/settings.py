"""Folders, limits and trust."""

import hashlib
import os
from pathlib import Path
from typing import Annotated

import msgspec

from sayso.records import Principal, Record
from sayso.records.errors import SetupError

_Count = Annotated[int, msgspec.Meta(gt=0)]
_Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e9)]


class Limits(Record, frozen=True):
    """Each field is also a setting, in capitals after `SAYSO_`, such as `SAYSO_MAX_PENDING`."""

    max_argument_bytes: _Count = 8 * 2**20
    max_argument_depth: _Count = 64
    max_command_bytes: _Count = 256 * 2**10
    max_result_bytes: _Count = 2**20
    max_pending: _Count = 1000
    max_turns: _Count = 100
    deadline_seconds: _Seconds = 24 * 3600.0
    lease_seconds: _Seconds = 20.0

    @classmethod
    def from_environment(cls) -> "Limits":
        given = {}
        for field in cls.__struct_fields__:
            name = f"SAYSO_{field.upper()}"
            if text := os.environ.get(name, "").strip():
                try:
                    given[field] = msgspec.convert(text, cls.__annotations__[field], strict=False)
                except msgspec.ValidationError:
                    raise SetupError(f"{name} must be a positive number, not {text!r}.") from None
        return cls(**given)


def state_dir() -> Path:
    """Holds the ledger, rehearsals, undo data and indexes. It may not exist yet: see `private_dir`."""
    return _folder("user_state_dir", "SAYSO_STATE_DIR")


def config_dir() -> Path:
    """Holds the user's policy and the record of trusted workspaces."""
    return _folder("user_config_dir", "SAYSO_CONFIG_DIR")


def _folder(kind: str, variable: str) -> Path:
    if given := os.environ.get("SAYSO_HOME", "").strip() or os.environ.get(variable, "").strip():
        return Path(given).expanduser().absolute()
    import platformdirs

    return Path(getattr(platformdirs, kind)("sayso", appauthor=False))


def private_dir(folder: Path) -> Path:
    """Create a folder, and any missing parent, for this user's eyes only."""
    if not folder.is_dir():
        private_dir(folder.parent)
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise SetupError(f"Cannot create the folder {folder}: {error.strerror}.") from None
    return folder


def database() -> str:
    return os.environ.get("SAYSO_DB", "").strip() or str(state_dir() / "ledger.db")


def user_policy() -> Path:
    return config_dir() / "policy.toml"


def workspace(start: str | os.PathLike[str] = ".") -> Path:
    """The enclosing repository's root, else the folder itself."""
    folder = Path(start).resolve()
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), folder)


def local_user() -> Principal:
    """The operating system's user, by the account that runs this process and not by a variable."""
    if os.name == "nt":
        return Principal(os.getlogin())
    import pwd

    try:
        return Principal(pwd.getpwuid(os.getuid()).pw_name)
    except KeyError:  # a container may run under an id that has no account
        return Principal(f"uid{os.getuid()}")


def trust(policy_file: Path, content: bytes) -> None:
    """Let a workspace's policy file loosen the policy, for as long as it holds `content`."""
    mark = trust_mark(policy_file)
    private_dir(mark.parent)
    mark.write_bytes(hashlib.sha256(content).digest())


def is_trusted(policy_file: Path, content: bytes) -> bool:
    mark = trust_mark(policy_file)
    return mark.is_file() and mark.read_bytes() == hashlib.sha256(content).digest()


def trust_mark(policy_file: Path) -> Path:
    place = policy_file.parent.resolve() / policy_file.name
    return config_dir() / "trusted" / hashlib.sha256(os.fsencode(place)).hexdigest()
