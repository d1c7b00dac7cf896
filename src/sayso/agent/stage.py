"""One screen, shared by agents that work side by side."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sayso.agent.events import Event, Screen


class Stage:
    def __init__(self, screen: Screen | None) -> None:
        self.screen = screen
        self._floor = asyncio.Lock()
        self._delayed: list[Event] | None = None

    def show(self, event: Event) -> None:
        if self._delayed is not None:
            self._delayed.append(event)
        elif self.screen is not None:
            self.screen.show(event)

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Have the screen for one question. The other agents work on, and their events wait."""
        async with self._floor:
            delayed = self._delayed = []
            try:
                yield
            finally:
                self._delayed = None
                for event in delayed:
                    self.show(event)
