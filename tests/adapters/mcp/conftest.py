import os
import sys
from pathlib import Path

import pytest


class Shop:
    def __init__(self, folder):
        self.file = folder / "effects"
        self.file.touch()
        self.command = [sys.executable, str(Path(__file__).with_name("shop.py")), str(self.file)]

    @property
    def effects(self):
        return self.file.read_text().splitlines()


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def proxy(tmp_path):
    """The official client, in front of `sayso mcp WORDS`."""
    from mcp import Client, StdioServerParameters

    def connect(*words, **options):
        arguments = ["-m", "sayso", "mcp", *map(str, words)]
        process = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ), cwd=tmp_path)
        return Client(process, **options)

    return connect
