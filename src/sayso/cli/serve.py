"""`sayso serve` and `sayso worker`: the processes that stay up."""

import asyncio
import json
import logging
import signal
import traceback
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from sayso import settings
from sayso.cli import usage
from sayso.cli.common import App, Db, PolicyFile, load_app, open_gate
from sayso.cli.people import DEFAULT_PORT, Url, sign_in_link
from sayso.cli.wiring import equipped
from sayso.gate import Gate
from sayso.ledger.people import People
from sayso.records import Request
from sayso.records.errors import SetupError, UnknownTool, needs_extra

if TYPE_CHECKING:
    from sayso.agent import Agent

log = logging.getLogger("sayso.cli")


def serve(
    port: Annotated[int, usage.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = DEFAULT_PORT,
    host: Annotated[str, usage.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    url: Url = None,
    db: Db = None,
    policy: PolicyFile = None,
    app: App = None,
) -> None:
    """Serve the web inbox and the HTTP API. If --app is an Agent, also resume its runs as they are decided."""
    with needs_extra("server", "The server"):
        from sayso.server import create_app, hosting, notifying
        from sayso.server.notify import channels_from_environment
    if url is None and host in ("0.0.0.0", "::", ""):
        raise usage.BadParameter("To listen on every address, also say with --url where people reach the server.")
    gate, channels = open_gate(db, policy, app), channels_from_environment()
    agent = _agent(app) if app else None
    with hosting.listen(host, port) as listener:
        address = (url or f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}").rstrip("/")
        site = create_app(gate, url=address, equip=None if app else partial(_equipped, db=db, policy=policy))
        greeting = f"The inbox is at {address}/\n{_way_in(People(gate.ledger.db), address)}"

        async def run() -> None:
            stop = _stop_signal()
            async with notifying(gate, address, channels), _working(agent):
                print(greeting, flush=True)
                await hosting.serve(site, listener, stop)

        _log_as_json()
        asyncio.run(run())
    gate.close()


def worker(app: Annotated[str, usage.Option(metavar="MODULE:NAME", help="Your application's Agent.")]) -> None:
    """Resume an agent's runs as soon as their requests are decided or expire."""
    if (agent := _agent(app)) is None:
        raise SetupError(f"{app} is not an Agent, so it has no runs to resume.")

    async def run() -> None:
        stop = _stop_signal()
        async with _working(agent):
            await stop.wait()

    agent.gate.halts()  # a ledger that cannot be opened is an error now, and not a worker that waits in silence
    _log_as_json()
    asyncio.run(run())
    agent.gate.close()


def _equipped(request: Request, db: str | None, policy: Path | None) -> AbstractContextManager[Gate]:
    if request.workspace and not Path(request.workspace).is_dir():
        raise UnknownTool(f"The workspace {request.workspace} is not on the server, so this cannot be edited here.")
    return equipped(request, db, None, policy)


def _agent(spec: str) -> "Agent | None":
    """An Agent, or anything else that has a gate and a worker, such as a framework's adapter."""
    found = load_app(spec)
    return found if hasattr(found, "gate") and hasattr(found, "worker") else None


def _working(agent: "Agent | None") -> AbstractAsyncContextManager[Any]:
    if agent is None:
        return nullcontext()
    log.info("worker started", extra={"facts": {"agent": agent.name, "version": agent.version}})
    return agent.worker()


def _way_in(people: People, url: str) -> str:
    """A link while the local user is alone and not signed in anywhere. A shared server's log must not hold one."""
    me = settings.local_user().name
    people.add_first(me)
    alone = [person.name for person in people.all()] == [me]
    if alone and not any(credential.kind == "session" for credential in people.credentials()):
        return f"This link signs you in as {me}, once, within an hour:\n{sign_in_link(people, me, url)}"
    return f"For a sign-in link: sayso user link NAME --url {url}"


def _stop_signal() -> asyncio.Event:
    """Set by the first SIGTERM or Ctrl-C. The second ends the process at once."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def handle_with(handler: Any) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, handler)

    def begin_stopping() -> None:
        log.info("stopping when the work in hand is done")
        stop.set()

    def on_signal(*_: object) -> None:
        handle_with(signal.SIG_DFL)
        loop.call_soon_threadsafe(begin_stopping)

    handle_with(on_signal)
    return stop


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):  # where, and not the message: it may quote arguments
            frames = traceback.extract_tb(error.__traceback__)
            line |= {"error": type(error).__name__, "trace": [f"{frame.filename}:{frame.lineno}" for frame in frames]}
        return json.dumps(line)


def _log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("sayso").setLevel(logging.INFO)
    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # it may quote an address, which holds a secret
