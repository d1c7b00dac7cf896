"""Whether an installed hook would really hold a call."""

import json
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sayso import settings
from sayso.adapters.hooks.hosts import Host
from sayso.adapters.hooks.install import SettingsFile
from sayso.adapters.hooks.shapes import SHAPES
from sayso.gate import Gate
from sayso.records import Record
from sayso.records.errors import AlreadyDecided

_SECONDS = 30
_PROBE = "harmless-check-by-the-doctor"  # an unknown program asks, and only the hook ever sees this one


class Check(Record, frozen=True):
    ok: bool
    text: str


def examine(gate: Gate, file: SettingsFile) -> Iterator[Check]:
    host = file.host
    renew = f"Run `sayso hook install {host.name}`."
    if not (entries := file.entries(host.before)):
        yield Check(False, f"{file.path} has no hook of sayso's. {renew}")
        return
    group, hook = entries[0]
    line = hook["command"]
    wait = re.search(r"--wait (\d+)", line)
    timeout = hook.get("timeout", host.patience * host.ticks_per_second)
    seconds = timeout / host.ticks_per_second if isinstance(timeout, int | float) else None
    faults = {
        "It covers only some tools.": group.get("matcher", "") not in ("", "*", ".*"),
        "It runs in the background, where it cannot block.": hook.get("async"),
        "It lets calls through if sayso cannot start.": "exit 2" not in line,
        "Its timeout is not a number.": seconds is None,
        "The host gives up on it too soon, and then runs the call.": (
            not wait or (seconds is not None and seconds < int(wait[1]) + 25)
        ),
        "Outcomes are not recorded.": not all(map(file.entries, host.after)),
    }
    found = [fault for fault, present in faults.items() if present]
    yield Check(not found, " ".join([f"The hook is in {file.path}.", *found, *([renew] if found else [])]))
    yield from _switches(file)
    if program := shutil.which(host.name):
        yield Check(True, f"Version: {_run([program, '--version']).stdout.strip()}")
    if host.name == "codex":
        yield _codex_trust(program, line)
    yield _probe(gate, host, line)


def _switches(file: SettingsFile) -> Iterator[Check]:
    """The settings by which the user or this project turn hooks off."""
    folder = settings.workspace() / f".{file.host.name}"
    for path in dict.fromkeys((file.path, folder / "settings.json", folder / "settings.local.json")):
        match SettingsFile(file.host, path).data:
            case {"disableAllHooks": True} | {"hooksConfig": {"enabled": False}}:
                yield Check(False, f"{path} switches all hooks off.")
            case {"hooksConfig": {"disabled": list(names)}} if any("sayso" in str(name) for name in names):
                yield Check(False, f"{path} switches sayso's hook off.")


def _probe(gate: Gate, host: Host, line: str) -> Check:
    """Run the installed line with no wait. The request that it leaves is withdrawn at once."""
    session, owner = f"doctor-{os.urandom(8).hex()}", settings.local_user()
    event = {"hook_event_name": host.before, "session_id": session, "cwd": os.getcwd()}
    shell = next(tool for tool, shape in SHAPES[host.name].items() if shape.tool == "execute_command")
    payload = json.dumps(event | {"tool_name": shell, "tool_input": {"command": _PROBE}})
    done = _run(["sh", "-c", re.sub(r" --wait \d+|$", " --wait 0", line, count=1)], payload)
    held = [request for request in gate.pending(by=owner) if request.context.get("session") == session]
    for request in held:
        with suppress(AlreadyDecided):
            gate.cancel(request.id, by=owner, reason="It was only a check by `sayso doctor`.")
    said = done.stderr.strip().partition("\n")[0]
    if done.returncode != 2:
        return Check(
            False, f"A harmless call was let through. Look for a rule that allows every command. {said}".strip()
        )
    if held:
        return Check(True, f"A harmless call was held as request {held[0].short_id}, which is now withdrawn.")
    if "Pending" in said:
        return Check(False, f"A harmless call was held, but in another ledger than {gate.address}.")
    return Check(False, f"A harmless call was refused rather than held: {said}")


def _codex_trust(program: str | None, line: str) -> Check:
    """Codex silently skips a hook that is new or changed. Its app server knows which those are."""
    if program is None:
        return Check(False, "`codex` is not on the PATH, so it cannot be asked whether it trusts the hook.")
    ours = [hook for hook in codex_hooks(program) if hook.get("command") == line]
    if any(hook.get("enabled") and hook.get("trustStatus") in ("trusted", "managed") for hook in ours):
        return Check(True, "Codex trusts the hook.")
    return Check(False, "Codex skips the hook. Start Codex, and trust and enable it in `/hooks`.")


def codex_hooks(program: str) -> list[dict[str, Any]]:
    questions = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "sayso", "version": "1"}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {}},
    ]
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen([program, "app-server"], stdin=pipe, stdout=pipe, stderr=nowhere, text=True) as server:
        assert server.stdin and server.stdout
        timer = threading.Timer(_SECONDS, server.terminate)
        timer.start()
        with suppress(OSError, ValueError, LookupError, StopIteration):
            try:
                print(*map(json.dumps, questions), sep="\n", file=server.stdin, flush=True)
                answer = next(message for message in map(json.loads, server.stdout) if message.get("id") == 2)
                return list(answer["result"]["data"][0]["hooks"])
            finally:
                timer.cancel()
    return []


def _run(command: list[str], given: str = "") -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(command, input=given, capture_output=True, text=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 2, "", f"No answer came in {_SECONDS} s.")
