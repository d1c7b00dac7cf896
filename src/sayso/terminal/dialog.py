"""The exchange at a box: draw it, read an answer, and turn that into a decision."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from prompt_toolkit.formatted_text import ANSI
from rich.cells import cell_len
from rich.padding import Padding
from rich.text import Text

from sayso.records import Principal, Record, Request, Risk, State
from sayso.records.errors import LedgerError, SaysoError, Unavailable
from sayso.terminal.box import Box
from sayso.terminal.device import Interrupted, Terminal
from sayso.terminal.editing import Editing
from sayso.terminal.words import one_line

if TYPE_CHECKING:
    from sayso.gate import Gate

_MOST_UNREADABLE = 5
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_WORDS = {
    "yes": "y", "approve": "y", "all": "a", "remember": "r", "no": "n", "reject": "n", "skip": "s",
    "modify": "m", "edit": "m", "view": "v", "cancel": "c",
}  # fmt: skip
_one_at_a_time = threading.Lock()


class _Key(Record, frozen=True):
    label: str
    act: Callable[[], Awaitable[None]]
    wide: bool = False  # its label gets a line of its own


def ask_blocking(gate: "Gate", request: Request, by: Principal) -> Request:
    """Run a dialog from synchronous code, on any thread, even one whose event loop is running."""
    with _one_at_a_time, ThreadPoolExecutor(1) as thread:
        loop = asyncio.new_event_loop()
        task = loop.create_task(Dialog(Terminal(), gate, request, by).run())
        finished = thread.submit(loop.run_until_complete, task)
        try:
            return finished.result()
        except Interrupted:
            raise KeyboardInterrupt from None
        finally:
            loop.call_soon_threadsafe(task.cancel)
            thread.shutdown()
            loop.close()


class Dialog:
    """One request at the box. `executes` is false where another process will run it, so that `a` would be lost."""

    def __init__(
        self, terminal: Terminal, gate: "Gate", request: Request, by: Principal, *, executes: bool = True
    ) -> None:
        self._terminal, self._gate, self._request, self._by = terminal, gate, request, by
        self._executes = executes
        self._unreadable = 0
        self._answered = False  # this person has had their say, though others may yet have to
        self._was_typing = False  # keys were pressed before the box, so the next Enter may end another sentence

    async def run(self) -> Request:
        """Return the last request, which is still pending if input closed. Raises Interrupted on Ctrl-C."""
        self._request = await self._gate.aio.get(self._request.id, by=self._by)
        with suppress(EOFError, Unavailable):  # an edit can hand the request on to other approvers
            while not self._answered:
                if self._request.successor:
                    self._request = await self._gate.aio.get(self._request.successor, by=self._by)
                elif self._request.state is State.PENDING:
                    await self._present()
                else:
                    break
        return self._request

    async def _present(self) -> None:
        """Draw the request as it stands, and take answers until it changes."""
        shown = self._request
        if shown.review.preview.rehearsing:
            await self._follow_rehearsal()
            return
        drawing = self._terminal.drawn(Box(shown, now=self._gate.now()), *self._legend())
        if drawing.count("\n") >= self._terminal.console.height:
            drawing += self._terminal.drawn(Text("  The box is taller than the screen: scroll up, or use v.", "yellow"))
        self._was_typing |= self._terminal.discard_typed()
        self._terminal.write(drawing)
        while self._request is shown and not self._answered:
            answer = await self._read(self._question())
            if answer is not None:
                await self._obey(answer)

    async def _follow_rehearsal(self) -> None:
        """Show a passing box with the rehearsal's progress, which gives way to the one with its changes."""
        shown, started = self._request, time.monotonic()
        drawing = self._terminal.drawn(Box(shown, now=self._gate.now()), *self._legend())
        drawing = "\n".join(drawing.split("\n")[-self._terminal.console.height :])  # a prompt cannot scroll

        def message() -> ANSI:
            elapsed = time.monotonic() - started
            return ANSI(f"{drawing}{_SPINNER[int(elapsed * 10) % len(_SPINNER)]} Rehearsing first, {elapsed:.0f} s › ")

        rehearsal = asyncio.ensure_future(self._rehearse())
        self._was_typing |= self._terminal.discard_typed()
        try:
            while self._request is shown and not self._answered:
                answer = await self._read(message, erase_when_done=True, refresh_interval=0.1)
                if answer is not None and self._letter(answer) in self._keys():
                    self._terminal.console.print(Box(shown, now=self._gate.now()))
                    await self._obey(answer)
        finally:
            rehearsal.cancel()

    async def _rehearse(self) -> None:
        """After a restart nobody is rehearsing any more. Without the tool's code, all one can do is wait."""
        if self._executes:
            with suppress(SaysoError):
                await self._gate.aio.rehearse(self._request.id, by=self._by)

    async def _read(self, message: Any, **options: Any) -> str | None:
        """The person's line, or None if the request changed first."""
        shown, session = self._request, self._terminal.session(**options)
        typed = asyncio.ensure_future(self._terminal.read(session, message))
        changed = asyncio.ensure_future(self._gate.aio.wait(shown.id, by=self._by, version=shown.version))
        try:
            await asyncio.wait([typed, changed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            typed.cancel()
            changed.cancel()
            await asyncio.gather(typed, changed, return_exceptions=True)  # the prompt must give the terminal back
        if not typed.cancelled():
            return typed.result()
        self._was_typing |= bool(session.default_buffer.text)
        self._request = changed.result()
        if self._request.state is not State.PENDING:
            self._terminal.say(f"  {one_line(self._request.outcome)}", "cyan")
        return None

    def _question(self) -> list[tuple[str, str]]:
        question = "Approve?" if "y" in self._keys() else "Waiting for its approvers."
        return [("bold", question), ("", " › ")]

    def _keys(self) -> dict[str, _Key]:
        """The answers that this person can give to the request as it stands."""
        request = self._request
        preview, offer = request.review.preview, request.verdict.offer
        decides, owns = request.may_decide(self._by), request.owner.name == self._by.name
        keys = {}
        if decides and not preview.rehearsing:
            keys["y"] = _Key("approve (or Enter)" if self._enter_approves() else "approve", self._approve)
            if offer and owns and not request.verdict.demands:
                what = one_line(str(offer))
                if self._executes and request.origin.conversation:
                    keys["a"] = _Key(f"approve all: {what}, until /clear or exit", self._grant, wide=True)
                if offer.workspace and self._gate.policy.remembers:
                    keys["r"] = _Key(f"remember: {what}, in this workspace", self._remember, wide=True)
        if decides:
            keys |= {"n": _Key("reject", self._reject), "s": _Key("skip", self._skip)}
        elif owns:
            keys["c"] = _Key("cancel", self._cancel)
        keys |= {"m": _Key("modify", self._modify), "v": _Key("view all", self._view)}
        if preview.alternative:
            keys["x"] = _Key(one_line(preview.alternative.label), self._take_alternative, wide=True)
        return keys

    def _legend(self) -> list[Padding]:
        lines = [Text()]
        keys = self._keys()
        for letter, key in sorted(keys.items(), key=lambda item: item[1].wide):
            entry = Text.assemble((letter, "bold cyan"), f" {key.label}")
            if key.wide or lines[-1].cell_len + cell_len(entry.plain) + 5 > self._terminal.console.width:
                lines.append(entry)
            else:
                lines[-1] = Text("   ").join([lines[-1], entry]) if lines[-1] else entry
        return [Padding(line, (0, 0, 0, 2), expand=False) for line in lines if line]

    def _enter_approves(self) -> bool:
        return self._request.risk is Risk.MEDIUM

    @staticmethod
    def _letter(answer: str) -> str:
        word = answer.strip().lower()
        return _WORDS.get(word, word)

    async def _obey(self, answer: str) -> None:
        keys, letter = self._keys(), self._letter(answer)
        if not letter and self._enter_approves() and not self._was_typing:
            letter = "y"
        self._was_typing = False
        try:
            await (keys[letter].act() if letter in keys else self._puzzle(letter))
        except LedgerError:
            raise
        except SaysoError as error:
            self._terminal.say(f"  {one_line(str(error))}", "red")
            latest = await self._gate.aio.get(self._request.id, by=self._by)
            if latest.version != self._request.version:
                self._request = latest

    async def _puzzle(self, answer: str) -> None:
        keys = self._keys()
        self._unreadable += 1
        if self._unreadable >= _MOST_UNREADABLE and "n" in keys:
            reason = "No readable answer was given in five tries."
            self._settle(await self._gate.aio.reject(self._request.id, by=self._by, reason=reason), "Rejected.")
            self._terminal.say(f"  {reason}", "dim")
            return
        hint = "Enter alone does not approve this. " if not answer and "y" in keys else ""
        self._terminal.say(f"  {hint}Type one of {', '.join(keys)} and Enter; Ctrl-D leaves it pending.", "yellow")

    def _settle(self, request: Request, note: str) -> None:
        self._request, self._answered = request, True
        if request.state is State.PENDING:
            note = "Your approval counts. The request still waits for others."
        approved = request.state in (State.APPROVED, State.PENDING)
        self._terminal.say(f"  {'✓' if approved else '✗'} {note}", "green" if approved else "red")

    async def _approve(self) -> None:
        self._settle(await self._gate.aio.approve(self._request.id, by=self._by), "Approved.")

    async def _grant(self) -> None:
        note = f"Approved, and from now on {one_line(str(self._request.verdict.offer))}."
        self._settle(await self._gate.aio.grant(self._request.id, by=self._by), note)

    async def _remember(self) -> None:
        offer = self._request.verdict.offer
        assert offer is not None
        await self._approve()  # first, so that nothing is saved for a request that somebody else has just rejected
        rule = self._gate.policy.remember(offer)
        self._terminal.say("  Saved to your policy:", "dim")
        for line in rule.strip().split("\n"):
            self._terminal.say(f"    {one_line(line)}", "dim")

    async def _reject(self) -> None:
        reason = (await self._terminal.read(self._terminal.session(), "  Reason (optional) › ")).strip()
        self._settle(await self._gate.aio.reject(self._request.id, by=self._by, reason=reason), "Rejected.")

    async def _skip(self) -> None:
        self._settle(await self._gate.aio.skip(self._request.id, by=self._by), "Skipped.")

    async def _cancel(self) -> None:
        self._settle(await self._gate.aio.cancel(self._request.id, by=self._by), "Cancelled.")

    async def _modify(self) -> None:
        if edited := await Editing(self._terminal, self._gate, self._request, self._by).choose():
            self._request = edited
        else:
            self._terminal.say("  Nothing changed.", "dim")

    async def _take_alternative(self) -> None:
        alternative = self._request.review.preview.alternative
        assert alternative is not None
        arguments = self._request.arguments | alternative.arguments
        self._request = await self._gate.aio.edit(self._request.id, arguments, by=self._by)

    async def _view(self) -> None:
        await self._terminal.page(Box(self._request, full=True, now=self._gate.now()))
        self._terminal.discard_typed()  # keys meant for the pager
        self._terminal.write(self._terminal.drawn(*self._legend()))
