"""The gate over HTTP, for agents in any language. The agent runs its own tools, between a claim and a report."""

import json
import math
from collections.abc import AsyncIterator
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, Header, HTTPException, Query
from fastapi import Request as Http
from fastapi.responses import Response, StreamingResponse
from fastapi.security import HTTPBearer
from fastapi.sse import format_sse_event
from starlette.concurrency import run_in_threadpool

from sayso.gate import Gate, Tool, values
from sayso.records import Effect, Request, State
from sayso.records.errors import Conflict, InvalidInput, SaysoError
from sayso.server import documents
from sayso.server.documents import Json
from sayso.server.site import PAGE, Anyone, Person, ThisSite

_KEEP_ALIVE_SECONDS = 15


async def _strict_json(http: Http, site: ThisSite) -> None:
    """The framework's parser lets the last of two equal keys win, where the sender may have meant the first."""
    if body := await http.body():
        if "json" not in http.headers.get("content-type", "").lower():
            raise HTTPException(415, "Send the body as JSON, with `Content-Type: application/json`.")
        text = body.decode("utf-8-sig", errors="replace")
        await run_in_threadpool(values.parse, text, "The fields of the body", site.gate.limits, exact=False)


async def _exact_numbers(http: Http) -> None:
    """A call's numbers are kept as doubles, and the agent runs what comes back: none may change on the way."""

    def check(text: str) -> None:
        double = float(text)
        with suppress(ArithmeticError):  # an exponent that is too large even for a Decimal
            if not math.isfinite(double) or Decimal(text) in map(Decimal, (repr(double), f"{double:.17g}")):
                return
        raise InvalidInput(f"The number {text[:40]} would be rounded to {double}. Send it as a string.")

    await run_in_threadpool(json.loads, await http.body() or b"{}", parse_float=check)


router = APIRouter(
    prefix="/api",
    # The door has already checked the token. This only tells OpenAPI of it.
    dependencies=[Depends(HTTPBearer(auto_error=False)), Depends(_strict_json)],
    responses={"4XX": {"model": documents.Problem, "description": "A refusal. Nothing changed."}},
    generate_unique_id_function=lambda route: route.name,
)
_REQUEST: dict[str, Any] = {"response_model": documents.Request}


@router.get("/me", response_model=documents.Identity)
async def me(caller: Anyone) -> Response:
    """Whom this token stands for."""
    return Json({"name": caller.person.name, "roles": sorted(caller.person.roles), "agent": caller.agent})


@router.post("/requests", dependencies=[Depends(_exact_numbers)], **_REQUEST)
async def propose(
    body: documents.Proposal,
    site: ThisSite,
    caller: Anyone,
    key: Annotated[str | None, Header(alias="Idempotency-Key")] = None,
) -> Response:
    """Ask to run a tool. The request comes back `pending`, `approved` or `denied`; a repeated key finds it again."""
    tool = await run_in_threadpool(_external_tool, site.gate, body.tool)
    request = await site.gate.aio.propose(
        tool, body.arguments, owner=caller.person, key=key, context=body.context, origin=caller.origin
    )
    if not caller.may_see(request):
        raise Conflict(f"Another program of {caller.person.name}'s has already proposed this call. Nothing changed.")
    return Json(request.document())


@router.get("/requests", response_model=documents.Page)
async def list_requests(
    site: ThisSite,
    caller: Anyone,
    state: Literal["pending", "unknown", "any"] = "pending",
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=500)] = PAGE,
) -> Response:
    """What you may see: `pending` and `unknown` oldest first, `any` newest first. Only a null `next` ends the list."""
    requests, next = await site.page_of(caller.viewer, None if state == "any" else State(state), after, limit)
    return Json({"items": [request.document() for request in requests if caller.may_see(request)], "next": next})


@router.get("/requests/{id}", **_REQUEST)
async def read(
    id: str,
    http: Http,
    site: ThisSite,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait while it is pending.")] = 0,
    version: Annotated[int | None, Query(ge=0, description="Wait for a later version than this instead.")] = None,
) -> Response:
    """The state of an operation, at once or as a long poll."""
    return Json((await site.wait(http, id, version, wait)).document())


@router.get(
    "/requests/{id}/events", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}}
)
async def follow(id: str, http: Http, site: ThisSite) -> Response:
    """Server-sent events: the request now, and again whenever it has changed, until it is settled."""

    def event(request: Request) -> bytes:
        return format_sse_event(data_str=msgspec.json.encode(request.document()).decode(), id=str(request.version))

    async def events(request: Request) -> AsyncIterator[bytes]:
        yield event(request)
        with suppress(HTTPException, SaysoError):  # it is too late for a status, and the client will ask again
            while not request.state.settled and not site.closing:
                sent = request.version
                request = await site.wait(http, id, sent, _KEEP_ALIVE_SECONDS)
                yield event(request) if request.version > sent else format_sse_event(comment="waiting")

    request = await site.wait(http, id, None, 0)
    if request.state.settled and http.headers.get("last-event-id") == str(request.version):
        return Response(status_code=204)  # tells an EventSource to stop reconnecting
    return StreamingResponse(events(request), media_type="text/event-stream", headers={"x-accel-buffering": "no"})


@router.post("/requests/{id}/claim", **_REQUEST)
async def claim(id: str, site: ThisSite, caller: Anyone, body: documents.Claim | None = None) -> Response:
    """Take the one permission to run it. Run it only on a 200, and with the arguments that come back."""
    await site.get(id, caller)
    timeout = (body or documents.Claim()).timeout
    return Json((await site.gate.aio.claim(id, by=caller.person, timeout=timeout)).document())


@router.post("/requests/{id}/report", response_model=documents.Receipt)
async def report(id: str, body: documents.Report, site: ThisSite, caller: Anyone) -> Response:
    """Say how a claimed call ended. A late report still counts."""
    await site.get(id, caller)
    receipt = await site.gate.aio.report(
        id, by=caller.person, claim=body.claim, state=State(body.state), result=body.result, error=body.error
    )
    return Json(msgspec.structs.asdict(receipt))


@router.post("/requests/{id}/approve", **_REQUEST)
async def approve(id: str, site: ThisSite, person: Person) -> Response:
    """Add your approval. It stays `pending` until it has all that it needs."""
    return Json((await site.gate.aio.approve(id, by=person)).document())


@router.post("/requests/{id}/reject", **_REQUEST)
async def reject(id: str, site: ThisSite, person: Person, body: documents.Refusal | None = None) -> Response:
    """Refuse it. The agent is told the reason."""
    return Json((await site.gate.aio.reject(id, by=person, reason=body.reason if body else "")).document())


@router.post("/requests/{id}/skip", **_REQUEST)
async def skip(id: str, site: ThisSite, person: Person) -> Response:
    """Drop it, and let the task go on."""
    return Json((await site.gate.aio.skip(id, by=person)).document())


@router.post("/requests/{id}/cancel", **_REQUEST)
async def cancel(id: str, site: ThisSite, person: Person, body: documents.Refusal | None = None) -> Response:
    """Withdraw a request of your own that has not started."""
    return Json((await site.gate.aio.cancel(id, by=person, reason=body.reason if body else "")).document())


@router.post("/requests/{id}/edit", dependencies=[Depends(_exact_numbers)], **_REQUEST)
async def edit(id: str, body: documents.Edit, site: ThisSite, person: Person) -> Response:
    """Replace it with a new request, which is returned and always waits."""
    return Json((await site.edit(id, body.arguments, person)).document())


@router.post("/requests/{id}/reconcile", **_REQUEST)
async def reconcile(id: str, body: documents.Reconciliation, site: ThisSite, person: Person) -> Response:
    """Settle an unknown outcome."""
    request = await site.gate.aio.reconcile(id, by=person, outcome=body.outcome, result=body.result, reason=body.reason)
    return Json(request.document())


def _external_tool(gate: Gate, name: str) -> Tool:
    """The effect is the server's to say, and never the agent's."""
    tool = gate.tools.get(name)
    if tool is None:
        return Tool.external(name, gate.policy.effect_of(name) or Effect.UNCLASSIFIED)
    if tool.body is not None:
        raise InvalidInput(f"{name} is a tool that the application runs itself, so it cannot be proposed over HTTP.")
    return tool
