"""The approval box: a request's review, as a person at a terminal sees it."""

import json
import os
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.text import Text

from sayso.records import Change, Effect, Request, Risk, State
from sayso.records.text import count, short, visible
from sayso.terminal.frame import Frame, Row
from sayso.terminal.words import as_text, one_line, span

CUT = 120  # characters of a `write` tool's value that the box shows
_ONE_ROW = 60  # characters of a list or an object that are shown on one row
_KEY_ROWS = 6  # of the screen, left for the keys and the prompt
_FEWEST_CHANGES = 4
_FEWEST_DIFF_ROWS = 7
_COLOURS = {Risk.SAFE: "green", Risk.LOW: "green", Risk.MEDIUM: "yellow", Risk.HIGH: "magenta", Risk.CRITICAL: "red"}
_KINDS = {"created": "green", "changed": "yellow", "deleted": "red"}
_ASCII = str.maketrans("╭╮╰╯├┤│─·›", "++++++|-->")  # for an output that is not Unicode
_DIFF = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}


class Box:
    """Only a `write` tool's long values, diffs, output and the tail of a change set are ever left to the full view."""

    def __init__(self, request: Request, *, full: bool = False, now: float | None = None) -> None:
        self._request = request
        self._review = request.review
        self._full = full
        self._now = time.time() if now is None else now

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        frame, end = Frame(console, options.max_width, _COLOURS[self._review.risk]), Segment.line()
        rows = self._rows(frame, console.height if console.is_terminal else 60)
        segments = (segment for row in rows for segment in (*row, end))
        if options.ascii_only:
            return (segment._replace(text=segment.text.translate(_ASCII)) for segment in segments)
        return segments

    def _rows(self, frame: Frame, screen: int) -> Iterator[Row]:
        """Made one by one, so that a pager can show the first before the last exists."""
        request, room = self._request, screen - _KEY_ROWS - 1
        for row in self._call(frame):
            room -= 1
            yield row
        yield from self._preview(frame, room)
        if self._full and (receipt := request.receipt) and (receipt.result is not None or receipt.error):
            yield frame.rule("├┤", "Receipt")
            yield from _output(frame, receipt.error or as_text(receipt.result))
        left = f" · {span(request.deadline - self._now)} left" if request.state is State.PENDING else ""
        yield frame.rule("╰╯", right=request.short_id + left)

    def _call(self, frame: Frame) -> Iterator[Row]:
        request = self._request
        facts, arguments = list(self._facts()), list(self._arguments())
        column = 2 + max(cell_len(label) for label, _ in facts + arguments if cell_len(label) <= 14)
        title = "Approval needed" if request.state is State.PENDING else request.state.capitalize()
        yield frame.rule("╭╮", title, f"{request.risk.upper()} risk", f"bold reverse {_COLOURS[self._review.risk]}")
        yield from frame.fields(facts, column)
        if arguments:
            yield frame.rule("├┤", "Arguments")
            yield from frame.fields(arguments, column)

    def _facts(self) -> Iterator[tuple[str, Text]]:
        request, review = self._request, self._review
        said = review.command is not None or review.effect.meaning in review.reason
        yield (
            "Tool",
            Text.assemble((one_line(request.tool), "bold"), ("" if said else f" · {review.effect.meaning}", "dim")),
        )
        yield "Why", Text(one_line(review.reason))
        effect = "unclassified" if review.effect is Effect.UNCLASSIFIED else review.effect
        yield "Rule", Text(one_line(", ".join(review.rules)) or f"the default for {effect} calls")
        caller = Text(one_line(request.owner.name))
        if request.origin.agents:
            caller = Text.assemble(one_line(" › ".join(request.origin.agents)), (" for ", "dim"), caller)
        if request.workspace:
            caller.append(" in ", "dim").append(one_line(_from_home(request.workspace)))
        yield "Caller", caller
        if request.context:
            pairs = (f"{name}: {as_text(value)}" for name, value in request.context.items())
            yield "Context", Text(one_line(", ".join(pairs)))
        if demands := request.verdict.demands:
            needs = " and ".join(map(str, demands))
            given = ", ".join(request.approved_by)
            yield "Needs", Text(one_line(f"{needs}; approved so far by {given or 'nobody'}"))
        if edit := request.edit:
            changed = [name for name, value in request.arguments.items() if edit.original.get(name) != value]
            yield "Edited", Text(one_line(f"{edit.by.name} changed {', '.join(changed) or 'nothing'}"), "cyan")
        elif request.replaces:
            yield (
                "Again",
                Text(f"Things have changed since {short(request.replaces)} was shown, so it did not run.", "cyan"),
            )
        if request.state is not State.PENDING:
            yield "Outcome", Text(one_line(request.outcome), "bold")

    def _arguments(self) -> Iterator[tuple[str, Text]]:
        options = []
        for name, value in self._request.arguments.items():
            if self._review.command is not None and (value is None or isinstance(value, int | float)):
                options.append(Text.assemble((f"{one_line(name)}=", "dim"), (as_text(value), "cyan")))
            else:
                yield one_line(name), self._value(value)
        command = self._review.command
        if command is not None and command not in self._request.arguments.values():
            yield "runs", self._command(command)
        if options:  # a command's switches share a row, which leaves the screen to its changes
            yield "", Text("  ").join(options)

    def _value(self, value: Any) -> Text:
        review = self._review
        if isinstance(value, str) and value == review.command:
            return self._command(value)
        text = as_text(value)
        style = "" if isinstance(value, str) else "cyan"
        if review.effect is Effect.WRITE and not self._full and value not in review.paths:
            shown = Text(visible(text[:CUT]).replace("\n", "↵"), style)
            shown.highlight_regex("↵", "dim")
            if len(text) > CUT:
                shown.append(f"…\n{count(len(text), 'character')} in all", "dim italic")
        elif isinstance(value, list | dict) and len(text) > _ONE_ROW:  # an item a row
            items = [{name: item} for name, item in value.items()] if isinstance(value, dict) else value
            rows = (as_text(item if isinstance(value, dict) else [item])[1:-1] for item in items)
            shown = Text(visible(text[0] + ",\n ".join(rows) + text[-1]), style)
        else:
            shown = Text(one_line(text) if value in review.paths else visible(text), style)
        return shown if text.strip() else Text(json.dumps(text), "cyan")

    def _command(self, command: str) -> Text:
        start, end = self._review.culprit or (0, 0)
        culprit = (visible(command[start:end]), f"bold underline {_COLOURS[self._review.risk]}")
        return Text.assemble(visible(command[:start]), culprit, visible(command[end:]))

    def _preview(self, frame: Frame, room: int) -> Iterator[Row]:
        """The tool's own account, in about `room` rows."""
        preview = self._review.preview
        if not (preview.summary or preview.warnings or preview.changes or preview.output or preview.rehearsing):
            return
        rehearsed = self._review.command is not None and preview.alternative is not None
        rows = [frame.rule("├┤", "Rehearsal" if rehearsed or preview.rehearsing else "Preview")]
        if preview.summary or preview.rehearsing:
            rows += frame.text(Text(visible(preview.summary or "Finding out what it would change…"), "bold"))
        for warning in preview.warnings:
            rows += frame.text(Text(visible(warning), "yellow"), Text.assemble(("! ", "bold yellow")))
        yield from rows
        room -= len(rows)
        changes = sorted(preview.changes, key=lambda change: not change.lost)
        if self._full:
            for change in changes:
                yield from _change(frame, change)
                yield from _diff(frame, change.diff_lines())
            if preview.output:
                yield frame.rule("├┤", "Output")
                yield from _output(frame, preview.output)
        elif len(changes) == 1 and self._review.command is None and not changes[0].path.endswith("/"):
            yield from (name := list(_change(frame, changes[0])))
            yield from _diff_start(frame, changes[0], max(room - len(name), _FEWEST_DIFF_ROWS))
        else:
            yield from _first_changes(frame, changes, room)


def _from_home(folder: str) -> str:
    home = os.path.expanduser("~")  # noqa: PTH111, since pathlib raises where there is no home
    return f"~{folder.removeprefix(home)}" if folder.startswith(home + os.sep) else folder


def _change(frame: Frame, change: Change) -> Iterator[Row]:
    line = Text.assemble((one_line(change.path), "bold" if change.lost else ""))
    if note := change.note or ("git cannot bring it back" if change.lost else ""):
        line.append(f"  {one_line(note)}", "bold red" if change.lost else "dim")
    return frame.text(line, Text.assemble((f"{change.kind}  ", _KINDS[change.kind])))


def _first_changes(frame: Frame, changes: list[Change], room: int) -> list[Row]:
    rows: list[Row] = []
    for shown, change in enumerate(changes):
        if _FEWEST_CHANGES <= shown < len(changes) - 1 and len(rows) >= room - 1:
            rest = f"… and {len(changes) - shown:,} more"
            if lost := sum(change.lost for change in changes[shown:]):
                rest += f", {lost:,} of them beyond git's help"
            return [*rows, *frame.text(Text(rest, "bold red" if lost else "dim italic"))]
        rows += _change(frame, change)
    return rows


def _diff(frame: Frame, lines: list[str]) -> Iterator[Row]:
    return frame.code((visible(line), _DIFF.get(line[:1], "")) for line in lines)


def _diff_start(frame: Frame, change: Change, room: int) -> list[Row]:
    lines = change.diff_lines()
    rows = list(islice(_diff(frame, [line[: (room + 1) * frame.inner] for line in lines[: room + 1]]), room + 1))
    if len(rows) <= room and all(len(line) <= (room + 1) * frame.inner for line in lines):
        return rows
    return [*rows[: room - 1], *frame.text(Text(f"… the diff has {count(len(lines), 'line')} in all", "dim italic"))]


def _output(frame: Frame, text: str) -> Iterator[Row]:
    return frame.code((line, "") for line in visible(text).rstrip("\n").split("\n"))
