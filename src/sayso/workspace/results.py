"""A command's result, as the model and `sayso exec` get it."""

import re
from collections.abc import Iterable


def result(status: int | None, output: str, remark: str = "", notes: Iterable[str] = ()) -> str:
    """The exit status on the first line, then the output, then what sayso has to add."""
    lines = [f"exit status {status}" + (f" ({remark})" if remark else ""), output.removesuffix("\n")]
    return "\n".join([*filter(None, lines), *(f"[sayso] {note}" for note in notes)])


def exit_status(result: object) -> int:
    """The status with which a result of `execute_command` starts; 0 for a command that is still running."""
    found = re.match(r"exit status (\d+)", str(result))
    return int(found[1]) if found else 0
