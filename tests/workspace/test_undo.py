import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from sayso.records import Origin, ToolFailed
from sayso.records.errors import InvalidInput, Superseded
from sayso.workspace.changes import reversal, snapshots, store
from tests.needs import ROOT, require
from tests.workspace.desk import Desk, database_server, lines, picture, rows, warnings


def in_turn(run):
    return Origin(("agent",), run, "chat")


def saved_data(sayso_home):
    (file,) = sayso_home.glob("workspaces/*/undo.db")
    return closing(sqlite3.connect(file, isolation_level=None))


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        ("git reset --hard", ["src/edited.py"]),
        ("git clean -fdx", [".env", "src/untracked.py"]),
        ("rm -rf src", ["src/edited.py", "src/untracked.py"]),
    ],
)
def test_the_box_lists_what_would_be_lost_and_undo_restores_it(either, repository, command, lost):
    before, status = picture(either.root, without={".git"}), either.shell("git status --short")
    request = either.command(command)
    if either.workspace.notice is None:
        assert [path for _, path, is_lost in lines(request) if is_lost] == lost
    either.approve(request)
    assert picture(either.root, without={".git"}) != before
    either.undo()
    assert (picture(either.root, without={".git"}), either.shell("git status --short")) == (before, status)


@pytest.mark.parametrize("in_git", [True, False])
def test_an_untracked_file_comes_back_with_its_bytes_and_mode(either, in_git):
    either.shell(rf"{'git init -q;' * in_git} printf 'a\0\377' > file; chmod 741 file; mkdir empty; ln -s file link")
    before = picture(either.root)
    either.run("rm -r file empty link")
    assert not (either.root / "file").exists()
    either.undo()
    assert picture(either.root) == before


def test_a_deleted_repository_comes_back(either, repository):
    before = picture(either.root)
    either.run("rm -rf .git")
    either.undo()
    assert picture(either.root) == before


def test_undo_refuses_whole_if_its_data_is_missing(either, sayso_home):
    either.shell("echo one > a; echo two > b")
    either.run("rm a b")
    with saved_data(sayso_home) as db:
        db.execute("DELETE FROM contents WHERE data = ?", (b"two\n",))
    with pytest.raises(InvalidInput, match=r"saved copy of b is gone\. No file was changed"):
        either.undo()
    assert picture(either.root) == {}


def test_with_all_saved_data_removed_undo_refuses_and_later_turns_are_saved_again(desk, sayso_home):
    desk.do("write_file", path="a", content="a")
    shutil.rmtree(sayso_home / "workspaces")
    with pytest.raises(ToolFailed, match="No file was changed"):
        desk.undo()
    desk.do("write_file", path="b", content="b")
    with Desk(desk.root) as other:
        other.undo()
    assert list(picture(desk.root)) == ["a"]


def test_a_rename_that_changes_only_letter_case_is_undone(either):
    either.shell("mkdir folder; echo a > folder/a; echo b > b")
    before = picture(either.root)
    either.run("mv folder Folder; mv b B")
    either.undo()
    assert picture(either.root) == before


def test_a_file_that_the_person_made_later_stays(either):
    either.run("mkdir new; echo model > new/a")
    either.shell("echo mine > new/mine")
    either.undo()
    assert list(picture(either.root)) == ["new", "new/mine"]


def test_a_later_change_is_overwritten_only_on_request(desk):
    desk.shell("echo first | tee a b")
    for name in "ab":
        desk.do("write_file", origin=in_turn("one"), path=name, content="model\n")
    desk.shell("echo mine > a")
    request = desk.propose("undo", turn="one")
    assert lines(request) == [("changed", "b", False)] and "left alone: a" in warnings(request)
    desk.approve(request)
    assert desk.shell("cat a b") == "mine\nfirst\n"
    desk.do("undo", turn="one", **request.review.preview.alternative.arguments)
    assert desk.shell("cat a") == "first\n"
    desk.undo()
    assert desk.shell("cat a") == "mine\n"


def test_a_change_between_two_calls_of_a_turn_counts_as_later(desk):
    desk.do("write_file", origin=in_turn("one"), path="a", content="model\n")
    desk.shell("echo mine >> a")
    desk.do("edit_file", origin=in_turn("one"), path="a", old="model", new="MODEL")
    assert "left alone: a" in desk.undo()
    assert desk.shell("cat a") == "MODEL\nmine\n"


def test_a_change_while_the_undo_waits_is_shown_first(desk):
    desk.do("write_file", path="a", content="model")
    request = desk.propose("undo", turn=desk.workspace.undo.find().id)
    desk.shell("echo mine > a")
    with pytest.raises(Superseded):
        desk.approve(request)
    assert desk.shell("cat a") == "mine\n"


def test_undo_never_follows_a_link_out_of_the_workspace(either):
    either.shell("mkdir sub ../elsewhere; echo a > sub/a")
    either.run("rm sub/a")
    either.shell("rmdir sub; ln -s ../elsewhere sub")
    assert "in the way: sub/a" in either.undo(overwrite=True)
    assert picture(either.root.parent / "elsewhere") == {}


def test_a_turn_is_taken_back_whole_and_turns_of_caches_are_passed_over(either):
    either.do("write_file", origin=in_turn("one"), path="kept", content="kept")
    either.do("write_file", origin=in_turn("two"), path="deep/er/a", content="a")
    either.run("mv deep/er/a b", origin=in_turn("two"))
    either.run("mkdir .ruff_cache; touch .ruff_cache/x", origin=in_turn("three"))
    assert [str(turn) for turn in either.workspace.undo.list()] == [
        "write_file deep/er/a and 1 other call", "write_file kept",
    ]  # fmt: skip
    either.undo()
    assert list(picture(either.root, without={".ruff_cache"})) == ["kept"]


def test_a_write_outside_the_workspace_is_undone_too(desk):
    desk.do("write_file", path="../new/a", content="a")
    assert (desk.root.parent / "new/a").read_text() == "a"
    desk.undo()
    assert list(picture(desk.root.parent)) == ["project"]


def test_undoing_a_pushed_commit_says_so_and_leaves_the_repository_sound(either, repository):
    either.shell("git init -q --bare ../remote; git remote add origin ../remote")
    either.run("git commit -qam second")
    either.shell("git push -q origin main")
    objects = picture(either.root / ".git/objects")
    assert "already pushed" in either.undo()
    assert picture(either.root / ".git/objects") == objects
    assert either.shell("git fsck; git log --format=%s; git diff --name-only") == "first\nsrc/edited.py\n"


def test_a_commit_is_not_half_undone_under_a_later_one(either, repository):
    either.run("git commit -qam second")
    either.shell("git commit -q --allow-empty -m mine")
    assert "left alone: the git repository" in either.undo()
    assert either.shell("git log -1 --format=%s; git diff --cached") == "mine\n"


def test_undo_asks_even_with_prompts_waived_and_the_model_is_not_offered_it(desk):
    desk.waive()
    desk.unasked("write_file", path="a", content="a")
    assert desk.propose("undo", turn=desk.workspace.undo.find().id).state == "pending"
    assert set(desk.gate.tools) - set(desk.workspace.model_tools) == {"undo"}


def test_the_model_is_told_once_even_of_an_undo_made_elsewhere(desk):
    desk.do("write_file", path="a", content="a")
    with Desk(desk.root) as other:
        other.undo(origin=Origin())
    assert desk.workspace.undo.news("another chat") == ""
    assert "Took back `write_file a`, removing a." in desk.workspace.undo.news("chat")
    assert desk.workspace.undo.news("chat") == ""


def test_old_data_is_pruned(desk, sayso_home, monkeypatch):
    desk.do("write_file", path="a", content="a")
    monkeypatch.setattr(store, "KEEP_SECONDS", 0)
    desk.workspace.close()
    with saved_data(sayso_home) as db:
        assert db.execute("SELECT count(*) FROM contents").fetchone() == (0,)
    with pytest.raises(ToolFailed, match="nothing to undo"):
        desk.undo()


def test_past_the_size_limit_the_oldest_turns_go_first(desk, monkeypatch):
    for name in "abcd":
        desk.do("write_file", path=name, content=name * 200_000)
    monkeypatch.setattr(store, "KEEP_BYTES", 600_000)
    desk.workspace.close()
    assert [str(turn) for turn in desk.workspace.undo.list()] == ["write_file d", "write_file c"]
    desk.undo(), desk.undo()
    assert (desk.root / "d").read_text() == "d" * 200_000


def test_the_command_pauses_with_no_terminal_and_restores_with_yes(desk):
    def sayso(*words):
        command = [sys.executable, "-m", "sayso", "undo", *words]
        return subprocess.run(command, cwd=desk.root, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    nothing = sayso("--yes")
    assert nothing.returncode == 1 and "nothing to undo" in nothing.stderr
    desk.do("write_file", path="a", content="a")
    assert [turn["titles"] for turn in json.loads(sayso("list", "--json").stdout)] == [["write_file a"]]
    paused = sayso()
    assert paused.returncode == 3 and "sayso approve" in paused.stdout and (desk.root / "a").exists()
    done = sayso("--yes")
    assert done.returncode == 0 and "Took back" in done.stdout and not (desk.root / "a").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether a file is open")
@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_database_that_a_server_has_open_is_left_alone(desk, journal):
    with database_server(desk.root / "app.db", journal):
        code = "import sqlite3; sqlite3.connect('app.db').execute('create table added (x)')"
        desk.run(f'{sys.executable} -c "{code}"', real=True)
        assert "Open in another program, and left alone: app.db" in desk.undo()
    assert rows(desk.root / "app.db") == ["first", "last"]


def test_an_old_log_is_not_put_back_beside_a_newer_database(desk):
    desk.shell("echo 1 > app.db; echo 1 > app.db-wal")
    desk.run("echo 2 > app.db; rm app.db-wal")
    desk.shell("echo 3 > app.db")
    desk.undo()
    assert list(picture(desk.root)) == ["app.db"]


def test_the_result_tells_restored_files_from_removed_ones(desk):
    desk.shell("touch old")
    desk.run("rm old; touch new")
    assert desk.undo() == "Took back `rm old; touch new`, restoring old and removing new."


@pytest.mark.parametrize(
    ("command", "copy"), [("mv large moved", "moved"), ("mv large small", "small"), ("gzip large", "large.gz")]
)
def test_what_became_of_a_file_too_large_to_save_is_not_removed(desk, monkeypatch, command, copy):
    monkeypatch.setattr(snapshots, "BUDGET", 1000)
    desk.shell("echo small | tee small other; head -c 2000 /dev/zero > large")
    desk.run(f"rm other; {command}", real=True)
    content = (desk.root / copy).read_bytes()
    assert f"only copy, and left alone: {copy}." in desk.undo()
    assert (desk.root / copy).read_bytes() == content
    assert (desk.root / "other").exists()


def test_a_file_too_large_to_save_is_removed_only_on_request(desk, monkeypatch):
    monkeypatch.setattr(snapshots, "BUDGET", 1000)
    monkeypatch.setattr(reversal, "BUDGET", 1000)
    desk.run("head -c 2000 /dev/zero > large", real=True)
    assert desk.propose("undo", turn="1").review.preview.alternative
    assert desk.undo().startswith("Nothing was undone.")
    assert "removing large" in desk.undo(overwrite=True)


@pytest.mark.parametrize(("first", "then"), [("0", "700"), ("700", "0")])
def test_files_in_a_folder_that_opens_or_closes_are_not_taken_for_the_commands(desk, first, then):
    script = f"""
from tests.workspace.desk import Desk, picture, warnings
with Desk({str(desk.root)!r}) as desk:
    desk.shell("mkdir data; echo mine > data/a; chmod {first} data")
    before = picture(desk.root)
    request = desk.command("chmod {then} data", real=True)
    assert ("cannot look into data" in warnings(request)) == ({first} == 0)
    desk.approve(request)
    desk.undo()
    assert picture(desk.root) == before
    desk.shell("chmod 700 data; test -f data/a")
"""
    as_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    require(not as_user or shutil.which("setpriv"), "setpriv")
    subprocess.run([*as_user, sys.executable, "-c", script], cwd=ROOT, check=True)
