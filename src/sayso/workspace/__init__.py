"""The coding tools: files, shell, sandbox, undo and the code index."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sayso.workspace.results import exit_status
    from sayso.workspace.workspace import Workspace

__all__ = ["Workspace", "exit_status"]


def __getattr__(name: str) -> Any:
    # A hook wants only `diffs`, and must not pay for the gate.
    if name not in __all__:
        raise AttributeError(name)
    from sayso.workspace import results, workspace

    return workspace.Workspace if name == "Workspace" else results.exit_status
