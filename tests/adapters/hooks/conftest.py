import io
import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from sayso.adapters.hooks.hosts import HOSTS
from sayso.cli import main


class Answer(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def silent(self):
        return self == (0, "", "")

    @property
    def specific(self):
        return json.loads(self.out)["hookSpecificOutput"]

    @property
    def refusal(self):
        """The reason, in the form that every host obeys."""
        assert self.code == 2 and self.err.strip() and "Traceback" not in self.err
        return self.err


class Replay:
    """Plays a host's part, from the payloads that the real one sent."""

    def __init__(self, name, work, monkeypatch, capsys):
        self.name, self.work, self.host = name, work, HOSTS[name]
        self._monkeypatch, self._capsys = monkeypatch, capsys
        text = Path(__file__).with_name("payloads").joinpath(f"{name}.jsonl").read_text()
        self.recorded = [json.loads(line) for line in text.replace("/workspace", str(work)).splitlines()]

    def shell(self, command, *, after=False, **more):
        return self.recorded[2 + after] | {"tool_input": {"command": command, **more}}

    def tool(self, name, **tool_input):
        return self.recorded[0] | {"tool_name": name, "tool_input": tool_input}

    def send(self, payload, *options, wait=0):
        raw = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw)))
        return self.sayso("hook", self.name, "--wait", str(wait), *options)

    def sayso(self, *words):
        return Answer(main(list(words)), *self._capsys.readouterr())

    @property
    def settings(self):
        return Path(self.host.settings_file())

    def line(self, event=None):
        return json.loads(self.settings.read_text())["hooks"][event or self.host.before][-1]["hooks"][0]["command"]

    def run(self, line, payload):
        done = subprocess.run(["sh", "-c", line], input=json.dumps(payload), capture_output=True, text=True)
        return Answer(done.returncode, done.stdout, done.stderr)


@pytest.fixture
def replay(tmp_path, monkeypatch, capsys):
    work = tmp_path.resolve() / "work"
    (work / ".git").mkdir(parents=True)
    monkeypatch.chdir(work)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")  # without the user's own hosts
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"):
        monkeypatch.setenv(name, str(work))
    return lambda name: Replay(name, work, monkeypatch, capsys)


@pytest.fixture(params=list(HOSTS))
def host(request, replay):
    return replay(request.param)


@pytest.fixture
def claude(replay):
    return replay("claude")
