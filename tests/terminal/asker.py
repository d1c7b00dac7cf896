"""An application that asks at its terminal: `asker.py TOOL ARGUMENTS [POLICY]`. It prints how that ended."""

import json
import sys
import time
from pathlib import Path

from sayso import terminal
from sayso.gate import Gate, ToolContext
from sayso.records import Access, Alternative, Change, Origin, Preview, Principal


def wait_for(name, stopping=None):
    while not Path(name).exists() and not (stopping and stopping.is_set()):
        time.sleep(0.02)


gate = Gate(policy=sys.argv[3] if sys.argv[3:] else None)


@gate.tool(effect="write", access=lambda: Access(str(Path.cwd())))
def note(text: str, copies: int = 1):
    pass


@gate.tool(effect="irreversible")
def pay(to: str, cents: int):
    pass


def rehearse(context: ToolContext):
    wait_for("rehearsed", context.stopping)
    return Preview("Deletes 1 file.", (Change("deleted", "notes.md", "not in git", lost=True),), output="removed it")


def preview(real):
    return Preview("A real run.") if real else Preview(alternative=FOR_REAL, rehearsing=True)


FOR_REAL = Alternative("run it for real", {"real": True})


@gate.tool(effect="write", preview=preview, rehearse=rehearse)
def clean(real: bool = False):
    pass


@gate.tool(effect="execute", access=lambda command: Access(str(Path.cwd()), command=command))
def shell(command: str):
    pass


ana = Principal("ana")
request = gate.propose(sys.argv[1], sys.argv[2], owner=ana, origin=Origin(conversation="chat"))
if Path("hold").exists():
    print("holding")
    wait_for("go")
try:
    request = terminal.ask(gate, request, ana)
except KeyboardInterrupt:
    print("interrupted")
ended = {
    "state": request.state,
    "arguments": request.arguments,
    "reason": request.closing and request.closing.reason,
    "granted": list(map(str, gate.grants("chat", by=ana).granted)),
}
Path("ended.json").write_text(json.dumps(ended))
Path("rehearsed").touch()
