"""What a released sayso stored must open and resume in every later one.

Each folder in formats/ was made once, by `python -m tests.ledger.test_formats FOLDER`, and never changes.
"""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from sayso import Agent, Gate, Principal
from sayso.testing import ScriptedModel, call
from tests import postgres

FORMATS = sorted(Path(__file__).with_name("formats").iterdir())
MADE_AT = 1_800_000_000.0
OWNER, SIGNER = Principal("ana", roles={"staff"}), Principal("bo", roles={"finance"})


def application():
    gate, paid = Gate(approvers=["finance"]), []

    @gate.tool(effect="irreversible")
    def pay(to: str, cents: int) -> str:
        paid.append(cents)
        return f"paid {cents} to {to}"

    model = ScriptedModel(call("pay", to="ACME", cents=5000), lambda messages: f"Done: {messages[-1].text}")
    return gate, Agent(model, gate), paid


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
async def test_a_stored_ledger_opens_whole_and_resumes(folder, database):
    if "://" in database:
        psql = [postgres.programs() / "psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", database]
        subprocess.run(psql, input=(folder / "postgres.sql").read_bytes(), check=True, capture_output=True)
    else:
        shutil.copy(folder / "ledger.db", database)
    gate, agent, paid = application()
    with gate.diverted(database, lambda: MADE_AT + 60):
        replay = gate.call("pay", {"to": "ACME", "cents": 100}, owner=OWNER, key="settled")
        assert (replay.result, paid) == ("paid 100 to ACME", [])
        assert [event.kind for event in gate.audit(request=replay.id)] == [
            "pending",
            "approved",
            "running",
            "succeeded",
        ]

        [request] = gate.pending(by=SIGNER)
        gate.approve(request.id, by=SIGNER)
        run = await agent.resume(request.origin.run, by=OWNER)
        assert (run.answer, paid, len(agent.model.asked)) == ("Done: paid 5000 to ACME", [5000], 1)


def make(folder):
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, postgres.Server() as server:
        os.environ["SAYSO_HOME"] = scratch
        file, url = f"{scratch}/ledger.db", server.new_database()
        for database in (file, url):
            gate, agent, _ = application()
            with gate.diverted(database, lambda: MADE_AT):
                settled = gate.propose("pay", {"to": "ACME", "cents": 100}, owner=OWNER, key="settled")
                gate.execute(gate.approve(settled.id, by=SIGNER).id, by=OWNER)
                asyncio.run(agent.start("Pay invoice 17", owner=OWNER))
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("VACUUM INTO ?", (str(folder / "ledger.db"),))
        dump = subprocess.check_output([postgres.programs() / "pg_dump", "--no-owner", url], text=True)
        statements = [
            line for line in dump.splitlines() if line and not line.startswith(("--", "\\restrict", "\\unre"))
        ]
        (folder / "postgres.sql").write_text("\n".join(statements) + "\n")


if __name__ == "__main__":
    make(Path(sys.argv[1]))
