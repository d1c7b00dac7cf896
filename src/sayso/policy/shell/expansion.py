"""From a word as written to the arguments that a program gets: braces, tilde, splitting and globs."""

import fnmatch
import itertools
import math
import os
import re
from collections.abc import Callable
from functools import lru_cache

from sayso.policy.findings import Unknown
from sayso.policy.shell.lexer import HOLE, PROTECT, REVEAL, UNREADABLE, Unparsed, Word
from sayso.policy.shell.step import Found, Matched, Step, is_tame

_EXPANDS = re.compile(r"[{*?\[~]")
_GLOB = re.compile(r"[*?]|\[.*\]", re.DOTALL)
_GROUP = re.compile(r"\{([^{}]*)\}")
_RANGE = re.compile(r"(0|[1-9][0-9]{0,8})\.\.(0|[1-9][0-9]{0,8})")
_TILDE = re.compile(r"^([A-Za-z_]\w*=)?~([^/]*)")
_SPLIT = re.compile(r"[ \t\n]+")
_ONLY_GLOBS_LIVE = {char: hidden for char, hidden in PROTECT.items() if chr(char) not in "*?[] \t\n"}
_MOST_WORDS = _LONGEST_GLOB = 4096


def expand(word: Word, values: list[tuple[str, bool]], step: Step) -> list[str]:
    """`values` fill the word's holes, each with whether it is quoted."""
    text = word.text
    if not values and not _EXPANDS.search(text):
        return [text.translate(REVEAL)]
    if "{" in text and (values or "$" in text):
        raise Unparsed(UNREADABLE)  # braces expand first, and so can spell another variable
    if unknown := _unknown(word, values):
        return [unknown]
    alternatives = _braces(text) if "{" in text else [text]
    if alternatives is None:
        return [_unfollowed(word, values)]
    arguments: list[str] = []
    for alternative in alternatives:
        if (with_home := _tilde(alternative)) is None:
            return [_unfollowed(word, values)]
        for field in _SPLIT.split(_fill(with_home, values)):
            if len(field) > _LONGEST_GLOB and _EXPANDS.search(field):
                arguments.append(_unfollowed(word, values))
            elif _GLOB.search(field):
                arguments += _glob(field, step)
            elif field:
                arguments.append(field.translate(REVEAL))
    return arguments


def value_of(word: Word, values: list[tuple[str, bool]]) -> str:
    """A word where nothing is split or matched, as in an assignment."""
    quoted = [(value, True) for value, _ in values]
    text = None if ":~" in word.text else _tilde(word.text)
    if text is None or any(isinstance(value, Unknown) for value, _ in values):
        return _unfollowed(word, values)
    return _fill(text, quoted).translate(REVEAL)


def _unknown(word: Word, values: list[tuple[str, bool]]) -> Unknown | None:
    if not any(isinstance(value, Unknown) or (not quoted and "\\" in value) for value, quoted in values):
        return None
    text = word.text.translate(REVEAL)
    value, quoted = values[0]
    if text == HOLE and isinstance(value, Found) and (value.single or not quoted):
        return value if quoted else Found(word.source, value.names, "globs")
    single = all(quoted for _, quoted in values) and not _EXPANDS.search(word.text) and "@" not in word.source
    return _unfollowed(word, values, single=single, plain=single and text[0] not in ("-", "+", HOLE))


def _unfollowed(word: Word, values: list[tuple[str, bool]], *, single: bool = False, plain: bool = False) -> Unknown:
    tame = is_tame(word.text.translate(REVEAL)) and all(is_tame(value) for value, _ in values)
    wild = not is_tame(word.text) or not all(quoted or is_tame(value) for value, quoted in values)
    return Unknown(word.source, single=single, plain=plain, tame=tame, wild=wild)


def _fill(text: str, values: list[tuple[str, bool]]) -> str:
    if not values:
        return text
    fillings = [value.translate(PROTECT if quoted else _ONLY_GLOBS_LIVE) for value, quoted in values]
    if sum(map(len, fillings)) > 2**20:
        raise Unparsed("expands to too much text to check")
    return "".join(piece + filling for piece, filling in zip(text.split(HOLE), [*fillings, ""], strict=True))


def _braces(text: str) -> list[str] | None:
    """None for the nested and lopsided forms, whose meaning differs between versions of bash."""
    inside = text[text.find("{") : text.rfind("}") + 1]
    if "," not in inside and ".." not in inside:
        return [text]
    choices: list[list[str]] = []
    for index, part in enumerate(_GROUP.split(text)):
        if index % 2 == 0 and "{" not in part and "}" not in part:
            choices.append([part])
        elif index % 2 and "," in part:
            choices.append(part.split(","))
        elif index % 2 and (ends := _RANGE.fullmatch(part)) and 0 <= int(ends[2]) - int(ends[1]) < _MOST_WORDS:
            choices.append([str(number) for number in range(int(ends[1]), int(ends[2]) + 1)])
        else:
            return None
    count = math.prod(map(len, choices))
    return (
        list(map("".join, itertools.product(*choices))) if count <= _MOST_WORDS and count * len(text) < 2**20 else None
    )


def _tilde(text: str) -> str | None:
    if "~" not in text or not (found := _TILDE.match(text)):
        return text
    home = os.path.expanduser(f"~{found[2]}") if re.fullmatch(r"([A-Za-z_][\w.-]*)?", found[2], re.ASCII) else None
    return home and (found[1] or "") + home.translate(PROTECT) + text[found.end() :]


def _glob(pattern: str, step: Step) -> list[str]:
    """At least every path that bash would match. A folder that may not be listed is not, and that is noted."""
    literal = pattern.translate(REVEAL)
    paths = [""]
    parts = pattern.split("/")
    for number, part in enumerate(parts, 1):
        slash = "/" if number < len(parts) else ""
        if not _GLOB.search(part):
            paths = [path + part.translate(REVEAL) + slash for path in paths]
            continue
        matches = _matcher(part)
        paths = [path + name + slash for path in paths for name in step.list_folder(path or ".") if matches(name)]
    paths = sorted(path for path in paths if os.path.lexists(os.path.join(step.view.cwd, path)))
    if "[" in pattern or not paths or not all(map(str.isascii, paths)):
        paths.append(literal)  # what bash passes on if nothing matches
    if paths != [literal] and any(path.startswith(("-", "+")) for path in paths):
        return [Unknown(literal)]
    return [Matched(path, literal, alone=len(paths) == 1) for path in paths]


@lru_cache(256)
def _matcher(part: str) -> Callable[[str], bool]:
    """Brackets and, for other than ASCII, `?` depend on the locale, so they are taken to match anything."""
    if part.count("[") == part.count("]") == 1 and not re.search(r"\[[!^]?\]", part):
        part = re.sub(r"\[.*\]", "?", part, flags=re.DOTALL)
    else:
        part = re.sub(r"\[.*\]", "*", part, flags=re.DOTALL)
    narrow = "".join(char if char in "*?" else re.sub(r"[*?\[]", r"[\g<0>]", char.translate(REVEAL)) for char in part)
    exact = re.compile(fnmatch.translate(narrow)).match
    wide = re.compile(fnmatch.translate(re.sub(r"(?<!\[)\?", "*", narrow))).match
    dotted = narrow.startswith(".")
    return lambda name: (dotted or name[0] != ".") and bool((exact if name.isascii() else wide)(name))
