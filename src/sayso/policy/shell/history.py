"""Which files a git command would print. No sandbox hides a secret that is in the history.

Only git can tell, so it is asked for their names. The caller must first have proved that the command only reads, and
that the repository names no program.
"""

import os
import re
import time

from sayso.policy.names import is_secret
from sayso.policy.programs import path_outside
from sayso.policy.shell.options import Arguments
from sayso.policy.shell.repository import Repository
from sayso.policy.shell.step import Step, shown
from sayso.records import Risk

UNLISTED = "may print files from git that could not be listed, so a secret one may be among them"
_PATIENCE = 5.0  # seconds
_SETTINGS = """core.fsmonitor=false core.hooksPath=/dev/null protocol.allow=never log.showSignature=false
    diff.autoRefreshIndex=false diff.relative=false"""
_NAMES = ("--name-status", "-z", "--no-ext-diff", "--no-textconv")
_SPOILS_NAMES = re.compile(r"--(check|name-only|quiet|no-patch|relative(=.*)?)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FILE_AT_A_REVISION = re.compile(r"[\w./~^-]*:(?!/)[^:]+")
# The command itself would stop at these too.
_NO_SUCH_REVISION = re.compile(
    rb"""fatal:\ (ambiguous\ argument | bad\ (revision|object) | unable\ to\ resolve\ revision | .*no\ merge\ base
    | your\ current\ branch | invalid\ object\ name | path\ ) | No\ stash\ entries""",
    re.VERBOSE,
)


class _Unanswered(Exception):
    """git failed, or took too long."""


def check_printed(
    git: list[str], name: str, words: list[str], given: Arguments, repository: Repository, step: Step, *, prints: bool
) -> None:
    """`git` is the program with its own options, and `words` follow the subcommand `name`."""
    try:
        if name in ("show", "cat-file", "diff", "grep") and (blob := _blob_among(given, git, step)):
            step.exposes(f"prints the object {shown(blob)}, which could be any file, even a secret one", Risk.HIGH)
            return
        answers = [_ask([*git, *question], step) for question in _questions(name, words, given)] if prints else []
    except _Unanswered:
        step.exposes(UNLISTED)
        return
    names = dict.fromkeys(_COLOUR.sub("", "\0".join(answers)).split("\0"))
    # grep puts the revision and a colon before a name.
    if secret := next((path for path in names if is_secret(path) or is_secret(path.rpartition(":")[2])), None):
        step.exposes(f"prints the secret file {secret} from git", Risk.HIGH)
    elif not names.keys().isdisjoint(repository.tracked.submodules) and repository.in_force("diff.submodule") == "diff":
        step.exposes("prints the files of a submodule, so a secret one may be among them")


def _questions(name: str, words: list[str], given: Arguments) -> list[list[str]]:
    """Commands that list the files whose contents this one prints."""
    if name == "cat-file" or (
        name == "show" and given.operands and all(map(_FILE_AT_A_REVISION.fullmatch, given.operands))
    ):
        return []  # each is named, and so has been checked
    if name == "grep" and given.has("-q --quiet -L --files-without-match"):  # these would hide the names
        return [["grep", "-lz", "--full-name", *(["--cached"] * given.has("--cached")), "-e", "", *given.operands]]
    if name == "grep":
        return [["grep", "-lz", "--full-name", *words]]
    if name == "status":
        return [["diff", *_NAMES, "--cached"], ["diff", *_NAMES]][: len(given.values("-v --verbose"))]
    if given.has("-s"):
        raise _Unanswered  # it would silence the names, and a later option brings the patch back
    if given.has("-L"):
        paths = [lines.rpartition(":")[2] for lines in given.values("-L")]
        return [["log", *_NAMES, "--format=", "--all", "--follow", *given.operands, "--", path] for path in paths]
    # No option's value starts with a dash here, so leaving options out cannot change what the rest mean.
    end = words.index("--") if "--" in words else len(words)
    words = [word for word in words[:end] if not _SPOILS_NAMES.fullmatch(word)] + words[end:]
    return [[*name.split(), *_NAMES, *(["-r"] if name == "diff-tree" else []), *words]]


def _blob_among(given: Arguments, git: list[str], step: Step) -> str | None:
    """A file's contents can be asked for by their hash, or by a tag of it, without the file's name."""
    operands = given.operands[: given.after_dashes]
    names = {name for word in operands if ":" not in word for name in re.split(r"\.{2,3}|[~^]\d*|\s", word)}
    revisions = sorted(names - {"", "HEAD"})
    if not revisions or given.has("-t"):
        return None
    kinds = _ask([*git, "cat-file", "--batch-check=%(objecttype)"], step, "".join(f"{r}^{{}}\n" for r in revisions))
    return next((name for name, kind in zip(revisions, kinds.split("\n"), strict=False) if kind == "blob"), None)


def _ask(command: list[str], step: Step, text: str = "") -> str:
    import subprocess

    settings = [word for setting in _SETTINGS.split() for word in ("-c", setting)]
    path = path_outside(step.view.workspace)
    start = time.monotonic()
    try:
        done = subprocess.run(
            [command[0], *settings, *command[1:]],
            input=os.fsencode(text),
            capture_output=True,
            cwd=step.view.cwd,
            env=os.environ | {"PATH": path, "LANGUAGE": "en", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"},
            timeout=_PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired):
        raise _Unanswered from None
    finally:
        step.tally.spend(200 + (time.monotonic() - start) * 5000)  # a line gets about ten seconds in all
    if done.returncode not in (0, 1) and not _NO_SUCH_REVISION.match(done.stderr):
        raise _Unanswered
    return os.fsdecode(done.stdout)
