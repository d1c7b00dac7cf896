"""The terminal itself: what is drawn on it, what is typed at it, and the programs that borrow it."""

import asyncio
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Awaitable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from sayso.records.errors import InvalidInput

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.input import Input
    from prompt_toolkit.output import Output
    from rich.console import Console, RenderableType

_Result = TypeVar("_Result")
_PART = 10_000  # segments that are drawn together for a pager: more than any screen holds


class Interrupted(Exception):
    """Ctrl-C. KeyboardInterrupt itself would tear down the event loop."""


def run(work: Coroutine[Any, Any, _Result]) -> _Result:
    """Run `work` to its end. Ctrl-C, as a key or as a signal, ends in KeyboardInterrupt."""
    try:
        return asyncio.run(work)
    except Interrupted:
        raise KeyboardInterrupt from None


async def interruptible(work: Awaitable[_Result]) -> _Result:
    """Await `work`, which Ctrl-C cancels. Raises Interrupted once it has wound down."""
    task, loop = asyncio.ensure_future(work), asyncio.get_running_loop()
    on_interrupt = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(task.cancel))
    on_terminate = signal.signal(signal.SIGTERM, _terminate)
    try:
        return await task
    except asyncio.CancelledError:
        if (outer := asyncio.current_task()) and outer.cancelling():
            raise
        raise Interrupted from None
    finally:
        signal.signal(signal.SIGINT, on_interrupt)
        signal.signal(signal.SIGTERM, on_terminate)


def _terminate(*_: object) -> None:
    """End at once, as by default, but not with the cursor hidden by a spinner."""
    for descriptor in filter(os.isatty, (1, 2)):
        os.write(descriptor, b"\x1b[?25h")
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)


class Terminal:
    """Draws on `stream`: by default standard output, or standard error where the output is redirected."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self.stream = stream or (sys.stdout if sys.stdout.isatty() else sys.stderr)
        self._is_gone = False

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        # Text stays text: rich must find no markup, emoji codes or patterns in it.
        return Console(file=self.stream, markup=False, emoji=False, highlight=False)

    @cached_property
    def _input(self) -> "Input":
        from prompt_toolkit.input import create_input

        return create_input()

    @cached_property
    def _output(self) -> "Output":
        from prompt_toolkit.output import create_output

        return create_output(self.stream)

    def say(self, text: str, style: str = "") -> None:
        """Print text that is already `visible`. The terminal wraps it, so a command in it can be copied whole."""
        self.console.print(text, style=style, soft_wrap=True)

    def drawn(self, *renderables: "RenderableType") -> str:
        """What printing would write."""
        with self.console.capture() as capture:
            for renderable in renderables:
                self.console.print(renderable, crop=False)
        return capture.get()

    def write(self, drawing: str) -> None:
        self.stream.write(drawing)
        self.stream.flush()

    def session(self, **options: Any) -> "PromptSession[str]":
        from prompt_toolkit import PromptSession

        return PromptSession(input=self._input, output=self._output, interrupt_exception=Interrupted, **options)

    async def read(self, session: "PromptSession[str]", message: Any, default: str = "") -> str:
        """One line. Raises EOFError when input closes, and Interrupted on Ctrl-C."""
        if self._is_gone:
            raise EOFError
        with self._outliving_hangup(session):
            return await session.prompt_async(
                message, default=default, handle_sigint=False, set_exception_handler=False
            )

    @contextmanager
    def _outliving_hangup(self, session: "PromptSession[str]") -> Iterator[None]:
        """A window closed at a prompt is closed input: the run pauses and background commands end, in good order."""
        if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
            yield
            return
        loop, screens = asyncio.get_running_loop(), list(filter(os.isatty, (1, 2)))

        def close_input() -> None:
            if session.app.is_running and not session.app.is_done:
                session.app.exit(exception=EOFError)

        def hang_up(*_: object) -> None:
            self._is_gone = True
            with Path(os.devnull).open("wb") as nowhere:
                for descriptor in screens:
                    os.dup2(nowhere.fileno(), descriptor)
            loop.call_soon_threadsafe(close_input)

        before = signal.signal(signal.SIGHUP, hang_up)
        try:
            yield
        finally:
            signal.signal(signal.SIGHUP, signal.SIG_IGN if self._is_gone else before)

    def discard_typed(self) -> bool:
        """Forget every key pressed so far, and say whether there was any."""
        from prompt_toolkit.input.typeahead import get_typeahead

        typed = bool(get_typeahead(self._input))
        with self._input.raw_mode():  # or a line without its Enter would stay with the terminal's driver
            while self._input.read_keys():
                typed = True
        return bool(self._input.flush_keys()) or typed

    @contextmanager
    def unechoed(self) -> Iterator[None]:
        """Keep what is typed out of a display that is being redrawn. Ctrl-C still works."""
        if sys.platform == "win32" or not sys.stdin.isatty():
            yield
            return
        import termios

        before = termios.tcgetattr(sys.stdin)
        termios.tcsetattr(sys.stdin, termios.TCSANOW, [*before[:3], before[3] & ~termios.ECHO, *before[4:]])
        try:
            yield
        finally:
            with suppress(termios.error):  # the terminal may have gone
                termios.tcsetattr(sys.stdin, termios.TCSANOW, before)

    async def page(self, renderable: "RenderableType") -> None:
        """Show it in the user's pager, or print it where it fits or there is none."""
        parts = self._drawn_in_parts(renderable)
        first = next(parts, "")
        if first.count("\n") >= self.console.height:
            with suppress(OSError, ValueError):
                await asyncio.to_thread(self._feed_pager, chain([first], parts))
                return
        for part in chain([first], parts):
            self.write(part)

    def _drawn_in_parts(self, renderable: "RenderableType") -> Iterator[str]:
        from rich.segment import Segments

        segments = iter(self.console.render(renderable))
        while part := list(islice(segments, _PART)):
            yield self.drawn(Segments(part))

    def _feed_pager(self, parts: Iterator[str]) -> None:
        """Only as much is drawn as the pager reads, so the first screen does not wait for the last."""
        command, env = shlex.split(os.environ.get("PAGER", "").strip() or "less"), os.environ | {"LESS": "-R"}
        with (
            suppress(BrokenPipeError),  # the person has seen enough
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=self.stream, env=env) as pager,
        ):
            assert pager.stdin is not None
            pager.stdin.writelines(part.encode() for part in parts)

    async def edit(self, text: str, suffix: str) -> str:
        """Let the user change `text` in their editor."""
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
        with tempfile.TemporaryDirectory(prefix="sayso-") as folder:
            file = Path(folder, f"edit{suffix}")
            file.write_bytes(text.encode())
            try:
                status = await asyncio.to_thread(subprocess.call, [*shlex.split(editor), file], stdout=self.stream)
                edited = file.read_bytes().decode()
            except (OSError, ValueError) as error:
                raise InvalidInput(f"Cannot edit with {editor}, so nothing changed: {error}.") from None
        if status:
            raise InvalidInput(f"{editor} exited with status {status}, so nothing changed.")
        return edited if text.endswith("\n") else edited.removesuffix("\n").removesuffix("\r")  # editors add one
