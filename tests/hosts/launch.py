"""Start a real host with an empty home, a cleared environment and a dummy key, where only loopback exists."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

from tests.hosts.model import scripted

CODEX = """\
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
features = {{ plugins = false, apps = false }}
analytics.enabled = false
feedback.enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "DUMMY_KEY"
"""

GEMINI = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}

# Each host's own rules let every call run, so that whatever stops one is the hook.
UNATTENDED = {
    "claude": ["-p", "go", "--allowedTools", "Bash,Read,Write,Edit,Glob,Grep"],
    "codex": ["exec", "-s", "workspace-write", "--dangerously-bypass-hook-trust", "go"],
    "gemini": ["-m", "gemini-2.5-flash", "-p", "go", "--approval-mode", "yolo"],
}


class Host:
    trust = ""  # what Codex writes to its configuration when its user trusts a hook

    def __init__(self, name, folder):
        assert [interface for _, interface in socket.if_nameindex()] == ["lo"], "start these with tests/hosts/run"
        self.name, self.home, self.work = name, folder / "home", folder / "work"
        self.programs = Path(os.environ["HOSTS_FOLDER"], "node_modules", ".bin")
        subprocess.run(["git", "init", "-q", self.work], check=True)
        (self.home / f".{name}").mkdir(parents=True)
        if name == "gemini":
            (self.home / ".gemini/settings.json").write_text(json.dumps(GEMINI))
        self.environment = {
            "HOME": str(self.home),
            "PATH": f"{self.programs}:{Path(shutil.which('node')).parent}:/usr/bin:/bin",
            "ANTHROPIC_API_KEY": "dummy",
            "DUMMY_KEY": "dummy",
            "GEMINI_API_KEY": "dummy",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def run(self, *calls, options=None):
        """Have the model make `calls`, and return all that it was told of them, as text."""
        with scripted(calls) as model:
            if self.name == "codex":
                (self.home / ".codex/config.toml").write_text(CODEX.format(url=model.url) + self.trust)
            done = subprocess.run(
                [self.programs / self.name, *(options or UNATTENDED[self.name])],
                env=self.environment | {"ANTHROPIC_BASE_URL": model.url, "GOOGLE_GEMINI_BASE_URL": model.url},
                cwd=self.work,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=90,
            )
        assert len(model.asked) == len(calls) + 1, done.stdout + done.stderr
        last = model.asked[-1]
        return json.dumps(last.get("messages") or last.get("input") or last["contents"])
