"""Puts the inbox and the API together as one ASGI application."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from sayso.gate import Gate
from sayso.records import SaysoError
from sayso.server import api, lists, request_page
from sayso.server.door import Door
from sayso.server.problems import PROBLEM, refuse
from sayso.server.sessions import sign_in_routes
from sayso.server.site import Equip, Identify, Site, ThisSite


def create_app(
    gate: Gate,
    *,
    url: str | None = None,
    identify: Identify | None = None,
    sign_in_url: str | None = None,
    equip: Equip | None = None,
) -> FastAPI:
    """The inbox and the API for `gate`, to serve as they are or to mount in a FastAPI or Starlette application.

    `url` is where people reach it; with none it answers only to loopback's names. `identify` takes the HTTP request
    and gives a `Principal`, a `Caller` or None, in place of sayso's own people and tokens. A browser that it does not
    know is sent to `sign_in_url`, with the path that it wanted as `next`. `equip` opens another gate on the same ledger
    in which to edit a request, for tools and policies that differ by workspace.
    """
    site = Site(gate, url, identify, sign_in_url, equip)
    app = _App(
        title="sayso",
        summary="Propose a call, wait for a person, claim it once, and report how it ended.",
        version=version("sayso"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # these pages load their scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"logs": False},  # they would quote arguments
    )
    app.state.site = site
    app.add_middleware(Door, site=site)
    for refusal in (SaysoError, HTTPException, RequestValidationError):
        app.add_exception_handler(refusal, refuse)
    for router in (lists.router, request_page.router, api.router):
        app.include_router(router)
    if site.own_sign_in:
        app.include_router(sign_in_routes())
    app.add_api_route("/health", _health, include_in_schema=False)
    app.add_api_route("/ready", _ready, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("sayso.server", "static")]))
    return app


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """FastAPI would list a refusal under the media type of a success."""
        document = super().openapi()
        for operations in document["paths"].values():
            for operation in operations.values():
                schema = {"$ref": "#/components/schemas/Problem"}
                operation["responses"]["4XX"]["content"] = {PROBLEM: {"schema": schema}}
        return document


async def _health() -> dict[str, str]:
    return {"status": "alive"}


def _ready(site: ThisSite) -> dict[str, str]:
    site.gate.halts()  # any read shows that the ledger answers
    return {"status": "ready"}
