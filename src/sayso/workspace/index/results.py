"""What a search and a refresh give back, and how it reads."""

from sayso.records import Record
from sayso.records.text import count
from sayso.search.words import keywords

_SHOWN_LINES = 8
_SHOWN_WIDTH = 200


class Hit(Record, frozen=True):
    path: str
    start: int
    end: int
    text: str

    def excerpt(self, query: str) -> str:
        """The place, then the first line and those with most of the query's words, numbered."""
        stems = {word[:5] for word in keywords(query)}
        lines = {number: line for number, line in enumerate(self.text.split("\n"), self.start) if line.strip()}
        best = sorted(lines, key=lambda n: (n != self.start, -sum(stem in lines[n].lower() for stem in stems)))
        shown = [f"{number:>6}  {lines[number][:_SHOWN_WIDTH]}" for number in sorted(best[:_SHOWN_LINES])]
        return "\n".join([f"{self.path}:{self.start}-{self.end}", *shown])


class Summary(Record, frozen=True):
    files: int
    chunks: int
    vectors: int
    left_out: dict[str, int]  # files, by the reason
    notice: str = ""  # why there are no vectors

    def __str__(self) -> str:
        line = f"Indexed {count(self.files, 'file')} by keyword{'' if self.notice else ' and meaning'}."
        if self.left_out:
            line += f" Left out: {', '.join(f'{files:,} {why}' for why, files in sorted(self.left_out.items()))}."
        return f"{line} {self.notice}".strip()
