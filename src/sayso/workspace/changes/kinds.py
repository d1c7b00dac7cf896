"""Which paths are a person's work, which are git's, and which can be made again."""

import re
from enum import IntEnum

# A fixed list, and not whatever git ignores: ignored files include .env and local databases.
_CACHE = re.compile(
    r"(?:^|/)(?:(?:\.pytest_cache|\.mypy_cache|\.ruff_cache|\.hypothesis|\.parcel-cache|node_modules/\.cache)(?:/|$)"
    r"|(?:__pycache__|__pycache__/[^/]+\.pyc|\.eslintcache|\.coverage|\.DS_Store|[^/]+\.tsbuildinfo)$)"
)
PACKAGES = re.compile(r"(?:^|/)(?:node_modules|\.?venv|site-packages|\.tox|\.nox)(?=/|$)")
_GIT = re.compile(r"(?:^|/)\.git(?:/|$)")
_GIT_CONTROL = re.compile(
    r"(?:^|/)\.git(?:/(?:modules/.+/|worktrees/[^/]+/)?"
    r"(?:config|config\.worktree|commondir|hooks|hooks/.+(?<!\.sample)|info/attributes))?$",
    re.DOTALL,
)
_GIT_OBJECTS = re.compile(r"(?:^|/)\.git/(?:modules/.+/)?(?:lfs/)?objects(?:/|$)")


class Part(IntEnum):
    """In the order in which they are worth saving."""

    WORK = 0
    GIT = 1
    PACKAGES = 2
    CACHE = 3


def part_of(path: str) -> Part:
    if _GIT.search(path):
        return Part.GIT
    if _CACHE.search(path):
        return Part.CACHE
    return Part.PACKAGES if PACKAGES.search(path) else Part.WORK


def controls_git(path: str) -> bool:
    """Whether a file or link here decides what code git runs: a hook, its config, or where it looks for them."""
    return bool(_GIT_CONTROL.search(path))


def is_git_object(path: str) -> bool:
    return bool(_GIT_OBJECTS.search(path))
