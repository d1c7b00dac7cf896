"""Every example in the manual runs, and every link in it leads somewhere."""

import re
import subprocess
import sys
import textwrap
import time

import pexpect
import pytest

from sayso.policy import Policy
from tests.needs import ROOT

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


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
