"""Signing in and out, and the check that a form came from one of our pages."""

import re
import secrets
import time
from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException
from fastapi import Request as Http
from fastapi.responses import RedirectResponse, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict

from sayso.ledger.people import SESSION_SECONDS
from sayso.server.pages import page
from sayso.server.site import Person, ThisSite, Visit

_ATTEMPTS_A_MINUTE = 10


async def _checked_form(http: Http, site: ThisSite) -> ImmutableMultiDict[str, str]:
    sent = await http.form(max_files=0, max_part_size=3 * site.gate.limits.max_argument_bytes)
    form = ImmutableMultiDict([(name, str(value)) for name, value in sent.multi_items()])
    if not secrets.compare_digest(form.get("csrf", "").encode(), Visit.of(http).csrf.encode()):
        raise HTTPException(403, "This form is out of date, so nothing was changed. Reload its page and try again.")
    return form


Form = Annotated[ImmutableMultiDict[str, str], Depends(_checked_form)]


class _Attempts:
    """Counts each address's failed sign-ins, and forgets them all every minute."""

    def __init__(self) -> None:
        self._since = time.monotonic()
        self._failed: Counter[str] = Counter()

    def begin(self, address: str) -> None:
        """An attempt counts as failed from its start, so that many at once cannot pass the limit."""
        if time.monotonic() - self._since > 60:
            self._since, self._failed = time.monotonic(), Counter()
        if self._failed[address] >= _ATTEMPTS_A_MINUTE:
            raise HTTPException(429, "Too many failed sign-ins. Try again in a minute.", {"retry-after": "60"})
        self._failed[address] += 1

    def succeed(self, address: str) -> None:
        self._failed[address] -= 1


def sign_in_routes() -> APIRouter:
    router, attempts = APIRouter(include_in_schema=False), _Attempts()

    @router.get("/sign-in")
    async def offer(http: Http, code: str = "", then: str = "/") -> Response:
        # Opening a link spends nothing: a chat's preview or a mail scanner opens it first.
        return await page(http, "sign-in.html", code=code, then=then)

    @router.post("/sign-in")
    async def sign_in(http: Http, site: ThisSite, form: Form) -> Response:
        address, then = http.client.host if http.client else "", form.get("then", "")
        attempts.begin(address)
        session = await run_in_threadpool(lambda: site.people.sign_in(form.get("code", "").strip()))
        if session is None:
            refused = "That link or token is wrong, used or expired, or it is an agent's."
            return await page(http, "sign-in.html", 403, refused=refused, then=then)
        attempts.succeed(address)
        response = RedirectResponse(Visit.of(http).base + (then if re.fullmatch(r"(/[\w-]+)+", then) else "/"), 303)
        response.set_cookie(site.cookie("session"), session, SESSION_SECONDS, secure=site.secure, httponly=True)
        return response

    @router.post("/sign-out")
    def sign_out(http: Http, site: ThisSite, _: Person, __: Form) -> Response:
        if session := site.people.find(http.cookies.get(site.cookie("session"), "")):
            site.people.revoke_credential(session.id)
        response = RedirectResponse(f"{Visit.of(http).base}/sign-in", 303)
        response.delete_cookie(site.cookie("session"), secure=site.secure, httponly=True)
        return response

    return router
