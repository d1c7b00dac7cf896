"""The server's people, and the secrets by which they and their agents prove who they are."""

import hashlib
import secrets
from typing import Literal

import msgspec

from sayso.ledger.database import Database, Row
from sayso.records import Principal, Record
from sayso.records.errors import InvalidInput, Unavailable

Kind = Literal["link", "session", "token"]

LINK_SECONDS = 3600
SESSION_SECONDS = 14 * 86400


class Credential(Record, frozen=True):
    """What is known of a secret. The secret itself is never stored."""

    id: str
    kind: Kind
    person: Principal  # with today's roles
    agent: str | None  # the agent that holds this token, if the person does not
    created: float
    expires: float | None


class People:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, person: Principal) -> None:
        """Add a person, or replace the roles of one who is there."""
        self._db.write(
            """INSERT INTO sayso.people (name, roles) VALUES (?, ?)
               ON CONFLICT (name) DO UPDATE SET roles = excluded.roles, revoked = NULL""",
            (person.name, msgspec.json.encode(sorted(person.roles)).decode()),
        )

    def add_first(self, name: str) -> None:
        """Add a person with no roles, unless anybody has ever been added."""
        self._db.write(
            """INSERT INTO sayso.people (name, roles) SELECT ?, '[]' WHERE NOT EXISTS (SELECT 1 FROM sayso.people)
               ON CONFLICT DO NOTHING""",
            (name,),
        )

    def all(self) -> list[Principal]:
        rows = self._db.read("SELECT name, roles FROM sayso.people WHERE revoked IS NULL ORDER BY name")
        return [_person(*row) for row in rows]

    def revoke(self, name: str) -> None:
        """Remove a person, with their sessions and links and the tokens of their agents."""
        with self._db.transaction():
            self._require(name)
            self._db.write("UPDATE sayso.people SET revoked = ? WHERE name = ?", (self._db.now(), name))
            self._db.write("DELETE FROM sayso.credentials WHERE person = ?", (name,))

    def link(self, name: str) -> str:
        """A code that signs `name` in once."""
        return self._issue("link", name, LINK_SECONDS)

    def token(self, name: str, *, agent: str | None = None, seconds: float | None = None) -> str:
        """A token for the person's own use, or for the `agent` that acts for them."""
        if agent is not None and not (agent.strip() and agent.isprintable()):
            raise InvalidInput(f"An agent's name must be printable text, not {agent!r}.")
        return self._issue("token", name, seconds, agent=agent)

    def sign_in(self, secret: str) -> str | None:
        """Exchange a link, which is then spent, or a person's own token for the secret of a session."""
        given = self.find(secret)
        if given is None or given.agent is not None or given.kind == "session":
            return None
        with self._db.transaction():
            # The write holds the row, so neither a second use nor a revocation can slip in between.
            hold = "DELETE FROM sayso.credentials" if given.kind == "link" else "UPDATE sayso.credentials SET id = id"
            if not self._db.write(f"{hold} WHERE id = ?", (given.id,)):
                return None
            seconds = SESSION_SECONDS
            if given.kind == "token" and given.expires is not None:
                seconds = min(seconds, int(given.expires - self._db.now()))
            return self._issue("session", given.person.name, seconds, parent=given.id)

    def find(self, secret: str) -> Credential | None:
        return next(iter(self._live("c.hash = ?", _hash(secret))), None)

    def credentials(self) -> list[Credential]:
        return self._live("TRUE")

    def revoke_credential(self, id: str) -> None:
        """End a credential, and the sessions that were opened with it."""
        if not self._db.write("DELETE FROM sayso.credentials WHERE id = ?", (id,)):
            raise Unavailable(f"There is no token {id!r}. `sayso token list` shows their ids.")
        self._db.write("DELETE FROM sayso.credentials WHERE parent = ?", (id,))

    def _issue(
        self, kind: Kind, name: str, seconds: float | None, *, agent: str | None = None, parent: str | None = None
    ) -> str:
        self._require(name)
        id, now = secrets.token_hex(6), self._db.now()
        secret = f"sayso_{id}_{secrets.token_urlsafe(32)}"
        self._db.write("DELETE FROM sayso.credentials WHERE expires <= ?", (now,))
        self._db.write(
            "INSERT INTO sayso.credentials VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            (id, _hash(secret), kind, name, agent, parent, now, None if seconds is None else now + seconds),
        )
        return secret

    def _require(self, name: str) -> None:
        if not self._db.read("SELECT 1 FROM sayso.people WHERE name = ? AND revoked IS NULL", (name,)):
            raise Unavailable(
                f"There is no user {name!r}. `sayso user list` shows them, and `sayso user add` adds one."
            )

    def _live(self, condition: str, *params: str) -> list[Credential]:
        rows = self._db.read(
            f"""SELECT c.id, c.kind, p.name, p.roles, c.agent, c.created, c.expires
                FROM sayso.credentials c JOIN sayso.people p ON p.name = c.person
                WHERE {condition} AND p.revoked IS NULL AND (c.expires IS NULL OR c.expires > ?) ORDER BY c.created""",
            (*params, self._db.now()),
        )
        return [_credential(row) for row in rows]


def _person(name: str, roles: str) -> Principal:
    return Principal(name, msgspec.json.decode(roles, type=frozenset[str]))


def _credential(row: Row) -> Credential:
    id, kind, name, roles, agent, created, expires = row
    return Credential(id, kind, _person(name, roles), agent, created, expires)


def _hash(secret: str) -> str:
    """A secret has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
