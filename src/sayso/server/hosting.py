"""Serves the application on a socket."""

import asyncio
import socket
from contextlib import nullcontext
from typing import Any

import uvicorn
from fastapi import FastAPI

from sayso.records.errors import SetupError
from sayso.server.site import Site

_BACKLOG = 2048
_GRACE_SECONDS = 30
_LIVE_SECONDS = 25


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise SetupError(f"Cannot listen on {host} port {port}: {cause}. Choose with --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on sockets of its own
    return listener


async def serve(app: FastAPI, listener: socket.socket, stop: asyncio.Event) -> None:
    """Serve until `stop` is set, and then answer what is in hand. Overdue requests expire meanwhile."""
    site: Site = app.state.site
    site.live_seconds = _LIVE_SECONDS
    config = uvicorn.Config(
        app,
        root_path=site.url.path if site.url else "",
        backlog=_BACKLOG,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = _Server(config)

    async def close_when_told() -> None:
        with site.gate.ledger.wakeups.waking(lambda: None):  # deadlines are kept while anybody listens
            await stop.wait()
        site.close()
        server.should_exit = True

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(close_when_told())
        await server.serve([listener])


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        """The caller has the signals, since a worker may have to outlast the server."""
        return nullcontext()
