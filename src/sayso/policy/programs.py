"""Where a program's name leads. One that lies in the workspace could have been put there by any command."""

import os
from functools import lru_cache

from sayso.policy.paths import within


def is_system_program(path: str) -> bool:
    return os.path.dirname(path) in ("/bin", "/usr/bin")


@lru_cache(16)
def local_folders(path: str, workspace: str) -> tuple[str, ...]:
    """The folders of a PATH that are, or may be, in the workspace."""
    return tuple(os.path.expanduser(folder) for folder in path.split(os.pathsep) if _is_local(folder, workspace))


def path_outside(workspace: str) -> str:
    """PATH without those folders, for the programs that sayso itself runs."""
    folders = os.environ.get("PATH", "").split(os.pathsep)
    return os.pathsep.join(f for f in folders if os.path.isabs(f) and not _is_local(f, workspace)) or os.defpath


def _is_local(folder: str, workspace: str) -> bool:
    folder = os.path.expanduser(folder)
    inside = not os.path.isabs(folder) or within(os.path.realpath(folder), workspace) or within(folder, workspace)
    return inside and not is_system_program(f"{folder}/any")
