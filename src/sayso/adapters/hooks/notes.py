"""Each event is a process of its own. A note tells a later one which request a call has."""

import hashlib
import time
from contextlib import suppress
from typing import Any

import msgspec

from sayso import settings
from sayso.adapters.hooks.hosts import Payload

_KEPT_SECONDS = 7 * 24 * 3600


class Note:
    """It approves nothing: the ledger has the last word on the request that it names."""

    def __init__(self, *about: object) -> None:
        name = hashlib.sha256(msgspec.json.encode(about, order="sorted")).hexdigest()
        self._file = settings.state_dir() / "hooks" / name

    @classmethod
    def for_outcome(cls, payload: Payload, tool_input: dict[str, Any]) -> "Note":
        """Found again by the call's id, or where a host has none by the input that ran."""
        return cls(payload.session_id, payload.tool_name, payload.tool_use_id or tool_input)

    def write(self, request: str) -> None:
        stale = time.time() - _KEPT_SECONDS
        for note in settings.private_dir(self._file.parent).iterdir():
            with suppress(FileNotFoundError):
                if note.stat().st_mtime < stale:
                    note.unlink()
        self._file.write_text(request)

    def take(self) -> str:
        """The request's id, once. Empty if there is none."""
        try:
            request = self._file.read_text()
            self._file.unlink()
        except FileNotFoundError:
            return ""
        return request
