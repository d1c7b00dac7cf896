import os
import select
import shutil
import socket
import subprocess
import sys

import pytest

from sayso.records.errors import ApprovalPending, StillRehearsing, Superseded
from sayso.workspace import exit_status
from sayso.workspace.changes.writer import Writer
from sayso.workspace.rehearsals import Difference
from tests.needs import ROOT
from tests.workspace.desk import ANA, CHAT, Desk, database_server, lines, picture, rows, warnings

pytestmark = pytest.mark.usefixtures("sandboxed")


def test_approving_applies_the_rehearsed_changes_and_runs_nothing_again(desk):
    request = desk.command("od -An -N16 -tx8 /dev/urandom | tee drawn")
    assert picture(desk.root) == {}
    drawn = request.review.preview.output
    assert desk.approve(request).result == f"exit status 0\n{drawn.rstrip()}"
    assert (desk.root / "drawn").read_text() == drawn


def test_until_the_changes_are_attached_a_person_can_choose_a_real_run_but_not_approve(desk):
    request = desk.gate.propose("execute_command", {"command": "touch a; sleep 300"}, owner=ANA)
    with pytest.raises(StillRehearsing):
        desk.gate.approve(request.id, by=ANA)
    real = desk.gate.edit(request.id, request.arguments | request.review.preview.alternative.arguments, by=ANA)
    assert "for real" in real.review.preview.summary


def test_it_survives_a_restart(desk):
    request = desk.command("echo made > a")
    with Desk(desk.root) as restarted:
        restarted.approve(request)
    assert (desk.root / "a").read_text() == "made\n"


@pytest.mark.parametrize(
    "meanwhile",
    [
        "echo mine > gone/a", "touch gone/new", "chmod +x gone/a", "echo mine > kept/made",
        "mv kept ../elsewhere; ln -s ../elsewhere kept", 'rm -r "$SAYSO_HOME/workspaces"',
    ],
)  # fmt: skip
def test_a_change_meanwhile_is_rehearsed_and_asked_again(desk, meanwhile):
    desk.shell("mkdir gone kept; echo ours > gone/a")
    request = desk.command("rm -r gone; cd kept; echo made > made")
    desk.workspace.close()
    desk.shell(meanwhile)
    before = picture(desk.root.parent)
    with Desk(desk.root) as restarted:
        with pytest.raises(Superseded) as refusal:
            restarted.approve(request)
        assert restarted.gate.rehearse(refusal.value.request.successor, by=ANA).state == "pending"
    assert picture(desk.root.parent) == before


def test_an_edit_during_the_rehearsal_is_not_overwritten(desk, monkeypatch):
    (desk.root / "a").write_text("first\n")
    edits = ["sleep 0.02; echo mine >> a"]

    def difference(*folders):
        desk.shell(edits.pop() if edits else ":")
        return Difference(*folders)

    monkeypatch.setattr("sayso.workspace.rehearsals.Difference", difference)
    desk.run("echo model >> a")
    assert (desk.root / "a").read_text() == "first\nmine\nmodel\n"


def test_an_editor_refreshing_the_index_is_no_change_but_staging_is(desk, repository):
    request = desk.command("git commit -qam second")
    index = (desk.root / ".git/index").read_bytes()
    desk.shell("touch -d 2001-01-01 src/clean.py; git status")
    assert (desk.root / ".git/index").read_bytes() != index
    assert desk.approve(request).state == "succeeded"
    request = desk.command("git add src/untracked.py")
    desk.shell("git rm -q --cached src/clean.py")
    with pytest.raises(Superseded):
        desk.approve(request)


def test_what_git_cannot_bring_back_comes_first(desk, repository):
    request = desk.command("rm -rf src")
    assert request.review.preview.summary == "Exit status 0; deletes 3 files, 2 of them not in git"
    assert [(change.path, change.note) for change in request.review.preview.changes] == [
        ("src/edited.py", "uncommitted changes, -2"), ("src/untracked.py", "not in git, -1"), ("src/clean.py", "-1"),
    ]  # fmt: skip


def test_a_large_folder_takes_one_line_and_its_losses_are_still_named(desk, repository):
    desk.shell("for n in $(seq 200); do echo $n > src/f$n; done; git add src/f*; git commit -qm many")
    assert lines(desk.command("rm -rf src")) == [
        ("deleted", "src/edited.py", True), ("deleted", "src/untracked.py", True), ("deleted", "src/", False),
    ]  # fmt: skip


def test_a_moved_file_is_not_lost(desk):
    desk.shell("echo mine > a")
    request = desk.command("mv a b")
    assert [(c.path, c.note, c.lost) for c in request.review.preview.changes] == [
        ("a", "moved to b", False),
        ("b", "+1", False),
    ]


def test_with_the_repository_goes_all_that_git_held(desk, repository):
    request = desk.command("rm -rf src .git")
    assert {("deleted", ".git/", True), ("deleted", "src/clean.py", True)} <= set(lines(request))


def test_hooks_and_gits_config_are_never_folded(desk, repository):
    desk.shell("echo 'git config core.pager x; echo run > .git/hooks/pre-commit; git init -q node_modules/x' > ../do")
    listed = {path for _, path, _ in lines(desk.command("sh ../do"))}
    assert listed >= {".git/config", ".git/hooks/pre-commit", "node_modules/x/.git/config"}


def test_caches_are_a_count_but_other_ignored_files_are_not(desk, repository):
    desk.shell("mkdir src/__pycache__; touch src/__pycache__/{a,b}.pyc src/__pycache__/notes.txt")
    assert lines(desk.command("rm -r src/__pycache__ .env")) == [
        ("deleted", ".env", True), ("deleted", "src/__pycache__/notes.txt", True), ("changed", "caches", False),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("git commit -qam second", "git: branch main commit: second"),
        ("git stash -q", "git: stash WIP on main"),
        (f"{sys.executable} -m venv --without-pip .venv", ".venv/ "),
        (f"{sys.executable} -m pytest -qq -p cacheprovider", "caches "),
    ],
    ids=["commit", "stash", "venv", "pytest"],
)
def test_everyday_commands_give_the_same_result_as_without_sayso(desk, repository, monkeypatch, command, shown):
    for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        monkeypatch.setenv(name, "2020-01-01T00:00:00Z")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (desk.root / "test_env.py").write_text("def test_env():\n    assert 'hunter2' in open('.env').read()\n")
    shutil.copytree(desk.root, spare := desk.root.parent / "spare")

    def state():
        status = desk.shell("git fsck --no-dangling; git log --all --format=%H; git status --short")
        return status, picture(desk.root, without={".git", "__pycache__"})

    request = desk.command(command)
    changes = request.review.preview.changes
    assert any(f"{change.path} {change.note}".startswith(shown) for change in changes)
    assert len(changes) <= 3 and not any(change.lost for change in changes) and not warnings(request)
    result, rehearsed = desk.approve(request).result, state()
    shutil.rmtree(desk.root), spare.rename(desk.root)
    assert (result, rehearsed) == (f"exit status 0\n{desk.shell(command)}".rstrip(), state())


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("git mv src lib", "tried to rename src"),
        ("echo x >> ../outside", "wrote outside the workspace"),
        ("echo > /dev/tcp/127.0.0.1/$PORT", "local port"),
        ("cd ..; perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(q(listener))'", "this machine's socket"),
        ("ln .env twin", "Hard links"),
    ],
)
def test_the_person_and_the_model_hear_of_a_wall_even_if_the_command_hides_it(
    desk, repository, monkeypatch, script, told
):
    monkeypatch.chdir(desk.root.parent)
    desk.shell("touch ../outside")
    (desk.root.parent / "script").write_text(f"exec 2>/dev/null; {script}; true")
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as listener:
        listener.bind("listener")
        monkeypatch.setenv("PORT", str(server.getsockname()[1]))
        request = desk.command("bash ../script")
    for text in (warnings(request), desk.approve(request).result):
        assert "not what a real run would do" in text and told in text


def test_the_network_is_a_wall(desk):
    address = next((word for word in desk.shell("hostname -I || true").split() if "." in word), None)
    if address is None:
        pytest.skip("this machine has no address of its own to listen on")
    with socket.create_server((address, 0)) as server:
        (desk.root / "try").write_text(f"exec 2>/dev/null; echo > /dev/tcp/{address}/{server.getsockname()[1]}")
        assert "tried to use the network" in warnings(desk.command("bash try"))
        assert not select.select([server], [], [], 0)[0]


def test_pytest_tidying_its_earlier_runs_is_no_wall(desk, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_DEBUG_TEMPROOT", str(desk.root.parent))
    desk.shell("umask 077; mkdir -p ../pytest-of-$(id -un || echo unknown)/pytest-{0..3}")
    (desk.root / "test_a.py").write_text("def test(tmp_path): pass")
    request = desk.command(f"{sys.executable} -m pytest")
    assert "1 passed" in request.review.preview.output
    assert "real run" not in warnings(request)


def test_a_linked_worktrees_git_folder_is_a_wall(desk, repository):
    desk.shell("git worktree add -q ../linked")
    with Desk(desk.root.parent / "linked") as linked:
        assert "worktree's git folder" in warnings(linked.command("git commit --allow-empty -m second"))


def test_dropped_temporary_files_are_named(desk):
    request = desk.command("sh -c mktemp")
    made = request.review.preview.output.strip()
    assert not os.path.lexists(made)
    assert made in warnings(request) and made in desk.approve(request).result.splitlines()[-1]


def test_a_contained_grant_applies_at_once_and_never_covers_a_real_run(desk):
    desk.gate.grant(desk.command("touch a").id, by=ANA)
    assert desk.unasked("execute_command", command="touch b").result == "exit status 0"
    assert list(picture(desk.root)) == ["b"]
    for option in ("real", "background"):
        with pytest.raises(ApprovalPending):
            desk.unasked("execute_command", CHAT, command="touch c", **{option: True})


def test_an_allowed_command_is_contained(desk):
    desk.waive()
    desk.shell("echo 'touch inside ../outside' > do")
    assert "dropped" in desk.unasked("execute_command", command="sh do").result
    assert set(picture(desk.root.parent)) == {"project", "project/do", "project/inside"}


@pytest.mark.parametrize("script", ["echo x > .git/hooks/pre-commit", "rm sayso.toml", "echo x > .envrc"])
def test_an_allowed_command_cannot_leave_code_that_runs_by_itself_or_change_the_policy(desk, repository, script):
    desk.waive()
    (desk.root / "do").write_text(f"touch other; {script}")
    (desk.root / "sayso.toml").touch()
    before = picture(desk.root)
    assert "Nothing was applied" in desk.unasked("execute_command", command="sh do").error
    assert picture(desk.root) == before


RESHAPE = "rm -r folder file; echo x > folder; mkdir file; echo y > file/a; echo z >> edited; ln -s edited link"
CRASH = """
import os, sys
from tests.workspace.desk import ANA, Desk
desk, left = Desk(sys.argv[1]), int(sys.argv[3])
def crash(event, arguments):
    global left
    if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod") and sys.argv[1] in str(arguments[0]):
        left -= 1
        if left < 0:
            os._exit(9)
sys.addaudithook(crash)
desk.approve(desk.gate.get(sys.argv[2], by=ANA))
"""


@pytest.mark.parametrize("steps", [0, 2, 4, 7, 11])
def test_a_crash_while_applying_is_finished_at_the_next_start(desk, steps):
    desk.shell("mkdir folder; echo a > folder/a; echo b > file; echo c > edited; cp -a . ../twin")
    first, request = picture(desk.root), desk.command(RESHAPE)
    assert subprocess.run([sys.executable, "-c", CRASH, desk.root, request.id, str(steps)], cwd=ROOT).returncode == 9
    desk.shell(f"cd ../twin; {RESHAPE}")
    with Desk(desk.root) as restarted:
        assert picture(desk.root) == picture(desk.root.parent / "twin")
        restarted.undo()
    assert picture(desk.root) == first


def test_a_failure_while_applying_is_rolled_back(desk, monkeypatch):
    desk.shell("mkdir folder; echo a > folder/a; echo b > file; echo c > edited")
    first, request, make = picture(desk.root), desk.command(RESHAPE), Writer._make

    def full_disk(self, tree, entry, node, **options):
        if node.kind == "link":
            raise OSError(28, "No space left on device", entry.path)
        make(self, tree, entry, node, **options)

    monkeypatch.setattr(Writer, "_make", full_disk)
    receipt = desk.approve(request)
    assert receipt.state == "failed" and "link: No space left" in receipt.error
    assert picture(desk.root) == first


MIGRATION = f"""{sys.executable} -c "import sqlite3; db = sqlite3.connect('app.db')
db.execute('create table added (x)'); db.close()" """


@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize("allowed", [False, True])
def test_a_database_is_not_replaced_under_the_server_that_has_it_open(desk, journal, allowed):
    with database_server(desk.root / "app.db", journal):
        if allowed:
            desk.waive()
            told = desk.unasked("execute_command", command=MIGRATION).result
        else:
            request = desk.command(MIGRATION)
            assert "another program has app.db" in warnings(request)
            told = desk.approve(request).result
        assert "real=true" in told
        assert exit_status(told) != 0
    assert rows(desk.root / "app.db") == ["first", "last"]


def test_a_file_opened_while_the_box_waits_is_not_replaced(desk):
    desk.shell("echo one > log")
    request = desk.command("echo two >> log")
    with (desk.root / "log").open("a"), pytest.raises(Superseded):
        desk.approve(request)


def test_an_open_file_may_be_deleted_or_touched_and_one_that_is_only_read_may_change(desk):
    desk.shell("echo one | tee gone touched read")
    with (desk.root / "gone").open("a"), (desk.root / "touched").open("a"), (desk.root / "read").open():
        assert desk.run("rm gone; touch touched; echo two > read") == "exit status 0"


def test_the_diff_of_a_summed_up_folder_names_its_first_file_too(desk):
    (folder,) = desk.command("mkdir new; echo x | tee new/{1..9}").review.preview.changes
    assert [line for line in folder.diff_lines() if line.startswith("+++")] == [f"+++ new/{n}" for n in range(1, 10)]


def test_without_its_objects_git_brings_nothing_back(desk, repository):
    assert all(lost for _, _, lost in lines(desk.command("rm -rf .git/objects/* src/clean.py")))


def test_tracked_work_in_a_folder_named_like_packages_can_be_lost(desk, repository):
    desk.shell("mkdir venv; echo 1 > venv/a.py; git add venv; git commit -qm venv; echo 2 > venv/a.py; touch venv/b")
    assert lines(desk.command("rm venv/*")) == [("deleted", "venv/a.py", True), ("deleted", "venv/b", False)]


def test_a_move_over_another_file_loses_only_that_one(desk):
    desk.shell("echo one > a; echo two > b")
    assert lines(desk.command("mv a b")) == [("changed", "b", True), ("deleted", "a", False)]
