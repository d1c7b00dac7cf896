"""The manual's examples run, and every link in it leads somewhere.

The shell examples of the HTTP API, MCP and the hooks run in those rooms' tests.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pexpect
import pytest

from sayso.policy import Policy
from tests import postgres
from tests.needs import ROOT, require
from tests.providers import Provider
from tests.server.processes import Process
from tests.terminals import Tty, sayso

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(block) for block in found]


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES[1:] if blocks(page, language)]


@pytest.mark.parametrize("page", pages_with("python"))
def test_a_pages_python_runs_as_one_script(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")))
    ran = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr


def test_the_readmes_example_can_be_pasted_and_draws_a_box(tmp_path):
    python = pexpect.spawn(sys.executable, ["-q"], cwd=tmp_path, encoding="utf-8", timeout=60)
    with python:
        for line in blocks(PAGES[0], "python")[0].splitlines():
            python.expect([">>> ", r"\.\.\. "])
            python.sendline(line)
        python.expect("Approval needed")
        python.expect("Approve")
        time.sleep(1)  # keys that come too soon after the box decide nothing
        python.sendline("y")
        python.expect("Paid 5000 cents to ACME")


@pytest.mark.parametrize("page", pages_with("toml"))
def test_a_pages_policies_load(page, tmp_path):
    for policy in [block for block in blocks(page, "toml") if "[[rule]]" in block]:
        (tmp_path / "policy.toml").write_text(policy)
        assert len(Policy.from_file(tmp_path / "policy.toml").rules) == policy.count("[[rule]]")


def commands(page, holding):
    """The commands of the page's shell example that holds this text."""
    for block in blocks(ROOT / page, "sh"):
        if holding in block:
            return block.splitlines()
    (session,) = (block for block in blocks(ROOT / page, "console") if holding in block)
    return re.findall(r"^\$ (.*)", session, re.MULTILINE)


def words(command):
    """What follows `sayso`."""
    return shlex.split(command, comments=True)[1:]


def shell(command, cwd):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    settings = {"cwd": cwd, "env": os.environ | {"PATH": path}, "stdin": subprocess.DEVNULL}
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True, **settings)


def export(command, monkeypatch):
    for setting in shlex.split(command, comments=True)[1:]:
        monkeypatch.setenv(*setting.split("=", 1))


@pytest.fixture
def project(tmp_path):
    """A repository with a Makefile, and a product of it that git does not have."""
    require(shutil.which("git") and shutil.which("make"), "git and make")
    (tmp_path / "Makefile").write_text("clean:\n\trm product\n")
    (tmp_path / "product").touch()
    assert shell("git init && git add Makefile", tmp_path).returncode == 0
    return tmp_path


@pytest.mark.parametrize(("page", "kind"), [("README.md", "anthropic"), ("docs/models.md", "openai")])
def test_the_settings_that_a_page_exports_open_a_chat(page, kind, project, monkeypatch):
    settings, chat, *_ = commands(page, "SAYSO_MODEL")
    export(settings, monkeypatch)
    with Provider(kind, "Good day.") as provider:
        address_and_key = {name: value for name, value in provider.env.items() if name != "SAYSO_MODEL"}
        with Tty("-m", "sayso", *words(chat), cwd=project, env=address_and_key) as tty:
            tty.answer("Hello", at="›")
            tty.sees("Good day.")


def test_a_clean_is_approved_and_undone(project):
    clean, undo = map(words, commands("docs/undo.md", "git clean"))
    assert clean == words(commands("README.md", "git clean")[-1])
    for command, is_there in [(clean, False), (undo, True)]:
        with Tty("-m", "sayso", *command, cwd=project) as tty:
            tty.answer("y")
            assert tty.ends() == 0
        assert (project / "product").exists() == is_there


def test_a_command_pauses_and_is_resumed(project):
    pause, *rest = commands("docs/commands.md", "sayso resume")
    assert shell(pause, project).returncode == 3
    (request,) = sayso("pending", "--json").json
    for command in rest:
        assert (project / "product").exists()
        assert shell(command.replace("7k2m", request["id"][:4]), project).returncode == 0
    assert not (project / "product").exists()


def test_check_prints_what_the_page_shows(project):
    (project / "build").mkdir()
    session = "".join(f"$ {each}\n{shell(each, project).stdout}" for each in commands("docs/policy.md", "sayso check"))
    assert [session] == blocks(ROOT / "docs/policy.md", "console")


def test_serve_prints_what_the_page_shows():
    (session,) = blocks(ROOT / "docs/inbox.md", "console")
    command, shown = session.rpartition("$ ")[2].split("\n", 1)
    with Process(*words(command)) as server:
        shown = re.escape(shown.replace("http://127.0.0.1:8765", server.url))
        assert re.fullmatch(shown.replace("ana", r"\S+").replace("…", r"\S+"), server.ready().output)


def test_a_deployment_starts_and_is_backed_up(postgres_url, tmp_path, monkeypatch):
    lines = [line.replace("shop.payments", "examples.payments.app") for line in commands("docs/deployment.md", "bo")]
    _install, settings, add, *services = lines
    export(re.sub(r"postgresql://\S+", postgres_url, settings), monkeypatch)
    assert "https://sayso.example.com/sign-in" in shell(add, tmp_path).stdout
    for service in services:
        with Process(*words(service)) as process:
            assert process.ready().stop() == 0
    monkeypatch.setenv("PATH", str(postgres.programs()), prepend=os.pathsep)
    assert shell(commands("docs/deployment.md", "pg_dump")[1], tmp_path).returncode == 0
    assert "finance" in (tmp_path / "ledger.sql").read_text()


def test_a_sqlite_ledger_is_backed_up(sayso_home):
    require(shutil.which("sqlite3"), "sqlite3")
    sayso("user", "add", "bo")
    assert shell(commands("docs/deployment.md", ".backup")[0], sayso_home).returncode == 0
    assert "bo" in sayso("user", "list", "--db", sayso_home / "ledger-backup.db").stdout


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def headings(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_a_section_find_it(page):
    for file, section in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text()):
        assert section in headings(page.parent / (file or page.name))


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
