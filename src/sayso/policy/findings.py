"""The things that one call does, each judged by itself."""

from typing import Self

from sayso.records import Effect, Record, Risk, Ruling


class Unknown(str):
    """A word of a command whose value is not known until it runs. It holds the word as it was written."""

    single: bool  # it stays one argument
    plain: bool  # and that is no option
    tame: bool  # it holds no character of a glob
    wild: bool  # the shell will match it as a glob, which could list any folder

    def __new__(
        cls, source: str, *, single: bool = False, plain: bool = False, tame: bool = False, wild: bool = False
    ) -> Self:
        word = super().__new__(cls, source)
        word.single, word.plain, word.tame, word.wild = single, plain, tame, wild
        return word


class Finding(Record, frozen=True):
    effect: Effect
    does: str  # completes "It ...", such as "deletes build/ recursively"
    floor: Ruling = Ruling.ALLOW  # a failed check, which no rule, grant or waiver lifts
    risk: Risk = Risk.SAFE  # where that is above the effect's own
    uncontainable: bool = False
    span: tuple[int, int] | None = None  # where it stands in a command
    words: tuple[str, ...] = ()  # what a prefix must start to allow it; none if no prefix may
    prefix: tuple[str, ...] = ()  # the prefix to offer
    runs: tuple[str, ...] = ()  # the program and its arguments, for `ask` and `deny` rules

    @property
    def gravity(self) -> Risk:
        return self.risk if self.risk.rank > self.effect.risk.rank else self.effect.risk
