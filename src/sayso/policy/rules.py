"""Rules as a policy file states them, and what each one matches."""

import itertools
import os
import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from sayso.policy.findings import Unknown
from sayso.records import Call, Effect, Record, Ruling

if TYPE_CHECKING:
    from sayso.policy.conditions import Condition

Text = Annotated[str, Meta(pattern=r"\S")]
_OneOrMore = Text | Annotated[tuple[Text, ...], Meta(min_length=1)]
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Example(Record, frozen=True, forbid_unknown_fields=True):
    """A tool call that a rule must, or must not, match."""

    tool: str = ""  # the rule's own, if it is left out
    args: dict[str, Any] = {}
    context: dict[str, Any] = {}
    owner: Text = "owner"
    roles: tuple[str, ...] = ()
    effect: Effect = Effect.UNCLASSIFIED


class Rule(Record, frozen=True, forbid_unknown_fields=True, dict=True):
    verdict: Ruling
    name: str = ""
    tool: _OneOrMore = "*"
    command: _OneOrMore | None = None
    when: Text | None = None
    workspace: Text | None = None
    contained: bool = False
    approvers: tuple[Text, ...] = ()
    quorum: Annotated[int, Meta(ge=1)] = 1
    expires: str | None = None
    reason: str = ""
    match: tuple[str | Example, ...] = ()
    not_match: tuple[str | Example, ...] = ()

    @cached_property
    def tools(self) -> tuple[str, ...]:
        return (self.tool,) if isinstance(self.tool, str) else self.tool

    @cached_property
    def prefixes(self) -> tuple[tuple[str, ...], ...]:
        commands = (self.command,) if isinstance(self.command, str) else self.command or ()
        for command in commands:
            bare = re.sub(r"""'[^']*'|"[^"]*"|\\.""", "", command)
            if found := re.search(r"""[*;|&<>$`'"\\\n]""", bare):
                raise ValueError(f"`command` is the first words of one command, and cannot hold a bare {found[0]!r}")
        return tuple(tuple(shlex.split(command)) for command in commands)

    @cached_property
    def seconds(self) -> float | None:
        try:
            return None if self.expires is None else seconds(self.expires)
        except ValueError as error:
            raise ValueError(f"`expires` is wrong: {error}") from None

    @cached_property
    def condition(self) -> "Condition | None":
        if self.when is None:
            return None
        from sayso.policy.conditions import Condition

        try:
            return Condition(self.when)
        except ValueError as error:
            raise ValueError(f"`when` is wrong: {error}") from None

    @cached_property
    def folder(self) -> str | None:
        return self.workspace and os.path.realpath(os.path.expanduser(self.workspace))

    def check(self) -> None:
        """Raise ValueError if the rule cannot mean what it seems to."""
        _ = self.prefixes, self.condition, self.folder
        if self.seconds == 0:
            raise ValueError("`expires` must be longer than no time")
        if self.verdict is not Ruling.ASK and (self.approvers or self.quorum > 1):
            raise ValueError('`approvers` and `quorum` need verdict = "ask"')
        if self.workspace and not os.path.isabs(os.path.expanduser(self.workspace)):
            raise ValueError("`workspace` must be an absolute path")

    def covers_tool(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.tools)

    def holds(self, call: Call, effect: Effect) -> bool:
        """A condition that cannot be evaluated matches for `ask` and `deny`, and not for `allow`."""
        if self.condition is None:
            return True
        result = self.condition.holds(call, effect)
        return self.verdict is not Ruling.ALLOW if result is None else result


def seconds(text: str) -> float:
    """A length of time such as "90s" or "1h30m". Raises ValueError."""
    parts = re.findall(r"(\d+(?:\.\d+)?) *([smhd]) *|(.)", text.lower(), re.DOTALL)
    if not parts or any(stray for _, _, stray in parts):
        raise ValueError(f"{text!r} is not a time such as 90s, 15m, 2h or 1d")
    return sum(float(count) * _SECONDS[unit] for count, unit, _ in parts)


def starts_with(words: tuple[str, ...], prefix: tuple[str, ...]) -> bool:
    """The match that loosens: these very words, all known."""
    start = words[: len(prefix)]
    return start == prefix and not any(isinstance(word, Unknown) for word in start)


def resembles(words: tuple[str, ...], prefix: tuple[str, ...]) -> bool | None:
    """The match that tightens: the program by any path, and options in any place. None if unknown words decide it."""
    if isinstance(words[0], Unknown):
        return None
    if program_of(words) != program_of(prefix):
        return False
    wanted = [word for word in prefix[1:] if not word.startswith("-")]
    needed = {option for word in prefix[1:] if word.startswith("-") for option in _options(word)}
    doubt = may_be_value = False
    for word in words[1:]:
        if not wanted and not needed:
            break
        if isinstance(word, Unknown):
            doubt = doubt or bool(wanted) or not word.plain
        elif word.startswith("--"):  # most programs take an abbreviation
            needed = {option for option in needed if not (option.startswith(word) and word != "--")}
            needed.discard(word.partition("=")[0])
        elif word.startswith("-"):
            needed -= _options(word)
        elif wanted and word == wanted[0]:
            del wanted[0]
        elif wanted and not may_be_value:
            break
        may_be_value = word.startswith("-") and "=" not in word
    return True if not wanted and not needed else None if doubt else False


def program_of(words: Sequence[str]) -> str:
    return words[0].rpartition("/")[2].lower()


def _options(word: str) -> set[str]:
    return {word} if word.startswith("--") else set(itertools.takewhile(str.isalnum, word[1:]))
