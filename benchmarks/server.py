"""The server's figures: many waiting clients, a long review, and the first page of a large inbox."""

import asyncio
import itertools
import re
import resource
import statistics
import sys
import time
from pathlib import Path

import httpx2

from benchmarks.measure import duration, scratch, timed
from sayso import Preview, Principal
from sayso.gate import Gate, Tool
from sayso.ledger.people import People
from sayso.records import Change
from tests import postgres
from tests.server.processes import Process

OWNER, SIGNER = Principal("ana"), Principal("bo", {"finance"})
MAIL = Tool.external("send_mail", "send")
PENDING, SETTLED, CLIENTS = 100_000, 1_000_000, 1000


def signed_in(gate: Gate, server: Process, person: Principal) -> httpx2.Client:
    people = People(gate.ledger.db)
    people.add(person)
    headers = {"authorization": f"Bearer {people.token(person.name)}"}
    return httpx2.Client(base_url=server.ready().url, headers=headers, timeout=120)


def fill(gate: Gate) -> None:
    """Copies of one real pending request and one settled, mixed, for 1,000 owners and one set of approvers."""
    arguments = {"to": "bo@example.com", "subject": "Invoice 17", "body": "The payment is on its way."}
    gate.reject(gate.propose(MAIL, arguments, owner=OWNER).id, by=SIGNER)
    gate.propose(MAIL, arguments, owner=OWNER)
    gate.ledger.db.write(
        """INSERT INTO sayso.requests (id, owner, tool, effect, risk, digest, audience, state, version, due, closed,
                                       event, event_at, event_kind, event_detail, progress, body)
           WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)
           SELECT 'copy' || n, 'owner' || (n - n / 1000 * 1000), tool, effect, risk, 'digest' || n, audience,
                  state, version, due, closed, -n, event_at, event_kind, '{}', progress, replace(body, id, 'copy' || n)
           FROM copies CROSS JOIN sayso.requests WHERE seq = CASE WHEN n / 11 * 11 = n THEN 2 ELSE 1 END""",
        (PENDING + SETTLED,),
    )
    if gate.ledger.db.dialect == "postgres":
        gate.ledger.db.write("ANALYZE")  # as autovacuum would have, while a real ledger grew


def first_page(name: str, db: str) -> None:
    gate = Gate(db, approvers=["finance"])
    fill(gate)
    with Process("serve", "--db", db) as server:
        browser = signed_in(gate, server, SIGNER)
        for path, page in (("/", "inbox"), ("/history", "history")):
            assert browser.get(path).text.count("<article") == 50
            median = statistics.median(timed(lambda path=path: browser.get(path)) for _ in range(40))
            print(f"first page of the {page}, {PENDING:,} pending and {SETTLED:,} settled, {name}: {duration(median)}")
    gate.close()


async def waiting_clients(db: str) -> None:
    gate = Gate(db)
    ids = [gate.propose(MAIL, {"n": n}, owner=OWNER).id for n in range(CLIENTS)]
    with Process("serve", "--db", db) as server:
        client = signed_in(gate, server, OWNER)

        async def follow(id: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
            reader, writer = await asyncio.open_connection(client.base_url.host, client.base_url.port)
            head = f"GET /api/requests/{id}/events HTTP/1.1\r\nhost: 127.0.0.1\r\n"
            writer.write(f"{head}authorization: {client.headers['authorization']}\r\n\r\n".encode())
            await reader.readuntil(b'"state":"pending"')
            return reader, writer

        streams = await asyncio.gather(*map(follow, ids))
        status = Path(f"/proc/{server.child.pid}/status").read_text()
        threads, kib = (int(re.findall(rf"{field}:\s+(\d+)", status)[0]) for field in ("Threads", "VmRSS"))
        delays = []
        for id, (reader, _) in zip(ids[-30:], streams[-30:], strict=True):
            await asyncio.sleep(0.03)
            began = time.perf_counter()
            gate.approve(id, by=OWNER)
            await reader.readuntil(b'"state":"approved"')
            delays.append(time.perf_counter() - began)
        print(
            f"{CLIENTS:,} waiting clients: {threads} threads, {kib / 1024:.0f} MiB; "
            f"one hears of its decision in {duration(statistics.median(delays))}"
        )
        for _, writer in streams:
            writer.close()


def whole_flow(db: str) -> None:
    numbers = itertools.count()
    with Process("serve", "--db", db) as server:
        client = signed_in(Gate(db), server, OWNER)

        def cycle() -> None:
            id = client.post("/api/requests", json={"tool": "mail", "arguments": {"n": next(numbers)}}).json()["id"]
            client.post(f"/api/requests/{id}/approve")
            client.post(f"/api/requests/{id}/claim", json={})
            reported = client.post(f"/api/requests/{id}/report", json={"claim": 1, "state": "succeeded"})
            assert reported.json()["state"] == "succeeded"

        median = statistics.median(timed(cycle) for _ in range(200))
    print(f"propose, approve, claim and report over HTTP: {duration(median)}")


def large_review(db: str) -> None:
    gate, text = Gate(db), "A line of a long file, with <markup> in it.\n" * 115_000
    preview = Preview(changes=(Change("created", "long.txt", diff="+" + text.replace("\n", "\n+")),))
    request = gate.propose(Tool.external("write", "write", preview=lambda: preview), {"content": text}, owner=OWNER)
    with Process("serve", "--db", db) as server:
        browser = signed_in(gate, server, OWNER)
        median = statistics.median(timed(lambda: browser.get(f"/requests/{request.id}")) for _ in range(3))
    print(f"the page of a 5 MB write with its diff: {duration(median)}")


def main() -> None:
    """With `--all`, the large ledger is also built on PostgreSQL, which takes a minute more."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * CLIENTS, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with scratch() as folder:
        asyncio.run(waiting_clients(str(folder / "clients.db")))
        whole_flow(str(folder / "flow.db"))
        large_review(str(folder / "review.db"))
        first_page("SQLite", str(folder / "large.db"))
        if "--all" in sys.argv:
            with postgres.Server() as server:
                first_page("PostgreSQL", server.new_database())


if __name__ == "__main__":
    main()
