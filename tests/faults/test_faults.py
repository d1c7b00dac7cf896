from tests import postgres
from tests.faults.run import fault_run


def test_a_short_fault_run_on_sqlite_breaks_no_promise(tmp_path):
    findings = fault_run(str(tmp_path / "ledger.db"), operations=300, kills=30)
    assert (findings.faults, findings.payments > 150) == ({}, True), str(findings)


def test_a_short_fault_run_on_postgres_breaks_no_promise():
    with postgres.Server() as server:
        findings = fault_run(server.new_database(), operations=200, kills=20, server=server, crashes=1)
    assert (findings.faults, findings.payments > 100, findings.crashes) == ({}, True, 1), str(findings)


def test_the_run_fails_without_the_claims_check(tmp_path):
    assert fault_run(str(tmp_path / "ledger.db"), operations=400, kills=0, claim_check=False).faults["repeated"]
