"""Waiting for a condition, so that no test depends on the machine's speed."""

import asyncio
import time

PATIENCE = 60


def eventually(condition, seconds=PATIENCE):
    """What `condition` gives, once that is true."""
    end = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < end, "it never came true"
        time.sleep(0.02)
    return answer


async def until(condition):
    """The same, while the loop goes on."""
    async with asyncio.timeout(PATIENCE):
        while not (answer := condition()):
            await asyncio.sleep(0.005)
    return answer
