"""Long-term facts, kept for one person in one workspace."""

from sayso.ledger.database import Database


class Facts:
    def __init__(self, db: Database, owner: str, workspace: str) -> None:
        self._db, self._scope = db, (owner, workspace)

    def add(self, id: str, text: str) -> None:
        sql = "INSERT INTO sayso.facts (owner, workspace, id, text) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        self._db.write(sql, (*self._scope, id, text))

    def all(self) -> list[tuple[str, str]]:
        """Each fact's id and text, oldest first."""
        sql = "SELECT id, text FROM sayso.facts WHERE owner = ? AND workspace = ? ORDER BY seq"
        return self._db.read(sql, self._scope)

    def remove(self, id: str) -> None:
        self._db.write("DELETE FROM sayso.facts WHERE owner = ? AND workspace = ? AND id = ?", (*self._scope, id))

    def clear(self) -> int:
        return self._db.write("DELETE FROM sayso.facts WHERE owner = ? AND workspace = ?", self._scope)
