"""Follow a run at a terminal: streamed text, a line for each call, live progress, and a box for each request."""

import asyncio
import signal
from collections.abc import Awaitable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.live import Live
from rich.padding import Padding
from rich.segment import SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from sayso.agent import events
from sayso.records import Principal, Request, State
from sayso.records.runs import Run
from sayso.records.text import count
from sayso.terminal.device import Interrupted, Terminal, interruptible
from sayso.terminal.markdown import MarkdownStream
from sayso.terminal.words import gist, one_line

if TYPE_CHECKING:
    from sayso.gate import Gate

_OUTPUT_LINES = 5
_STEPS = {
    "waiting": ("○", "dim"),
    "running": ("●", "cyan"),
    "paused": ("◐", "yellow"),
    "done": ("✓", "green"),
    "failed": ("✗", "red"),
    "held back": ("–", "dim"),
}


class RunScreen:
    """An agent's `Screen`. Unless it `asks`, requests stay pending and the run pauses."""

    def __init__(self, terminal: Terminal, gate: "Gate", by: Principal, *, asks: bool, speaks: bool = True) -> None:
        self._terminal, self._gate, self._by = terminal, gate, by
        self.asks = asks
        self._speaks = speaks  # false where the answer is printed elsewhere
        self._console = terminal.console
        self._answer = MarkdownStream(self._console.print)
        self._reasoning = MarkdownStream(lambda block: self._console.print(block, style="dim italic"))
        self._turn: list[str] = []  # the outermost agent's text so far
        self._said = ""  # its last complete text
        self._calls: dict[str, tuple[str, dict[str, Any]]] = {}  # those under way: who calls what, and the arguments
        self._steps: tuple[events.StepProgress, ...] = ()
        self._spinner = Spinner("dots", style="cyan")
        self._live = ExitStack()

    async def follow(self, turn: Awaitable[Run]) -> Run:
        """Await a start or a resume that reports to this screen. Raises Interrupted if Ctrl-C stopped it."""
        self._go_live()
        try:
            run = await interruptible(turn)
            if self._speaks and run.answer and run.answer.strip() != self._said.strip():
                self._answer.feed(run.answer)
            return await interruptible(self._rehearsed(run))
        finally:
            self._end_text()
            self._live.close()

    def show(self, event: events.Event) -> None:
        match event:
            case events.Text() if self._speaks and len(event.agents) == 1:  # workers side by side would be a babble
                if event.reasoning:
                    self._reasoning.feed(event.text)
                else:
                    self._reasoning.close()
                    self._answer.feed(event.text)
                    self._turn.append(event.text)
            case events.TurnEnded() if len(event.agents) == 1:
                self._end_text()
            case events.CallStarted():
                self._calls[event.key] = _describe(event, event.arguments)
            case events.CallFinished():
                self._finish_call(event)
            case events.PlanProgress():
                self._steps = event.steps
                if event.step.state in ("done", "failed", "held back"):
                    self._console.print(_step(event.step))
            case events.Compacted():
                self._terminal.say(f"Summarised {count(event.messages, 'older message')}.", "dim")

    async def ask(self, request: Request) -> None:
        if not self.asks:
            return
        from sayso.terminal.dialog import Dialog

        self._end_text()
        self._live.close()
        try:
            await Dialog(self._terminal, self._gate, request, self._by).run()
        except Interrupted:
            signal.raise_signal(signal.SIGINT)  # a prompt reads Ctrl-C as a key; `follow` now cancels the whole turn
            await asyncio.Future()
        self._go_live()

    async def _rehearsed(self, run: Run) -> Run:
        """A run that pauses leaves requests that can be approved as they stand."""
        return replace(run, pending=[await self._gate.aio.rehearse(each.id, by=self._by) for each in run.pending])

    def _go_live(self) -> None:
        if self._console.is_interactive:
            self._live.enter_context(self._terminal.unechoed())
            live = Live(self, console=self._console, transient=True, refresh_per_second=10, redirect_stdout=False)
            self._live.enter_context(live)

    def _end_text(self) -> None:
        self._reasoning.close()
        self._answer.close()
        if self._turn:
            self._said, self._turn = "".join(self._turn), []

    def _finish_call(self, event: events.CallFinished) -> None:
        title, arguments = self._calls.pop(event.key, _describe(event, "{}"))
        if event.request:
            arguments = event.request.arguments  # a person may have edited them
        succeeded = event.state is State.SUCCEEDED
        mark = ("✓ ", "green") if succeeded else ("✗ ", "red")
        state = "" if succeeded else (f"  {event.state}", "bold red")
        room = max(self._console.width - len(title) - 14, 24)
        self._console.print(Text.assemble(mark, title, (f" {gist(arguments, room)}", "dim"), state))
        if succeeded and "command" in arguments:
            first, *rest = event.text.rstrip().split("\n")
            lines = [first, *(["…"] if len(rest) > _OUTPUT_LINES else []), *rest[-_OUTPUT_LINES:]]
            for line in lines:
                self._console.print(f"  {one_line(line.expandtabs(4), 300)}", style="dim", no_wrap=True)
        elif event.state not in (State.SUCCEEDED, State.REJECTED, State.SKIPPED):  # those two were the person's doing
            self._console.print(Padding(Text(one_line(event.text, 400), "dim"), (0, 0, 0, 2), expand=False))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """What is still changing, kept below the screen's height so that it can be erased again."""
        lines = [line for part in self._passing() for line in console.render_lines(part, options, pad=False)]
        yield SegmentLines(lines[-max(console.height - 2, 1) :], new_lines=True)

    def _passing(self) -> Iterator[RenderableType]:
        if tail := self._answer.tail() or self._reasoning.tail():
            yield tail
        yield from (_step(step) for step in self._steps if step.state in ("waiting", "running", "paused"))
        doing = [f"{title} {gist(arguments, 48)}" for title, arguments in list(self._calls.values())]
        self._spinner.update(text=Text(f"{' · '.join(doing[:3]) or 'Working'} (Ctrl-C stops)", "dim"))
        yield self._spinner


def _describe(event: events.CallStarted | events.CallFinished, arguments: str) -> tuple[str, dict[str, Any]]:
    title = one_line(" › ".join((*event.agents[1:], event.tool)), 120)
    try:
        return title, msgspec.json.decode(arguments, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError, UnicodeError):  # the gate tells the model what is wrong with them
        return title, {}


def _step(step: events.StepProgress) -> Text:
    mark, style = _STEPS[step.state]
    return Text.assemble((f"{mark} ", style), one_line(f"{step.id}: {step.task}", 100), (f"  {step.state}", style))
