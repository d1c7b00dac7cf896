import json
import re
import sys

import pytest

from sayso import settings
from tests.needs import ROOT


def own_settings(host, dump=json.dumps):
    theirs = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint --café"}]}
    host.settings.parent.mkdir(parents=True)
    host.settings.write_text(dump({"theme": "dark", "hooks": {host.host.before: [theirs]}}))


def test_install_shows_the_change_and_remove_restores_the_file(host):
    own_settings(
        host, lambda data: "\ufeff" + json.dumps(data, indent=4, ensure_ascii=False).replace("\n", "\r\n") + "\r\n"
    )
    host.settings.chmod(0o640)
    before = host.settings.read_bytes()
    assert re.search(rf"^\+.*sayso hook {host.name}", host.sayso("hook", "install", host.name).out, re.MULTILINE)
    assert "lint --café" in host.settings.read_text()
    assert "needs no change" in host.sayso("hook", "install", host.name).out
    host.sayso("hook", "remove", host.name)
    assert (host.settings.read_bytes(), host.settings.stat().st_mode & 0o777) == (before, 0o640)


def test_installing_again_renews_the_hook_in_the_hosts_unit_of_time(host):
    host.sayso("hook", "install", host.name)
    host.sayso("hook", "install", host.name, "--wait", "10")
    (group,) = json.loads(host.settings.read_text())["hooks"][host.host.before]
    assert [hook["timeout"] for hook in group["hooks"]] == [40_000 if host.name == "gemini" else 40]


def test_a_dry_run_writes_nothing(claude):
    assert "sayso hook claude" in claude.sayso("hook", "install", "claude", "--dry-run").out
    assert not claude.settings.exists()


def test_a_missing_policy_is_not_installed(claude):
    answer = claude.sayso("hook", "install", "claude", "--policy", "mistyped.toml")
    assert answer.code == 1 and "mistyped.toml" in answer.err and not claude.settings.exists()


def test_a_linked_settings_file_stays_a_link(claude, tmp_path):
    claude.settings.parent.mkdir(parents=True)
    claude.settings.symlink_to(tmp_path / "dotfile")
    claude.sayso("hook", "install", "claude")
    assert "sayso" in (tmp_path / "dotfile").read_text()


@pytest.mark.parametrize("text", ["{ // mine\n}", "[]", '{"hooks": []}', '{"hooks": {"PreToolUse": [{}]}}'])
def test_settings_that_cannot_be_understood_are_left_alone(claude, text):
    own_settings(claude, lambda _: text)
    answer = claude.sayso("hook", "install", "claude")
    assert answer.code == 1 and str(claude.settings) in answer.err
    assert claude.settings.read_text() == text


def test_the_installed_line_refuses_when_sayso_is_gone_but_never_hides_a_result(host):
    host.sayso("hook", "install", host.name)
    before, after = (host.line(event).replace(sys.executable, "/nowhere") for event in (None, host.host.after[0]))
    assert "sayso doctor" in host.run(before, host.shell("ls")).refusal
    assert host.run(after, host.shell("ls", after=True)).code == 1


def test_the_installed_line_ignores_a_package_in_the_workspace(claude):
    claude.sayso("hook", "install", "claude", "--wait", "0")
    (claude.work / "sayso.py").write_text("")
    assert "Pending" in claude.run(claude.line(), claude.shell("make")).refusal


def test_the_installed_line_keeps_its_policy_in_another_environment(claude, monkeypatch, tmp_path):
    monkeypatch.delenv("SAYSO_HOME")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    settings.private_dir(settings.config_dir())
    settings.user_policy().write_text('[[rule]]\ncommand = "ls"\nverdict = "deny"\n')
    claude.sayso("hook", "install", "claude")
    monkeypatch.delenv("XDG_CONFIG_HOME")
    assert "denied" in claude.run(claude.line(), claude.shell("ls")).refusal


def test_the_guide_works(claude, person, policy):
    guide = (ROOT / "docs/hooks.md").read_text()
    install, doctor, _watch = re.search(r"```sh\n(.*?)\n```", guide, re.DOTALL)[1].splitlines()
    assert claude.sayso(*install.partition("#")[0].split()[1:]).code == 0
    assert "was held as request" in claude.sayso(*doctor.partition("#")[0].split()[1:]).out
    assert [request.state for request in person.history()] == ["cancelled"]
    policy(re.search(r"```toml\n(.*?)```", guide, re.DOTALL)[1])
    assert claude.send(claude.shell("npm test")).silent
    assert claude.send(claude.tool("WebSearch", query="x")).silent


@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        (sys.executable, "/nowhere", "refused rather than held"),
        (sys.executable, "true", "let through"),
        ("hook claude", "hook claude --db other.db", "another ledger"),
        ('"timeout": 330', '"timeout": 60', "gives up on it too soon"),
        ('"timeout": 330', '"timeout": "330"', "timeout is not a number"),
        ('".*"', '"Edit"', "only some tools"),
        ('"hooks": {', '"disableAllHooks": true, "hooks": {', "switches all hooks off"),
    ],
    ids=["gone", "silent", "ledger", "timeout", "text", "matcher", "disabled"],
)
def test_doctor_names_what_is_wrong(claude, old, new, finding):
    claude.sayso("hook", "install", "claude")
    claude.settings.write_text(claude.settings.read_text().replace(old, new))
    answer = claude.sayso("doctor")
    assert answer.code == 1 and re.search(f"FAIL.*{finding}", answer.out)


def test_doctor_says_how_to_install(claude):
    answer = claude.sayso("doctor")
    assert answer.code == 1 and "sayso hook install" in answer.err
