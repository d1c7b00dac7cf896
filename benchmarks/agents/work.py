"""The work that every contender does: a conversation in SQLite, and payments that each wait for an approval."""

import sqlite3
import uuid
from abc import ABC, abstractmethod
from pathlib import Path

TASK, ANSWER = "Pay the invoices.", "All paid."


def earlier_texts(count: int) -> list[str]:
    """Messages of 500 bytes, the user's and the model's in turn."""
    return [f"Message {number} of an earlier talk. ".ljust(500, "x") for number in range(count)]


def open_sqlite(file: Path) -> sqlite3.Connection:
    """With the durability of sayso's ledger: each commit is on the disk before it returns."""
    db = sqlite3.connect(file, check_same_thread=False)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
    return db


class Contender(ABC):
    """Its scripted model asks for `payments` payments, one a turn, and then answers."""

    def __init__(self, file: Path, earlier: int, payments: int) -> None:
        self.texts, self.payments = earlier_texts(earlier), payments
        self.paid = 0
        self.seen = 0  # how many messages the model was last sent

        async def pay(to: str, cents: int) -> str:
            """Pay someone."""
            self.paid += 1
            return "Paid."

        self.open(file, pay)

    @abstractmethod
    def open(self, file: Path, pay) -> None: ...

    @abstractmethod
    async def store_earlier(self, conversation: str) -> None:
        """Not timed."""

    @abstractmethod
    async def start(self, conversation: str) -> None:
        """Run to the first pause, and store it."""

    @abstractmethod
    async def approve(self, conversation: str) -> str | None:
        """Approve, resume from storage, and store the next pause or the answer, which it returns."""

    def next_payment(self, messages: int) -> dict | None:
        """The script, given the length of the history."""
        self.seen = messages
        made = (messages - len(self.texts)) // 2
        return {"to": "ACME", "cents": 100 + made} if made < self.payments else None

    async def prepare(self) -> str:
        self.paid, conversation = 0, uuid.uuid4().hex
        await self.store_earlier(conversation)
        return conversation

    async def run(self, conversation: str) -> None:
        await self.start(conversation)
        for approved in range(self.payments):
            assert self.paid == approved, "a payment did not wait for its approval"
            answer = await self.approve(conversation)
        assert (answer, self.paid, self.seen) == (ANSWER, self.payments, len(self.texts) + 1 + 2 * self.payments)


class Table:
    """Storage for a framework that leaves it to the application."""

    def __init__(self, file: Path) -> None:
        self.db = open_sqlite(file)
        self.db.executescript("CREATE TABLE parts (conversation TEXT, body); CREATE INDEX of ON parts (conversation);")

    def append(self, conversation: str, body: str | bytes) -> None:
        with self.db:
            self.db.execute("INSERT INTO parts VALUES (?, ?)", (conversation, body))

    def read(self, conversation: str, *, last: bool = False) -> list:
        sql = f"SELECT body FROM parts WHERE conversation = ? ORDER BY rowid {'DESC LIMIT 1' * last}"
        return [body for (body,) in self.db.execute(sql, (conversation,))]
