"""What every route of one server shares: the gate, its address, and who is calling."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import SplitResult, urlsplit

from fastapi import Depends, HTTPException
from fastapi import Request as Http
from starlette.concurrency import run_in_threadpool

from sayso.gate import Gate
from sayso.ledger.people import People
from sayso.records import Origin, Principal, Record, Request, State
from sayso.records.errors import NotEligible, SetupError, Unavailable

PAGE = 50
MAX_REASON = 2000


class Caller(Record, frozen=True):
    """A person, or the `agent` that acts for them. An agent may propose, claim and report, and never decide."""

    person: Principal
    agent: str | None = None

    @property
    def origin(self) -> Origin:
        """Of the requests that this caller proposes."""
        return Origin(agents=() if self.agent is None else (self.agent,))

    @property
    def viewer(self) -> Principal:
        """Roles are what shows other people's requests, so an agent looks without them."""
        return self.person if self.agent is None else Principal(self.person.name)

    def may_see(self, request: Request) -> bool:
        """An agent sees only what it proposed: its person's other requests hold their files and their mail."""
        return request.is_for(self.viewer) and (self.agent is None or request.origin == self.origin)


@dataclass
class Visit:
    """What the door has found out about one HTTP request."""

    base: str  # where the server is mounted
    path: str  # from there on
    csrf: str
    caller: Caller | None = None

    @staticmethod
    def of(http: Http) -> "Visit":
        visit: Visit = http.scope["sayso.visit"]  # not in `state`, which belongs to the application that mounts us
        return visit


Equip = Callable[[Request], AbstractContextManager[Gate]]
Identify = Callable[[Http], Principal | Caller | Awaitable[Principal | Caller | None] | None]


class Site:
    def __init__(
        self, gate: Gate, url: str | None, identify: Identify | None, sign_in_url: str | None, equip: Equip | None
    ) -> None:
        self.gate = gate
        self.url = None if url is None else parse_url(url, "The server's URL")
        self.secure = self.url is not None and self.url.scheme == "https"
        self.own_sign_in = identify is None
        self.sign_in_url = sign_in_url
        self.closing = False
        # How long an open page waits for news. An application that mounts us cannot stop before that, nor `close` us.
        self.live_seconds = 3.0
        self.turn = asyncio.Lock()  # of the open inboxes, to read their lists again
        self._identify: Identify = identify or self._by_credential
        self._equip = equip
        self._waits: set[asyncio.Timeout] = set()

    @property
    def people(self) -> People:
        return People(self.gate.ledger.db)

    async def page_of(
        self, person: Principal, state: State | None, after: str | None, limit: int = PAGE
    ) -> tuple[list[Request], str | None]:
        """The requests in `state`, or with None the history; and the `after` of the next page, if there is one."""
        if state is None:
            found = await self.gate.aio.history(by=person, before=after or None, limit=limit + 1)
        else:
            found = await self.gate.aio.pending(by=person, state=state, after=after or None, limit=limit + 1)
        return found[:limit], found[limit - 1].id if len(found) > limit else None

    async def get(self, id: str, caller: Caller) -> Request:
        with suppress(Unavailable):
            request = await asyncio.to_thread(self.gate.get, id, by=caller.viewer)  # a small pool: many wake at once
            if caller.may_see(request):
                return request
        raise Unavailable(f"There is no request {id[:40]!a} that {caller.agent or caller.person.name} may see.")

    async def wait(self, http: Http, id: str, version: int | None, seconds: float) -> Request:
        """The request once it is past `version` (with None, once it is not pending), or as it is after `seconds`."""
        caller = await caller_of(http)
        request = await self.get(id, caller)
        if not seconds:
            return request
        async with self.patience(seconds):
            await self.gate.aio.wait(id, by=caller.viewer, version=version)
        await self.confirm(http)
        return await self.get(id, caller)

    def equipped(self, request: Request) -> AbstractContextManager[Gate]:
        """A gate with the request's tool, if that can be had. It may block."""
        return self._equip(request) if self._equip else nullcontext(self.gate)

    async def edit(self, id: str, arguments: dict[str, Any], by: Principal) -> Request:
        def edit() -> Request:
            with self.equipped(self.gate.get(id, by=by)) as gate:
                new = gate.edit(id, arguments, by=by)
                return new if gate is self.gate else gate.rehearse(new.id, by=new.owner)  # before its tools go

        return await self.gate.aio.run(edit)

    def cookie(self, name: str) -> str:
        """The prefix makes a browser refuse the cookie from a sibling domain or from plain HTTP."""
        return f"{'__Host-' if self.secure else ''}sayso-{name}"

    async def identify(self, http: Http) -> Caller | None:
        found = await run_in_threadpool(self._identify, http)  # an async one only makes its coroutine there
        if inspect.isawaitable(found):
            found = await found
        if not isinstance(found, Principal | Caller | None):
            raise SetupError(f"`identify` must return a Principal, a Caller or None, not a {type(found).__name__}.")
        return Caller(found) if isinstance(found, Principal) else found

    async def confirm(self, http: Http) -> None:
        """After a wait: the caller may have been revoked meanwhile, or lost a role."""
        if await self.identify(http) != Visit.of(http).caller:
            raise HTTPException(401, "Your sign-in has ended or changed.")

    @asynccontextmanager
    async def patience(self, seconds: float) -> AsyncIterator[None]:
        """Leave the block quietly after `seconds`, or as soon as the server closes."""
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self.closing else seconds) as wait:
                self._waits.add(wait)
                try:
                    yield
                finally:
                    self._waits.remove(wait)

    def close(self) -> None:
        """Answer every waiting client now, so that none holds up a shutdown."""
        self.closing = True
        for wait in self._waits:
            if not wait.expired():
                wait.reschedule(0)

    def _by_credential(self, http: Http) -> Caller | None:
        if header := http.headers.get("authorization"):
            scheme, _, secret = header.partition(" ")
            if scheme.lower() == "bearer":
                found = self.people.find(secret.strip())
                return Caller(found.person, found.agent) if found and found.kind == "token" else None
        secret = http.cookies.get(self.cookie("session"), "")
        found = self.people.find(secret) if secret else None
        return Caller(found.person) if found and found.kind == "session" else None


def parse_url(url: str, what: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url.rstrip("/"))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise SetupError(f"{what} must be a whole http:// or https:// address, such as https://sayso.example.com.")


async def _site(http: Http) -> Site:
    site: Site = http.app.state.site
    return site


async def caller_of(http: Http) -> Caller:
    """Refuses a stranger."""
    if (caller := Visit.of(http).caller) is None:
        raise HTTPException(401, "Sign in, or send a token as `Authorization: Bearer …`.")
    return caller


async def _person(http: Http) -> Principal:
    caller = await caller_of(http)
    if caller.agent is not None:
        raise NotEligible("An agent's token can propose, claim and report. Only a person can do this.")
    return caller.person


ThisSite = Annotated[Site, Depends(_site)]
Anyone = Annotated[Caller, Depends(caller_of)]
Person = Annotated[Principal, Depends(_person)]
