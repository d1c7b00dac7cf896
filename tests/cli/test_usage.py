from pathlib import Path
from typing import Annotated

import pytest

from sayso.cli import usage

group = usage.Group(help="Some commands.")
got = []


@group.command("go")
def command(
    words: Annotated[list[str], usage.Argument()],
    size: Annotated[float, usage.Option(min=0, max=9)] = 1,
    file: Annotated[Path | None, usage.Option("--file", "-f", envvar="SOME_FILE")] = None,
    tag: Annotated[list[str] | None, usage.Option()] = None,
):
    """Go somewhere."""
    got.append((words, size, file, tag))


@group.command()
def wrap(words: Annotated[list[str], usage.Argument(verbatim=True)], dry_run: Annotated[bool, usage.Option()] = False):
    got.append((words, dry_run))
    raise usage.Exit(3)


@pytest.mark.parametrize(
    ("line", "code", "values"),
    [
        ("go a --size=2.5 b --tag x --tag -y", 0, (["a", "b"], 2.5, Path("set"), ["x", "-y"])),
        ("go -f given -- --size", 0, (["--size"], 1, Path("given"), None)),
        ("wrap --dry-run ls --dry-run -- -h", 3, (["ls", "--dry-run", "--", "-h"], True)),
    ],
)
def test_words_become_typed_arguments(monkeypatch, line, code, values):
    monkeypatch.setenv("SOME_FILE", " set\r")
    assert (usage.run("app", group, line.split()), got.pop()) == (code, values)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("go", "WORDS is missing"),
        ("go a --size big", "--size takes a number, not 'big'"),
        ("go a --size nan", "from 0 to 9"),
        ("go a --size", "requires 1 argument"),
        ("go a --colour", "No such option: --colour"),
        ("fly", "go    Go somewhere."),
    ],
)
def test_wrong_words_are_named_and_nothing_is_called(capsys, line, complaint):
    assert (usage.run("app", group, line.split()), got) == (2, [])
    assert complaint in capsys.readouterr().err
