"""The files that one of Codex's patches touches."""

import re
from typing import NamedTuple

from sayso.records.errors import InvalidInput

# Codex trims a line before it looks for a header, so an indented one counts too.
_HEADER = re.compile(r"^[^\S\n]*\*\*\* (Add File|Update File|Delete File|Move to):(.*)$", re.MULTILINE)
_END = re.compile(r"^\*\*\* End (Patch|of File).*\n?", re.MULTILINE)


class Section(NamedTuple):
    action: str  # Add File, Update File, Delete File or Move to, which follows the update of the file that moves
    path: str
    lines: str


def sections(patch: str) -> list[Section]:
    parts = _HEADER.split(patch)[1:]
    if not parts:
        raise InvalidInput("The patch names no file. Nothing ran.")
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return [Section(action, path.strip(), _END.sub("", lines.removeprefix("\n"))) for action, path, lines in triples]
