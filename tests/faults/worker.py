"""A process that proposes, decides and pays, racing its like for every operation, and dies or stalls at any step."""

import json
import os
import random
import signal
from contextlib import suppress
from urllib.request import Request, urlopen

from sayso import Gate, Principal, Reconciled, SaysoError, ToolContext
from sayso.settings import Limits

LEASE = 0.4
OWNER, SIGNER = Principal("ana"), Principal("bo", roles={"finance"})
KILL_CHANCE, STALL_CHANCE = 0.009, 0.0006


def approved_cents(operation):
    """What the signer approves: nothing for a tenth that is rejected and a tenth left to expire; a tenth is edited."""
    return {0: None, 1: None, 2: 400}.get(operation % 10, 500)


def open_gate(database):
    # Room for all that are left to expire: a sweep of hundreds in one commit would never outlive its faults.
    limits = Limits(lease_seconds=LEASE, deadline_seconds=20, max_pending=10**6)
    return Gate(database, approvers=["finance"], limits=limits)


def work(database, provider, cursor, journal, seed, claim_check):
    chance = random.Random(seed)

    def fault(step):
        draw = chance.random()
        may_stall = not gate.ledger.db.in_transaction  # there it would only hold up the others
        if draw < KILL_CHANCE + STALL_CHANCE * may_stall:
            kind = "kill" if draw < KILL_CHANCE else "stall"
            with journal.open("a") as lines:
                lines.write(f"{kind} {os.getpid()} {step}\n")
            os.kill(os.getpid(), signal.SIGKILL if kind == "kill" else signal.SIGSTOP)

    def ask_provider(path, body=None, key=""):
        with urlopen(Request(provider + path, body, {"Idempotency-Key": key}), timeout=60) as reply:
            return json.load(reply)

    def look_up(ctx: ToolContext):
        return Reconciled(happened=ask_provider(f"/payments/{ctx.operation_id}") is not None)

    gate = open_gate(database)

    @gate.tool(effect="irreversible", reconciler=look_up)
    def pay(operation: int, cents: int, ctx: ToolContext):
        fault("before the payment")
        ask_provider("/payments", json.dumps({"operation": operation, "cents": cents}).encode(), ctx.operation_id)
        fault("after the payment")

    with suppress(SaysoError):  # the server is down: the driver starts another worker
        _wire(gate.ledger, fault, claim_check)
        while True:
            newest = cursor.value
            _attempt(gate, newest)
            cursor.value = max(cursor.value, newest + 1)  # with no lock, so that workers meet on one operation
            _attempt(gate, max(0, newest - chance.randrange(200)))  # a retry, as after a crash


def _attempt(gate, operation):
    with suppress(SaysoError):
        request = gate.propose("pay", {"operation": operation, "cents": 500}, owner=OWNER, key=str(operation))
        cents = approved_cents(operation)
        if request.state == "pending" and operation % 10 == 0:
            gate.reject(request.id, by=SIGNER)
        elif request.state == "pending" and cents:
            if request.arguments["cents"] != cents:
                gate.edit(request.id, {"operation": operation, "cents": cents}, by=SIGNER)
            gate.approve(gate.find(str(operation), by=OWNER).id, by=SIGNER)
        elif request.state == "unknown" and operation % 2:
            gate.reconcile(request.id, by=SIGNER)
        for id in dict.fromkeys([gate.find(str(operation), by=OWNER).id, request.id]):
            gate.execute(id, by=OWNER, wait=0)  # whatever was decided


def _wire(ledger, fault, claim_check):
    """Put a fault before and after each step's commit."""

    def with_faults(store):
        def stepping(*arguments, **options):
            step = arguments[-1].kind
            fault(f"before `{step}`")
            stored = store(*arguments, **options)
            fault(f"after `{step}`")
            return stored

        return stepping

    ledger.requests.add = with_faults(ledger.requests.add)
    ledger.requests.advance = with_faults(ledger.requests.advance)
    if not claim_check:
        write = ledger.db.write
        ledger.db.write = lambda sql, *arguments, **options: write(
            sql.replace("AND version = ?", "AND version >= ?") if "sayso.halts" in sql else sql, *arguments, **options
        )
