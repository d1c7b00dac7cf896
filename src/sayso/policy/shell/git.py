"""git's reading commands. Those that change something are in `actions.py`."""

import os
import re

from msgspec import Struct
from msgspec.structs import replace

from sayso.policy.findings import Unknown
from sayso.policy.names import is_secret
from sayso.policy.paths import secret_files, within
from sayso.policy.shell.acting import judge_action
from sayso.policy.shell.history import UNLISTED, check_printed
from sayso.policy.shell.options import Arguments, option_kinds, sort_arguments
from sayso.policy.shell.reach import Reach
from sayso.policy.shell.repository import Repository, enclosing
from sayso.policy.shell.step import Found, Names, Step, is_certain, is_single, shown
from sayso.records import Effect, Risk


class _Reading(Struct, frozen=True):
    options: str = ""
    prints: str = ""  # options that make it print what files hold; "*" for unless it has one that summarises
    lists: str | None = None  # it changes something if it has operands, unless it has one of these options


_GLOBAL = """-P -Cc= --no-pager --no-optional-locks --literal-pathspecs --no-replace-objects --git-dir=! --work-tree=!
    --exec-path=! --config-env=!"""
_CHOOSING = ("--literal-pathspecs", "--no-replace-objects")  # those of them that change which files it takes
_DASHED = ("-e", "--sort", "--format", "--pretty")  # their values often start with a dash
_HARMLESS_SETTING = re.compile(r"(color\.\w+|core\.quotepath)=\w+|core\.pager=cat", re.IGNORECASE)
_PATCHES = """-p -u -U -c -L --patch --unified --cc --word-diff --color-words --patch-with-stat --function-context -W
    --check --binary"""
_SUMMARIES = "-s --stat --numstat --shortstat --name-only --name-status --no-patch --quiet --raw --summary -l -L -q"
_DIFF = """-puswbzRWa -UMCB=? -SGI= -O=< --patch --no-patch --unified=? --raw --stat=? --numstat --shortstat --summary
    --dirstat=? --compact-summary --name-only --name-status --patch-with-stat --color=? --no-color --color-words=?
    --color-moved=? --word-diff=? --check --binary --full-index --abbrev=? --find-renames=? --find-copies=? --no-renames
    --find-copies-harder --diff-filter= --relative=? --text --ignore-all-space --ignore-space-change --minimal
    --ignore-space-at-eol --ignore-blank-lines --ignore-cr-at-eol --histogram --diff-algorithm= --function-context
    --exit-code --quiet --no-ext-diff --no-textconv --no-prefix --ignore-submodules=? --pickaxe-regex --pickaxe-all
    --patience --stat-width=# --output=>"""
_REVISIONS = """-NUM -iEFPg -n=# --max-count=# --skip=# --since= --after= --until= --before= --author= --committer=
    --grep= --all-match --invert-grep --regexp-ignore-case --extended-regexp --merges --no-merges --first-parent --not
    --all --branches=? --tags=? --remotes=? --reverse --topo-order --date-order --left-right --left-only --right-only
    --cherry --cherry-pick --cherry-mark --boundary --ancestry-path --full-history --simplify-by-decoration --no-walk=?
    --walk-reflogs --pretty=? --format=? --oneline --abbrev-commit --no-abbrev-commit --no-abbrev --date= --graph
    --relative-date --parents --children --decorate=? --no-decorate --source --count --no-notes"""
_LOG = f"{_DIFF} {_REVISIONS} -cm -L= --cc --follow"
_COMPARING = f"{_DIFF} -cm -L --cc --follow --cherry --cherry-pick --cherry-mark --objects"
_LOOKS = frozenset({"--color", "--no-color", "--abbrev", "-z", "-s"})
_WALK_HISTORY = ("log", "reflog", "reflog show", "stash list", "rev-list", "shortlog")
_NEED_OLD_FILES = ("show", "blame", "cat-file", "ls-tree", "diff-tree", "stash show", "cherry")
_REFS = "--contains --no-contains --merged --no-merged --points-at --sort= --format= --color=? --no-color --column=?"
_REF_LISTS = "-l --list --contains --no-contains --merged --no-merged --points-at"

_READING = {
    "status": _Reading(
        """-sbzv -u=? --short --branch --long --porcelain=? --untracked-files=? --ignored=? --ignore-submodules=?
        --show-stash --ahead-behind --no-renames --verbose""",
        prints="-v --verbose",
    ),
    "diff": _Reading(f"{_DIFF} --cached --staged --merge-base --no-index", prints="*"),
    "diff-tree": _Reading(f"{_DIFF} -rt --no-commit-id --root", prints=_PATCHES),
    "log": _Reading(_LOG, prints=_PATCHES),
    "show": _Reading(_LOG, prints="*"),
    "reflog": _Reading(_LOG, prints=_PATCHES, lists=""),
    "reflog show": _Reading(_LOG, prints=_PATCHES),
    "stash list": _Reading(_LOG, prints=_PATCHES),
    "stash show": _Reading(_DIFF, prints="*"),
    "rev-list": _Reading(f"{_REVISIONS} --max-parents=? --objects"),
    "shortlog": _Reading(f"{_REVISIONS} -nse --numbered --summary --email"),
    "blame": _Reading("-blnpstwef -MC=? -L= --porcelain --line-porcelain --date= --show-email --since="),
    "grep": _Reading(
        """-NUM -aIiwvhHEGPFnlLzocpWq -ABCm=# -e= --cached --ignore-case --word-regexp --invert-match --extended-regexp
        --perl-regexp --fixed-strings --line-number --column --files-with-matches --files-without-match --name-only
        --only-matching --count --color=? --no-color --break --heading --show-function --function-context --full-name
        --and --or --not --all-match --max-depth=# --quiet -O=! --open-files-in-pager=!""",
        prints="*",
    ),
    "cat-file": _Reading("-tsep", prints="*"),
    "ls-files": _Reading(
        """-cdmoiskutvz -x= --cached --deleted --modified --others --ignored --stage --unmerged --directory --eol
        --exclude= --exclude-standard --error-unmatch --full-name"""
    ),
    "ls-tree": _Reading("-drtlz --long --name-only --name-status --full-name --full-tree --abbrev=?"),
    "rev-parse": _Reading(
        """-q --verify --quiet --short=? --abbrev-ref=? --symbolic --symbolic-full-name --show-toplevel --show-prefix
        --show-cdup --git-dir --git-common-dir --absolute-git-dir --is-inside-work-tree --is-bare-repository --all
        --is-inside-git-dir --is-shallow-repository"""
    ),
    "describe": _Reading("--all --tags --always --long --contains --exact-match --abbrev=? --match= --dirty=?"),
    "branch": _Reading(f"{_REFS} -arvl --all --remotes --verbose --list --show-current", lists=_REF_LISTS),
    "tag": _Reading(f"{_REFS} -l -n=? --list", lists=_REF_LISTS),
    "for-each-ref": _Reading(f"{_REFS} --count=#"),
    "show-ref": _Reading("-dq --head --heads --tags --verify --hash=? --quiet"),
    "merge-base": _Reading("-a --all --is-ancestor --fork-point --octopus"),
    "name-rev": _Reading("--name-only --tags"),
    "cherry": _Reading("-v"),
    "check-ignore": _Reading("-qvn --quiet --verbose --no-index --non-matching"),
    "count-objects": _Reading("-vH"),
    "remote": _Reading("-v --verbose", lists=""),
    "remote get-url": _Reading("--push --all"),
    "worktree list": _Reading("-v --porcelain"),
    "submodule status": _Reading("--recursive --cached"),
    "version": _Reading(),
}
_HARMLESS_QUERY = re.compile(
    r"config( --local)?( --get)? (user\.(name|email)|(core|branch|init)\.[\w./-]+|remote\.\w+\.url)"
    r"|symbolic-ref( --short| -q| --quiet)* (HEAD|refs/[\w/.-]+)"
)


def judge_git(words: list[str], step: Step) -> Names | None:
    before = sort_arguments(words[1:], _GLOBAL, step, options_first=True)
    for folder in before.values("-C"):
        step.read(folder, content=False)
        before.doubt = before.doubt if is_certain(folder) else "a folder that is not known until it runs"
        step = replace(step, view=replace(step.view, cwd=step.view.real(folder)))
    settings = [setting for setting in before.values("-c") if not _HARMLESS_SETTING.fullmatch(setting)]
    if settings or before.doubt:
        step.hazard(f"runs git with {before.doubt or f'the setting {shown(*settings)}, which can name a program'}")
    if any(setting.lower().startswith("alias.") for setting in settings):
        step.opaque("defines an alias for git, which can stand for any command")
    rest = before.operands
    words = [words[0], *rest]
    repository = enclosing(step.view.cwd)
    length = 2 if " ".join(rest[:2]) in _READING else 1
    name = " ".join(rest[:length])
    certain = all(is_certain(word) and " " not in word for word in rest[:length])
    if all(is_certain(word) and " " not in word for word in rest) and _HARMLESS_QUERY.fullmatch(" ".join(rest)):
        reading, given = _Reading(), Arguments({}, [])
    elif certain and name in _READING:
        reading = _READING[name]
        given = sort_arguments(rest[length:], reading.options, step)
    else:
        judge_action(words, step, signed=bool(repository and name == "commit" and repository.signs_commits()))
        return None
    if any(
        value.startswith("-") for option, values in given.options.items() if option not in _DASHED for value in values
    ):
        given.doubt = "a value that it may take for an option"
    prints = _prints(name, reading, given)
    if reading.lists is not None and (given.doubt or (given.operands and not given.has(reading.lists))):
        judge_action(words, step)
        if prints and rest[1] not in ("expire", "delete"):  # with any other word, reflog shows
            step.exposes(UNLISTED)
        return None

    if any(
        re.search(r"%G|%\(\*?signature", text) or not is_certain(text) for text in given.values("--format --pretty")
    ):
        given.doubt = "a format that may check signatures"
    if any("signature" in key for key in given.values("--sort")):
        given.doubt = "an order that checks signatures"
    if name == "grep" and not given.has("-e"):
        patterns, given.operands = given.operands[:1], given.operands[1:]
        if any(isinstance(pattern, Found) or not is_single(pattern) for pattern in patterns):
            given.doubt = "a pattern that is not known until it runs"
    beyond = prints and _compares_folders(name, given, repository, step)
    _check_paths(name, given, step, prints=prints, beyond=beyond)
    from_history = (prints or name == "show") and not (beyond and _on_disk(given, step) == given.operands)
    if repository and (danger := repository.danger(step.view)):
        step.hazard(f"runs git in a repository {danger}")
        if from_history:
            step.exposes(UNLISTED)
        step.reads_only(words)
        return None
    if repository and not step.view.may_read(repository.top):
        step.exposes(f"reads the repository at {repository.top}, outside the workspace")
    elif repository:
        if repository.is_partial() and _may_fetch(name, given, repository, step):
            given.doubt = "a partial clone, and so may fetch files from the network"
        if from_history:
            git = [words[0], *(option for option in _CHOOSING if before.has(option))]
            _check_history(git, name, rest[length:], given, repository, step, prints=prints)
    if given.doubt:
        step.does(Effect.EXECUTE, f"runs git {name} with {given.doubt}", words)
        return None
    step.reads_only(words)
    if name == "ls-files" and given.options.keys() <= {"-z"} and not before.has("-C"):
        return _listed(given, repository, step)
    return None


def _prints(name: str, reading: _Reading, given: Arguments) -> bool:
    """Whether it may print what files hold. Whether one matches tells that too, a guess at a time."""
    if name == "grep" or (reading.prints and given.doubt):
        return True
    return given.has(_PATCHES) or not given.has(_SUMMARIES) if reading.prints == "*" else given.has(reading.prints)


def _check_paths(name: str, given: Arguments, step: Step, *, prints: bool, beyond: bool) -> None:
    """An operand is a revision, a path or REVISION:PATH, so it gets the checks of each."""
    for operand in given.operands + given.values("-L"):
        step.read(operand, content=prints or name == "blame")
        shows = (prints or name == "show") and not operand.startswith((":!", ":^", ":(exclude"))
        if shows and ":" in operand and _holds_secrets(path := re.split(r"[:)]", operand)[-1].rstrip("/")):
            step.exposes(f"reads the secret file {path} from git", Risk.HIGH)
    if beyond:
        step.search(Reach(tuple(given.operands), links=False))
        if any(isinstance(path, Unknown) for path in given.operands):
            given.doubt = "folders that are not known until it runs"


def _on_disk(given: Arguments, step: Step) -> list[str]:
    return [word for word in given.operands if os.path.lexists(os.path.join(step.view.cwd, word))]


def _holds_secrets(path: str) -> bool:
    return is_secret(path) or is_secret(f"{path}/any")


def _compares_folders(name: str, given: Arguments, repository: Repository | None, step: Step) -> bool:
    """Given a path beyond its repository, `git diff` compares whole folders, tracked or not."""
    if name != "diff" or repository is None or given.has("--no-index"):
        return name == "diff"
    return not all(within(step.view.real(path), repository.top) for path in given.operands)


def _check_history(
    git: list[str], name: str, words: list[str], given: Arguments, repository: Repository, step: Step, *, prints: bool
) -> None:
    if any(isinstance(word, Unknown) for word in words):
        given.doubt = given.doubt or "words that are not known until it runs"
    kinds = option_kinds(_READING[name].options)
    only_reads = not given.doubt and not any(kinds[option] in ("=>", "=!", "=<") for option in given.options)
    if only_reads:
        check_printed(git, name, words, given, repository, step, prints=prints)
    else:
        step.exposes(UNLISTED)
    unsure = not only_reads or _git_acted(step)
    if prints and unsure and (secrets := repository.tracked.secrets):
        step.exposes(f"can print the secret file {secrets[0]}, which git tracks", Risk.HIGH)
    elif prints and _git_acted(step) and (secret := next(secret_files(repository.top), None)):
        step.exposes(f"can print the secret file {os.path.relpath(secret, repository.top)}, if git adds it", Risk.HIGH)
    elif prints and step.view.hides_secrets and name in ("diff", "status"):
        _check_emptied(repository, step)


def _check_emptied(repository: Repository, step: Step) -> None:
    """git would show a secret that the sandbox has emptied as deleted, line by line.

    The sandbox prevents that only in the workspace's own repository, and for a line that spells out `git`.
    """
    covered = repository.top == step.view.workspace and "git" in step.tally.line
    if not covered and (secrets := repository.tracked.secrets):
        step.exposes(f"can print the secret file {secrets[0]}, which git tracks", Risk.HIGH)
    elif repository.tracked.submodules and repository.in_force("diff.submodule") == "diff":
        step.exposes("prints the files of a submodule, so a secret one may be among them")


def _git_acted(step: Step) -> bool:
    """Whether an earlier part of the line may have changed the index or the history."""
    acts = (finding.runs[0] for finding in step.tally.findings if finding.runs and finding.effect is not Effect.READ)
    return any(os.path.basename(program) == "git" for program in acts)


def _may_fetch(name: str, given: Arguments, repository: Repository, step: Step) -> bool:
    """A partial clone is sure to hold only its commits and what is checked out."""
    paths = set(_on_disk(given, step))
    revisions = set(given.operands[: given.after_dashes]) - paths - {"HEAD"}
    if name in ("diff", "grep"):
        return bool(revisions) or repository.setting("core.sparsecheckout") == "true"
    if name in _NEED_OLD_FILES or any(re.search(r":|[0-9a-f]{40}", revision) for revision in revisions):
        return True
    if name not in _WALK_HISTORY:
        return name == "status" and given.has("-v --verbose")
    lacks_trees = any(re.search(r"\.partialclonefilter=(?!blob:)", setting) for setting in repository.settings)
    by_path = bool(paths) or given.after_dashes is not None
    return not given.options.keys().isdisjoint(option_kinds(_COMPARING).keys() - _LOOKS) or (by_path and lacks_trees)


def _listed(given: Arguments, repository: Repository | None, step: Step) -> Names | None:
    specs = given.operands
    if not all(map(is_certain, specs)) or any(re.search(r"^[:/]|\.\.", spec) for spec in specs):
        return None
    top, files = (repository.top, repository.tracked.files + repository.tracked.submodules) if repository else ("", [])
    if specs and all(re.fullmatch(r"\*\.\w+", spec) for spec in specs):
        files = [path for path in files if path.endswith(tuple(spec[1:] for spec in specs))]
    if re.search(r"(^|[\0/])[-+]" if given.has("-z") else r"""(^|[\0/])[-+]|[\s'"\\*?]""", "\0".join(files)):
        return None  # the index may hold names that are no longer on disk
    paths = level = set(files)
    while level := {path.rpartition("/")[0] for path in level} - paths:
        paths = paths | level
    reach = Reach((".",), skips=lambda parent, name: os.path.join(parent, name)[len(top) + 1 :] not in paths)
    return Names(reach, step.view.cwd, "\0" if given.has("-z") else "\n")
