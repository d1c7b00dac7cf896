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
_ROOMY = 24  # cells that a value needs beside its label; with fewer, it goes underneath
# Joiners, emoji selectors and skin tones: terminals disagree on the width of these sequences.
_DISPUTED = re.compile("[\u200d\ufe0f\U0001f3fb-\U0001f3ff]")


class Frame:
    """Lays out text that has already been made `visible`. Nothing that it is given is dropped: it wraps."""

    def __init__(self, console: Console, width: int, colour: str) -> None:
        self._console = console
        self._border = Style.parse(colour)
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
        indent = lead.cell_len if lead else 0
        for line in self._wrap(text, max(self.inner - indent, 2)):
            yield self._row([*start, *line])
            start = [Segment(" " * indent)]

    def fields(self, fields: Iterable[tuple[str, Text]], column: int) -> Iterator[Row]:
        """Labelled values, which start at `column` where there is room."""
        for label, value in fields:
            if cell_len(label) + 2 > column or self.inner - column < _ROOMY:
                yield from self.text(Text(label, "dim"))
                yield from self.text(value, Text("  "))
            else:
                yield from self.text(value, Text.assemble((label, "dim"), " " * (column - cell_len(label))))

    def code(self, line: str, style: str = "none") -> Iterator[Row]:
        """One line of a diff or of output, broken at the border so that its spaces stay as they are."""
        for part in chop_cells(line.expandtabs(4), self.inner) or [""]:
            for piece in chop_cells(part, _narrowed(self.inner, part)) if _slack(part) else [part]:
                yield self._row([Segment(piece, _style(style))])

    def _wrap(self, text: Text, room: int) -> Iterator[Iterable[Segment]]:
        style = _style(text.style)
        for part in [text] if text.spans else text.plain.split("\n"):
            if isinstance(part, str) and len(part) <= room and part.isascii() and "\t" not in part:
                yield [Segment(part, style)]  # as most lines of a large value do, and rich's wrapping is slow
                continue
            for line in (Text(part) if isinstance(part, str) else part).wrap(
                self._console, room, overflow="fold", tab_size=4
            ):
                narrower = _narrowed(room, line.plain)
                for piece in line.wrap(self._console, narrower, overflow="fold") if narrower < room else [line]:
                    yield Segment.apply_style(piece.render(self._console), style)

    def _row(self, segments: Row) -> Row:
        plain = "".join(segment.text for segment in segments)
        gap = self.inner + 1 - cell_len(plain)
        end = [Segment(" " * gap)]
        if self._console.is_terminal and (slack := _slack(plain)):
            end = [Segment(" " * (gap - slack)), Control.move_to_column(self.width - 1).segment]
        return [Segment("│ ", self._border), *segments, *end, Segment("│", self._border)]


def _slack(text: str) -> int:
    """How many cells wider than measured a terminal may draw `text`."""
    return 0 if text.isascii() else 2 * len(_DISPUTED.findall(text))


def _narrowed(room: int, line: str) -> int:
    return max(room - _slack(line), room // 2, 2)


def _style(style: str | Style) -> Style:
    return style if isinstance(style, Style) else Style.parse(style)
