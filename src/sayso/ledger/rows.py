"""A request as it is stored: a body that is written once, and its progress."""

import msgspec
from msgspec.structs import replace

from sayso.ledger.database import Row
from sayso.records import Decision, Effect, Principal, Receipt, Record, Request, Review, Risk, Ruling, State, Verdict
from sayso.records.errors import LedgerError

COLUMNS = """CASE body WHEN '' THEN (SELECT long.body FROM sayso.long_bodies long WHERE request = id) ELSE body END,
    progress, state, version, due, id, owner, key, tool, effect, risk, digest, first_digest, event_at"""


class _Progress(Record, frozen=True):
    approvals: tuple[Decision, ...] = ()
    closing: Decision | None = None
    successor: str | None = None
    claims: int = 0
    permission_only: bool = False
    receipt: Receipt | None = None


_encode = msgspec.json.Encoder().encode
_decode_body = msgspec.json.Decoder(Request).decode
_decode_progress = msgspec.json.Decoder(_Progress).decode


def body_of(request: Request) -> str:
    return _encode(request).decode()


def progress_of(r: Request) -> str:
    return _encode(_Progress(r.approvals, r.closing, r.successor, r.claims, r.permission_only, r.receipt)).decode()


def due_of(request: Request) -> float | None:
    return request.deadline if request.state in (State.PENDING, State.APPROVED) else request.lease


def audience_of(request: Request) -> str | None:
    roles = {role for demand in request.verdict.demands for role in demand.roles}
    return _encode(sorted(roles)).decode() if roles else None


def load(row: Row) -> Request:
    body, progress, state, version, due = row[:5]
    if body is None:
        return _pruned(State(state), version, row[5:])
    try:
        request, p = _decode_body(body), _decode_progress(progress)
    except msgspec.MsgspecError as error:
        raise LedgerError(f"A stored request is damaged: {error}.") from None
    return replace(
        request,
        state=State(state),
        version=version,
        lease=due if state == "running" else None,
        approvals=p.approvals,
        closing=p.closing,
        successor=p.successor,
        claims=p.claims,
        permission_only=p.permission_only,
        receipt=p.receipt,
    )


def _pruned(state: State, version: int, kept: Row) -> Request:
    """Enough of it stays for a late retry to learn how it ended."""
    id, owner, key, tool, effect, risk, digest, first, at = kept
    reason, effect, risk = "Its details were pruned.", Effect(effect), Risk(risk)
    ran = state in (State.SUCCEEDED, State.FAILED)
    return Request(
        id=id,
        tool=tool,
        arguments={},
        owner=Principal(owner),
        key=key,
        verdict=Verdict(Ruling.ASK, effect, risk, reason),
        review=Review(effect, risk, reason),
        created=at,
        deadline=at,
        digest=digest,
        first_digest=first,
        schema="",
        state=state,
        version=version,
        closing=Decision(None, at, reason),
        receipt=Receipt(id, state, error=reason if state is State.FAILED else "", cut=True) if ran else None,
    )
