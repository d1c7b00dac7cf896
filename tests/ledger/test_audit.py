from itertools import product

from sayso import Gate
from sayso.gate import Tool
from sayso.records import Origin

ROWS_READ = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables"
OTHERS = """INSERT INTO sayso.requests (id, owner, tool, effect, risk, digest, run, state, version, closed,
                                        event, event_at, event_kind, event_detail)
            SELECT 'other' || n, 'ana', 'mail', 'send', 'high', '', 'run' || n / 5, 'denied', 0, 0,
                   NEXT_EVENT, 0, 'denied', '{}'
            FROM generate_series(1, 20000) AS n"""


def test_postgres_reads_only_the_rows_of_the_request_or_run_that_is_audited(postgres_url, ana):
    with Gate(postgres_url) as gate:
        db, mail = gate.ledger.db, Tool.external("mail", "send")
        first = gate.propose(mail, {"to": "A"}, owner=ana, origin=Origin(run="first"))
        db.write(OTHERS)
        last = gate.propose(mail, {"to": "B"}, owner=ana, origin=Origin(run="last"))
        db.write("ANALYZE")
        subjects = [{"request": first.id}, {"request": last.id}, {"run": "first"}, {"run": "run2000"}, {"run": "last"}]
        for subject, limit, newest, by in product(subjects, (None, 1, 50), (False, True), (None, ana)):
            with db.transaction():
                [(before,)] = db.read(ROWS_READ)
                assert gate.audit(**subject, limit=limit, newest=newest, by=by)
                assert db.read(ROWS_READ)[0][0] - before < 50, (subject, limit, newest, by)


def test_postgres_does_not_compile_a_query_whose_cost_it_overrates(postgres_url):
    with Gate(postgres_url) as gate:
        plan = gate.ledger.db.read("EXPLAIN SELECT sum(n) FROM generate_series(1, 100000000) AS n")
        assert ("JIT:",) not in plan
