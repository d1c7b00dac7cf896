"""sayso's entries in a host's settings file."""

import codecs
import json
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from os import environ
from pathlib import Path
from typing import Any

import msgspec

from sayso import settings
from sayso.adapters.hooks.hosts import Host
from sayso.records.errors import SetupError

_MARGIN = 30  # seconds between the end of our wait and the host's timeout
# Before a call any failure must block it. After it, blocking would only hide its result from the model.
_BEFORE = '"$@" || { echo "sayso refused this call. If it gave no reason, run: sayso doctor" >&2; exit 2; }'
_AFTER = '"$@" || exit 1'


class _Group(msgspec.Struct):
    hooks: list[dict[str, Any]]


class SettingsFile:
    """A host's settings, changed in memory until `save`. Its other entries and its layout are kept."""

    def __init__(self, host: Host, path: Path | None = None) -> None:
        self.host, self.path = host, path or Path(host.settings_file())
        try:
            self._raw = self.path.read_bytes() if self.path.exists() else b""
            self.before = self._raw.decode("utf-8-sig").replace("\r\n", "\n")
            self.data: dict[str, Any] = msgspec.json.decode(self.before.strip() or "{}", type=dict)
            events = msgspec.convert(self.data.get("hooks", {}), dict[str, Any])
            for event in (host.before, *host.after):
                msgspec.convert(events.get(event, []), list[_Group])
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise SetupError(
                f"Cannot use {self.path}, which must be plain JSON with no comments: {error}. Nothing was changed."
            ) from None

    def entries(self, event: str) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        """Each of sayso's hooks for an event, after the group that holds it."""
        ours = re.compile(rf"\bsayso'? hook {self.host.name}\b")
        groups = self.data.get("hooks", {}).get(event, [])
        return [(group, hook) for group in groups for hook in group["hooks"] if ours.search(str(hook.get("command")))]

    def install(self, wait: int, options: Sequence[str] = ()) -> None:
        """Add the hooks, or renew them where they stand."""
        # -P keeps a `sayso` folder in the agent's workspace from being imported in our place.
        command = ["env", *_folders(), sys.executable, "-P", "-m", "sayso", "hook", self.host.name, *options]
        self._put(self.host.before, _BEFORE, [*command, "--wait", str(wait)], wait + _MARGIN)
        for event in self.host.after:
            self._put(event, _AFTER, [*command, "--wait", "0"], _MARGIN)

    def remove(self) -> None:
        for event in (self.host.before, *self.host.after):
            for group, hook in self.entries(event):
                events = self.data["hooks"]
                group["hooks"].remove(hook)
                if not group["hooks"]:
                    events[event].remove(group)
                if not events[event]:
                    del events[event]
                if not events:
                    del self.data["hooks"]

    @property
    def after(self) -> str:
        if self.data == json.loads(self.before.strip() or "{}"):
            return self.before
        indent = re.search(r"^[ \t]+", self.before, re.MULTILINE)
        return json.dumps(self.data, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"

    def save(self) -> None:
        """Replace the file in one step, through any link to it."""
        target = self.path.resolve()
        text = self.after.replace("\n", "\r\n") if b"\r\n" in self._raw else self.after
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=target.parent, delete=False) as draft:
                draft.write(text.encode("utf-8-sig" if self._raw.startswith(codecs.BOM_UTF8) else "utf-8"))
            if target.exists():
                shutil.copymode(target, draft.name)
            Path(draft.name).replace(target)
        except OSError as error:
            raise SetupError(f"Cannot write {self.path}: {error.strerror}. Nothing was changed.") from None

    def _put(self, event: str, wrapper: str, command: list[str], seconds: int) -> None:
        line = shlex.join(["sh", "-c", wrapper, "sh", *command])  # Codex uses the login shell, which may not be POSIX
        hook = {"type": "command", "command": line, "timeout": seconds * self.host.ticks_per_second}
        match self.entries(event):
            case [(group, old)] if group["hooks"] == [old]:
                group.update(matcher=".*", hooks=[hook])
            case others:
                for group, old in others:
                    group["hooks"].remove(old)
                self.data.setdefault("hooks", {}).setdefault(event, []).append({"matcher": ".*", "hooks": [hook]})


def _folders() -> list[str]:
    """Variables that keep the hook on this policy and ledger, in whatever environment its host is started."""
    if environ.get("SAYSO_HOME", "").strip():
        return [f"SAYSO_HOME={settings.state_dir()}"]
    return [f"SAYSO_STATE_DIR={settings.state_dir()}", f"SAYSO_CONFIG_DIR={settings.config_dir()}"]
