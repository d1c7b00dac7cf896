import os
import shutil
import subprocess

import pytest

from tests.needs import require
from tests.workspace.desk import Desk


@pytest.fixture
def desk(tmp_path):
    (tmp_path / "project").mkdir()
    with Desk(tmp_path / "project") as desk:
        yield desk


@pytest.fixture
def sandboxed(desk):
    require(desk.workspace.notice is None, f"a sandbox ({desk.workspace.notice})")
    return desk


@pytest.fixture
def no_bubblewrap(monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **where: None if name == "bwrap" else which(name, **where))


@pytest.fixture(params=["rehearsed", "real"])
def either(request):
    """A desk with a sandbox, and one on a machine that has none."""
    if request.param == "rehearsed":
        return request.getfixturevalue("sandboxed")
    request.getfixturevalue("no_bubblewrap")
    return request.getfixturevalue("desk")


def folder_of_a_git_with_reftables():
    for folder in os.get_exec_path():
        git = shutil.which("git", path=folder)
        if git and b"ref-format" in subprocess.run([git, "init", "-h"], capture_output=True).stdout:
            return folder
    pytest.skip("needs git 2.45 or later, anywhere on the PATH")


@pytest.fixture(params=["loose", "packed", "reftable"])
def storage(request, desk, monkeypatch):
    """The repository in each way that git stores references. Gives a command to run once they are made."""
    if request.param == "reftable":
        monkeypatch.setenv("PATH", folder_of_a_git_with_reftables(), prepend=os.pathsep)
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable" if request.param == "reftable" else "files")
    request.getfixturevalue("repository")
    assert (desk.root / ".git/reftable").exists() == (request.param == "reftable")
    return "git pack-refs --all" if request.param == "packed" else "true"


@pytest.fixture
def repository(desk, tmp_path, monkeypatch):
    """A repository with an uncommitted change, an untracked file and an ignored one."""
    require(shutil.which("git"), "git")
    (tmp_path / "gitconfig").write_text("[user]\nname = Ana\nemail = ana@example.com\n[init]\ndefaultBranch = main\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    desk.shell(
        "git init -q; mkdir src; echo one > src/edited.py; echo two > src/clean.py; echo .env > .gitignore;"
        "git add .; git commit -qm first; echo more >> src/edited.py; echo new > src/untracked.py;"
        "echo KEY=hunter2 > .env"
    )
