"""The fault run: python -m tests.faults.run [--operations N] [--kills N] [--without-claim-check]

Real worker processes are killed and stalled at every step, and PostgreSQL crashes under them. Payments are counted at
a provider whose deduplication is off.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from examples.payments.provider import Provider
from sayso.testing import isolated
from tests import postgres
from tests.faults import worker

WORKERS = 4
CRASHES = 10
PRELOADED = ["sayso.ledger.sqlite", "sayso.ledger.postgres", "pydantic.type_adapter", "pydantic.fields"]


@dataclass
class Findings:
    operations: int = 0
    kills: Counter = field(default_factory=Counter)
    stalls: int = 0
    crashes: int = 0
    payments: int = 0
    states: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)

    def __str__(self):
        return (
            f"{self.operations:,} operations, {self.kills.total():,} kills, {self.stalls:,} stalls, "
            f"{self.crashes} server crashes, {self.payments:,} payments\n"
            f"  kills: {dict(self.kills.most_common())}\n"
            f"  requests: {dict(self.states.most_common())}\n"
            f"  broken promises: {dict(self.faults) or 'none'}"
        )


def fault_run(database, operations, kills, *, server=None, crashes=CRASHES, claim_check=True):
    findings = Findings()
    with Provider(deduplicate=False) as provider, tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "journal")
        journal.touch()
        crash_at = [operations * n // (crashes + 1) for n in range(1, crashes + 1)] if server else []
        with journal.open() as lines:
            for done in _drive(database, provider.url, journal, lines, findings, claim_check):
                if crash_at and done >= crash_at[0]:
                    server.restart()
                    findings.crashes += 1
                    del crash_at[0]
                if done >= operations and findings.kills.total() >= kills:
                    break
        _check(database, provider.payments, findings)
    return findings


def _drive(database, provider, journal, lines, findings, claim_check):
    """Keep the workers going, and yield the number of operations so far."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([worker.__name__, *PRELOADED])
    cursor, seeds, chance = context.RawValue("l", 0), itertools.count(), random.Random(0)
    workers, stalled = {}, {}
    try:
        while True:
            workers = {pid: process for pid, process in workers.items() if process.is_alive()}
            while len(workers) < WORKERS:
                arguments = (database, provider, cursor, journal, next(seeds), claim_check)
                (process := context.Process(target=worker.work, args=arguments)).start()
                workers[process.pid] = process
            for kind, pid, step in (line.rstrip().split(" ", 2) for line in lines):
                if kind == "kill":
                    findings.kills[step] += 1
                else:
                    findings.stalls += 1
                    stalled[int(pid)] = time.monotonic() + 2 * worker.LEASE
            stalled = {pid: until for pid, until in stalled.items() if pid in workers}
            for pid, until in stalled.items():
                if until < time.monotonic():
                    with suppress(ProcessLookupError):  # it has been killed meanwhile
                        os.kill(pid, signal.SIGCONT)
            if chance.random() < 0.01:  # also in the middle of a commit
                victim = chance.choice(list(workers.values()))
                victim.kill()
                findings.kills["at any moment"] += 1
            yield cursor.value
            time.sleep(0.01)
    finally:
        for process in workers.values():
            process.kill()
            process.join()


def _check(database, payments, findings):
    gate = worker.open_gate(database)
    with isolated(gate, database) as clock:
        clock.advance(3600)  # past every lease and deadline
        gate.sweep()
        requests = {request.id: request for request in gate.history(by=worker.OWNER, limit=None)}
    paid = {payment["key"] for payment in payments}
    findings.operations = len({request.arguments["operation"] for request in requests.values()})
    findings.payments = len(payments)
    findings.states = Counter(request.state.value for request in requests.values())

    def approved(payment):
        request = requests.get(payment["key"])
        return request and request.approvals and payment["cents"] == worker.approved_cents(payment["operation"])

    states = {id: request.state for id, request in requests.items()}
    findings.faults = +Counter(
        repeated=len(payments) - len({payment["operation"] for payment in payments}),
        unapproved=sum(not approved(payment) for payment in payments),
        left_open=sum(not state.settled and state != "unknown" for state in states.values()),
        paid_but_said_not=sum(states.get(id) not in ("succeeded", "unknown") for id in paid),
        said_paid_but_not=sum(state == "succeeded" and id not in paid for id, state in states.items()),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", type=int, default=10_500)
    parser.add_argument("--kills", type=int, default=1_050)
    parser.add_argument("--without-claim-check", action="store_true", help="to see the run fail")
    options = parser.parse_args()
    broken = False
    with tempfile.TemporaryDirectory() as folder, postgres.Server() as server:
        os.environ["SAYSO_HOME"] = folder
        for name, database in [("SQLite", f"{folder}/ledger.db"), ("PostgreSQL", server.new_database())]:
            findings = fault_run(
                database,
                options.operations,
                options.kills,
                server=server if name == "PostgreSQL" else None,
                claim_check=not options.without_claim_check,
            )
            print(f"{name}: {findings}", flush=True)
            broken |= bool(findings.faults)
    sys.exit(broken)


if __name__ == "__main__":
    main()
