"""Rows inside a border, exact to the cell. It knows nothing of requests."""

import re
from collections.abc import Iterable, Iterator

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.control import Control
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

Row = list[Segment]

_WIDEST = 120  # longer lines are hard to read
_TAB = 4
_ROOMY = 24  # cells that a value needs beside its label; with fewer, it goes underneath
# Joiners, emoji selectors and skin tones: terminals disagree on the width of these sequences.
_DISPUTED = re.compile("[\u200d\ufe0f\U0001f3fb-\U0001f3ff]")


class Frame:
    """Lays out text that has already been made `visible`. Nothing that it is given is dropped: it wraps."""

    def __init__(self, console: Console, width: int, colour: str) -> None:
        self._console = console
        self._border = Style.parse(colour)
        self._left, self._right = Segment("│ ", self._border), Segment("│", self._border)
        self.width = max(min(width, _WIDEST), 12)
        self.inner = self.width - 4

    def rule(self, corners: str, left: str = "", right: str = "", right_style: str = "dim") -> Row:
        """A horizontal border with a caption at each end. The left one gives way where both do not fit."""
        if cell_len(left + right) + 4 > self.inner:
            left = ""
        if cell_len(right) + 2 > self.inner:
            right = ""
        left, right = (f" {caption} " if caption else "" for caption in (left, right))
        return [
            Segment(corners[0] + "─", self._border),
            Segment(left, Style(bold=True)),
            Segment("─" * (self.inner - cell_len(left + right)), self._border),
            Segment(right, Style.parse(right_style)),
            Segment("─" + corners[1], self._border),
        ]

    def text(self, text: Text, lead: Text | None = None) -> Iterator[Row]:
        """Wrap `text` at its words, hanging beside `lead`."""
        start = list(lead.render(self._console)) if lead else []
        indent = " " * lead.cell_len if lead else ""
        style = self._console.get_style(text.style) or None
        for line in self._wrap(text, max(self.inner - len(indent), 2)):
            if isinstance(line, str) and not start:
                yield self._plain_row(indent + line, style)
            else:
                segments = [Segment(line)] if isinstance(line, str) else line.render(self._console)
                yield self._row([*(start or [Segment(indent)]), *Segment.apply_style(segments, style)])
            start = []

    def fields(self, fields: Iterable[tuple[str, Text]], column: int) -> Iterator[Row]:
        """Labelled values, which start at `column` where there is room."""
        for label, value in fields:
            if cell_len(label) + 2 > column or self.inner - column < _ROOMY:
                yield from self.text(Text(label, "dim"))
                yield from self.text(value, Text("  "))
            else:
                yield from self.text(value, Text.assemble((label, "dim"), " " * (column - cell_len(label))))

    def code(self, lines: Iterable[tuple[str, str]]) -> Iterator[Row]:
        """Lines of a diff or of output, each with its style, broken at the border so that their spaces stay."""
        for line, style in lines:
            line, parsed = line.expandtabs(_TAB), Style.parse(style) if style else None
            for part in [line] if _fits(line, self.inner) else chop_cells(line, self.inner):
                if _slack(part):
                    pieces = chop_cells(part, _narrowed(self.inner, part))
                    yield from (self._row([Segment(piece, parsed)]) for piece in pieces)
                else:
                    yield self._plain_row(part, parsed)

    def _wrap(self, text: Text, room: int) -> Iterator[str | Text]:
        """rich's wrapping is slow, so it gets only what has several styles, or is long and not ASCII."""
        if text.spans:
            yield from self._wrap_cells(text, room)
            return
        words = re.compile(rf".{{1,{room}}}(?: |$)|.{{{room}}}")  # whole words and the space behind, else a row full
        for line in text.plain.expandtabs(_TAB).split("\n"):
            if _fits(line, room):
                yield line
            elif line.isascii():
                yield from (row[0][:room] for row in words.finditer(line))
            else:
                yield from self._wrap_cells(Text(line), room)

    def _wrap_cells(self, text: Text, room: int) -> Iterator[Text]:
        for line in text.wrap(self._console, room, overflow="fold", tab_size=_TAB):
            narrower = _narrowed(room, line.plain)
            yield from line.wrap(self._console, narrower, overflow="fold") if narrower < room else [line]

    def _plain_row(self, text: str, style: Style | None) -> Row:
        """A row in one style and of undisputed width. Most rows of a large value are, so it is kept cheap."""
        return [self._left, Segment(text + " " * (self.inner + 1 - _cells(text)), style), self._right]

    def _row(self, segments: Row) -> Row:
        plain = "".join(segment.text for segment in segments)
        gap = self.inner + 1 - cell_len(plain)
        end = [Segment(" " * gap)]
        if (slack := _slack(plain)) and self._console.is_terminal:
            end = [Segment(" " * (gap - slack)), Control.move_to_column(self.width - 1).segment]
        return [self._left, *segments, *end, self._right]


def _cells(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _fits(line: str, room: int) -> bool:
    return len(line) <= room and (line.isascii() or (not _slack(line) and cell_len(line) <= room))


def _slack(text: str) -> int:
    """How many cells wider than measured a terminal may draw `text`."""
    return 0 if text.isascii() else 2 * len(_DISPUTED.findall(text))


def _narrowed(room: int, line: str) -> int:
    return max(room - _slack(line), room // 2, 2)
