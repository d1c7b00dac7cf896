"""A request's own page, and all that a person can do there."""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi import Request as Http
from fastapi.responses import RedirectResponse, Response
from pydantic import StringConstraints

from sayso.gate import Gate
from sayso.records import Principal, Request, State
from sayso.records.errors import InvalidInput, OutcomeUnknown, UnknownTool
from sayso.server.forms import Field, fields_of, read_form
from sayso.server.pages import page
from sayso.server.problems import REFUSALS, status_of
from sayso.server.sessions import Form
from sayso.server.site import MAX_REASON, PAGE, Person, Site, ThisSite, Visit

router = APIRouter(prefix="/requests/{id}", include_in_schema=False)

Shown = Annotated[
    list[Annotated[str, StringConstraints(pattern=r"^[\w-]+\.[0-9]{1,9}$")]],
    Query(default_factory=list, max_length=4 * PAGE),
]


def versions_of(shown: list[str]) -> dict[str, int]:
    """A page names each request that it shows as `ID.VERSION`."""
    return {id: int(version) for id, version in (one.split(".") for one in shown)}


@router.get("")
async def show(id: str, http: Http, site: ThisSite, me: Person) -> Response:
    return await _show(http, site, id, me)


@router.get("/live")
async def live(id: str, http: Http, site: ThisSite, me: Person, shown: Shown, wait: bool = True) -> Response:
    """The page again, as soon as the request differs from the one `shown`."""
    version = versions_of(shown).get(id, -1)
    if (await site.wait(http, id, version, site.live_seconds if wait else 0)).version == version:
        return Response(status_code=204)
    return await _show(http, site, id, me)


@router.post("/decide")
async def decide_one(id: str, http: Http, site: ThisSite, me: Person, form: Form) -> Response:
    return await _after(decide(site.gate, id, me, form), http, site, id, me)


@router.post("/reconcile")
async def reconcile(id: str, http: Http, site: ThisSite, me: Person, form: Form) -> Response:
    async def settle() -> Request:
        outcome: Any = form.get("outcome")  # the gate checks it
        request = await site.gate.aio.reconcile(id, by=me, outcome=outcome, reason=_reason(form))
        if request.state is State.UNKNOWN:
            raise OutcomeUnknown("The outside system could not settle it. Look for yourself, and say here.", request)
        return request

    return await _after(settle(), http, site, id, me)


@router.post("/alternative")
async def take_alternative(id: str, http: Http, site: ThisSite, me: Person, _: Form) -> Response:
    request = await site.gate.aio.get(id, by=me)
    if (alternative := request.review.preview.alternative) is None:
        raise InvalidInput("This request offers no alternative.")
    return await _after(site.edit(id, request.arguments | alternative.arguments, me), http, site, id, me)


@router.get("/edit")
async def offer_edit(id: str, http: Http, site: ThisSite, me: Person) -> Response:
    request = await site.gate.aio.get(id, by=me)
    if request.state is not State.PENDING:
        return _go_to(http, me, request)
    fields = await asyncio.to_thread(_fields, site, request)
    return await page(http, "edit.html", request=request, fields=fields, typed={})


@router.post("/edit")
async def edit(id: str, http: Http, site: ThisSite, me: Person, form: Form) -> Response:
    request = await site.gate.aio.get(id, by=me)
    fields = await asyncio.to_thread(_fields, site, request)
    try:
        arguments = read_form(fields, form, request.arguments, site.gate.limits)
        if arguments == request.arguments:  # an edit would only throw its approvals away
            return _go_to(http, me, request)
        return _go_to(http, me, await site.edit(id, arguments, me))
    except REFUSALS as error:
        if (await site.gate.aio.get(id, by=me)).state is not State.PENDING:
            return await _show(http, site, id, me, error)
        typed = {key: text.replace("\r\n", "\n") for key, text in form.items()}
        return await page(http, "edit.html", 422, request=request, fields=fields, typed=typed, refused=str(error))


async def decide(gate: Gate, id: str, me: Principal, form: Mapping[str, str]) -> Request:
    match form.get("decision"):
        case "approve":
            return await gate.aio.approve(id, by=me)
        case "reject":
            return await gate.aio.reject(id, by=me, reason=_reason(form))
        case "skip":
            return await gate.aio.skip(id, by=me)
        case "cancel":
            return await gate.aio.cancel(id, by=me)
    raise InvalidInput("The decision must be approve, reject, skip or cancel.")


def _reason(form: Mapping[str, str]) -> str:
    reason = form.get("reason", "").replace("\r\n", "\n").strip()
    if len(reason) > MAX_REASON:
        raise InvalidInput(f"A reason can have {MAX_REASON} characters, and this one has {len(reason)}.")
    return reason


def _fields(site: Site, request: Request) -> list[Field]:
    with site.equipped(request) as gate:
        tool = gate.tools.get(request.tool)
    if tool is None and request.schema:
        raise UnknownTool(f"Editing needs the code of {request.tool}. Start the server with --app MODULE:NAME.")
    return fields_of(request.arguments, tool.schema if tool and request.schema else {})


async def _after(step: Awaitable[Request], http: Http, site: Site, id: str, me: Principal) -> Response:
    """Go to the request that a step gives. If the step is refused, show why beside how things really stand."""
    try:
        return _go_to(http, me, await step)
    except REFUSALS as error:
        return await _show(http, site, id, me, error)


def _go_to(http: Http, me: Principal, request: Request) -> Response:
    """An edit can fall to other approvers. Its author then sees the old request, which says what became of it."""
    id = request.id if request.is_for(me) else request.replaces
    return RedirectResponse(f"{Visit.of(http).base}/requests/{id}", 303)


async def _show(http: Http, site: Site, id: str, me: Principal, error: Exception | None = None) -> Response:
    gate = site.gate
    request, events, now = await asyncio.to_thread(
        lambda: (gate.get(id, by=me), gate.audit(by=me, request=id), gate.now())
    )
    tool = gate.tools.get(request.tool)
    return await page(
        http,
        "request.html",
        status_of(error) if error else 200,
        request=request,
        events=events,
        now=now,
        reconciler=tool and tool.reconciler,
        refused=error and str(error),
    )
