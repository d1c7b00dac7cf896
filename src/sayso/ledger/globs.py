"""Globs of tool names, as SQL matches them."""

from sayso.records.errors import InvalidInput

_LIKE = str.maketrans({"*": "%", "?": "_", "%": r"\%", "_": r"\_", "\\": r"\\"})


def like(glob: str) -> str:
    """The pattern for `LIKE … ESCAPE '\\'`."""
    if "[" in glob or not glob or not glob.isprintable():
        raise InvalidInput(f"{glob!r} is not a tool's name or a glob with * and ?.")
    return glob.translate(_LIKE)
