"""The approval box, the chat and streamed answers. Drawing libraries load only when something is drawn."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import RenderableType

    from sayso.gate import Gate
    from sayso.records import Principal, Request

__all__ = ["ask", "interactive", "render", "show"]


def interactive() -> bool:
    """Whether a person can both see a box and answer it."""
    stdin, stdout, stderr = (stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))
    return stdin and (stdout or stderr)


def render(request: "Request", *, full: bool = False) -> "RenderableType":
    """The request's box. It fits one screen where it may; a `full` one leaves nothing out."""
    from sayso.terminal.box import Box

    return Box(request, full=full)


def show(request: "Request", *, full: bool = False) -> None:
    """Print the request's box on standard output."""
    from sayso.terminal.device import Terminal

    Terminal(sys.stdout).console.print(render(request, full=full), crop=False)


def ask(gate: "Gate", request: "Request", by: "Principal") -> "Request":
    """Draw the box and block until the request is decided, here or elsewhere.

    Follows edits, and returns the last request: still pending if input closed. Ctrl-C raises KeyboardInterrupt.
    """
    from sayso.terminal.dialog import ask_blocking

    return ask_blocking(gate, request, by)
