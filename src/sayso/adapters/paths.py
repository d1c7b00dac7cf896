"""The paths among the arguments of a tool that sayso knows nothing else about."""

import os
import re
from typing import Any

from sayso import settings
from sayso.gate import Gate
from sayso.policy.names import is_secret, runs_by_itself
from sayso.policy.paths import POLICY_NAME, within
from sayso.records import Access, Effect

_PATH_FIELD = "(?i)path|file|dir|folder|source|dest|target"


class SensitivePaths:
    """Shows the policy each argument that names a secret file, one of sayso's own, or one that runs by itself.

    Other paths are the tool's business: it has roots of its own, and many a `path` is no file at all.
    """

    def __init__(self, gate: Gate, effect: Effect, workspace: str, cwd: str) -> None:
        self._writes, self._workspace, self._cwd = effect is not Effect.READ, workspace, cwd
        places = (settings.state_dir(), settings.config_dir(), gate.address, *gate.policy.files)
        self._own = [os.path.realpath(place) for place in places]

    def access(self, /, **arguments: Any) -> Access | None:
        fields = [value for field, value in arguments.items() if re.search(_PATH_FIELD, field)]
        named = (path for value in fields for path in (value if isinstance(value, list) else [value]))
        expanded = (os.path.expanduser(path) for path in named if isinstance(path, str) and "\0" not in path)  # noqa: PTH111
        if paths := tuple(filter(self._is_sensitive, expanded)):
            return Access(self._workspace, self._cwd, *(((), paths) if self._writes else (paths, ())))
        return None

    def _is_sensitive(self, path: str) -> bool:
        real = os.path.realpath(os.path.join(self._cwd, path))  # noqa: PTH118
        if self._writes and (real.lower().endswith(os.sep + POLICY_NAME) or runs_by_itself(real)):
            return True
        return is_secret(real) or any(within(real, place) for place in self._own)
