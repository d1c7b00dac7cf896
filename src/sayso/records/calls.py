"""A call as the policy meets it: who wants which tool, with what, touching what."""

from collections.abc import Set
from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr

from sayso.records.effects import Effect
from sayso.records.errors import InvalidInput


class Record(Struct, frozen=True, omit_defaults=True):
    """Plain, immutable data that msgspec stores and loads by its annotations."""


class Principal(Record, frozen=True):
    """A person whom the application has authenticated. Two principals are one person if their names are equal."""

    name: str
    roles: Set[str] = frozenset()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip() or not self.name.isprintable():
            raise InvalidInput(f"A principal's name must be printable text, not {self.name!r}.")
        if isinstance(self.roles, str):
            raise InvalidInput(f"Roles are a set of names: write roles={{{self.roles!r}}}.")
        force_setattr(self, "roles", frozenset(self.roles))


class Origin(Record, frozen=True):
    """Where a call comes from."""

    agents: tuple[str, ...] = ()  # the chain that led to it, outermost first
    run: str | None = None  # the outermost run, which a decision wakes
    conversation: str | None = None  # the chat, to which "approve all" is tied


class Access(Record, frozen=True):
    """What a call touches on this machine, as its tool declares it. Relative paths start at `cwd`."""

    workspace: str
    cwd: str | None = None  # absolute; the workspace if None
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    command: str | None = None
    contained: bool = False  # the command runs in a sandbox, from which only its changes to the workspace come out
    hides_secrets: bool = False  # a command proved to read will run where secret files cannot be seen


class Call(Record, frozen=True):
    tool: str
    effect: Effect
    arguments: dict[str, Any]  # after defaults and coercion, as the Python values that the tool will get
    owner: Principal
    context: dict[str, Any] = {}
    access: Access | None = None
