import os
import subprocess

import pytest

from sayso.policy import Grants, Policy
from sayso.records import Access, Call, Effect, Principal
from sayso.settings import user_policy

ANA = Principal("ana", roles={"staff"})


class Bench:
    """A workspace with a folder beside it, and the policy's verdicts there."""

    def __init__(self, base):
        self.root, self.outside = base / "workspace", base / "outside"
        self.write({"a.txt": "one\ntwo\n", "src/main.py": "print(1)\n", "sub/b.txt": "two\n"})
        self.write({"../outside/far.txt": "far\n"})
        self.policy = Policy.for_workspace(self.root)

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def link(self, name, target):
        (self.root / name).symlink_to(target)

    def rules(self, text):
        user_policy().write_text(text)

    def git(self, *words, cwd="."):
        identity = ["-c", "user.name=Ana", "-c", "user.email=ana@example.com", "-c", "protocol.file.allow=always"]
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        subprocess.run(
            ["git", *identity, *words], cwd=self.root / cwd, env=environment, check=True, capture_output=True
        )

    def commit(self, cwd="."):
        self.git("init", cwd=cwd)
        self.git("add", "-A", cwd=cwd)
        self.git("commit", "-m", "Save", cwd=cwd)

    def command(self, command, *granted, waived=False, **access):
        reach = Access(str(self.root), command=command, **access)
        call = Call("execute_command", Effect.EXECUTE, {"command": command}, ANA, access=reach)
        return self.policy.judge(call, Grants(granted, waived))

    def call(self, tool, effect, arguments=None, *granted, waived=False, **access):
        reach = Access(str(self.root), **access) if access else None
        return self.policy.judge(
            Call(tool, Effect(effect), arguments or {}, ANA, access=reach), Grants(granted, waived)
        )


@pytest.fixture
def bench(tmp_path, monkeypatch):
    (home := tmp_path.resolve() / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("CDPATH", "RIPGREP_CONFIG_PATH", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    return Bench(tmp_path.resolve())
