"""Let a person change a request's arguments: one field in place, or anything in their editor."""

import json
import re
from typing import Any

from sayso.records import Request
from sayso.records.errors import InvalidInput
from sayso.records.text import visible
from sayso.terminal.device import Terminal
from sayso.terminal.words import as_text, one_line, parse_field

_LONGEST_IN_PLACE = 2000


async def edit_all(terminal: Terminal, request: Request) -> str | None:
    """The arguments as JSON text, for the gate to validate, or None if the user's editor left them as they were."""
    text = json.dumps(request.arguments, ensure_ascii=False, indent=2) + "\n"
    edited = await terminal.edit(text, ".json")
    return None if edited == text else edited


async def modify(terminal: Terminal, request: Request) -> dict[str, Any] | str | None:
    """Ask which field to change, and to what. None if the person changed nothing."""
    names = list(request.arguments)
    menu = "  ".join(f"{number} {one_line(name)}" for number, name in enumerate(names, 1))
    terminal.say(f"  {menu}  e all, in your editor", "dim")
    choice = (await terminal.read(terminal.session(), "  Field (Enter for 1) › ")).strip() or "1"
    name = choice if choice in names else {str(number): name for number, name in enumerate(names, 1)}.get(choice)
    if name is None:
        if choice.lower() == "e":
            return await edit_all(terminal, request)
        raise InvalidInput(f"There is no field {choice!r}. Nothing changed.")

    old = request.arguments[name]
    text = as_text(old)
    if "\n" in text or len(text) > _LONGEST_IN_PLACE or visible(text) != text:
        suffix = re.search(r"\.\w{1,8}\Z", "".join(request.review.paths[:1]))  # for the editor's colours
        edited = await terminal.edit(text, suffix[0] if suffix else ".txt")
    else:
        edited = await terminal.read(terminal.session(), f"  {one_line(name)} › ", default=text)
    return None if edited == text else request.arguments | {name: parse_field(name, edited, old)}
