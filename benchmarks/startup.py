"""How soon the command line answers, over a bare Python start, and what drawing costs as its input grows."""

import io
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pexpect
from rich.console import Console

from benchmarks.measure import duration, interleaved, scratch, timed
from sayso import Preview, settings
from sayso.gate import Gate
from sayso.records import Change
from sayso.terminal import render
from sayso.terminal.markdown import MarkdownStream

SECTION = """## A heading

A paragraph with **bold** text, `code`, and enough other words to wrap at the edge of an ordinary terminal's window.

- one item
- and another

```python
def area(width: float, height: float) -> float:
    return width * height
```

"""


def starts(folder: Path) -> None:
    # As installed: with compiled modules, which the first round writes.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    env |= {"PYTHONPYCACHEPREFIX": str(folder / "compiled"), "TERM": "xterm"}
    env |= {"SAYSO_MODEL": "openai:unused", "OPENAI_API_KEY": "unused"}
    chats = []

    def python(*words: str) -> Callable[[], object]:
        return partial(subprocess.run, [sys.executable, *words], cwd=folder, env=env, capture_output=True, check=True)

    def prompt(*words: str) -> None:
        chats.append(child := pexpect.spawn(sys.executable, list(words), cwd=folder, env=env, encoding="utf-8"))
        child.expect("›")
        child.kill(9)  # or it would go on loading the agent while the next contender is timed

    def sayso(*words: str) -> tuple[str, ...]:
        return ("-c", "import sys, sayso.cli; sys.exit(sayso.cli.main())", *words)

    commands = {
        f"sayso {' '.join(words)}": python(*sayso(*words)) for words in (["--help"], ["pending"], ["check", "ls"])
    }
    times = interleaved({"bare": python("-c", "pass"), **commands}, rounds=15)
    bare = times.pop("bare")
    for name, taken in times.items():
        print(f"{name}: {duration(taken - bare)} over a bare start of {duration(bare)}")
    times = interleaved({"bare": partial(prompt, "-c", "print('›')"), "chat": partial(prompt, *sayso())}, rounds=15)
    print(f"the chat, ready for typing: {duration(times['chat'] - times['bare'])} over a bare start")
    for child in chats:
        child.ptyproc.delayafterclose = 0
        child.close()


def console() -> Console:
    return Console(file=io.StringIO(), width=100, height=40, force_terminal=True)


def stream(text: str) -> None:
    """In pieces of four characters, with the unfinished block redrawn as often as at 100 tokens a second."""
    screen = console()
    answer = MarkdownStream(screen.print)
    for start in range(0, len(text), 4):
        answer.feed(text[start : start + 4])
        if start % 40 == 0 and (tail := answer.tail()):
            screen.print(tail)
    answer.close()


def drawing() -> None:
    stream(SECTION)
    for kilobytes in (10, 100):
        text = SECTION * (kilobytes * 1000 // len(SECTION))
        print(
            f"a streamed answer of {kilobytes} kB: {duration(timed(partial(stream, text)) / (len(text) / 4))} a token"
        )
    content = "a line of an ordinary length, some fifty characters\n" * 100_000
    diff = "".join(f"+{line}" for line in content.splitlines(keepends=True))
    with Gate() as gate:
        preview = Preview(changes=(Change("created", "big.txt", diff=diff),))
        gate.tool(effect="write", name="write", preview=lambda: preview)(lambda content: None)
        request = gate.propose("write", {"content": content}, owner=settings.local_user())
    for full, name in ((False, "the box"), (True, "the full view")):
        taken = timed(partial(console().print, render(request, full=full), crop=False))
        print(f"{name} of a 5 MB write: {duration(taken)}")


if __name__ == "__main__":
    with scratch() as folder:
        starts(folder)
        drawing()
