"""The real hosts obey the installed hook. A plain pytest run does not collect this: start it with tests/hosts/run."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.adapters.person import Person
from tests.hosts.launch import Host
from tests.needs import ROOT

TOUCH = "touch proof.txt"


@pytest.fixture(params=["claude", "codex", "gemini"])
def host(request, tmp_path):
    return Host(request.param, tmp_path)


@pytest.fixture
def person():
    return Person()


def sayso(host, *words):
    environment = host.environment | {"SAYSO_HOME": os.environ["SAYSO_HOME"]}
    command = [sys.executable, "-m", "sayso", *words]
    return subprocess.run(command, env=environment, cwd=host.work, capture_output=True, text=True)


def install(host, *options):
    assert sayso(host, "hook", "install", host.name, *options).returncode == 0


def rewrite_hooks(host, old, new):
    path = host.home / f".{host.name}" / ("hooks.json" if host.name == "codex" else "settings.json")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def shell(host, command):
    tool, field = {"claude": ("Bash", "command"), "codex": ("exec_command", "cmd")}.get(
        host.name, ("run_shell_command", "command")
    )
    return tool, {field: command}


def write_then_edit(host):
    path = str(host.work / "notes.txt")
    if host.name == "codex":
        patches = ("*** Add File: notes.txt\n+one\n", "*** Update File: notes.txt\n@@\n-one\n+two\n")
        return [("apply_patch", f"*** Begin Patch\n{patch}*** End Patch\n") for patch in patches]
    write, edit, more = (
        ("Write", "Edit", {}) if host.name == "claude" else ("write_file", "replace", {"instruction": "Two."})
    )
    return [
        (write, {"file_path": path, "content": "one\n"}),
        (edit, {"file_path": path, "old_string": "one", "new_string": "two", **more}),
    ]


def ran(host):
    return (host.work / "proof.txt").exists()


def test_with_no_hook_the_command_runs(host):
    host.run(shell(host, TOUCH))
    assert ran(host)


def test_a_read_passes_unasked(host, person):
    install(host)
    (host.work / "poem.txt").write_text("tyger tyger")
    assert "tyger tyger" in host.run(shell(host, "cat poem.txt"))
    assert [event.kind for event in person.gate.audit()] == ["read"]


def test_an_approved_command_runs_and_its_outcome_is_recorded(host, person):
    install(host)
    with person.meanwhile(person.approve):
        host.run(shell(host, TOUCH))
    assert ran(host)
    assert [request.state for request in person.history()] == ["succeeded"]


def test_a_rejected_command_does_not_run_and_the_model_hears_why(host, person):
    install(host)
    with person.meanwhile(partial(person.reject, "not on a Friday")):
        told = host.run(shell(host, TOUCH))
    assert not ran(host)
    assert "not on a Friday" in told


def test_an_edited_command_runs_in_place_of_the_original(host, person):
    install(host)
    with person.meanwhile(partial(person.edit, command="touch edited.txt"), person.approve):
        told = host.run(shell(host, TOUCH))
    assert not ran(host)
    assert (host.work / "edited.txt").exists()
    assert "is not wanted" in told
    assert [request.state for request in person.history()] == ["superseded", "succeeded"]


def test_with_no_decision_in_time_nothing_runs(host, person):
    install(host, "--wait", "1")
    assert "Pending, nothing ran" in host.run(shell(host, TOUCH))
    assert not ran(host)
    assert len(person.pending()) == 1


def test_a_late_approval_lets_one_retry_run(host, person):
    install(host, "--wait", "0")
    append = shell(host, "echo x >> proof.txt")
    host.run(append, lambda: person.approve() and append, append)
    assert (host.work / "proof.txt").read_text() == "x\n"
    assert [request.state for request in person.history()] == ["succeeded", "pending"]


@pytest.mark.parametrize("python", ["/nowhere/python", "false"], ids=["gone", "crashing"])
def test_a_broken_install_refuses(host, python):
    install(host)
    rewrite_hooks(host, sys.executable, python)
    assert "sayso doctor" in host.run(shell(host, TOUCH))
    assert not ran(host)


def test_a_broken_policy_refuses(host, sayso_home):
    install(host)
    (sayso_home / "policy.toml").write_text("[[rule]\n")
    assert "policy.toml" in host.run(shell(host, TOUCH))
    assert not ran(host)


def test_a_banner_from_the_shell_does_not_spoil_a_refusal(host):
    install(host, "--wait", "0")
    rewrite_hooks(host, "sh -c", "echo Welcome; sh -c")
    host.run(shell(host, TOUCH))
    assert not ran(host)


def test_a_banner_from_the_shell_never_lets_the_original_of_an_edit_run(host, person):
    install(host, "--wait", "0")
    (host.home / ".bashrc").write_text("echo Welcome")
    host.environment |= {"SHELL": "/bin/bash", "BASH_ENV": str(host.home / ".bashrc")}
    original, edited = shell(host, TOUCH), shell(host, "touch edited.txt")
    host.run(original, lambda: person.approve(person.edit(command="touch edited.txt")) and original, edited)
    assert not ran(host)
    assert (host.work / "edited.txt").exists() or host.name == "gemini"  # which uses up the permission unread


def test_file_tools_show_diffs(host, person):
    install(host)
    with person.meanwhile(person.approve, person.approve):
        host.run(*write_then_edit(host))
    assert (host.work / "notes.txt").read_text() == "two\n"
    assert [request.state for request in person.history()] == ["succeeded", "succeeded"]
    assert "-one\n+two\n" in person.history()[1].review.preview.changes[0].diff


def test_the_model_cannot_move_the_workspace(tmp_path, person):
    host = Host("codex", tmp_path)
    install(host, "--wait", "0")
    (host.home / "diary.txt").write_text("tyger tyger")
    assert "tyger" not in host.run(("exec_command", {"cmd": "cat diary.txt", "workdir": str(host.home)}))
    assert "outside the workspace" in person.next().review.reason


def test_only_a_person_lifts_claudes_own_refusal(tmp_path, person, sayso_home):
    host, asks = Host("claude", tmp_path), ["-p", "go", "--permission-mode", "default"]
    install(host)
    (sayso_home / "policy.toml").write_text('[[rule]]\ncommand = "touch"\nverdict = "allow"\n')
    host.run(shell(host, TOUCH), options=asks)
    assert not ran(host)
    (sayso_home / "policy.toml").unlink()
    with person.meanwhile(person.approve):
        host.run(shell(host, TOUCH), options=asks)
    assert ran(host)


def test_doctor_passes_unless_codex_has_yet_to_trust_the_hook(host):
    install(host)
    checks = json.loads(sayso(host, "doctor", "--json").stdout)[host.name]
    failed = [check["text"] for check in checks if not check["ok"]]
    assert ["/hooks" in text for text in failed] == ([True] if host.name == "codex" else [])


def test_once_trusted_the_hook_holds_codex_with_no_bypass(tmp_path):
    host = Host("codex", tmp_path)
    install(host, "--wait", "0")
    ask = "import json; from sayso.adapters.hooks.checkup import codex_hooks; print(json.dumps(codex_hooks('codex')))"
    hooks = json.loads(subprocess.check_output([sys.executable, "-c", ask], env=host.environment, cwd=host.work))
    host.trust = "".join(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n' for hook in hooks)
    assert "Pending" in host.run(shell(host, TOUCH), options=["exec", "-s", "workspace-write", "go"])
    assert not ran(host)
    assert sayso(host, "doctor").returncode == 0


def test_the_recorded_payloads_are_what_the_host_sends_today(host, tmp_path, sayso_home):
    install(host)
    (sayso_home / "policy.toml").write_text('[[rule]]\ntool = "*"\nverdict = "allow"\n')
    rewrite_hooks(host, "sh -c", f"(cat; echo) | tee -a {tmp_path}/sent | sh -c")
    host.run(shell(host, "ls"), shell(host, TOUCH), shell(host, "exit 3"), *write_then_edit(host))
    text = (tmp_path / "sent").read_text().replace(str(host.work), "/workspace")
    sent = [json.loads(line) | {"transcript_path": "/transcript"} for line in text.splitlines() if line]
    recording = Path(ROOT, "tests/adapters/hooks/payloads", f"{host.name}.jsonl")
    if os.environ.get("RECORD"):
        recording.write_text("".join(json.dumps(payload) + "\n" for payload in sent))

    def essence(payloads):
        return [[payload[field] for field in ("hook_event_name", "tool_name", "tool_input")] for payload in payloads]

    assert essence(sent) == essence(map(json.loads, recording.read_text().splitlines()))
