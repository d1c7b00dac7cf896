import json
import os
import pwd
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from sayso.records.errors import InvalidInput
from sayso.testing import isolated
from tests.needs import require

ALLOW_ALL = '[[rule]]\ntool = "*"\nverdict = "allow"\n'
HOOK = f"{sys.executable} -m sayso hook claude"


def test_a_recorded_session_is_judged_and_its_outcomes_are_recorded(host, person, policy):
    policy(ALLOW_ALL)
    for payload in host.recorded:
        assert host.send(payload).silent
        if "notes.txt" in json.dumps(payload):
            (host.work / "notes.txt").write_text("one\n")
    assert person.gate.audit()[0].kind == "read"
    assert {request.state for request in person.history()} == {"succeeded"}
    assert [request.tool for request in person.history()][-1] == "edit_file"


def test_a_read_loads_no_heavy_library(claude):
    loaded = claude.run(HOOK.replace(" -m", " -X importtime -m"), claude.shell("git status | head"))
    modules = {line.rpartition("|")[2].strip() for line in loaded.err.splitlines()}
    assert loaded[:2] == (0, "") and "sayso.gate" in modules
    assert not modules & {"pydantic", "asyncio", "jsonschema", "rich"}


def test_a_denial_is_in_the_hosts_own_form(host, policy):
    policy('[[rule]]\ncommand = "git push"\nverdict = "deny"\nreason = "Open a pull request."\n')
    answer = host.send(host.shell("git status && git push"))
    assert "Open a pull request." in answer.refusal
    reason = answer.err.strip()
    decision = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
    expected = {"decision": "deny", "reason": reason} if host.name == "gemini" else {"hookSpecificOutput": decision}
    assert json.loads(answer.out) == expected


def test_only_a_persons_approval_lifts_a_prompt_and_only_where_the_host_takes_an_allow(host, person):
    with person.meanwhile(person.approve):
        answer = host.send(host.shell("make"), wait=90)
    assert answer.specific["permissionDecision"] == "allow" if host.name == "claude" else answer.silent


def test_a_late_approval_serves_one_retry_however_it_is_described(host, person):
    assert "Pending, nothing ran" in host.send(host.shell("make", description="Build")).refusal
    person.approve()
    assert host.send(host.shell("make", description="Build it") | {"tool_use_id": "another"}).code == 0
    assert "Pending" in host.send(host.shell("make")).refusal
    assert [request.state for request in person.history()] == ["running", "pending"]


@pytest.mark.parametrize(
    "change",
    [{"session_id": "another"}, {"cwd": "/"}, {"tool_input": {"command": "make", "dangerouslyDisableSandbox": True}}],
)
def test_an_approval_serves_no_other_call(claude, person, change):
    claude.send(claude.shell("make"))
    approved = person.approve()
    assert "Pending" in claude.send(claude.shell("make") | change).refusal
    assert person.get(approved).state == "approved"


def test_one_approval_lets_one_of_several_racing_hooks_through(claude, person):
    claude.send(claude.shell("make"))
    person.approve()
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(partial(claude.run, f"{HOOK} --wait 0"), [claude.shell("make")] * 4))
    assert sorted(answer.code for answer in answers) == [0, 2, 2, 2]


def test_a_late_rejection_answers_the_retry(claude, person):
    claude.send(claude.shell("make"))
    person.reject("use the script")
    assert "use the script" in claude.send(claude.shell("make")).refusal
    assert not person.pending()
    assert "Pending" in claude.send(claude.shell("make")).refusal


def test_an_expiry_is_told_as_such(claude, policy):
    policy('[[rule]]\ncommand = "make"\nverdict = "ask"\nexpires = "1s"\n')
    assert "expired" in claude.send(claude.shell("make"), wait=90).refusal


def test_an_unreported_permission_blocks_no_later_call(claude, person, policy):
    policy(ALLOW_ALL)
    assert claude.send(claude.shell("make")).silent and claude.send(claude.shell("make")).silent
    with isolated(person.gate, person.gate.address) as clock:
        clock.advance(2 * 3600)
        person.gate.sweep()
    assert claude.send(claude.shell("make")).silent
    assert [request.state for request in person.history()] == ["unknown", "unknown", "running"]


def test_an_edit_replaces_the_input_and_the_model_is_told(host, person):
    if host.name == "codex":  # which starts a hook in the account's shell, and nologin's notice would spoil an edit
        require(not pwd.getpwuid(os.getuid()).pw_shell.endswith("nologin"), "an account with a login shell")
    host.send(host.shell("make all", description="Build"))
    person.approve(person.edit(command="make docs"))
    before = host.send(host.shell("make all", description="Build"))
    edited = before.specific["tool_input" if host.name == "gemini" else "updatedInput"]
    assert edited == {"command": "make docs", "description": "Build"}
    assert before.code == (2 if host.name == "gemini" else 0)
    after = host.send(host.shell(**edited, after=True))
    assert "is not wanted" in (after if host.name == "gemini" else before).specific["additionalContext"]
    assert [request.state for request in person.history()] == ["superseded", "succeeded"]


def test_codex_is_told_to_make_an_edited_call_itself_if_its_shell_would_spoil_the_edit(replay, person, monkeypatch):
    codex = replay("codex")
    (codex.work / "banner").write_text("echo Welcome")
    monkeypatch.setenv("SHELL", "bash")
    monkeypatch.setenv("BASH_ENV", str(codex.work / "banner"))
    codex.send(codex.shell("make all"))
    person.approve(person.edit(command="make docs"))
    assert "make the edited call yourself" in codex.send(codex.shell("make all")).refusal
    assert codex.send(codex.shell("make docs")).silent


def test_an_edit_cannot_add_a_field_that_the_host_would_ignore(claude, person):
    claude.send(claude.shell("make"))
    with pytest.raises(InvalidInput, match="keep the fields"):
        person.edit(cwd="elsewhere")


@pytest.mark.parametrize(
    ("tool", "tool_input", "error", "state"),
    [
        ("Bash", {"command": "make"}, "Exit code 2", "succeeded"),
        ("Bash", {"command": "make"}, "Interrupted", "unknown"),
        ("Write", {"file_path": "a", "content": ""}, "EACCES", "failed"),
        ("mcp__bank__pay", {}, "The bank hung up.", "unknown"),
    ],
)
def test_a_failure_is_recorded_as_far_as_it_is_known(claude, person, policy, tool, tool_input, error, state):
    policy(ALLOW_ALL)
    call = claude.tool(tool, **tool_input)
    claude.send(call)
    assert claude.send(call | {"hook_event_name": "PostToolUseFailure", "error": error}).silent
    receipt = person.history()[0].receipt
    assert (receipt.state, receipt.result or receipt.error) == (state, error)


def test_a_halt_refuses_an_allowed_call(claude, person, policy):
    policy(ALLOW_ALL)
    person.gate.halt(by=person.me)
    assert "halted" in claude.send(claude.shell("make")).refusal


@pytest.mark.parametrize("raw", [b"", b"{", b"[]", b"{}", b"\xff", b'{"tool_input":' + b"[" * 100_000], ids=len)
def test_an_unreadable_payload_is_refused(host, raw):
    assert "payload is unreadable" in host.send(raw).refusal


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tool_input": {}}, "needs text for command"),
        ({"tool_input": {"command": ["ls"]}}, "needs text for command"),
        ({"tool_input": {"command": "ls " + "x" * 300_000}}, "SAYSO_MAX_COMMAND_BYTES"),
        ({"cwd": "here"}, "not an absolute path"),
        ({"hook_event_name": "BeforeTool"}, "no event that sayso handles for Claude Code"),
    ],
)
def test_a_wrong_payload_is_refused(claude, change, cause):
    assert cause in claude.send(claude.shell("ls") | change).refusal


def test_a_byte_order_mark_changes_nothing(claude):
    assert claude.send((json.dumps(claude.shell("ls")) + "\r\n").encode("utf-8-sig")).silent


@pytest.mark.parametrize(
    "words", [["cursor"], ["claude", "--wait"], ["claude", "--wait", "soon"], ["claude", "-x", "1"]]
)
def test_a_wrong_command_line_is_refused(claude, words):
    assert "--wait" in claude.sayso("hook", *words).refusal


def test_a_broken_policy_refuses_even_a_read(host, policy):
    policy("[[rule]\n")
    assert "policy.toml" in host.send(host.shell("ls")).refusal


def test_a_ledger_that_is_no_database_refuses(claude, sayso_home):
    (sayso_home / "ledger.db").write_text("not a database " * 100)
    assert "not a database" in claude.send(claude.shell("make")).refusal


def test_a_locked_ledger_is_refused_before_the_hosts_deadline(claude, person):
    person.pending()
    hurried = "import sys; from sayso.cli import hook; hook._GRACE = 1; sys.exit(hook.main(['claude', '--wait', '0']))"
    with sqlite3.connect(person.gate.address) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert "ledger is locked" in claude.run(f'{sys.executable} -c "{hurried}"', claude.shell("make")).refusal


def test_a_missing_library_refuses(claude, tmp_path):
    (tmp_path / "tree_sitter.py").write_text("raise ImportError('half installed')")
    done = subprocess.run(
        HOOK.split(),
        input=json.dumps(claude.shell("cat a | wc -l")),
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "half installed" in done.stderr
