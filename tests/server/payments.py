"""The payments example, driven from a test's own process."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from examples.payments.app import agent, gate
from examples.payments.provider import Provider

AGENT, GATE = "examples.payments.app:agent", "examples.payments.app:gate"


class SlowProvider(Provider):
    """Pays at once and as often as it is asked, and keeps its reply back while `replying` is clear."""

    def __init__(self):
        super().__init__(deduplicate=False)
        self.replying = threading.Event()
        self.replying.set()

    def pay(self, key, order):
        payment = super().pay(key, order)
        self.replying.wait(60)
        return payment


class Payments:
    def __init__(self, database):
        self._database = database

    def start(self, *owners, seconds_ago=0):
        """A paused run for each owner."""
        return self._await(lambda owner: agent.start("Pay invoice 17", owner=owner), owners, seconds_ago)

    def now(self, *runs):
        return self._await(lambda run: agent.get(run.id, by=run.owner), runs, 0)

    def _await(self, step, items, seconds_ago):
        async def each():
            return [await step(item) for item in items]

        # On a thread, since Playwright keeps a loop running on the test's own.
        with gate.diverted(self._database, lambda: time.time() - seconds_ago), ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, each()).result()
