"""What every command shares: options, exit codes, output, and the way to a gate."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from enum import IntEnum
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from sayso import settings
from sayso.cli import usage
from sayso.records import Principal, errors
from sayso.records.text import visible

if TYPE_CHECKING:
    from sayso.gate import Gate

Json = Annotated[bool, usage.Option("--json", help="Print one JSON document and nothing else.")]
Db = Annotated[
    str | None, usage.Option("--db", metavar="FILE|URL", help="The ledger. Default: SAYSO_DB, else your own.")
]
PolicyFile = Annotated[
    Path | None,
    usage.Option("--policy", metavar="FILE", help="Use this policy alone, in place of yours and the workspace's."),
]
App = Annotated[
    str | None, usage.Option("--app", metavar="MODULE:NAME", help="Your application's Gate or Agent, with its tools.")
]
As = Annotated[str | None, usage.Option("--as", metavar="NAME", help="Act as this person. Default: your login.")]
Id = Annotated[str, usage.Argument(metavar="ID", help="The request's id, or its first characters.")]
Model = Annotated[str | None, usage.Option("--model", metavar="PROVIDER:NAME", help="The model. Default: SAYSO_MODEL.")]
Roles = Annotated[list[str] | None, usage.Option("--role", metavar="ROLE", help="A role of that person. Repeatable.")]

# The agents whose runs `sayso resume` continues without --app.
CODER, DEMO, EXEC = OWN_AGENTS = ("sayso", "sayso-demo", "sayso-exec")


@dataclass(frozen=True)
class Shared:
    """The options of a command that acts on the ledger as somebody."""

    json: Json = False
    db: Db = None
    app: App = None
    as_: As = None
    roles: Roles = None

    @property
    def by(self) -> Principal:
        return principal(self.as_, self.roles)

    @property
    def again(self) -> str:
        return again(self.db, self.app, self.by)

    def ledger(self) -> "Gate":
        return open_ledger(self.db, self.app)


class ExitCode(IntEnum):
    DONE = 0
    ERROR = 1
    USAGE = 2
    WAITING = 3
    REFUSED = 4


_WAITING = (errors.ApprovalPending, errors.OutcomeUnknown, errors.StillRehearsing)
_REFUSED = (errors.Closed, errors.AlreadyDecided, errors.NotEligible, errors.Halted, errors.Stopped)


def invoke(name: str, command: usage.Command | usage.Group, words: list[str]) -> int:
    """Run a command, which ends with another code than 0 by raising `usage.Exit` or a `SaysoError`."""
    try:
        return usage.run(f"sayso {name}", command, words)
    except errors.SaysoError as error:
        warn(str(error))
        if isinstance(error, _WAITING):
            return ExitCode.WAITING
        return ExitCode.REFUSED if isinstance(error, _REFUSED) else ExitCode.ERROR


def say(text: str) -> None:
    """Print text that may quote a model, a tool or a user."""
    print(visible(text))


def warn(text: str) -> None:
    print(f"sayso: {visible(text)}", file=sys.stderr)


def print_json(document: Any) -> None:
    """Print one line of JSON, in ASCII so that no terminal finds anything in it to obey."""
    import json

    print(json.dumps(msgspec.to_builtins(document)))


def principal(name: str | None = None, roles: list[str] | None = None) -> Principal:
    """The person behind `--as` and `--role`: a claim, which the audit records beside the system's user."""
    return Principal(settings.local_user().name if name is None else name, frozenset(roles or ()))


def load_app(spec: str) -> Any:
    """Import `module:name`, looking in the current folder first."""
    module, _, name = spec.partition(":")
    if not module or not name:
        raise errors.SetupError(f"--app takes MODULE:NAME, such as shop.agent:gate, not {spec!r}.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        with redirect_stdout(sys.stderr):  # standard output may be promised to JSON
            return getattr(import_module(module), name)
    except errors.SaysoError:
        raise
    except Exception as error:  # the application's own code runs here, and may raise anything
        raise errors.SetupError(f"Cannot load {spec}: {type(error).__name__}: {error}") from None


def open_gate(
    db: str | None = None, policy: Path | None = None, app: str | None = None, *, workspace: Path | None = None
) -> "Gate":
    """The application's own gate, or else one under `policy` or the policy of `workspace` (default: this one)."""
    from sayso.gate import Gate

    if app is None:
        return Gate(db, policy, workspace=workspace)
    if db or policy:
        raise usage.BadParameter("--app brings its own ledger and policy, so leave out --db and --policy.")
    found = load_app(app)
    gate = getattr(found, "gate", found)
    if not isinstance(gate, Gate):
        raise errors.SetupError(f"{app} is a {type(found).__name__}, not a Gate or an Agent.")
    return gate


def open_ledger(db: str | None = None, app: str | None = None) -> "Gate":
    """A gate for showing and deciding, which no policy file in the current folder can get in the way of."""
    from sayso.gate import Gate
    from sayso.policy import Policy

    return Gate(db, Policy()) if app is None else open_gate(db, app=app)


def again(db: str | None, app: str | None, by: Principal) -> str:
    """The options that a command which we print must repeat, to reach the same ledger as the same person."""
    import shlex

    if db and "://" not in db:
        db = str(Path(db).expanduser().absolute())
    elif db and ("@" in db or "password" in db):
        db = "URL"  # it may hold a password
    name = None if by.name == settings.local_user().name else by.name
    given = [("--db", db), ("--app", app), ("--as", name), *(("--role", role) for role in sorted(by.roles))]
    return "".join(f" {option} {shlex.quote(value)}" for option, value in given if value)


def command_line(words: list[str]) -> str:
    """One word is a line of shell, and several are quoted as they stand."""
    import shlex

    return words[0] if len(words) == 1 else shlex.join(words)


def seconds(text: str) -> float:
    """A length of time, written as in a policy file."""
    from sayso.policy import rules

    try:
        return rules.seconds(text)
    except ValueError:
        raise usage.BadParameter(f"{text!r} is not a length of time such as 90s, 15m, 2h or 30d.") from None
