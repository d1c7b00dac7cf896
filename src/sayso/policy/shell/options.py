"""A program's options as data, and its arguments sorted by them.

A table is a string of options. `-abc` is three short ones, `--name` a long one, and `-NUM` lets `-20` stand for a
count. A suffix says what follows each:

    =    any text             =#   a number            =?   text, only if it is attached
    =<   a file that is read  =>   a file it writes    =.   a path that is only looked at
    =!   a program it runs    ==   a name, then text   ==<  a name, then a file that is read
"""

import re
from functools import cache

from msgspec import Struct

from sayso.policy.findings import Unknown
from sayso.policy.shell.operands import check_named
from sayso.policy.shell.step import Found, Step, is_certain, is_single, shown

_NUMBER = re.compile(r"[-+]?[0-9][0-9a-zA-Z.,]*")


class Arguments(Struct):
    options: dict[str, list[str]]  # the values of each, in order
    operands: list[str]
    doubt: str | None = None  # why they may mean something else, to complete "It runs PROGRAM with ..."
    after_dashes: int | None = None  # how many operands came before `--`
    strays: list[str] = []  # text attached to options that are not known, which may be paths

    def has(self, options: str) -> bool:
        return bool(options and self.options) and not _names(options).isdisjoint(self.options)

    def values(self, options: str) -> list[str]:
        return [value for option in options.split() for value in self.options.get(option, ())]


@cache
def _names(options: str) -> frozenset[str]:
    return frozenset(options.split())


@cache
def option_kinds(table: str) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for entry in table.split():
        name, equals, suffix = entry.partition("=")
        names = [name] if name.startswith("--") or name == "-NUM" else [f"-{letter}" for letter in name[1:]]
        kinds |= dict.fromkeys(names, equals + suffix)
    return kinds


def sort_arguments(words: list[str], table: str, step: Step, *, options_first: bool = False) -> Arguments:
    """Sort the words after a program's name, and check the files that its options name."""
    kinds = option_kinds(table)
    found = Arguments({}, [])
    rest = words[::-1]

    def take(option: str, attached: str | None) -> None:
        kind = kinds[option]
        values = found.options.setdefault(option, [])
        if kind in ("", "=?"):
            values.append(attached or "")
            return
        if kind.startswith("==") and rest and not is_single(rest.pop()):
            found.doubt = f"a value for {option} that is not known"
        value = attached if attached is not None else rest.pop() if rest else ""
        values.append(value)
        if not is_single(value) or (kind == "=#" and not _NUMBER.fullmatch(value)):
            found.doubt = f"{shown(value)} as the value of {option}"
        if kind[-1] in "<." and value != "-":
            step.read(value, content=kind[-1] == "<")
        elif kind == "=>":
            step.overwrite(value)
        elif kind == "=!":
            step.hazard(f"runs {shown(value)} through {option}")

    def unknown(option: str, attached: str) -> None:
        found.doubt = f"{shown(option)}, an option that is not known to be harmless"
        if attached:
            found.strays.append(attached)
            check_named(attached, step)

    while rest:
        word = rest.pop()
        if found.after_dashes is not None or (options_first and found.operands):
            found.operands.append(word)
        elif isinstance(word, Unknown):
            found.operands.append(word)
            if not word.plain and not isinstance(word, Found):
                found.doubt = f"{shown(word)}, which is not known until it runs"
        elif not word.startswith("-") or word == "-":
            found.operands.append(word)
        elif not is_certain(word):
            found.doubt = f"the pattern {shown(word)} as an option"
        elif word == "--":
            found.after_dashes = len(found.operands)
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            if name not in kinds:
                unknown(name, value)
                # Most programs take an abbreviation, so it gets the checks of what it may stand for.
                name = next((option for option in kinds if option.startswith(name)), "")
            if name:
                take(name, value if equals else None)
        elif "-NUM" in kinds and word[1:].isdecimal():
            found.options["-NUM"] = [word[1:]]
        else:
            for index, letter in enumerate(word[1:], 2):
                if (option := f"-{letter}") not in kinds:
                    unknown(option, word[index:])
                    break
                take(option, word[index:] or None if kinds[option] else None)
                if kinds[option]:
                    break
    return found
