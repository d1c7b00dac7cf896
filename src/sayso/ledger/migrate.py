"""Bring a database to this version's schema.

Each folder in migrations/ is one numbered migration. Its files run in name order, all in one transaction: `*.sql` on
both databases, `*.sqlite.sql` and `*.postgres.sql` on one.
"""

from pathlib import Path

from sayso.ledger.database import Database
from sayso.records.errors import LedgerError

_MIGRATIONS = Path(__file__).with_name("migrations")


def migrate(db: Database) -> None:
    folders = {int(folder.name): folder for folder in _MIGRATIONS.glob("[0-9]*")}
    newest = max(folders)
    if _version(db, newest) == newest:
        return
    with db.transaction():
        db.lock_schema()
        db.run_script("CREATE TABLE IF NOT EXISTS sayso.migrations (version BIGINT PRIMARY KEY);")
        for version in range(_version(db, newest) + 1, newest + 1):
            for file in sorted(folders[version].glob("*.sql")):
                if file.suffixes in ([".sql"], [f".{db.dialect}", ".sql"]):
                    db.run_script(file.read_text("utf-8"))
            db.write("INSERT INTO sayso.migrations VALUES (?)", (version,))


def _version(db: Database, newest: int) -> int:
    version = db.read("SELECT coalesce(max(version), 0) FROM sayso.migrations")[0][0] if db.has_schema() else 0
    if version > newest:
        raise LedgerError(
            f"The ledger {db.name} has format {version}, from a newer sayso; this one reads up to {newest}. "
            "It was not changed. Upgrade sayso."
        )
    return int(version)
