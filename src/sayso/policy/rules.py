"""Rules as a policy file states them, and what each one matches."""

import os
import re
import shlex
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
        if self.expires is None:
            return None
        parts = re.findall(r"(\d+(?:\.\d+)?) *([smhd]) *|(.)", self.expires.lower())
        if any(stray for _, _, stray in parts) or not any(float(count) for count, _, _ in parts):
            raise ValueError(f'`expires` must be a time such as "90s", "15m", "2h" or "1d", not {self.expires!r}')
        return sum(float(count) * _SECONDS[unit] for count, unit, _ in parts)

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
        _ = self.prefixes, self.seconds, self.condition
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


def starts_with(words: tuple[str, ...], prefix: tuple[str, ...]) -> bool:
    """The match that loosens: these very words, all known."""
    start = words[: len(prefix)]
    return start == prefix and Unknown not in map(type, start)


def resembles(words: tuple[str, ...], prefix: tuple[str, ...]) -> bool | None:
    """The match that tightens: the program by any path, and options in any place. None if unknown words decide it."""
    if type(words[0]) is Unknown:
        return None
    if program_of(words) != program_of(prefix):
        return False
    wanted = [word for word in prefix[1:] if not word.startswith("-")]
    options: set[str] = set()
    may_be_value = False
    doubt = None if Unknown in map(type, words) else False
    for index, word in enumerate(words[1:], 1):
        if word.startswith("-"):
            options.update(_options(word))
        elif wanted and word == wanted[0]:
            del wanted[0]
        elif wanted and not may_be_value:
            return None if Unknown in map(type, words[: index + 1]) else False
        may_be_value = word.startswith("-") and "=" not in word
    needed = (option for word in prefix[1:] if word.startswith("-") for option in _options(word))
    return True if not wanted and options.issuperset(needed) else doubt


def program_of(words: tuple[str, ...]) -> str:
    return words[0].rpartition("/")[2].lower()


def _options(word: str) -> set[str]:
    return {word, word.partition("=")[0]} if word.startswith("--") else set(word[1:])
