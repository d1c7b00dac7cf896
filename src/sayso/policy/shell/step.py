"""One simple command being judged: where it runs, what feeds it, and the checks of the paths that it names."""

import os
import re
from collections.abc import Callable
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from sayso.policy.findings import Finding, Unknown
from sayso.policy.paths import View
from sayso.policy.shell.lexer import Unparsed
from sayso.policy.shell.reach import Reach, first_problem
from sayso.records import Effect, Risk, Ruling

# What becomes of a name on its way to a program: it arrives whole, or is split at blanks, or is matched as a glob too.
Journey = Literal["whole", "split", "globs"]
_SPOILED_BY = {
    "whole": re.compile(r"^[-+]"),
    "split": re.compile(r"""^[-+]|[\s'"\\]"""),
    "globs": re.compile(r"""^[-+]|[\s'"\\*?\[]"""),
}


class Names(Struct, frozen=True):
    """Output that is known to be a list of some of the files in reach."""

    reach: Reach
    cwd: str
    separator: str = "\n"


class Found(Unknown):
    """Stands for names that another command will find."""

    names: Names
    journey: Journey

    def __new__(cls, source: str, names: Names, journey: Journey, *, single: bool = False) -> Self:
        found = super().__new__(cls, source, single=single)
        found.names, found.journey = names, journey
        return found


class Matched(str):
    """A path that a glob matches. Unless it is `alone`, its place among the arguments is uncertain."""

    pattern: str
    alone: bool

    def __new__(cls, path: str, pattern: str, *, alone: bool) -> Self:
        matched = super().__new__(cls, path)
        matched.pattern, matched.alone = pattern, alone
        return matched


def is_certain(word: str) -> bool:
    """Whether a program gets exactly this text, as one argument."""
    return type(word) is str or (isinstance(word, Matched) and word.alone)


def is_tame(word: str) -> bool:
    """Whether it is sure to hold no character of a glob."""
    return word.tame if isinstance(word, Unknown) else not re.search(r"[*?\[]", word)


def is_single(word: str) -> bool:
    return word.single if isinstance(word, Unknown) else is_certain(word)


class Tally:
    """What is shared by all the steps of one command line."""

    def __init__(self, line: str, budget: float) -> None:
        self.line = line
        self.findings: list[Finding] = []
        self.clean = True  # only proved reads so far, so files are still as they look now
        self.relied_on_hiding = False
        self.path = os.environ.get("PATH", "")
        self._budget = budget

    def spend(self, work: float) -> None:
        self._budget -= work
        if self._budget < 0:
            raise Unparsed("expands to too much to check")


class Step(Struct):
    view: View
    tally: Tally
    span: tuple[int, int]
    run_script: Callable[[str, "Step"], None]  # judges text as a new shell would run it here
    piped: bool = False
    names: Names | None = None  # what standard input holds, if it is a list of files
    text: str | None = None  # what it holds, if it is a here-document
    settings: tuple[str, ...] = ()  # assignments before the command that may change what it does
    lead: tuple[str, ...] = ()  # a wrapper such as sudo, which a rule must name too

    def note(self, finding: Finding | None) -> None:
        if finding is not None:
            self.tally.findings.append(replace(finding, span=self.span))
            if finding.effect is not Effect.READ or finding.floor is not Ruling.ALLOW:
                self.tally.clean = False

    def does(
        self,
        effect: Effect,
        does: str,
        runs: list[str],
        *,
        prefix: tuple[str, ...] = (),
        coverable: bool = True,
        uncontainable: bool = False,
    ) -> None:
        """Record a program's run. A rule for its prefix may allow it if it is `coverable`."""
        words = tuple(runs)
        if self.settings:
            names = ", ".join(setting.partition("=")[0] for setting in self.settings)
            effect = max(effect, Effect.EXECUTE, key=lambda effect: effect.rank)
            does = f"{does if does != 'only reads' else 'runs ' + shown(runs[0])}, with {names} changed"
            unfit = any(not is_certain(s) or re.match(r"PATH=|LD_|DYLD_|\w*ENV=", s) for s in self.settings)
            prefix = () if unfit or not prefix else self.settings + prefix
        prefix = () if self.lead else prefix
        covered = self.lead + self.settings + words if coverable else ()
        self.tally.findings.append(
            Finding(effect, does, Ruling.ALLOW, Risk.SAFE, uncontainable, self.span, covered, prefix, words)
        )
        if effect is not Effect.READ:
            self.tally.clean = False

    def reads_only(self, runs: list[str]) -> None:
        if self.settings or self.lead:
            self.does(Effect.READ, "only reads", runs)
        else:  # as nearly always
            words = tuple(runs)
            self.tally.findings.append(Finding(Effect.READ, "only reads", span=self.span, words=words, runs=words))

    def hazard(self, does: str) -> None:
        """Something beyond a program's usual job, which no rule for its prefix covers."""
        self.note(Finding(Effect.EXECUTE, does))

    def opaque(self, does: str) -> None:
        """Something that could be any command at all, and so always asks."""
        self.note(Finding(Effect.EXECUTE, does, Ruling.ASK, runs=(Unknown("?"),)))

    def exposes(self, does: str, risk: Risk = Risk.MEDIUM) -> None:
        self.note(Finding(Effect.READ, does, Ruling.ASK, risk))

    def read(self, path: str, *, content: bool = True) -> None:
        if isinstance(path, Found) and path.names.cwd == self.view.cwd:
            spoiled = None if path.journey == "whole" and path.names.reach.prefixed else _SPOILED_BY[path.journey]
            self.search(replace(path.names.reach, content=content, spoiled=spoiled))
        elif isinstance(path, Unknown):
            self.exposes(f"reads {shown(path)}, a path that is not known until it runs")
        else:
            self.note(self.view.reading(path, content=content))

    def show(self, words: list[str]) -> None:
        """Check words that are only printed. Even so, a glob among them gives away the names in a folder."""
        for word in words:
            if isinstance(word, Unknown) and word.wild:
                self.exposes(f"expands {shown(word)} without quotes, and as a glob that could list any folder")

    def search(self, reach: Reach) -> None:
        """Check all that a program could come upon under some folders."""
        self.tally.relied_on_hiding |= self.view.hides_secrets
        self.note(first_problem(reach, self.view, self.tally.spend))

    def write(self, path: str, verb: str = "writes") -> None:
        if isinstance(path, Unknown):
            does = f"{verb} {shown(path)}, a path that is not known until it runs"
            self.note(Finding(Effect.WRITE, does, Ruling.ASK, Risk.HIGH))
        else:
            self.note(self.view.writing(path, verb))

    def overwrite(self, path: str) -> None:
        """A write on the side, by a redirect or an option, which no rule for the program's prefix covers."""
        if isinstance(path, Unknown) or path not in ("/dev/null", "/dev/stdout", "/dev/stderr"):
            self.note(Finding(Effect.WRITE, f"writes {shown(path)}"))
            self.write(path)

    def list_folder(self, path: str) -> list[str]:
        """The names that a glob can meet there. Before 5.2, bash counts `..` among them."""
        if not os.path.isdir(folder := os.path.join(self.view.cwd, path)):
            return []
        if problem := self.view.reading(path, content=False):
            self.note(problem)
            return []
        try:
            names = os.listdir(folder)
        except OSError:
            return []
        self.tally.spend(1 + len(names) // 16)
        return [*names, ".."]


def shown(*words: str) -> str:
    """Words for a sentence: the first few, each cut short, and a glob in place of its matches."""
    names = list(dict.fromkeys(word.pattern if isinstance(word, Matched) else word for word in words))
    text = ", ".join((name if len(name) <= 60 else f"{name[:57]}...").replace("\n", " ") or "''" for name in names[:3])
    return f"{text} and {len(names) - 3} more" if len(names) > 3 else text
