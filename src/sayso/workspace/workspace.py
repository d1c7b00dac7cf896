"""One folder's coding tools, put together and added to a gate."""

import os
from contextlib import suppress
from pathlib import Path

from sayso.gate import Gate, Tool, ToolContext
from sayso.records import Ruling, SaysoError
from sayso.records.errors import SetupError
from sayso.workspace.background import Background
from sayso.workspace.changes.journal import Journal
from sayso.workspace.changes.snapshots import Snapshots
from sayso.workspace.commands import Commands
from sayso.workspace.index import CodeIndex, search_tool
from sayso.workspace.private import Private
from sayso.workspace.processes import Echo
from sayso.workspace.reading import Reading
from sayso.workspace.rehearsals import Rehearsals
from sayso.workspace.sandbox import Sandbox
from sayso.workspace.undo import Undo
from sayso.workspace.writing import Writing, staleness


class Workspace:
    """The file, search and shell tools for one folder, with rehearsal and undo."""

    model_tools = (
        "read_file", "list_dir", "search_code", "write_file", "edit_file", "create_project",
        "execute_command", "read_output", "stop_command",
    )  # fmt: skip

    def __init__(self, root: str | os.PathLike[str], *, echo: Echo | None = None) -> None:
        """`echo` is given the whole output of each read and real run, as it comes."""
        self._echo = echo
        self.root = Path(root).resolve()
        if not self.root.is_dir():
            raise SetupError(f"The workspace {self.root} is not a folder.")
        self._journal = Journal(str(self.root))
        self._private = Private(str(self.root))
        self._snapshots = Snapshots(self._journal, self._private.holds)
        self._background = Background()
        self.sandbox = Sandbox(str(self.root), self._journal.store.folder, self._private.places)
        self.undo = Undo(self._journal)
        self.index = CodeIndex(self.root)

    @property
    def notice(self) -> str | None:
        """What to tell the user once if commands cannot be rehearsed here."""
        obstacle = self.sandbox.obstacle
        return (
            obstacle
            and f"No sandbox, so you approve commands by their text. Undo still works. To rehearse: {obstacle}."
        )

    def install(self, gate: Gate) -> None:
        """Add the tools, having finished whatever a crash left half done."""
        self._private.learn(gate)
        if self._journal.store.file.exists():
            with self._journal.locked():
                self._snapshots.recover()
        for tool in (*self._file_tools(gate), *self._shell_tools()):
            gate.add(tool)
        undo = self.undo
        gate.add(Tool.from_function(undo.undo, effect="write", access=undo.access, preview=undo.preview, when=_ask))

    def close(self) -> None:
        """End the background commands, and prune old undo data."""
        self._background.close()
        self.index.close()
        self.sandbox.close()
        if self._journal.store.is_open:
            with suppress(SaysoError), self._journal.locked():  # the next time will do
                self._journal.store.prune()
            self._journal.store.close()

    def _file_tools(self, gate: Gate) -> list[Tool]:
        def may_read(path: str, ctx: ToolContext) -> bool:
            verdict = gate.check("read_file", {"path": path}, owner=ctx.owner, context=ctx.context, origin=ctx.origin)
            return verdict.ruling is Ruling.ALLOW

        writing = Writing(self._journal, may_read)
        reading = Reading(str(self.root), writing.note_read)
        writers = (
            (writing.write_file, writing.write_access, writing.preview_write),
            (writing.edit_file, writing.edit_access, writing.preview_edit),
            (writing.create_project, writing.project_access, writing.preview_project),
        )
        return [
            Tool.from_function(reading.read_file, effect="read", access=reading.access),
            Tool.from_function(reading.list_dir, effect="read", access=reading.access),
            search_tool(self.index, gate),
            *(
                Tool.from_function(body, effect="write", access=access, preview=show, is_stale=staleness(show))
                for body, access, show in writers
            ),
        ]

    def _shell_tools(self) -> list[Tool]:
        rehearsals = Rehearsals(self._journal, self.sandbox, self._private)
        shell = Commands(str(self.root), self.sandbox, rehearsals, self._snapshots, self._background, self._echo)
        return [
            Tool.from_function(
                shell.execute_command,
                effect="execute",
                access=shell.access,
                preview=shell.preview,
                rehearse=shell.rehearse,
                is_stale=shell.is_stale,
            ),
            Tool.from_function(self._background.read_output, effect="read"),
            Tool.from_function(self._background.stop_command, effect="draft"),
        ]


def _ask() -> Ruling:
    """No rule or mode lets an undo pass unseen."""
    return Ruling.ASK
