"""Cuts a file along its syntax, as its indentation shows it, which needs no grammar for each language."""

import re
from collections.abc import Iterator

from sayso.records import Record

_MOST_LINES = 50
_ENOUGH_LINES = 12  # shorter blocks join their neighbours
_DEEPEST = 8
_CONTINUES = re.compile(r"[)\]}{]|(end|fi|done|esac|else|elif|except|finally|catch)\b|</")
_INTRODUCES = ("#", "@", "//", "/*", "*", "--", "[")  # comments, decorators, attributes and headings
_DEFINES = re.compile(r"\b(?:def|class|function|func|fn|fun|struct|enum|trait|interface|module) +(?:\(.*?\) )?(\w+)")


class Chunk(Record, frozen=True):
    start: int  # the first line's number, from 1
    text: str
    within: tuple[str, ...]  # the names of the definitions that enclose it

    @property
    def names(self) -> list[str]:
        return [*self.within, *_DEFINES.findall(self.text)]


def chunks(text: str) -> Iterator[Chunk]:
    """Whole definitions where they fit, else the blocks inside them. Each line that is not blank is in one chunk."""
    lines = text.split("\n")
    code = [line.lstrip() for line in lines]
    indents = [len(line) - len(stripped) for line, stripped in zip(lines, code, strict=True)]

    def blocks(rows: list[int], indent: int) -> Iterator[list[int]]:
        block: list[int] = []
        for row in rows:
            if block and indents[row] <= indent and not _CONTINUES.match(code[row]):
                introduced = block[-1] == row - 1 and code[row - 1].startswith(_INTRODUCES)
                if not introduced:
                    yield block
                    block = []
            block.append(row)
        yield block

    def cut(rows: list[int], indent: int, within: tuple[str, ...], depth: int) -> Iterator[Chunk]:
        short: list[int] = []
        for block in blocks(rows, indent):
            if short and len(short) + len(block) > _ENOUGH_LINES and len(short) >= 3 and is_new_topic(short, block):
                yield chunk(short, within)
                short = []
            if len(block) <= _MOST_LINES:
                short += block
                continue
            inner = [indents[row] for row in block if indents[row] > indent]
            head = next((code[row] for row in block if not code[row].startswith(_INTRODUCES)), "")
            inside, block, short = (*within, *_DEFINES.findall(head[:200])[:1]), short + block, []
            if inner and depth < _DEEPEST:
                yield from cut(block, min(inner), inside, depth + 1)
            else:
                yield from (chunk(block[n : n + _MOST_LINES], inside) for n in range(0, len(block), _MOST_LINES))
        if short:
            yield chunk(short, within)

    def is_new_topic(short: list[int], block: list[int]) -> bool:
        """A definition stands apart. Plain statements and prose gather, and part at a blank line if they can."""
        size = len(short) + len(block)
        if size > _MOST_LINES or (size > _MOST_LINES // 2 and short[-1] + 1 < block[0]):
            return True
        return (
            len(short) >= _ENOUGH_LINES // 2
            and len(block) >= 5
            and any(_DEFINES.search(code[r][:200]) for r in block[:3])
        )

    def chunk(rows: list[int], within: tuple[str, ...]) -> Chunk:
        return Chunk(rows[0] + 1, "\n".join(lines[rows[0] : rows[-1] + 1]), within)

    return cut([row for row, line in enumerate(code) if line], 0, (), 0)
