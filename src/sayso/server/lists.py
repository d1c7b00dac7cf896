"""The inbox's lists: what waits, what is unknown, what has happened; and deciding several at once."""

import asyncio
import time
from contextlib import aclosing
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query
from fastapi import Request as Http
from fastapi.responses import Response

from sayso.records import Effect, Principal, Request, State
from sayso.records.errors import InvalidInput, NotEligible, Unavailable
from sayso.server.pages import page
from sayso.server.problems import REFUSALS
from sayso.server.request_page import Shown, decide, versions_of
from sayso.server.sessions import Form
from sayso.server.site import PAGE, Person, Site, ThisSite

router = APIRouter(include_in_schema=False)

_BREATH_SECONDS = 0.2  # on a busy ledger, a page is not worth reading again at every step
_EVENTS_A_PAGE = 200


@router.get("/")
async def waiting(http: Http, site: ThisSite, me: Person, after: str = "") -> Response:
    return await _list(http, site, me, "Waiting", State.PENDING, after)


@router.get("/unknown")
async def unknown(http: Http, site: ThisSite, me: Person, after: str = "") -> Response:
    return await _list(http, site, me, "Unknown outcomes", State.UNKNOWN, after)


@router.get("/history")
async def history(http: Http, site: ThisSite, me: Person, after: str = "") -> Response:
    return await _list(http, site, me, "History", None, after)


@router.get("/runs/{run}")
async def timeline(
    run: str, http: Http, site: ThisSite, me: Person, after: Annotated[int, Query(ge=0, lt=2**62)] = 0
) -> Response:
    events = await site.gate.aio.audit(by=me, run=run, after=after, limit=_EVENTS_A_PAGE + 1)
    if not events:
        raise Unavailable("There is no such run of yours, or it has made no calls.")
    next = events[_EVENTS_A_PAGE - 1].seq if len(events) > _EVENTS_A_PAGE else None
    return await page(http, "run.html", title="Timeline", run=run, events=events[:_EVENTS_A_PAGE], next=next)


@router.get("/live")
async def live(
    http: Http,
    site: ThisSite,
    me: Person,
    shown: Shown,
    state: Literal["pending", "unknown"] = "pending",
    after: Annotated[str, Query(pattern=r"^\w*$")] = "",
    wait: bool = True,
) -> Response:
    """The cards that differ from those `shown`, as soon as there are any."""

    def differing() -> list[Request]:
        listed = site.gate.ledger.lists.waiting_versions(me, State(state), PAGE, after or None)
        suspects = (site.gate.get(id, by=me) for id in listed | versions if listed.get(id) != versions.get(id))
        return [request for request in suspects if request.version != versions.get(request.id)]

    versions = versions_of(shown)
    if not (cards := await asyncio.to_thread(differing)) and wait:
        async with site.patience(site.live_seconds), aclosing(site.gate.aio.changes()) as changes:
            async for _ in changes:
                # In turns and with a rest, so that any number of open inboxes leave most of the time to decisions.
                async with site.turn:
                    began = time.perf_counter()
                    if cards := await asyncio.to_thread(differing):
                        break
                    await asyncio.sleep(2 * (time.perf_counter() - began))
                await asyncio.sleep(_BREATH_SECONDS)
        await site.confirm(http)
    return await _cards(http, site, "cards.html", cards, listed=state)


@router.post("/decide")
async def decide_ticked(http: Http, site: ThisSite, me: Person, form: Form) -> Response:
    """Each is decided on its own: one that was closed meanwhile holds up no other."""
    ids = list(dict.fromkeys(form.getlist("id")))
    if not 0 < len(ids) <= 2 * PAGE:
        raise InvalidInput(f"Tick from 1 to {2 * PAGE} requests. Nothing changed.")
    refusals = {}

    async def decide_one(request: Request) -> Request:
        try:
            if request.review.effect is Effect.IRREVERSIBLE:
                raise NotEligible("It cannot be taken back, so it is decided on its own page.")
            return await decide(site.gate, request.id, me, form)
        except REFUSALS as error:
            refusals[request.id] = str(error)
            return await site.gate.aio.get(request.id, by=me)

    requests = await asyncio.to_thread(lambda: [site.gate.get(id, by=me) for id in ids])
    decided = await asyncio.gather(*map(decide_one, requests))
    return await _cards(http, site, "list.html", decided, title="Decided", listed="pending", refusals=refusals)


async def _list(http: Http, site: Site, me: Principal, title: str, state: State | None, after: str) -> Response:
    requests, next = await site.page_of(me, state, after)
    follow = state and f"/live?{urlencode({'state': state, 'after': after})}"
    return await _cards(
        http, site, "list.html", requests, title=title, listed=state or "history", next=next, follow=follow
    )


async def _cards(http: Http, site: Site, template: str, requests: list[Request], **values: Any) -> Response:
    return await page(http, template, requests=requests, now=await asyncio.to_thread(site.gate.now), **values)
