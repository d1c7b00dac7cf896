"""The chat's prompt: history, completion, and one line after another. What a line does is in `commands`."""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

from prompt_toolkit import print_formatted_text
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings

from sayso import settings
from sayso.records import Principal
from sayso.records.errors import SaysoError
from sayso.terminal.device import Interrupted, Terminal
from sayso.terminal.words import one_line

if TYPE_CHECKING:
    from sayso.gate import Gate
    from sayso.terminal.coder import Coder
    from sayso.terminal.commands import Commands

HELP = {
    "/plan": ("TASK", "Draft a plan, and run it once you accept it"),
    "/team": ("TASK", "Give the task to a planner, workers and a reviewer"),
    "/undo": ("[list | N]", "Take back the last change, or pick another"),
    "/resume": ("[RUN]", "Carry on a paused run, or the last conversation here"),
    "/clear": ("", "Start a new conversation; approve-all and /hitl off end"),
    "/compact": ("", "Summarise the older turns now"),
    "/hitl": ("[on | off]", "Show what passes unasked, or stop asking about writes and commands"),
    "/policy": ("", "List the rules in force"),
    "/audit": ("", "List the latest events"),
    "/save": ("FACT", "Remember a fact about this workspace"),
    "/memory": ("[forget ID | clear]", "List or forget the saved facts"),
    "/index": ("", "Build the code index"),
    "/search": ("QUERY", "Search the code"),
    "/model": ("[PROVIDER:NAME]", "Show or change the model"),
    "/help": ("", "Show this list"),
    "/exit": ("", "Leave (also Ctrl-D)"),
}
_SECOND_WORDS = {"/hitl": ("on", "off"), "/undo": ("list",), "/memory": ("forget", "clear")}


class Chat:
    """Entering it puts up the first prompt, so that a person can type before the agent is ready to `run`."""

    def __init__(self, gate: "Gate", by: Principal, title: str) -> None:
        self._gate, self._by, self._title = gate, by, title
        self._terminal = Terminal()
        self._commands: Commands | None = None
        history = settings.private_dir(settings.state_dir()) / "history"
        history.touch(0o600)
        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        self._session = self._terminal.session(
            history=FileHistory(history), completer=_Completer(), key_bindings=keys, reserve_space_for_menu=4
        )

    async def __aenter__(self) -> Self:
        banner = [("bold", "sayso "), ("", one_line(self._title)), ("ansibrightblack", "\n/help lists the commands.")]
        print_formatted_text(FormattedText(banner), output=self._session.output)
        self._line = asyncio.ensure_future(self._read())
        await asyncio.sleep(0)  # lets it draw
        return self

    async def __aexit__(self, *_: object) -> None:
        self._line.cancel()
        await asyncio.gather(self._line, return_exceptions=True)

    async def run(self, coder: "Coder") -> None:
        """Take lines until `/exit` or the end of input."""
        from sayso.terminal.commands import Commands

        self._commands = Commands(self._terminal, self._gate, coder, self._by)
        for notice in coder.notices:
            await run_in_terminal(lambda: self._terminal.say(one_line(notice), "yellow"))  # noqa: B023
        while (line := await self._line) not in ("/exit", "/quit"):
            try:
                await self._commands.obey(line)
            except Interrupted:
                self._terminal.say("Stopped. Nothing more of it will run.", "yellow")
            except SaysoError as error:
                self._terminal.say(one_line(str(error)), "red")
            self._line = asyncio.ensure_future(self._read())

    async def _read(self) -> str:
        waived = self._commands is not None and self._commands.waived
        prompt = [("", "\n"), ("bold ansired", "hitl off " if waived else ""), ("bold ansicyan", "› ")]
        while True:
            try:
                if line := (await self._terminal.read(self._session, prompt)).strip():
                    return line
            except Interrupted:  # Ctrl-C drops the line, as in a shell
                continue
            except EOFError:
                return "/exit"


class _Completer(Completer):
    """Commands as they are typed, and paths on Tab."""

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        *before, word = document.text_before_cursor.split(" ")
        if not before and word.startswith("/"):
            for name, (_, summary) in HELP.items():
                if name.startswith(word):
                    yield Completion(name, -len(word), display_meta=summary)
        elif len(before) == 1 and before[0] in _SECOND_WORDS:
            yield from (Completion(name, -len(word)) for name in _SECOND_WORDS[before[0]] if name.startswith(word))
        elif event.completion_requested:
            yield from PathCompleter(expanduser=True).get_completions(Document(word), event)
