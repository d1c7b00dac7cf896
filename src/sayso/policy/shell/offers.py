"""Which first words of a command are worth remembering. A prefix that would let anything run is never offered."""

import re
from functools import lru_cache

from sayso.policy.rules import program_of
from sayso.policy.shell.step import is_certain

_INTERPRETER = r"""(?x) (python|pypy|ruby|perl|php|lua|node)[0-9.]* | nodejs | py | tsx | ts-node | deno | rscript
    | julia | java | osascript | pwsh | powershell | (ba|z|da|k|c|tc|fi|a)?sh | source | \."""
# After these words comes another command.
_RUNNERS = {
    ("npx",), ("bunx",), ("uvx",), ("uv", "run"), ("uv", "tool", "run"), ("poetry", "run"), ("pdm", "run"),
    ("pipenv", "run"), ("pipx", "run"), ("hatch", "run"), ("pixi", "run"), ("conda", "run"), ("bundle", "exec"),
    ("npm", "exec"), ("npm", "x"), ("pnpm", "exec"), ("pnpm", "dlx"), ("yarn", "exec"), ("yarn", "dlx"), ("bun", "x"),
    ("mise", "exec"), ("direnv", "exec"), ("rustup", "run"), ("coverage", "run"),
}  # fmt: skip
_HAS_SUBCOMMANDS = r"""(?x) git|hg|svn|jj|npm|pnpm|yarn|bun|pip3?|uv|poetry|pdm|pipenv|pipx|hatch|pixi|conda|cargo|go
    |rustup|gem|bundle|composer|dotnet|swift|mix|docker|podman|docker-compose|apt(-get)?|brew|dnf|yum|apk|systemctl
    |ruff|mise|direnv|coverage|rails"""
_TAKES_A_TARGET = r"make|just|task|rake|gradlew?|mvnw?|bazel|nox|tox"
_NEEDS_A_THIRD_WORD = r"(npm|pnpm|yarn|bun|go|deno) run(-script)?|uv (pip|tool)|(docker|podman) compose|go mod"
# Their arguments are, or can name, any command.
_NEVER = r"""(?x) env|xargs|find|time|timeout|nice|ionice|nohup|setsid|stdbuf|command|builtin|exec|eval|watch|parallel
    |flock|script|strace|ltrace|gdb|lldb|valgrind|perf|hyperfine|entr|nodemon|concurrently|cross-env|dotenv|busybox
    |toybox|unshare|bwrap|taskset|chrt|caffeinate|xvfb-run|expect|[gmn]?awk|g?sed|fd|fdfind|tar|zip|rsync|less|more
    |man|vim?|nvim|emacs|ed|ex|sqlite3|psql|mysql|screen|tmux|open|xdg-open|local|readonly|unset|let|mapfile|readarray
    |cd|nix-shell|nix|ipython|irb|jshell|timeit|pdb|cprofile|runpy|code|deno\ eval|.*=.*
    |(docker|podman|docker-compose)\ (run|exec)|git\ (config|bisect|submodule|\w+tool|hook|remote)"""


@lru_cache(1024)
def is_interpreter(program: str) -> bool:
    return bool(re.fullmatch(_INTERPRETER, program_of([program])))


def inner_command(words: list[str]) -> int | None:
    """Where the command starts that a runner such as `uv run` or `python -m` hands on."""
    program = words[0].rpartition("/")[2]
    if words[1:2] == ["-m"] and program.startswith("py"):
        return 2
    start = (program, *words[1:3])
    return 1 if start[:1] in _RUNNERS else 2 if start[:2] in _RUNNERS else 3 if start in _RUNNERS else None


def prefix_of(words: list[str]) -> tuple[str, ...]:
    """Empty if there is none to offer."""
    if not words or not is_certain(words[0]) or words[0].startswith("-"):
        return ()
    if start := inner_command(words):
        inner = prefix_of(words[start:])
        return (*words[:start], *inner) if inner else ()
    following = words[1] if words[1:] and not words[1].startswith("-") and "=" not in words[1] else ""
    length = _length(program_of(words), following[:40])
    prefix = words[:length]
    if not length or len(prefix) < length or " ".join(prefix[1:]) in ("compose run", "compose exec"):
        return ()
    fit = all(is_certain(word) and word.isprintable() and not word.startswith(("-", "/dev/")) for word in prefix)
    return tuple(map(str, prefix)) if fit and all(prefix) else ()


@lru_cache(1024)
def _length(program: str, following: str) -> int:
    """How many words say what runs, for a command that starts with these two. Zero if no number does."""
    if re.fullmatch(_NEVER, program) or re.fullmatch(_NEVER, f"{program} {following}"):
        return 0
    if re.fullmatch(_NEEDS_A_THIRD_WORD, f"{program} {following}"):
        return 3
    if is_interpreter(program) or re.fullmatch(_HAS_SUBCOMMANDS, program):
        return 2
    return 2 if following and re.fullmatch(_TAKES_A_TARGET, program) else 1
