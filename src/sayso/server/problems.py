"""A refusal as a response: problem+json for the API, and a page for a browser."""

import logging
import re
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request as Http
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse, Response
from starlette.datastructures import URL
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from sayso.records import errors
from sayso.records.text import visible
from sayso.server.documents import Json
from sayso.server.pages import page
from sayso.server.site import Site, Visit

log = logging.getLogger("sayso.server")

PROBLEM = "application/problem+json"
_STATUSES: dict[type[Exception], int] = {
    errors.Unavailable: 404,
    errors.NotEligible: 403,
    errors.Stopped: 403,
    errors.InvalidInput: 422,
    errors.Conflict: 409,
    errors.InProgress: 409,
    errors.RequestError: 409,
    errors.Halted: 423,
}
_CODES = {413: "too_large", 421: "unknown_host", 422: "invalid_input", 503: "not_ready"}
REFUSALS = tuple(_STATUSES)  # those that are the caller's to read; any other error may name the server's files


def status_of(error: Exception) -> int:
    return next(status for kind, status in _STATUSES.items() if isinstance(error, kind))


async def refuse(http: Http, error: Exception) -> Response:
    visit, (status, detail) = Visit.of(http), _explain(error)
    title, headers = HTTPStatus(status).phrase, dict(getattr(error, "headers", None) or {})
    if status == 401:
        headers["www-authenticate"] = "Bearer"
    if visit.path.startswith(("/api/", "/ready")):
        name = type(error).__name__ if isinstance(error, REFUSALS) else _CODES.get(status, title.replace(" ", ""))
        code = re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower()
        problem: dict[str, Any] = {"title": title, "status": status, "code": code, "detail": visible(detail)}
        if isinstance(error, errors.RequestError) and visit.caller and visit.caller.may_see(error.request):
            problem["request"] = error.request.document()
        return Json(problem, status, headers, PROBLEM)
    site: Site = http.app.state.site
    if status == 401 and http.method == "GET" and not visit.path.endswith("/live"):
        if site.own_sign_in:
            return RedirectResponse(f"{visit.base}/sign-in?{urlencode({'then': visit.path})}", 303)
        if site.sign_in_url:
            back = f"{visit.base}/{quote(visit.path.lstrip('/'))}"  # never an address of another host
            return RedirectResponse(URL(site.sign_in_url).include_query_params(next=back), 303)
    response = await page(http, "problem.html", status, title=title, detail=detail)
    response.headers.update(headers)
    return response


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, REFUSALS):
        return status_of(error), str(error)
    if isinstance(error, HTTPException | RequestValidationError) and isinstance(error.__cause__, ValueError):
        return 422, f"The body is not valid JSON in UTF-8: {error.__cause__}."
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 422, " ".join(f"{'.'.join(map(str, one['loc']))}: {one['msg']}." for one in error.errors()[:5])
    if isinstance(error, ClientDisconnect):
        return 400, "The body did not arrive whole."
    if isinstance(error, errors.SaysoError):
        log.error("unavailable", extra={"facts": {"cause": str(error)}})
        return 503, "The server cannot use its ledger or its settings just now. Its log says why."
    log.error("failure", exc_info=error)
    return 500, "The server failed. Read the request again to see where it stands."
