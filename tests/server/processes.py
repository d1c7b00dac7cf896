"""Real `sayso serve` and `sayso worker` processes on loopback."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.needs import ROOT
from tests.postgres import free_port
from tests.waits import eventually


class Process:
    """Starts at once. `ready()` waits until it serves or works."""

    def __init__(self, *words, **environment):
        self.words, self.environment = list(words), environment
        if words[0] == "serve":
            port = free_port()
            self.url = f"http://127.0.0.1:{port}"
            self.words += ["--port", str(port)]
        self._folder = tempfile.TemporaryDirectory(prefix="sayso-process-")
        self.start()

    def start(self):
        with Path(self._folder.name, "out").open("w") as out, Path(self._folder.name, "log").open("w") as log:
            command = [sys.executable, "-m", "sayso", *self.words]
            self.child = subprocess.Popen(command, cwd=ROOT, env=os.environ | self.environment, stdout=out, stderr=log)
        return self

    def ready(self):
        def started():
            assert self.child.poll() is None, self.log
            return "The inbox is at" in self.output if self.words[0] == "serve" else "worker started" in self.log

        eventually(started)
        return self

    @property
    def output(self):
        return Path(self._folder.name, "out").read_text()

    @property
    def log(self):
        return Path(self._folder.name, "log").read_text()

    @property
    def events(self):
        return [json.loads(line) for line in self.log.splitlines()]

    def stop(self):
        self.child.terminate()
        return self.child.wait(60)

    def kill(self):
        self.child.kill()
        self.child.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()
