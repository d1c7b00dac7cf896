import socket
import sqlite3
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sayso import Gate
from sayso.ledger.database import Statement
from sayso.records.errors import LedgerError, SetupError
from sayso.settings import Limits
from tests import postgres


def test_many_first_users_migrate_once(database):
    def first_use(_):
        with Gate(database) as gate:
            return gate.ledger.db.read("SELECT version FROM sayso.migrations")

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(first_use, range(8))) == [[(1,)]] * 8


def test_a_database_from_a_newer_sayso_is_refused_untouched(database, ana):
    with Gate(database) as gate:
        gate.ledger.db.write("INSERT INTO sayso.migrations VALUES (999)")
    before = "://" in database or Path(database).read_bytes()
    with pytest.raises(LedgerError, match=r"format 999.*Upgrade sayso"):
        Gate(database).pending(by=ana)
    assert before == ("://" in database or Path(database).read_bytes())


def test_one_bad_statement_fails_alone_in_a_shared_commit(database):
    with Gate(database) as gate:
        db = gate.ledger.db
        db.write("CREATE TABLE numbers (n BIGINT CHECK (n <> 13))")

        def write(n):
            try:
                return db.write("INSERT INTO numbers VALUES (?)", (n % 20,))
            except LedgerError:
                return 0

        with ThreadPoolExecutor(32) as pool:
            assert list(pool.map(write, range(200))) == [int(n % 20 != 13) for n in range(200)]
        assert db.read("SELECT count(*) FROM numbers") == [(190,)]


@pytest.mark.parametrize("unsendable", ["\ud800", object()])
def test_a_shared_commit_that_fails_in_the_driver_writes_nothing(database, unsendable):
    with Gate(database) as gate:
        db = gate.ledger.db
        db.write("CREATE TABLE names (name TEXT)")
        with pytest.raises(db.errors):
            db._write_together([Statement("INSERT INTO names VALUES (?)", (name,), None) for name in ("a", unsendable)])
        assert db.read("SELECT * FROM names") == []


def test_state_files_are_private(tmp_path, ana):
    with Gate(tmp_path / "new" / "ledger.db") as gate:
        gate.halt(by=ana)
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert modes == {"new": 0o700, "ledger.db": 0o600, "ledger.db-wal": 0o600, "ledger.db-shm": 0o600}


def test_sqlite_syncs_in_full(tmp_path):
    with Gate(tmp_path / "ledger.db") as gate:
        assert gate.ledger.db.read("SELECT * FROM pragma_synchronous, pragma_journal_mode") == [(2, "wal")]


def test_an_applications_own_tables_are_left_alone(tmp_path, ana):
    with sqlite3.connect(tmp_path / "app.db") as own:
        own.execute("CREATE TABLE requests AS SELECT 1")
    assert Gate(tmp_path / "app.db").pending(by=ana) == []
    assert own.execute("SELECT * FROM requests").fetchall() == [(1,)]


def test_a_file_that_is_no_ledger_is_named_and_kept(tmp_path, ana):
    (tmp_path / "notes.txt").write_text("my notes, " * 50)
    with pytest.raises(LedgerError, match=r"notes\.txt: file is not a database"):
        Gate(tmp_path / "notes.txt").pending(by=ana)
    assert (tmp_path / "notes.txt").read_text() == "my notes, " * 50


@pytest.mark.parametrize("address", ["mysql://ana:hunter2@localhost/x", ":memory:", ""])
def test_an_address_of_another_kind_is_refused(address):
    with pytest.raises(SetupError, match="path or a postgresql") as refusal:
        Gate(address)
    assert "hunter2" not in str(refusal.value)


def test_a_server_that_is_down_is_named_without_the_password(ana):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(LedgerError, match="Cannot reach the ledger") as refusal:
            Gate(f"postgresql://ana:hunter2@127.0.0.1:{unused.getsockname()[1]}/x").pending(by=ana)
    assert "hunter2" not in str(refusal.value)


def test_postgres_keeps_the_time(postgres_url, monkeypatch):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + 7200)
    with Gate(postgres_url) as gate:
        assert abs(gate.now() - true_time()) < 600


def test_work_goes_on_across_a_postgres_crash(ana):
    with postgres.Server() as server, Gate(url := server.new_database(), limits=Limits(lease_seconds=8)) as gate:
        restart = threading.Timer(0.3, server.start)

        @gate.tool(effect="send")
        def mail(crash: bool):
            if crash:
                server.stop()
                restart.start()

        first, second = (gate.propose("mail", {"crash": crash}, owner=ana) for crash in (True, False))
        gate.approve(first.id, by=ana)
        with ThreadPoolExecutor() as pool, Gate(url) as other:
            waiting = pool.submit(other.wait, second.id, by=ana, timeout=60)
            time.sleep(0.5)
            receipt = gate.execute(first.id, by=ana)
            restart.join()
            for version in (2, 3):  # the server may have taken longer than the lease, which may have lapsed too
                if receipt.state == "unknown":
                    receipt = gate.wait(first.id, by=ana, version=version, timeout=60).receipt
            assert receipt.state == "succeeded"
            gate.approve(second.id, by=ana)
            assert waiting.result().state == "approved"


def test_a_transaction_is_the_first_to_meet_a_restarted_server(ana):
    with postgres.Server() as server, Gate(server.new_database()) as gate:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(gate.ledger.db.read, ["SELECT pg_sleep(0.1)"] * 4))
        server.stop()
        server.start()
        gate.halt("pay", by=ana)
        assert gate.halts() == ["pay"]


def test_a_caller_that_waits_for_a_connection_gets_the_first_that_is_free(postgres_url, monkeypatch):
    monkeypatch.setattr("sayso.ledger.postgres._POOL_SIZE", 1)
    with Gate(postgres_url) as gate, ThreadPoolExecutor() as pool:
        db = gate.ledger.db
        with db.transaction():
            waiting = pool.submit(db.read, "SELECT 1")
            while not db._pool.get_stats()["requests_waiting"]:
                time.sleep(0.01)
        assert waiting.result() == [(1,)]


def test_a_connection_that_is_freed_as_a_caller_finds_none_reaches_that_caller(postgres_url, monkeypatch):
    monkeypatch.setattr("sayso.ledger.postgres._POOL_SIZE", 1)

    class JustTooLate(list):
        def pop(self):
            db._spare = []
            db._give_back(only)
            raise IndexError

    with Gate(postgres_url) as gate:
        db = gate.ledger.db
        only, db._spare = db._take(), JustTooLate()
        assert db.read("SELECT 1") == [(1,)]


def test_a_lost_connection_before_the_claim_says_that_nothing_ran(ana):
    with postgres.Server() as server, Gate(server.new_database()) as gate:
        gate.tool(effect="draft", name="note")(lambda: pytest.fail("ran"))
        request = gate.propose("note", {}, owner=ana)
        server.stop()
        with pytest.raises(LedgerError, match="Nothing ran"):
            gate.execute(request.id, by=ana)
        server.start()
        assert gate.get(request.id, by=ana).state == "approved"
