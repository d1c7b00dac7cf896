"""Where sayso's own state lies, which no sandbox sees and no change set touches."""

import os

from sayso import settings
from sayso.gate import Gate
from sayso.policy.paths import within


class Private:
    def __init__(self, root: str) -> None:
        self.policies: set[str] = set()
        self._root = root
        self._places = {os.path.realpath(folder) for folder in (settings.state_dir(), settings.config_dir())}
        self._add_ledger(settings.database())

    def learn(self, gate: Gate) -> None:
        self._add_ledger(gate.address)
        self.policies |= {os.path.realpath(file) for file in gate.policy.files}

    def places(self) -> list[str]:
        return sorted(self._places)

    def holds(self, path: str) -> bool:
        """For a path in the workspace, which may itself lie in such a place."""
        return any(within(path, place) and len(place) > len(self._root) for place in self._places)

    def _add_ledger(self, address: str | os.PathLike[str]) -> None:
        if "://" not in str(address):
            self._places |= {os.path.realpath(address) + ending for ending in ("", "-wal", "-shm", "-journal")}
