"""Markdown that arrives in pieces. Each finished block is drawn once, so the cost follows the answer's length."""

import re
from collections.abc import Callable
from functools import cache
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, Group, JustifyMethod, RenderableType, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from sayso.records.text import visible

_FENCE = re.compile(r"(\s*(?:(?:[-*+]|\d+[.)]) +)?)(`{3,}(?=[^`]*$)|~{3,})")
_ITEM = re.compile(r"([-*+]|\d+[.)]) ")
_MARKUP = re.compile(r"[\s#=*+>_`~|:.)\\-]+")
_NARROWEST = 12  # columns that lists and quotes must leave to their text
_CELL = 5  # columns that a table needs for each of its own, padding included
_BATCH = 16  # lines of a long list or code block that are drawn together
_TAIL = 2000  # characters of the unfinished block that are redrawn as it grows


class _Code(CodeBlock):
    """Code on the terminal's own background, and without margins, so that its batches join up."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).removesuffix("\n")
        yield Syntax(code, self.lexer_name, theme="ansi_dark", word_wrap=True, padding=(0, 0, 0, 2))


class _Heading(Heading):
    LEVEL_ALIGN: ClassVar[dict[str, JustifyMethod]] = dict.fromkeys(Heading.LEVEL_ALIGN, "left")


class _Table(TableElement):
    """A word that is too long for its column goes on in the next line, where rich would cut it off."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            for column in table.columns:
                column.overflow = "fold"
            yield table


@cache
def _parser() -> MarkdownIt:
    # An entity could spell a hidden character, and HTML and link definitions would vanish: all three stay text.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    return parser.disable(["entity", "reference", "image"])  # an image is drawn as a link, which keeps its address


def _without_repeats(inline: list[Token]) -> list[Token]:
    """A link that only spells its own address is drawn as text, and so once."""
    repeats = set()
    for place, (start, text, end) in enumerate(zip(inline, inline[1:], inline[2:], strict=False)):
        if end.type == "link_close" and start.attrs.get("href") in (text.content, f"mailto:{text.content}"):
            repeats |= {place, place + 2}
    return [token for place, token in enumerate(inline) if place not in repeats]


class _Block(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "fence": _Code,
        "code_block": _Code,
        "heading_open": _Heading,
        "table_open": _Table,
    }

    def __init__(self, text: str, start: int = 0) -> None:
        """`start` renumbers the list that it opens with."""
        super().__init__("", hyperlinks=False)  # a link shows where it leads
        self.markup, self.parsed = text, _parser().parse(text)
        if start and self.parsed and self.parsed[0].type == "ordered_list_open":
            self.parsed[0].attrs["start"] = start
        for token in self.parsed:
            token.children = token.children and _without_repeats(token.children)

    def _would_lose_text(self, width: int) -> bool:
        """The parser drops a row's extra cells and all after a deep nesting, and rich what it has no columns for."""
        parsed = "".join(token.info + token.content for token in self.parsed)
        return self._is_crowded(width) or len(_MARKUP.sub("", parsed)) < len(_MARKUP.sub("", self.markup))

    def _is_crowded(self, width: int) -> bool:
        cells = 0
        for token in self.parsed:
            if token.tag in ("li", "blockquote"):
                width -= 4 * token.nesting
                if width < _NARROWEST:
                    return True
            elif token.type in ("table_open", "th_open"):
                cells = cells + 1 if token.tag == "th" else 0
                if width < cells * _CELL:
                    return True
        return False

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Its lines, without the spaces that rich pads them with or the blank ones that it puts around a list."""
        if self._would_lose_text(options.max_width):
            yield Text(self.markup.removesuffix("\n"))
            return
        drawn = Group(*super().__rich_console__(console, options))  # type: ignore[arg-type]
        lines = [  # made visible once more, since parsing decodes: `%1b` in a link becomes an escape
            Text.assemble(*((visible(part.text), part.style or "") for part in line))
            for line in console.render_lines(drawn, options, pad=False)
        ]
        for line in lines:
            line.rstrip()
        if self.parsed and self.parsed[0].type != "fence":
            filled = [number for number, line in enumerate(lines) if line]
            lines = lines[filled[0] : filled[-1] + 1] if filled else []
        for line in lines:
            yield from line.render(console, end="\n")


class MarkdownStream:
    """Hands each finished block to `draw`, and keeps the unfinished one as `tail`."""

    def __init__(self, draw: Callable[[RenderableType], None]) -> None:
        self._draw = draw
        self._lines: list[str] = []  # of the unfinished block
        self._line: list[str] = []  # the pieces of its unfinished line
        self._fence: re.Match[str] | None = None  # the opening of the code block that we are in
        self._ones = 0  # items so far of a list that is numbered 1 throughout, which counts on from block to block
        self._start = 0  # that count at the unfinished block's first line

    def feed(self, text: str) -> None:
        *ends, rest = text.split("\n")
        for end in ends:
            line, self._line = "".join([*self._line, end]), []
            self._add(visible(line.removesuffix("\r")))
        if rest:
            self._line.append(rest)

    def close(self) -> None:
        """Draw what is left."""
        if self._line:
            self.feed("\n")
        self._flush()
        self._fence, self._ones = None, 0

    def tail(self) -> RenderableType | None:
        """The end of the unfinished block."""
        text = "\n".join([*self._lines[-_BATCH - 1 :], visible("".join(self._line[-_TAIL:])[-_TAIL:])])
        return _Block(text[-_TAIL:]) if text.strip() else None

    def _add(self, line: str) -> None:
        if self._fence:
            self._add_code(line, self._fence)
            return
        if self._lines and line[:1].strip():  # an indented line belongs to what is above it
            if not self._lines[-1].strip():
                self._flush()
                self._draw(Text())
            elif len(self._lines) >= _BATCH and _ITEM.match(line):
                self._flush()
        if line[:1].strip():
            self._ones = self._ones + 1 if line.startswith(("1. ", "1) ")) else 0
        if not self._lines:
            self._start = self._ones
        self._lines.append(line)
        self._fence = _FENCE.match(line)

    def _add_code(self, line: str, fence: re.Match[str]) -> None:
        marks = line.strip()
        if marks.startswith(fence[2]) and not marks.strip(fence[2][0]):
            self._fence = None
        elif len(self._lines) > _BATCH and not fence[1]:
            self._flush()
            self._lines.append(fence.string)
        self._lines.append(line)

    def _flush(self) -> None:
        text, self._lines = "\n".join(self._lines), []
        if text.strip():
            self._draw(_Block(text + "\n", self._start))
