"""Cuts a file along its syntax as its indentation shows it, which needs no grammar for each language."""

import re
from collections.abc import Iterator

from sayso.records import Record

_MOST_LINES = 50  # here and below, blank lines do not count
_STANDS_ALONE = 6  # a shorter definition joins its neighbours
_DEEPEST = 8
_CONTINUES = re.compile(r"[)\]}{]|(end|fi|done|esac|else|elif|except|finally|catch)\b|</")
_INTRODUCES = ("#", "@", "//", "/*", "*", "--", "[")  # comments, decorators, attributes and headings
_DEFINES = re.compile(
    r"^[ \t]*(?:[a-z()]+ ){0,3}?(?:def|class|function|func|fn|fun|struct|enum|trait|interface|impl|module|type) +"
    r"(?:\([^)\n]{0,80}\) )?(\w+)",
    re.MULTILINE,
)


class Chunk(Record, frozen=True):
    start: int  # the first line's number, from 1
    text: str
    within: tuple[str, ...]  # the names of the definitions that enclose it

    @property
    def defines(self) -> list[str]:
        return _DEFINES.findall(self.text)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.within, *self.defines]))


def chunks(text: str) -> Iterator[Chunk]:
    """Whole definitions where they fit, else the blocks inside them. Each line that is not blank is in one chunk."""
    source = _Source(text)
    return source.cut([row for row, line in enumerate(source.code) if line], 0, (), 0)


class _Source:
    """A block is a list of row numbers: a statement with all that is indented under it and the comments above it."""

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self.code = [line.lstrip() for line in self.lines]
        self.indents = [len(line) - len(code) for line, code in zip(self.lines, self.code, strict=True)]

    def cut(self, rows: list[int], indent: int, within: tuple[str, ...], depth: int) -> Iterator[Chunk]:
        gathered: list[int] = []
        for block in self._blocks(rows, indent):
            if self._parts_from(gathered, block):
                yield self._chunk(gathered, within)
                gathered = []
            gathered += block
            if len(block) <= _MOST_LINES:
                continue
            inside = (*within, *self._name(block))
            inner = [self.indents[row] for row in block if self.indents[row] > indent]
            if inner and depth < _DEEPEST:
                yield from self.cut(gathered, min(inner), inside, depth + 1)
            else:
                for start in range(0, len(gathered), _MOST_LINES):
                    yield self._chunk(gathered[start : start + _MOST_LINES], inside)
            gathered = []
        if gathered:
            yield self._chunk(gathered, within)

    def _blocks(self, rows: list[int], indent: int) -> Iterator[list[int]]:
        code, indents, start = self.code, self.indents, 0
        for index, row in enumerate(rows):
            if indents[row] <= indent and index and not _CONTINUES.match(code[row]):
                introduced = indents[row - 1] <= indent + 1 and code[row - 1].startswith(_INTRODUCES)
                if not introduced:
                    yield rows[start:index]
                    start = index
        yield rows[start:]

    def _parts_from(self, gathered: list[int], block: list[int]) -> bool:
        """A definition stands apart. Statements and prose gather, and part at a blank line if they can."""
        size = len(gathered) + len(block)
        if len(gathered) < _STANDS_ALONE:
            return False
        if size > _MOST_LINES or (size > _MOST_LINES // 2 and gathered[-1] + 1 < block[0]):
            return True
        return len(block) >= _STANDS_ALONE and bool(self._name(block))

    def _name(self, block: list[int]) -> list[str]:
        head = next((self.code[row] for row in block if not self.code[row].startswith(_INTRODUCES)), "")
        return _DEFINES.findall(head)

    def _chunk(self, rows: list[int], within: tuple[str, ...]) -> Chunk:
        return Chunk(rows[0] + 1, "\n".join(self.lines[rows[0] : rows[-1] + 1]), within)
