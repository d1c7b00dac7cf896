"""The library's `Gate`: the gate, wired to the approval box."""

import sys
import threading

from sayso import gate, settings
from sayso.records import Request

_one_box_at_a_time = threading.Lock()


class Gate(gate.Gate):
    """A gate whose decorated functions ask at the terminal, where there is one and the local user may decide."""

    def _ask(self, request: Request) -> Request:
        at_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
        if not (at_terminal and request.owner.name == settings.local_user().name and request.may_decide(request.owner)):
            return request
        from sayso.terminal import ask

        with _one_box_at_a_time:
            return ask(self, request, request.owner)
