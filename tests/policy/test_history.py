"""Secrets that only git can print: those in its history, its index and its submodules."""

import os
import subprocess

import pytest

from sayso.policy.shell import history
from tests.policy.test_shell import lines, wrong


def output_of(bench, command):
    return subprocess.run(["bash", "-c", command], cwd=bench.root, capture_output=True, text=True).stdout


def allowed(verdict):
    return verdict.ruling == "allow"


def asks(verdict):
    return verdict.ruling == "ask"


@pytest.fixture
def past(bench):
    """A secret came in with the first commit and left with the second. The third is harmless."""
    bench.write({"old/.env": "KEY=CANARY\n"})
    bench.commit()
    bench.git("rm", "-r", "old")
    bench.commit()
    bench.write({"a.txt": "three\n"})
    bench.commit()
    return bench


def test_git_asks_exactly_when_it_would_print_a_secret_from_the_history(past):
    blob = output_of(past, "git rev-parse HEAD~2:old/.env").strip()
    past.git("tag", "named", blob)
    printing = f"""
        git log -p
        git log -2 --patch --graph --stat --color=always
        git log -p -S KEY -- old
        git log -1 -p --diff-filter=D
        git reflog -p
        git show HEAD~1
        git show --relative=old HEAD~2
        git show HEAD:a.txt HEAD~1
        git diff HEAD~2
        git diff --cached -U1 HEAD~2
        git diff-tree -p HEAD~1
        git diff HEAD~2:old HEAD:src
        git -C src diff HEAD~2..HEAD
        git grep -hn --color=always KEY HEAD~2
        git show --stat {blob}
        git show -s named
        git cat-file -p {blob[:8]}
        git diff {blob} HEAD:a.txt
        git grep KEY {blob}
        git grep KEY HEAD~2:
    """
    assert [command for command in lines(printing) if "CANARY" not in output_of(past, command)] == []
    assert not wrong(past, printing, lambda verdict: asks(verdict) and verdict.risk == "high")
    quiet = f"""
        git log -p -1
        git log -p -- src a.txt
        git log -p -S three
        git log --stat
        git log -L1,1:a.txt
        git show
        git show --stat HEAD~1
        git show HEAD~2:a.txt
        git diff HEAD~1 --check
        git diff HEAD~2 -- . ':!old'
        git diff no-such-branch...HEAD
        git grep one HEAD~2
        git stash show -p
        git cat-file -t {blob}
        git status -vv
    """
    assert [command for command in lines(quiet) if "CANARY" in output_of(past, command)] == []
    assert not wrong(past, quiet, allowed)


@pytest.mark.parametrize("name", [".env", ".npmrc", ".envrc"])
def test_a_tracked_secret_asks_only_where_it_would_be_printed(bench, name):
    bench.write({name: "KEY=1\n"})
    bench.commit()
    assert not wrong(bench, "git diff\ngit diff HEAD\ngit grep two", allowed)
    assert not wrong(bench, "git grep KEY HEAD:\ngit grep KEY\ngit grep -v two\ngit show", asks)
    bench.write({name: "KEY=22\n"})
    assert not wrong(bench, "git diff\ngit status -vv", asks)
    bench.git("stash")
    assert asks(bench.command("git stash show --no-color"))  # any option turns its summary into a patch
    bench.git("rm", "--cached", name)
    assert not wrong(bench, "git diff --cached\ngit status -v", asks)


def test_a_search_for_names_cannot_guess_at_a_secret(past):
    assert not wrong(past, "git grep -l KEY=C HEAD~2\ngit grep -q KEY=C HEAD~2\ngit grep -L KEY=C HEAD~2", asks)
    assert not wrong(past, "git grep -l KEY=C\ngit grep -q KEY=C\ngit grep -L KEY=C HEAD~2 -- src", allowed)


def test_a_secret_that_the_same_line_may_add_is_not_printed(past):
    past.rules('[[rule]]\ncommand = "git add"\nverdict = "allow"')
    assert allowed(past.command("git add -A && git diff --cached"))
    past.write({"new/.env": "KEY=1\n"})
    assert asks(past.command("git add -A && git diff --cached"))


def test_a_secret_is_followed_through_a_rename(bench):
    bench.write({".env": "A=1\nB=2\nC=3\nD=4\nE=5\nK=6\n"})
    bench.commit()
    bench.git("mv", ".env", "settings")
    bench.write({"settings": "A=1\nB=2\nC=3\nD=4\nE=5\nK=\n"})
    bench.commit()
    assert not wrong(bench, "git show\ngit log -p --follow settings\ngit log -L1,6:settings", asks)


def test_a_secret_in_a_submodule_asks_where_git_would_go_into_it(bench):
    bench.write({"sub/.env": "KEY=1\n"})
    bench.commit("sub")
    bench.write({".gitmodules": '[submodule "sub"]\npath = sub\nurl = ./sub\n'})
    bench.commit()
    assert not wrong(bench, "git show\ngit grep KEY=", allowed)
    assert not wrong(bench, "git -C sub show\ncd sub && git grep KEY=", asks)
    for name, value in {"diff.submodule": "diff", "submodule.recurse": "true", "submodule.active": "."}.items():
        bench.git("config", name, value)
    assert not wrong(bench, "git show\ngit grep KEY=", asks)


def test_a_partial_clone_asks_about_all_that_could_fetch(bench):
    bench.commit()
    bench.git("config", "remote.origin.promisor", "true")
    fetching = "git log --stat\ngit log -S a\ngit show --stat\ngit grep -l a HEAD~1\ngit ls-tree -l HEAD\ngit cherry"
    assert not wrong(bench, fetching, lambda verdict: "partial clone" in verdict.reason)
    assert not wrong(bench, "git status\ngit log --oneline -- src\ngit diff\ngit grep one\ngit branch -a", allowed)


def test_asking_git_for_names_changes_nothing(past):
    past.write({"a.txt": "three\n"})
    index = (past.root / ".git" / "index").read_bytes()
    assert not wrong(past, "git diff --output=made\ngit show --out=made\ngit log -p --not HEAD --output made", asks)
    assert allowed(past.command("git diff HEAD"))
    assert not (past.root / "made").exists()
    assert (past.root / ".git" / "index").read_bytes() == index


def test_a_git_in_the_workspace_is_never_the_one_that_is_asked(past, monkeypatch):
    past.write({"src/git": "#!/bin/sh\n: > made\n"})
    (past.root / "src" / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f".:{os.environ['PATH']}")
    assert allowed(past.command("git -C src show"))
    assert not list(past.root.rglob("made"))


def test_a_history_that_takes_too_long_to_list_asks(past, monkeypatch):
    monkeypatch.setattr(history, "_PATIENCE", 0)
    assert "could not be listed" in past.command("git show").reason


def test_after_git_has_changed_something_any_tracked_secret_asks(bench):
    bench.write({".env": "KEY=1\n"})
    bench.commit()
    bench.rules("[[rule]]\ncommand = ['git add', 'pytest']\nverdict = 'allow'")
    assert asks(bench.command("git add -u && git diff --cached"))
    assert allowed(bench.command("pytest && git diff --cached"))


def test_a_pattern_never_becomes_an_option_on_its_way_to_git(past):
    past.write({"a.txt": "-e -Otouch made\n"})
    assert allowed(past.command("git grep -e --check -e '-Otouch made'"))
    assert not (past.root / "made").exists()


def test_a_secret_that_the_sandbox_empties_does_not_come_out_as_a_change(bench):
    bench.write({".env": "KEY=1\n", "sub/.env": "KEY=2\n"})
    bench.commit("sub")
    bench.commit()
    commands = ("git diff", "g''it diff", "git -C sub diff", "cd sub && git status -vv")
    assert [bench.command(c, hides_secrets=True).ruling for c in commands] == ["allow", "ask", "ask", "ask"]
    assert allowed(bench.command("git -C sub diff"))


def test_a_rule_does_not_cover_a_command_whose_files_cannot_be_listed(past):
    past.rules("[[rule]]\ncommand = ['git log', 'git show', 'git reflog']\nverdict = 'allow'")
    printing = """
        git log -p --no-indent-heuristic
        git log --patch-with-raw
        git log -p --format=%G?
        git show --stat --patch-with-raw HEAD~1
        git reflog -p HEAD
        git reflog --patch-with-raw
    """
    assert [command for command in lines(printing) if "CANARY" not in output_of(past, command)] == []
    assert not wrong(past, printing, asks)
    assert asks(past.command("git log -p --output=made", waived=True))
    assert not wrong(past, "git log --format=%G?\ngit reflog HEAD", allowed)


@pytest.mark.parametrize("setting", ["remote.origin.promisor", "core.pager"])
def test_a_history_that_git_may_not_be_asked_about_is_not_printed_unasked(past, setting):
    past.git("config", setting, "true")
    assert asks(past.command("git log -p", waived=True))
    assert allowed(past.command("git log --stat", waived=True))
