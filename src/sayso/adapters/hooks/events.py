"""The two events of a hook: before a call, its permission; after it, its outcome."""

import time
from contextlib import suppress
from typing import Any

from sayso import settings
from sayso.adapters import waiting
from sayso.adapters.hooks.hosts import Host, Payload
from sayso.adapters.hooks.notes import Note
from sayso.adapters.hooks.tools import HostCall, shape_of
from sayso.agent.wording import describe_edit
from sayso.gate import Gate, lifecycle
from sayso.records import Effect, Origin, Principal, Request, Ruling, State
from sayso.records.errors import AlreadyDecided, InProgress, Stopped, Superseded, Unavailable

Answer = dict[str, Any] | None

_REPORT_SECONDS = 3600  # after which a permission with no report is recorded as unknown


def before(gate: Gate, owner: Principal, host: Host, payload: Payload, wait: float) -> Answer:
    """The answer that lets the call go on; None leaves it to the host's own rules. A refusal is raised."""
    shape = shape_of(host.name, payload.tool_name)
    arguments = shape.ours(payload.tool_input)
    workspace = str(settings.workspace(host.project(payload)))
    call = HostCall(host.name, payload.tool_name, payload.session_id, payload.cwd, workspace, frozenset(arguments))
    gate.add(call.tool(gate))
    proposal: dict[str, Any] = {"owner": owner, "context": call.context, "origin": Origin(agents=(host.title,))}
    verdict = gate.check(shape.tool, arguments, **proposal)
    if verdict.ruling is Ruling.ALLOW and verdict.effect is Effect.READ:
        gate.call(shape.tool, arguments, **proposal)
        return None

    unheard, end = Note(call.context, arguments), time.monotonic() + wait
    if earlier := unheard.take():
        with suppress(Unavailable):
            waiting.raise_if_rejected(gate.latest(earlier, by=owner))
    while True:
        try:
            request = _decided(gate, gate.propose(shape.tool, arguments, **proposal), unheard, end)
            if request.state is State.APPROVED and request.arguments != arguments and host.may_miss_an_edit():
                raise Stopped(f"Nothing ran. {describe_edit(request)}It is approved, so make the edited call yourself.")
            request = gate.claim(request.id, by=owner, timeout=_REPORT_SECONDS, permission_only=True)
            break
        except (Superseded, InProgress, AlreadyDecided):
            continue  # its preview went stale, or a twin of this call took the permission: it needs a new one
    edited = payload.tool_input | shape.theirs(request.arguments) if request.arguments != arguments else None
    Note.for_outcome(payload, edited or payload.tool_input).write(request.id)
    if not request.approvals:
        return None
    return host.approval(f"sayso: {describe_edit(request) or request.outcome}", edited)


def _decided(gate: Gate, request: Request, unheard: Note, end: float) -> Request:
    """Wait for the decision, through any edits. If the wait ends first, the note stays for the retry."""
    while (request := gate.latest(request.id, by=request.owner)).state is State.PENDING:
        unheard.write(request.id)
        if (left := end - time.monotonic()) <= 0:
            raise lifecycle.refusal(request)
        gate.wait(request.id, by=request.owner, timeout=left)
    unheard.take()
    return request


def after(gate: Gate, owner: Principal, host: Host, payload: Payload, id: str) -> Answer:
    """Record how the call with request `id` ended."""
    request = gate.get(id, by=owner)
    call = HostCall.of(request)
    assert call is not None
    gate.add(call.tool(gate))
    state, result, error = State.SUCCEEDED, payload.tool_response, payload.failure
    if request.review.command is not None and error.startswith("Exit code"):
        result, error = error, ""  # a command that exits has a known outcome, whatever its status
    elif error:
        state = State.FAILED if request.tool in ("write_file", "edit_file") else State.UNKNOWN
    gate.report(id, by=owner, claim=request.claims, state=state, result=result, error=error)
    return host.afterword(f"sayso: {describe_edit(request)}") if request.edit else None
