"""Every refusal. A message says what happened, whether anything ran, and what to do."""

from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator

    from sayso.records.requests import Request


class SaysoError(Exception):
    """The base of every refusal."""


class SetupError(SaysoError):
    """A setting, a tool's definition or the installation is wrong."""


class MissingExtra(SetupError, ImportError):
    """sayso was installed without the libraries of an optional part."""


@contextmanager
def needs_extra(name: str, user: str) -> "Iterator[None]":
    """Around the imports of an optional part: a missing library becomes an error that names the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{user} needs sayso's `{name}` extra ({error.name} is missing). In sayso's folder, run "
            f"`pip install '.[{name}]'`, or the same with `pipx install --force` or `uv tool install`."
        ) from None


class PolicyError(SetupError):
    """A policy file cannot be used."""


class LedgerError(SaysoError):
    """The database cannot be read or written."""


class ModelError(SaysoError):
    """The provider refused or its stream broke. The run can be resumed."""


class InvalidInput(SaysoError):
    """Arguments, a name or a key that cannot be accepted, or a call that its tool cannot preview."""


class UnknownTool(InvalidInput):
    """This process does not have the tool's code."""


class LimitExceeded(InvalidInput):
    """Input past one of the stated limits."""


class Conflict(SaysoError):
    """A key that was used for another call, or a run that was started by another version of its agent."""


class Unavailable(SaysoError):
    """No such request or run, or none that this person may see."""


class NotEligible(SaysoError):
    """This person may see the request but not do this with it."""


class Halted(SaysoError):
    """The stop switch is on."""


class InProgress(SaysoError):
    """Another executor holds the request, or another worker holds the run."""


class Stopped(SaysoError):
    """Raised by a guard to stop what it guards."""


class ToolFailed(SaysoError):
    """Raised by a tool to say that nothing happened."""


class CallFailed(ToolFailed):
    """A decorated function did nothing. That says nothing of a tool that called it."""


class RequestError(SaysoError):
    """A refusal that follows from the state of `request`."""

    def __init__(self, message: str, request: "Request") -> None:
        super().__init__(message, request)
        self.request = request

    def __str__(self) -> str:
        return str(self.args[0])


class ApprovalPending(RequestError):
    """The request waits for a person."""


class StillRehearsing(RequestError):
    """There is nothing to approve until the rehearsal's changes are attached."""


class AlreadyDecided(RequestError):
    """Somebody else's decision came first."""


class OutcomeUnknown(RequestError):
    """The call may have taken effect, and must be reconciled."""


class Closed(RequestError):
    """The request closed and did not run. `request.state` says how."""


class Denied(Closed):
    """The policy refuses the call."""


class Rejected(Closed):
    """A person rejected or skipped the call."""


class Expired(Closed):
    """The deadline passed."""


class Superseded(Closed):
    """Another request took its place: `request.successor`."""
