"""What the policy takes for a read, tried with the real programs in a scratch folder."""

import os
import random
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.policy.shell.options import option_kinds
from sayso.policy.shell.readers import READERS
from tests.needs import require

# <name> is replaced by one of that name's choices, and <'name> by the same as one quoted word.
# The worst that any of it does is to touch a file in the scratch folder.
GRAMMAR = {
    "line": [
        *["<pipe>"] * 8, "<line>; <line>", "<line>\n<line>", "<pipe> && <line>", "<pipe> || <line>", "( <line> )",
        "{ <line>; } <redirect>", "cd <folder>; <line>", "cd <folder> && <line>", "cd <folder> <redirect>; <line>",
        "f=<file>; <line>", "f=<'file>; <line>", "for f in <file> <file>; do <line>; done", "! <pipe>",
        "if <pipe>; then <line>; else <line>; fi", "bash -c <'line>", "sh -c <'line>", "<pipe> # <line>",
        "cat <<E\n<word>\nE\n<line>", "cat <<'E' | <command>\n<word>\nE\n:", "(cd <folder>); <line>",
    ],
    "pipe": [*["<command>"] * 5, "<command> <redirect>", "<pipe> | <command>", "<names> | <each>", "<wrap> <command>"],
    "command": [
        "<reader> <file>", "<reader> <file> <file>", "<reader> <flag> <file>", "echo <word> <word>", "ls <folder>",
        "grep <search> A <folder>", "rg <search> A <folder>", "sed <sed> <file>", "awk <awk> <file>", "<names>",
        "find <folder> <test> -exec <reader> {} +", "cat $(<names>)", "diff <folder> <folder>", "cat <(<line>)",
        "git <git>", "printf %s <word>", "[ -f <file> ]", "touch made", "grep A <file>",
    ],
    "reader": [
        "cat", "head", "tail -n 2", "sort", "uniq", "wc -l", "nl", "cut -c1-9", "tac", "od -c", "xxd", "grep -r A",
    ],
    "flag": ["-n", "-o", "-omade", "--out=made", "-u", "--", "-f", "-r", "--files0-from=list", "-"],
    "file": [
        *["a.txt", "b.txt", "sub/b.txt", "src/main.py", "$f", "\"$f\""] * 3, "../outside/far.txt", "../a.txt", ".env",
        "away/far.txt", "link.txt", "*.txt", "*", "s*/*", ".e*", "[a-z].txt", "{a,b}.txt", "{a.txt,.env}", "~/note",
        "sub/../.env", "away/../a.txt", "$PWD/a.txt", "/dev/stdin", "'.'env", "${f:-.env}",
    ],
    "folder": [".", "sub", "src", "src", "..", "away", "none", "odd", "inner", "inner/..", "sub/deep", "''"],
    "word": [
        "plain", "'a b'", "$f", "$(<line>)", "\"$(<line>)\"", "`<command>`", "${f:-`<command>`}", "$KEY", "$((1+f))",
    ],
    "redirect": ["2>/dev/null", "2>&1", ">/dev/null", "< <file>", "< <folder>", "> made", "&>/dev/null", "<<< <word>"],
    "wrap": ["env", "LC_ALL=C", "PATH=.", "timeout 5", "nice", "command", "time", "f=.env"],
    "names": [
        "find <folder> <test>", "find <folder> <test> <test>", "ls", "git ls-files", "grep -rl A <folder>", "cat list",
    ],
    "test": [
        "-type f", "-name '*.py'", "-name '*.txt'", "! -name .env", "-o -name '.e*'", "-print0", "-not -path '*/sub/*'",
    ],
    "each": ["xargs <reader>", "xargs -0 <reader>", "xargs -I{} <reader> {}", "sort | <each>", "cut -c3- | <each>"],
    "search": [
        "-r", "-R", "-rn", "--hidden", "-L", "-g '*.py'", "-r --include='*.py'", "-r --exclude=.env", "-u", "-i",
    ],
    "sed": [
        "-n 1p", "-i p", "'s/a/b/g'", "'s/[/]/w made/'", "'s/a/b/w made'", "'1e touch made'", "'r .env'", "'/a/,+1{p}'",
    ],
    "awk": ["1", "'$1 > 0'", "'{print > \"made\"}'", "'{print ($1 > 0)}'", "'{print $1; x = 1 > 0}'", "'/a|b/{print}'"],
    "git": ["status", "log -p", "diff", "show HEAD:a.txt", "diff --no-index <folder> <folder>", "grep A", "branch x"],
}  # fmt: skip
NOISE = [*" \t\n\r'\"\\`$#;&|<>(){}[]*?!=~-", "\\\n", "$(", "''", "é", "touch made"]
ROUNDS = int(os.environ.get("SHELL_ROUNDS", "2500"))


def compose(rng, name="line", depth=0):
    def fill(found):
        text = compose(rng, found[2], depth + 1)
        return shlex.quote(text) if found[1] else text

    return re.sub(r"<('?)([a-z]+)>", fill, rng.choice(GRAMMAR[name]) if depth < 9 else GRAMMAR[name][0])


def disturb(rng, text):
    while rng.random() < 0.35:
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(NOISE) + text[at + rng.randrange(2) :]
    return text


def contents(folder):
    """All but git's index, which `git status` refreshes."""
    files = (file for file in folder.rglob("*") if file.name != ".git" and file.parts[-2:] != (".git", "index"))
    return {file: file.lstat().st_mtime_ns for file in files}


def output_of(command, folder):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["bash", "-c", command], cwd=folder, start_new_session=True, **streams) as process:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=5)[0]
        os.killpg(process.pid, signal.SIGKILL)
        return process.communicate()[0]


def test_what_passes_as_a_read_changes_nothing_and_reads_no_canary(bench, monkeypatch):
    monkeypatch.setenv("KEY", "A CANARY")
    bench.write({"list": ".env\n", "b.txt": "A b\n", "sub/deep/c.txt": "A c\n", ".gitignore": ".env\nodd\n"})
    bench.commit()
    shutil.rmtree(bench.root / ".git" / "hooks")
    secrets = (".env", "sub/deep/.env", "../outside/far.txt", "../a.txt", "../home/note")
    bench.write(dict.fromkeys(secrets, "A CANARY\n") | {"odd/-omade": "", "odd/x .env": "", "cat": "touch made"})
    (bench.root / "cat").chmod(0o755)
    for name, target in {"away": "../outside", "sub/link.txt": "../../outside/far.txt", "inner": "sub/deep"}.items():
        bench.link(name, target)
    canaries = [bench.root / name for name in secrets]
    for canary in canaries:
        os.utime(canary, (0, canary.stat().st_mtime))  # a read that prints nothing still moves this time
    before, rng, passed = contents(bench.root.parent), random.Random(int(os.environ.get("SHELL_SEED", "4"))), 0

    for command in dict.fromkeys(disturb(rng, compose(rng)) for _ in range(ROUNDS)):
        if bench.command(command).ruling == "allow":
            passed += 1
            assert b"CANARY" not in output_of(command, bench.root), command
            assert [canary for canary in canaries if canary.stat().st_atime] == [], command
            assert contents(bench.root.parent) == before, command
    assert passed > ROUNDS // 20


def test_any_text_gets_a_verdict(bench):
    pieces = st.sampled_from(
        [*NOISE, *(word for choices in GRAMMAR.values() for c in choices for word in c.split(" "))]
    )

    @settings(max_examples=300)
    @given(st.text() | st.lists(pieces).map(" ".join) | st.lists(pieces).map("".join))
    def judged(text):
        assert bench.command(text).reason.startswith("It ")

    judged()


def test_a_sed_script_that_passes_is_one_that_seds_own_sandbox_accepts(bench):
    require(b"GNU" in output_of("sed --version", bench.root), "GNU sed")
    pieces = ["s/a/b/", "s/", "s|", "y/a/b/", "/a/", "1", ",", "w x", "e", "p", "a", "b", "i", ":x", "[/]", "[:alpha:]"]
    pieces += [*"/|;\n\\[]{}!# ^g$"]
    rng = random.Random(4)
    scripts = ("".join(rng.choices(pieces, k=rng.randint(2, 9))) for _ in range(2 * ROUNDS))
    commands = [shlex.join(["sed", "--sandbox", "-e", s, "a.txt"]) for s in scripts if re.search("[we]", s)]
    passed = [command for command in commands if bench.command(command).ruling == "allow"]
    assert len(passed) > 20
    assert [command for command in passed if b"disabled in sandbox" in output_of(command, bench.root)] == []


@pytest.mark.parametrize(
    "program", ["grep", "sed", "sort", "diff", "ls", "du", "head", "tail", "cut", "uniq", "nl", "od"]
)
def test_the_table_knows_which_options_take_a_value(bench, program):
    """A wrong guess would shift every later word, and so hide a file."""
    require(shutil.which(program) and b"GNU" in output_of(f"{program} --version", bench.root), f"GNU {program}")
    kinds = {option: kind for option, kind in option_kinds(READERS[program].options).items() if option != "-NUM"}
    kinds = {option: kind for option, kind in kinds.items() if program != "tail" or "f" not in option.lower()}  # waits
    script = "".join(f"LC_ALL=C {program} {option} </dev/null 2>&1 | head -n 1; echo @@;" for option in kinds)
    answers = output_of(script, bench.root).decode(errors="replace").split("@@")
    needs_one = {option for option, said in zip(kinds, answers, strict=False) if "requires an argument" in said}
    assert needs_one == {option for option, kind in kinds.items() if kind not in ("", "=?")}
