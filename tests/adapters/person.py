"""A person at the inbox, for tests in which another process waits."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from sayso import settings
from sayso.cli.wiring import equipped
from sayso.gate import Gate
from tests.waits import eventually


class Person:
    def __init__(self):
        self.gate, self.me = Gate(), settings.local_user()

    def pending(self):
        return self.gate.pending(by=self.me)

    def history(self):
        return self.gate.history(by=self.me)[::-1]

    def next(self):
        """The oldest pending request, once there is one."""
        return eventually(self.pending, 90)[0]

    def get(self, request):
        return self.gate.get(request.id, by=self.me)

    def approve(self, request=None):
        return self.gate.approve((request or self.next()).id, by=self.me)

    def reject(self, reason):
        return self.gate.reject(self.next().id, by=self.me, reason=reason)

    def edit(self, **changes):
        request = self.next()
        with equipped(request, None) as gate:  # as `sayso edit`, `watch` and `serve` do
            return gate.edit(request.id, request.arguments | changes, by=self.me)

    @contextmanager
    def meanwhile(self, *steps):
        """Take these steps in order while the block waits for them."""
        with ThreadPoolExecutor(1) as pool:
            done = pool.submit(lambda: [step() for step in steps])
            yield
            done.result()
