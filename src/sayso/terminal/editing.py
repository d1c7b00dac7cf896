"""Let a person change a request's arguments: one field in place, or anything in their editor."""

import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sayso.records import Principal, Request
from sayso.records.errors import Denied, InvalidInput, UnknownTool
from sayso.records.text import visible
from sayso.terminal.device import Terminal
from sayso.terminal.fields import parse_field
from sayso.terminal.words import as_text, one_line

if TYPE_CHECKING:
    from sayso.gate import Gate

_LONGEST_IN_PLACE = 2000


class Editing:
    """Each method gives the request that takes this one's place, or None if the person changed nothing."""

    def __init__(self, terminal: Terminal, gate: "Gate", request: Request, by: Principal) -> None:
        if request.schema and request.tool not in gate.tools:  # the gate would say so only after all the typing
            raise UnknownTool(f"An edit needs the code of the tool {request.tool}: add `--app MODULE:NAME`.")
        self._terminal, self._gate, self._request, self._by = terminal, gate, request, by

    async def choose(self) -> Request | None:
        """Ask which field to change, and to what."""
        names = list(self._request.arguments)
        menu = "  ".join(f"{number} {one_line(name)}" for number, name in enumerate(names, 1))
        self._terminal.say(f"  {menu}  e all, in your editor", "dim")
        choice = (await self._read("  Field (Enter for 1) › ")).strip() or "1"
        name = choice if choice in names else {str(number): name for number, name in enumerate(names, 1)}.get(choice)
        if name is not None:
            return await self._field(name)
        if choice.lower() == "e":
            return await self.all_fields()
        raise InvalidInput(f"There is no field {choice!r}. Nothing changed.")

    async def all_fields(self) -> Request | None:
        text = json.dumps(self._request.arguments, ensure_ascii=False, indent=2) + "\n"
        return await self._in_editor(text, ".json", lambda edited: edited)  # the gate reads the JSON

    async def _field(self, name: str) -> Request | None:
        request = self._request
        text = as_text(old := request.arguments[name])

        def arguments(edited: str) -> dict[str, Any]:
            return request.arguments | {name: parse_field(name, edited, old, self._gate.limits)}

        if "\n" in text or len(text) > _LONGEST_IN_PLACE or visible(text) != text:
            suffix = re.search(r"\.\w{1,8}\Z", "".join(request.review.paths[:1]))  # for the editor's colours
            return await self._in_editor(text, suffix[0] if suffix else ".txt", arguments)
        edited = await self._read(f"  {one_line(name)} › ", text)
        return None if edited == text else await self._gate.aio.edit(request.id, arguments(edited), by=self._by)

    async def _in_editor(
        self, text: str, suffix: str, arguments: Callable[[str], dict[str, Any] | str]
    ) -> Request | None:
        """A refused text is opened again as it was left, so that no work is lost."""
        edited = text
        while (edited := await self._terminal.edit(edited, suffix)) != text:
            try:
                return await self._gate.aio.edit(self._request.id, arguments(edited), by=self._by)
            except (InvalidInput, Denied) as refusal:
                self._terminal.say(f"  {one_line(str(refusal))}", "red")
            if (await self._read("  Enter to correct it, or n to drop it › ")).strip().lower() in ("n", "no"):
                break
        return None

    async def _read(self, prompt: str, default: str = "") -> str:
        return await self._terminal.read(self._terminal.session(), prompt, default)
