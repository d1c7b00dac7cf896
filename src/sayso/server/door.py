"""What every HTTP request passes before any route sees it. A new route is closed to strangers by default."""

import logging
import secrets
import time
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import HTTPException
from fastapi import Request as Http
from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.server.problems import refuse
from sayso.server.site import Site, Visit, caller_of

log = logging.getLogger("sayso.server")

_PROBES = ("/health", "/ready")  # an orchestrator calls them by whatever address it has
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_SMALL_BODY = 64 * 2**10
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Door:
    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app = app
        self._site = site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        http, began, status = Http(scope), time.perf_counter(), 0
        base, csrf_cookie = scope.get("root_path", ""), self._site.cookie("csrf")
        csrf = http.cookies.get(csrf_cookie) or secrets.token_urlsafe(32)
        visit = scope["sayso.visit"] = Visit(base, scope["path"].removeprefix(base), csrf)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["cache-control"] = "no-cache" if visit.path.startswith("/static/") else "no-store"
                if not http.cookies.get(csrf_cookie) and headers.get("content-type", "").startswith("text/html"):
                    flags = "Path=/; HttpOnly; SameSite=Lax" + "; Secure" * self._site.secure
                    headers.append("set-cookie", f"{csrf_cookie}={csrf}; {flags}")
            await send(message)

        try:
            limit = await self._admit(http, visit)
            await RequestBodyLimitMiddleware(self._app, limit)(scope, receive, send_with_headers)
        except Exception as error:
            response = await refuse(http, error)
            if not status:
                await response(scope, receive, send_with_headers)
        finally:
            if visit.path not in _PROBES:
                _log(http, status, time.perf_counter() - began)

    async def _admit(self, http: Http, visit: Visit) -> int:
        """Refuse the request, or give the most bytes that its body may have."""
        path, limit = visit.path, _SMALL_BODY
        if path not in _PROBES:
            self._check_host(http)
        if http.method not in ("GET", "HEAD"):
            self._check_origin(http)
        if path not in (*_PROBES, "/sign-in") and not path.startswith("/static/"):
            visit.caller = await self._site.identify(http)
            await caller_of(http)
            limit += 3 * self._site.gate.limits.max_argument_bytes  # escaping can make a byte three
        if (length := http.headers.get("content-length", "")).isdecimal() and int(length) > limit:
            raise HTTPException(413, f"The body has {length} bytes, and the limit is {limit}.")
        return limit

    def _check_host(self, http: Http) -> None:
        """A page elsewhere can point its own name at this address. It cannot choose the Host header."""
        names = (*_LOOPBACK, self._site.url.hostname) if self._site.url else _LOOPBACK
        with suppress(ValueError):
            if urlsplit(f"//{http.headers.get('host', '')}").hostname in names:
                return
        raise HTTPException(
            421, "This server does not know itself by that name. Give its address with --url, or url= if it is mounted."
        )

    def _check_origin(self, http: Http) -> None:
        url = self._site.url
        ours = (
            None,
            f"{http.scope['scheme']}://{http.headers.get('host')}",
            url and f"{url.scheme}://{url.netloc.lower()}",
        )
        from_here = http.headers.get("sec-fetch-site") in (None, "same-origin", "none")
        if not from_here or http.headers.get("origin") not in ours:
            raise HTTPException(403, "That came from another site's page, so nothing was changed.")


def _log(http: Http, status: int, seconds: float) -> None:
    """The route's pattern stands in for the address, whose query can hold a sign-in code."""
    if log.isEnabledFor(logging.INFO):
        caller = Visit.of(http).caller
        facts = {
            "method": http.method,
            "route": getattr(http.scope.get("route"), "path", None),
            "status": status,
            "ms": round(seconds * 1000, 1),
            "request": http.path_params.get("id") if status < 400 else None,
            "person": caller and caller.person.name,
            "agent": caller and caller.agent,
        }
        log.info("http", extra={"facts": {name: fact for name, fact in facts.items() if fact is not None}})
