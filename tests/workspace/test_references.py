"""What the box says of git's branches, tags, stashes and index, however the repository stores them."""

import pytest

from tests.workspace.desk import Desk, lines

pytestmark = pytest.mark.usefixtures("sandboxed")


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("git branch -qD side", [("deleted", "git: branch side", False)]),
        ("git commit -q --allow-empty -m next", [("changed", "git: branch main", False)]),
        ("git checkout -q side", [("changed", "git: HEAD", False)]),
        ("git checkout -q --detach", [("changed", "git: HEAD", False)]),
        ("git reflog expire --expire=all --all", [("changed", ".git/", False)]),
        ("git branch -q other; git pack-refs --all", [("created", "git: branch other", False)]),
    ],
)
def test_branches_read_the_same_however_git_stores_them(desk, storage, command, shown):
    desk.shell(f"git branch side; {storage}")
    assert lines(desk.command(command)) == shown


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        ("git branch -qD side", ["branch side"]),
        ("git tag -d v1", ["tag v1"]),
        ("git tag -f v1", ["tag v1"]),
        ("git branch -qD merged twin", []),
        ("git branch -qD twin; git tag -d v2", ["branch twin", "tag v2"]),
        ("git branch -m side renamed", []),
        ("git branch -f side main", []),  # its reflog still has them
        ("git merge -q --no-ff -m merged side; git branch -qd side", []),
    ],
)
def test_commits_are_lost_with_their_last_branch_or_tag(desk, storage, command, lost):
    desk.shell(
        "new() { git commit-tree -p HEAD -m $1 HEAD^{tree}; }; git branch merged; git branch side $(new side);"
        "git tag -am one v1 $(new one); git branch twin $(new two); git tag v2 twin;" + storage
    )
    shown = lines(desk.command(command))
    assert shown and [path.removeprefix("git: ") for _, path, is_lost in shown if is_lost] == lost


@pytest.mark.parametrize(
    ("command", "dropped", "lost"),
    [("drop stash@{1}", ["older"], True), ("clear", ["older", "newer"], True), ("pop", ["newer"], False)],
)
def test_a_stash_that_goes_is_named(desk, storage, command, dropped, lost):
    desk.shell("git stash -qm older; echo 3 > src/clean.py; git stash -qm newer")
    changes = [c for c in desk.command(f"git stash {command}").review.preview.changes if "git" in c.path]
    assert [(c.kind, c.note, c.lost) for c in changes] == [("deleted", f"On main: {name}", lost) for name in dropped]


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        ("git reset -q --hard", True), ("git reset -q", True), ("git add src", True), ("rm .git/index", True),
        ("git commit -qm other src/edited.py; git reset -q", True),
        ("git stash -q", False), ("git commit -qm kept; git checkout -qf HEAD~", False),
        ("git checkout -q src/clean.py; git reset -q", False), ("git mv src/clean.py src/moved.py", False),
    ],
)  # fmt: skip
def test_contents_that_only_the_index_holds_can_be_lost(desk, storage, command, lost):
    desk.shell("echo staged > src/clean.py; git add src/clean.py; echo two > src/clean.py")
    changes = desk.command(command).review.preview.changes
    assert [(c.note, c.lost) for c in changes if c.path == "git: staged contents"] == [("src/clean.py", True)] * lost


def test_unstaging_a_file_or_staging_newer_work_on_it_loses_nothing(desk, storage):
    desk.shell("git add src; git add -fN .env; echo newer >> src/edited.py")
    for command in ("git rm -q --cached src/untracked.py .env", "git commit -qam second"):
        assert not any(lost for _, _, lost in lines(desk.command(command)))


def test_a_dropped_stash_is_lost_whatever_else_the_command_writes(desk, storage):
    desk.shell("git stash -q")
    assert ("deleted", "git: stash", True) in lines(desk.command("git stash drop; echo done > log"))


def test_staged_work_is_lost_to_a_hard_reset_and_not_to_a_stash(desk, storage):
    desk.shell("git add src")
    assert desk.command("git reset -q --hard").review.preview.summary.count("that git could not bring back") == 2
    assert not any(lost for _, _, lost in lines(desk.command("git stash")))


def test_an_overwritten_branch_is_lost_exactly_when_its_reflog_goes_too(desk, storage):
    commit = desk.shell("git commit-tree -p HEAD -m side HEAD^{tree}").strip()
    desk.shell(f"git branch other; git branch side {commit}; {storage}")
    request = desk.command("git branch -M other side")
    desk.approve(request)
    is_logged = commit in desk.shell("git reflog --format=%H side")
    assert ("changed", "git: branch side", not is_logged) in lines(request)
    keeps_the_reflog = (desk.root / ".git/reftable").exists()
    assert [path for path, _ in lost_in(request)] == ([] if keeps_the_reflog else ["git: branch side"])


def test_a_commit_is_shown_by_its_message_and_can_be_undone(desk, storage):
    request = desk.command("git commit -q --allow-empty -m second")
    assert [(c.path, c.note) for c in request.review.preview.changes] == [("git: branch main", "commit: second")]
    desk.approve(request)
    desk.undo()
    assert desk.shell("git fsck --no-dangling; git log --format=%s") == "first\n"


def test_removing_the_references_by_hand_loses_their_commits(desk, storage):
    desk.shell(storage)
    shown = lines(desk.command("rm -f .git/refs/heads/main .git/packed-refs .git/reftable/*.ref"))
    assert ("deleted", "git: branch main", True) in shown


def lost_in(request):
    return [(change.path, change.note) for change in request.review.preview.changes if change.lost]


def test_a_move_is_no_loss_though_the_reflog_had_expired_but_a_new_branch_of_that_name_is(desk, storage):
    desk.shell("git branch side $(git commit-tree -m side HEAD^{tree}); git reflog expire --expire=all --all")
    assert lines(desk.command("git branch -f side main")) == [("changed", "git: branch side", False)]
    assert ("changed", "git: branch side", True) in lines(desk.command("git branch -qD side; git branch side"))


def test_a_dropped_stash_is_named_whatever_the_users_settings_and_folders(desk, storage, tmp_path, monkeypatch):
    desk.shell("git stash -qm kept; git config --global i18n.logOutputEncoding UTF-16")
    monkeypatch.setenv("SAYSO_HOME", str(tmp_path / 'ho:"me'))
    with Desk(desk.root) as other:
        request = other.command("git commit -q --allow-empty -m next; git stash drop")
    assert lost_in(request) == [("git: stash", "On main: kept")]


def test_stashes_are_lost_even_if_the_top_one_is_damaged(desk, storage):
    desk.shell("git stash -q; echo 3 > src/clean.py; git stash -q")
    desk.shell("rm .git/objects/$(git rev-parse stash | sed 's|..|&/|')")
    assert "git: stash" in dict(lost_in(desk.command("git update-ref -d refs/stash")))
