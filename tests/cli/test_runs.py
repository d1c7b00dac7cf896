"""run, exec, resume and demo, each step in a process of its own."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from sayso import settings
from sayso.testing import call
from tests.needs import require
from tests.providers import Provider
from tests.terminals import Tty, printed_commands, sayso


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/.git").mkdir(parents=True)
    (tmp_path / "project/docs").mkdir()
    (tmp_path / "project/docs/my notes.md").write_text("mine\n")
    return tmp_path / "project"


def test_run_pauses_and_is_edited_and_resumed_from_another_folder(project, tmp_path):
    with Provider("openai", call("write_file", path="a.txt", content="one"), "Written.") as provider:
        started = sayso("run", "Write", "a.txt", "--json", cwd=project, env=provider.env)
        assert (started.returncode, list(started.json)) == (3, ["run", "state", "pending", "answer"])
        edited = sayso("edit", started.json["pending"][0]["id"][:6], "content=two", cwd=tmp_path)
        (approve,) = printed_commands(edited.stdout)
        (resume,) = printed_commands(sayso(*approve, cwd=tmp_path).stdout)
        assert not (project / "a.txt").exists()
        resumed = sayso(*resume, cwd=tmp_path, env=provider.env)
    assert (resumed.returncode, resumed.stdout) == (0, "Written.\n")
    assert (project / "a.txt").read_text() == "two"
    assert len(provider.requests) == 2


def test_plan_is_amended_from_another_folder(project, tmp_path):
    with Provider("openai", call("run_plan", steps=[{"id": "a", "task": "Look"}])) as provider:
        started = sayso("run", "--mode", "plan", "-", stdin="Plan it\n", cwd=project, env=provider.env)
    assert started.returncode == 3
    approve, _ = printed_commands(started.stdout)
    edited = sayso("edit", approve[1], 'steps=[{"id": "b", "task": "Leap"}]', cwd=tmp_path)
    assert "b: Leap" in edited.stdout


def test_providers_error_is_one_line_and_leaves_the_run_resumable(project):
    with Provider("openai", "Fine.") as provider:
        provider.fail(400)
        failed = sayso("run", "Hello", cwd=project, env=provider.env)
        assert (failed.returncode, failed.stdout) == (1, "")
        assert "To carry on: sayso resume" in failed.stderr.splitlines()[-1]
        assert sayso("resume", cwd=project, env=provider.env).stdout == "Fine.\n"


def test_exec_pauses_in_its_own_folder_and_resumes_like_a_run(project, tmp_path):
    notes = project / "docs/my notes.md"
    assert sayso("exec", "--", "cat", notes.name, cwd=notes.parent).stdout == "mine\n"
    paused = sayso("exec", "--", "rm", "-v", notes.name, cwd=notes.parent)
    assert (paused.returncode, notes.exists()) == (3, True)
    approve, resume = printed_commands(paused.stdout)
    assert sayso(*approve, cwd=tmp_path).returncode == 0
    for _ in range(2):  # a repeat gets the first receipt
        resumed = sayso(*resume, cwd=tmp_path)
        assert (resumed.returncode, "my notes.md" in resumed.stdout, notes.exists()) == (0, True, False)


def test_exec_tells_a_failed_command_from_a_refused_one(project):
    (project / "sayso.toml").write_text('[[rule]]\ncommand = "touch"\nverdict = "deny"\nreason = "Hands off."\n')
    failed = sayso("exec", "--json", "ls missing", cwd=project)
    assert (failed.returncode, failed.json["state"], failed.json["status"] > 0) == (1, "done", True)
    denied = sayso("exec", "touch a", cwd=project)
    assert (denied.returncode, "Hands off." in denied.stderr) == (4, True)


@pytest.mark.parametrize("options", [[], ["--real"]])
def test_exec_passes_on_all_output_byte_for_byte(project, options):
    (project / "big").write_bytes(content := bytes(range(256)) * 2000)
    command = [sys.executable, "-m", "sayso", "exec", *options, "cat big"]
    done = subprocess.run(command, cwd=project, capture_output=True, stdin=subprocess.DEVNULL, check=True)
    assert done.stdout == content


def test_exec_shows_a_real_runs_output_as_it_comes_and_once(project):
    line = r"touch started; printf 'fir%s\e[2J\n' st; until [ -e go ]; do sleep 0.05; done"
    with Tty("-m", "sayso", "exec", "--real", line, cwd=project) as tty:
        tty.answer("y")
        tty.sees("first\\x1b[2J")
        (project / "go").touch()
        assert tty.ends() == 0
    assert tty.text.count("first") == 1


def test_exec_says_apart_from_a_stored_output_that_it_was_cut(project, tmp_path):
    settings.user_policy().write_text('[[rule]]\ncommand = "make"\nverdict = "allow"\n')
    (project / "Makefile").write_text("all:\n\t@seq 100000; touch $$TMPDIR/dropped\n")
    done = sayso("exec", "make", cwd=project, env={"TMPDIR": str(tmp_path)})
    require(shutil.which("make") and "left out" in done.stdout, "make, and bubblewrap with overlays")
    assert done.stdout.endswith("\n100000\n")
    assert ("--real" in done.stderr, "dropped" in done.stderr) == (True, True)


def test_frameworks_agent_runs_pauses_and_resumes_with_app(tmp_path):
    require(find_spec("pydantic_ai"), "Pydantic AI")
    app = ("--app", "clerk:agent")
    shutil.copy(Path(__file__).with_name("clerk.py"), tmp_path)
    paused = sayso("run", "Pay", *app, cwd=tmp_path)
    assert paused.returncode == 3
    with Tty("-m", "sayso", *printed_commands(paused.stdout)[-1], cwd=tmp_path) as tty:
        tty.answer("y")
        assert tty.ends() == 0
    assert (tty.text.splitlines()[-1], (tmp_path / "payments").read_text()) == ("It is paid.", "ACME 5000\n")


def test_ctrl_c_at_execs_box_leaves_nothing_to_approve(project):
    with Tty("-m", "sayso", "exec", "rm -r docs", cwd=project) as tty:
        tty.waits_at("Approve? ›")
        tty.send("\x03")
        assert tty.ends() == 130
    assert sayso("pending", "--json").json == []
    assert (project / "docs").exists()


def test_watch_shows_each_new_request_and_can_edit_it(project, tmp_path):
    with Tty("-m", "sayso", "watch", cwd=tmp_path) as tty:
        tty.sees("Watching")
        assert sayso("exec", "touch a", cwd=project).returncode == 3
        tty.answer("m")
        tty.answer("", at="(Enter for 1) ›")
        tty.answer("b", at="touch a")
        tty.answer("y")
        tty.sees("Approved.")
        tty.send("\x03")
        assert tty.ends() == 0
    assert sayso("resume", cwd=project).returncode == 0
    assert [path.name for path in project.glob("a*")] == ["ab"]


def test_undo_that_had_to_wait_runs_by_the_printed_commands(project, tmp_path):
    settings.user_policy().write_text('[[rule]]\ncommand = "rm"\nverdict = "allow"\n')
    assert sayso("exec", "rm docs/*.md", cwd=project).returncode == 0
    for words in printed_commands(sayso("undo", cwd=project).stdout):
        assert not (project / "docs/my notes.md").exists()
        assert sayso(*words, cwd=tmp_path).returncode == 0
    assert (project / "docs/my notes.md").read_text() == "mine\n"


def test_demo_without_a_terminal_prints_commands_that_work(tmp_path):
    step = sayso("demo", cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    assert (step.returncode, "scripted" in step.stdout, "Approval needed" in step.stdout) == (0, True, True)
    (root,) = tmp_path.glob("sayso-demo-*")
    for code in (3, 0):
        approve, resume, *_ = printed_commands(step.stdout)
        assert sayso(*approve, cwd=tmp_path).returncode == 0
        step = sayso(*resume, cwd=tmp_path)
        assert step.returncode == code
    assert ("Hello" in (root / "greet.py").read_text(), (root / "build").exists()) == (True, False)
    assert sayso("undo", "--yes", cwd=Path(re.search(r"cd (\S+) && sayso undo", step.stdout)[1])).returncode == 0
    assert (root / "build/release-notes.md").exists()


@pytest.mark.parametrize("sandbox", [True, False])
def test_demo_at_a_terminal_ends_with_an_undo(tmp_path, sandbox):
    env = {"TMPDIR": str(tmp_path)}
    if not sandbox:  # a machine with neither bubblewrap nor git
        for program in ("bash", "rm"):
            (tmp_path / program).symlink_to(shutil.which(program))
        env["PATH"] = str(tmp_path)
    with Tty("-m", "sayso", "demo", env=env) as tty:
        for _ in range(3):
            tty.answer("y")
        assert tty.ends() == 0
    assert len(tty.boxes()) == 3
    assert "build/release-notes.md is back." in tty.text
    assert not list(tmp_path.glob("sayso-demo-*"))
    if sandbox:
        require("No sandbox" not in tty.text and shutil.which("git"), "bubblewrap with overlays, and git")
        assert re.search(r"Rehearsal.*\n.*deletes 3 files.*\n.*release-notes.md  not in git", tty.boxes()[1])
    else:
        assert "No sandbox" in tty.text
