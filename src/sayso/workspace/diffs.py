"""Unified diffs that take time in proportion to the text."""

import bisect
import difflib
import io
from collections import Counter
from collections.abc import Iterator
from typing import Literal

from sayso.records import Change
from sayso.workspace.words import size

_Block = tuple[int, int, int]  # a run of equal lines: where in the old text, where in the new, how many
_SMALL = 250_000  # pairs of lines up to which difflib, which is quadratic, is quick


def change(path: str, before: bytes | None, after: bytes | None) -> Change:
    """How a file's contents change. None stands for no file."""
    kind: Literal["created", "changed", "deleted"]
    kind = "created" if before is None else "deleted" if after is None else "changed"
    old, new = before or b"", after or b""
    if b"\0" in old or b"\0" in new:
        return Change(kind, path, f"binary, {size(len(old if after is None else new))}")
    hunks = "".join(_hunks(_lines(old), _lines(new)))
    signs = {sign: hunks.count(f"\n{sign}") for sign in "+-"}
    note = " ".join(f"{sign}{lines}" for sign, lines in signs.items() if lines)
    if not hunks:
        return Change(kind, path, "no change" if kind == "changed" else "empty")
    names = ("/dev/null" if before is None else path, "/dev/null" if after is None else path)
    return Change(kind, path, note, diff="--- {}\n+++ {}\n".format(*names) + hunks)


def _lines(content: bytes) -> list[str]:
    return io.StringIO(content.decode(errors="backslashreplace"), newline="\n").readlines()


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    for group in _Matcher(old, new).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        yield f"@@ -{_span(old_start, old_end)} +{_span(new_start, new_end)} @@\n"
        for tag, i, i_end, j, j_end in group:
            sides = [(" ", old[i:i_end])] if tag == "equal" else [("-", old[i:i_end]), ("+", new[j:j_end])]
            for sign, lines in sides:
                yield sign.join(["", *lines])
                if lines and lines[-1][-1] != "\n":
                    yield "\n\\ No newline at end of file\n"


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


class _Matcher(difflib.SequenceMatcher[str]):
    """difflib's grouping over a patience match: lines that occur once on each side anchor the rest."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self.old, self.new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        old, new = self.old, self.new
        runs: list[list[int]] = []
        i = j = 0
        for x, y in [*(_anchors(old, new) if len(old) * len(new) > _SMALL else ()), (len(old), len(new))]:
            between = [(i + a, j + b, n) for a, b, n in _equal_runs(old[i:x], new[j:y])] if x > i and y > j else []
            for a, b, n in (*between, (x, y, int(x < len(old)))):
                if runs and runs[-1][0] + runs[-1][2] == a and runs[-1][1] + runs[-1][2] == b:
                    runs[-1][2] += n
                elif n:
                    runs.append([a, b, n])
            i, j = x + 1, y + 1
        return [*(difflib.Match(*run) for run in runs), difflib.Match(len(old), len(new), 0)]


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest series, in order on both sides, of lines that occur once on each."""
    in_old, in_new = Counter(old), Counter(new)
    place = {line: j for j, line in enumerate(new) if in_new[line] == 1 and in_old.get(line) == 1}
    pairs = [(i, place[line]) for i, line in enumerate(old) if line in place]
    ends: list[int] = []
    lengths = []
    for _, j in pairs:
        length = bisect.bisect(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    series: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(series) - 1:
            series.append(pair)
    return series[::-1]


def _equal_runs(old: list[str], new: list[str]) -> list[_Block]:
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[-1 - n] != new[-1 - n]), shorter - head)
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    middle: list[_Block] = []
    if 1 < len(a) * len(b) <= _SMALL:
        middle = [(head + i, head + j, n) for i, j, n in difflib.SequenceMatcher(None, a, b).get_matching_blocks()]
    elif len(a) == len(b):
        middle = [(head + n, head + n, 1) for n in range(len(a)) if a[n] == b[n]]
    return [(0, 0, head), *middle, (len(old) - tail, len(new) - tail, tail)]
