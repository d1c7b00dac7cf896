"""What a person is shown. Every string here is untrusted text: a screen escapes it."""

from typing import Any, Literal

from sayso.records.calls import Record
from sayso.records.effects import Effect, Risk


class Change(Record, frozen=True):
    """One line of a change set: a file, or a folder or part of a repository summed up."""

    kind: Literal["created", "changed", "deleted"]
    path: str
    note: str = ""  # "not in git", "214 files", "+3 -1"
    lost: bool = False  # git could not bring it back
    diff: str = ""  # unified

    def diff_lines(self) -> list[str]:
        """Without a file's header, which only repeats the path. In a folder's diff each header names a file."""
        lines = self.diff.removesuffix("\n").split("\n") if self.diff else []
        named = len(lines) > 1 and lines[0].startswith("--- ") and lines[1].startswith("+++ ")
        return lines[2:] if named and not self.path.endswith("/") else lines


class Alternative(Record, frozen=True):
    """An edit that a screen offers as one choice, such as a real run in place of a rehearsal."""

    label: str
    arguments: dict[str, Any]  # the fields to replace


class Preview(Record, frozen=True):
    """A tool's own account of what a call would do."""

    summary: str = ""
    changes: tuple[Change, ...] = ()  # the most important first
    warnings: tuple[str, ...] = ()
    output: str = ""  # of a rehearsal: for people, and not for the model before approval
    alternative: Alternative | None = None
    binding: str = ""  # the state of the world that this account assumes; if that changes, the approval lapses
    rehearsing: bool = False  # the real account is still being made, and nobody can approve until it is attached


class Review(Record, frozen=True):
    """Made once and stored with the request. Every screen draws it beside the request's arguments."""

    effect: Effect
    risk: Risk
    reason: str
    rules: tuple[str, ...] = ()
    command: str | None = None  # the shell command, if the call is one
    culprit: tuple[int, int] | None = None  # the slice of `command` to highlight
    paths: tuple[str, ...] = ()  # argument values that are paths, which a screen never cuts
    preview: Preview = Preview()
