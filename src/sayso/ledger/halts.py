"""The stop switch."""

from sayso.ledger.database import Database
from sayso.ledger.globs import like

# Part of the claim's own statement, so that no claim slips past a halt that has been committed.
NOT_HALTED = r"NOT EXISTS (SELECT 1 FROM sayso.halts WHERE lower(tool) LIKE lower(pattern) ESCAPE '\')"


class Halts:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, tools: str) -> None:
        self._db.write("INSERT INTO sayso.halts VALUES (?, ?) ON CONFLICT DO NOTHING", (tools, like(tools)))

    def remove(self, tools: str) -> bool:
        """Removing `*` removes them all."""
        return self._db.write("DELETE FROM sayso.halts WHERE ? IN (tools, '*')", (tools,)) > 0

    def all(self) -> list[str]:
        return [tools for (tools,) in self._db.read("SELECT tools FROM sayso.halts ORDER BY tools")]

    def covers(self, tool: str) -> bool:
        return not self._db.read(f"SELECT 1 FROM (SELECT CAST(? AS TEXT) AS tool) AS one WHERE {NOT_HALTED}", (tool,))
