"""A real pseudo-terminal with a real screen behind it, and the command line without one."""

import json
import os
import re
import subprocess
import sys
import time
from functools import cached_property

import pexpect
import pyte

from tests.waits import PATIENCE


class Tty:
    """Runs Python with these arguments. `text` is what a person would see, with what has scrolled off above it."""

    def __init__(self, *arguments, cwd=None, env=None, columns=80, rows=40):
        self.screen = pyte.HistoryScreen(columns, rows, history=10_000)
        self.raw = ""
        self._stream = pyte.Stream(self.screen)
        settings = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")}
        settings |= {"TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1", "PAGER": "cat", **(env or {})}
        self.child = pexpect.spawn(
            sys.executable,
            list(map(str, arguments)),
            cwd=cwd,
            env=settings,
            dimensions=(rows, columns),
            encoding="utf-8",
        )
        self.child.delaybeforesend = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.close(force=True)

    def _text_of(self, row):
        return "".join(row[column].data for column in range(self.screen.columns)).rstrip()

    @property
    def on_screen(self):
        return [self._text_of(self.screen.buffer[row]) for row in range(self.screen.lines)]

    @cached_property
    def text(self):
        return "\n".join([*map(self._text_of, self.screen.history.top), *self.on_screen]).rstrip()

    def _pump(self):
        """False once the program has closed the terminal."""
        try:
            data = self.child.read_nonblocking(65536, timeout=0.05)
        except pexpect.TIMEOUT:
            return True
        except pexpect.EOF:
            return False
        self.raw += data
        vars(self).pop("text", None)
        self._stream.feed(data)
        return True

    def until(self, condition, what="the condition"):
        end = time.monotonic() + PATIENCE
        while not condition():
            assert self._pump() and time.monotonic() < end, f"Gave up on {what}:\n{self.text}"

    def sees(self, text, times=1):
        self.until(lambda: self.text.count(text) >= times, repr(text))

    def waits_at(self, prompt):
        """Until the cursor stands just behind `prompt`."""
        cursor = self.screen.cursor
        self.until(lambda: self._text_of(self.screen.buffer[cursor.y]).endswith(prompt) and cursor.x, repr(prompt))

    def send(self, keys):
        self.child.send(keys)

    def answer(self, line, at="Approve? ›"):
        """Type a line at a prompt, and wait until it has been taken."""
        self.waits_at(at)
        taken = self.raw.count(_PROMPT_ENDS)
        self.send(f"{line}\r")
        self.until(lambda: self.raw.count(_PROMPT_ENDS) > taken, f"{line!r} to be taken")

    def ends(self):
        """The exit code."""
        end = time.monotonic() + PATIENCE
        while self._pump():
            assert time.monotonic() < end, f"It did not end:\n{self.text}"
        self.child.wait()
        assert "Traceback" not in self.raw, self.raw
        return self.child.exitstatus

    def boxes(self):
        """Each box as its lines, having checked that its borders are whole and straight."""
        rows = [*self.screen.history.top, *(self.screen.buffer[row] for row in range(self.screen.lines))]
        found, width = [], None
        for row in rows:
            line = self._text_of(row)
            if line.startswith("╭"):
                assert width is None, self.text
                width = max(column for column in row if row[column].data == "╮")
                found.append([])
            if width is not None:
                assert row[0].data + row[width].data in ("╭╮", "││", "├┤", "╰╯"), self.text
                assert line.endswith(row[width].data), self.text
                found[-1].append(line)
                width = None if line.startswith("╰") else width
        return ["\n".join(box) for box in found]


_PROMPT_ENDS = "\x1b[?2004l"  # a prompt turns bracketed paste off as it ends


def sayso(*words, cwd=None, env=None, stdin=""):
    """Run a command in a new process with no terminal. `.json` is its output, if that was asked for."""
    command = [sys.executable, "-m", "sayso", *map(str, words)]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), input=stdin, capture_output=True, text=True, timeout=PATIENCE
    )
    assert "Traceback" not in done.stderr, done.stderr
    done.json = json.loads(done.stdout) if "--json" in words and done.stdout else None
    return done


def printed_commands(text):
    """The words of each `sayso …` command that the text offers at the end of a line."""
    return [found.split() for found in re.findall(r"(?:^ +|: )sayso ([^`\n]+)$", text, re.MULTILINE)]
