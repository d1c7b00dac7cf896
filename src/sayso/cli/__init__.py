"""The command line: wiring only."""

from sayso.cli.main import main

__all__ = ["main"]
