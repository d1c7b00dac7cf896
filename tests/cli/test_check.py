import json
import os
import subprocess
import sys

import pytest

from sayso import Principal
from sayso.gate import Gate
from sayso.workspace import Workspace

SAYSO = [sys.executable, "-c", "import sys, sayso.cli; sys.exit(sayso.cli.main())"]


@pytest.fixture
def check(tmp_path):
    def run(*words, input="", **variables):
        options = {"cwd": tmp_path, "env": os.environ | variables, "capture_output": True, "encoding": "utf-8"}
        return subprocess.run([*SAYSO, "check", *words], input=input, **options)

    return run


def batch(check, questions, **variables):
    done = check("--batch", input="".join(json.dumps(question) + "\n" for question in questions), **variables)
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_it_explains_a_command_and_runs_nothing(check, tmp_path, sayso_home):
    (tmp_path / "build").mkdir()
    done = check("ls && rm -rf build")
    assert done.returncode == 0
    assert done.stdout.splitlines() == [
        "ask: It deletes build/ recursively.",
        "  effect irreversible, risk critical",
        "  at     rm -rf build",
    ]
    assert (tmp_path / "build").exists()
    assert list(sayso_home.iterdir()) == []


def test_several_words_are_one_commands_arguments(check):
    assert json.loads(check("--json", "grep", "-n", "a; rm x", "notes").stdout)["verdict"] == "allow"


def test_a_call_as_json_meets_the_given_policy(check, tmp_path):
    rule = "[[rule]]\nname = 'big'\nwhen = 'args.cents > 5'\nverdict = 'ask'\napprovers = ['finance']\nquorum = 2\n"
    (tmp_path / "rules.toml").write_text(f"[effects]\npay = 'irreversible'\n{rule}")
    said = check("--policy", "rules.toml", '{"tool": "pay", "arguments": {"cents": 9}}').stdout
    assert all(part in said for part in ("risk critical", "rules  big", "needs  2 of finance"))


def test_a_batch_stays_in_step_past_lines_that_cannot_be_judged(check):
    text = (
        '\ufeff{"command": "ls", "label": "read"}\r\n\r\nnot json\n{}\n{"command": "ls -la a b"}\n{"command": "rm x"}'
    )
    done = check("--batch", input=text, SAYSO_MAX_COMMAND_BYTES="8")
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [answer["verdict"] for answer in answers] == ["allow", "deny", "deny", "deny", "ask"]
    assert answers[0] == {"verdict": "allow", "effect": "read", "risk": "safe", "reason": "It only reads."}
    assert "SAYSO_MAX_COMMAND_BYTES" in answers[3]["reason"]
    assert (done.returncode, done.stderr.count("sayso: Line")) == (1, 3)


def test_it_says_what_the_chat_would_say_on_this_machine(check, tmp_path):
    (tmp_path / ".env").write_text("KEY=1\n")
    calls = [
        ("execute_command", {"command": "grep -r KEY ."}),
        ("execute_command", {"command": "grep -r KEY .", "real": True}),
        ("execute_command", {"command": "ls", "cwd": str(tmp_path.parent)}),
        ("read_file", {"path": ".env"}),
        ("list_dir", {"path": "."}),
        ("search_code", {"query": "x"}),
        ("write_file", {"path": "sayso.toml", "content": ""}),
        ("edit_file", {"path": "a.txt", "old": "a", "new": "b"}),
        ("create_project", {"name": "app", "kind": "python"}),
    ]
    gate, workspace = Gate(workspace=tmp_path), Workspace(tmp_path)
    workspace.install(gate)
    verdicts = [gate.check(tool, arguments, owner=Principal("ana")) for tool, arguments in calls]
    workspace.close()
    gate.close()
    answers = batch(check, [{"tool": tool, "arguments": arguments} for tool, arguments in calls])
    assert [(a["verdict"], a["effect"], a["risk"]) for a in answers] == [(v.ruling, v.effect, v.risk) for v in verdicts]


def test_with_no_sandbox_a_search_asks_about_a_secret_in_its_reach(check, tmp_path):
    (tmp_path / ".env").write_text("KEY=1\n")
    (answer,) = batch(check, [{"command": "grep -r KEY ."}], PATH="/nonexistent")
    assert (answer["verdict"], answer["reason"]) == (
        "ask",
        "It can read the secret file .env, which lies in its reach.",
    )


def test_a_wrong_policy_is_one_line_with_no_traceback(check, tmp_path):
    (tmp_path / "sayso.toml").write_text("[[rule]]\nverdcit = 'deny'\n")
    done = check("ls")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert "sayso.toml is wrong in rule 1: there is no key `verdcit`" in done.stderr
