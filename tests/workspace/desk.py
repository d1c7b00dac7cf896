"""A real gate and workspace on a scratch folder, with a person who approves."""

import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from sayso.gate import Gate
from sayso.records import Origin, Principal, State
from sayso.workspace import Workspace

ANA = Principal("ana")
CHAT = Origin(conversation="chat")


class Desk:
    def __init__(self, root, db=None):
        self.root = Path(root)
        self.gate = Gate(db, workspace=root)
        self.workspace = Workspace(root)
        self.workspace.install(self.gate)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.workspace.close()
        self.gate.close()

    def propose(self, tool, origin=CHAT, **arguments):
        """The request, once any rehearsal is attached."""
        return self.gate.rehearse(self.gate.propose(tool, arguments, owner=ANA, origin=origin).id, by=ANA)

    def command(self, command, **options):
        return self.propose("execute_command", command=command, **options)

    def approve(self, request):
        if request.state is State.PENDING:
            self.gate.approve(request.id, by=ANA)
        return self.gate.execute(request.id, by=ANA)

    def do(self, tool, **arguments):
        receipt = self.approve(self.propose(tool, **arguments))
        assert receipt.state is State.SUCCEEDED, receipt.error
        return receipt.result

    def run(self, command, **options):
        return self.do("execute_command", command=command, **options)

    def unasked(self, tool, origin=CHAT, **arguments):
        return self.gate.call(tool, arguments, owner=ANA, origin=origin)

    def waive(self):
        self.gate.waive(CHAT.conversation, by=ANA, on=True)

    def undo(self, which="", **options):
        return self.do("undo", turn=self.workspace.undo.find(which).id, **options)

    def shell(self, script):
        """The person's own command."""
        return subprocess.run(["bash", "-ec", script], cwd=self.root, check=True, capture_output=True, text=True).stdout


def lines(request):
    return [(change.kind, change.path, change.lost) for change in request.review.preview.changes]


def warnings(request):
    return " ".join(request.review.preview.warnings)


def picture(folder, *, without=()):
    """Every path's kind, mode, and bytes or target, read with no help from sayso."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in without]
        for path in (Path(parent, name) for name in folders + files):
            mode = path.lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None  # noqa: PTH115
            if stat.S_ISREG(mode):
                content = path.read_bytes() if os.access(path, os.R_OK) else path.stat().st_size
            found[str(path.relative_to(folder))] = (stat.filemode(mode), content)
    return found


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@contextmanager
def database_server(file, journal):
    """Another process, which keeps a database open and writes a row at each end of the block."""
    code = (
        "import sqlite3, sys; db = sqlite3.connect(sys.argv[1], isolation_level=None);"
        f"db.executescript('''pragma journal_mode = {journal}; create table t (x); insert into t values ('first')''');"
        "print(flush=True); sys.stdin.read(); db.execute('''insert into t values ('last')'''); db.close()"
    )
    with subprocess.Popen([sys.executable, "-c", code, file], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        yield


def rows(file):
    with closing(sqlite3.connect(file)) as db:
        return [value for (value,) in db.execute("select x from t")]
