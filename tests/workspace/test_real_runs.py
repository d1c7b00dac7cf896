import asyncio
import subprocess
import sys

import pytest

from sayso.records import Principal
from sayso.workspace import exit_status
from sayso.workspace.changes import snapshots
from tests.needs import ROOT
from tests.waits import eventually
from tests.workspace.desk import ANA, CHAT, Desk, is_running, picture, warnings


def test_a_result_starts_with_the_status_and_holds_both_streams(either):
    (either.root / "sub").mkdir()
    result = either.run("sh -c 'pwd; echo bad >&2; cat; exit 7'", cwd="sub")
    assert result == f"exit status 7\n{either.root}/sub\nbad"
    assert exit_status(result) == 7


def test_a_command_has_the_environment_without_the_model_keys(either, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "MINE"):
        monkeypatch.setenv(name, "set")
    (either.root / "show").write_text('echo "$OPENAI_API_KEY,$ANTHROPIC_API_KEY,$MINE"')
    assert either.run("sh show") == "exit status 0\n,,set"


def test_long_output_keeps_both_ends(either):
    result = either.run("perl -e 'print qq($_\\n) for 1..500000'")
    assert result.startswith("exit status 0\n1\n2\n") and result.endswith("\n500000")
    assert "bytes left out" in result and len(result) < 40_000


def test_a_command_longer_than_one_argument_may_be_runs(either):
    either.run(f"echo {'x' * 200_000} > long")
    assert (either.root / "long").stat().st_size == 200_001


def test_a_timeout_ends_the_whole_group(desk):
    result = desk.run("sleep 300 & echo $! > pid; wait", real=True, timeout=1)
    assert "stopped at the timeout of 1 s" in result
    eventually(lambda: not is_running(int((desk.root / "pid").read_text())))


async def test_cancelling_the_caller_stops_the_command_and_keeps_its_receipt(desk):
    request = desk.command("sleep 300 & echo $! > pid; wait", real=True)
    desk.gate.approve(request.id, by=ANA)
    running = asyncio.create_task(desk.gate.aio.execute(request.id, by=ANA))
    pid = await asyncio.to_thread(eventually, lambda: desk.shell("cat pid || true").strip())
    running.cancel()
    await asyncio.wait([running])
    assert "stopped on request" in eventually(lambda: desk.gate.get(request.id, by=ANA).receipt).result
    eventually(lambda: not is_running(pid))


def test_a_child_that_keeps_the_pipe_neither_holds_up_the_result_nor_stays(desk):
    pid = desk.run("sleep 300 & echo $!", real=True).split()[-1]
    eventually(lambda: not is_running(pid))


def test_a_missing_folder_is_named(either):
    receipt = either.approve(either.command("touch a", cwd="nowhere"))
    assert "no folder nowhere" in (receipt.error or receipt.result)
    assert picture(either.root) == {}


def test_with_no_sandbox_the_remedy_is_given_and_nothing_gets_looser(desk, no_bubblewrap):
    assert "bubblewrap" in desk.workspace.notice or "Linux" in desk.workspace.notice
    (desk.root / ".env").write_text("KEY=1")
    assert desk.command("grep -r KEY .").state == "pending"
    request = desk.command("touch a")
    assert not request.verdict.offer.contained
    assert "for real" in request.review.preview.summary


def test_a_known_case_goes_straight_to_one_box_that_says_what_cannot_be_undone(sandboxed):
    preview = sandboxed.gate.propose("execute_command", {"command": "git push"}, owner=Principal("ana")).review.preview
    assert not preview.rehearsing
    assert "not the network" in preview.warnings[0]


def test_the_box_names_what_is_too_large_to_save_and_undo_restores_the_rest(desk, monkeypatch):
    monkeypatch.setattr(snapshots, "BUDGET", 1000)
    desk.shell("echo small > small; head -c 2000 /dev/zero > large")
    request = desk.command("rm small large", real=True)
    assert "will not cover large" in warnings(request)
    desk.approve(request)
    assert "does not cover large" in desk.undo()
    assert list(picture(desk.root)) == ["small"]


def test_a_run_that_takes_the_workspace_past_the_most_paths_can_be_undone(desk, monkeypatch):
    monkeypatch.setattr(snapshots, "MOST_PATHS", 5)
    desk.shell("echo precious | tee a b c d")
    before = picture(desk.root)
    desk.run("rm a; mkdir new; touch new/{1..4}", real=True)
    desk.undo()
    assert picture(desk.root) == before


@pytest.mark.parametrize("harm", ["rm kept/a; echo spoilt > b", "true"])
def test_when_a_run_adds_too_many_paths_undo_restores_the_old_ones_and_says_so(desk, monkeypatch, harm):
    monkeypatch.setattr(snapshots, "MOST_PATHS", 5)
    desk.shell("mkdir kept; echo precious | tee kept/a b")
    desk.run(f"{harm}; touch kept/{{1..9}}", real=True)
    assert "added more than 5 paths, which stay" in desk.undo()
    assert desk.shell("cat kept/a b; ls kept | wc -l").split() == ["precious", "precious", "10"]


def test_a_background_command_is_read_and_stopped(desk):
    request = desk.command(
        "touch started; echo $$; until test -e go; do sleep 0.02; done; echo went; sleep 300", background=True
    )
    assert "for real" in request.review.preview.summary
    heard = desk.approve(request).result
    assert heard.startswith("running as background command 1")
    (desk.root / "go").touch()
    while "went" not in heard:
        heard += "\n" + desk.unasked("read_output", id=1, wait=0.1).result
    (pid,) = (line for line in heard.splitlines() if line.isdigit())
    assert (
        "no background command" in desk.gate.call("stop_command", {"id": 1}, owner=Principal("bo"), origin=CHAT).error
    )
    assert "stopped on request" in desk.unasked("stop_command", id=1).result
    assert not is_running(pid)


def test_a_background_command_that_fails_at_once_says_so(desk):
    desk.run("exit 3", background=True)
    assert desk.unasked("read_output", id=1, wait=60).result == "exit status 3"


def test_a_background_command_ends_with_the_workspace(desk):
    desk.run("sleep 300 & echo $! > pid; wait", background=True)
    pid = eventually(lambda: (desk.root / "pid").exists() and (desk.root / "pid").read_text().strip())
    desk.workspace.close()
    eventually(lambda: not is_running(pid))


@pytest.mark.parametrize("option", ["background", "real"])
def test_a_command_ends_when_sayso_is_killed_and_what_it_did_can_be_undone(desk, option):
    (desk.root / "work").write_text("precious")
    pid_file = desk.root.parent / "pid"
    command = f"rm work; sleep 300 & echo $! > {pid_file}; wait"
    code = f"from tests.workspace.desk import *; Desk({str(desk.root)!r}).run({command!r}, {option}=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdin=subprocess.PIPE) as chat:
        pid = eventually(lambda: pid_file.exists() and pid_file.read_text().strip())
        chat.kill()
    eventually(lambda: not is_running(pid))
    with Desk(desk.root) as restarted:
        restarted.undo()
    assert (desk.root / "work").read_text() == "precious"


def test_what_the_person_did_after_sayso_was_killed_is_not_taken_for_the_commands(desk):
    desk.shell("echo first | tee removed edited")
    command = "rm removed; kill -KILL $PPID"
    code = f"from tests.workspace.desk import *; Desk({str(desk.root)!r}).run({command!r}, real=True)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == -9
    desk.shell("sleep 1.3; echo mine | tee edited new")
    with Desk(desk.root) as restarted:
        assert "left alone: edited." in restarted.undo()
    assert desk.shell("cat removed edited new") == "first\nmine\nmine\n"
