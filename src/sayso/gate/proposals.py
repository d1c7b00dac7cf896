"""A judged call becomes a request, or finds the one that it already is."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from sayso.gate import callers, lifecycle, values
from sayso.gate.core import require_principal
from sayso.gate.judging import NOWHERE, Given, Judged, Judging, described
from sayso.gate.tools import Tool
from sayso.records import Decision, Origin, Preview, Principal, Request, Review, Ruling, State
from sayso.records.errors import Conflict, Denied, InvalidInput, LedgerError, LimitExceeded

Along = Callable[[Request], object]  # a caller's own writes to the ledger

_FIRST_STATE = {Ruling.ALLOW: State.APPROVED, Ruling.ASK: State.PENDING, Ruling.DENY: State.DENIED}
_LONGEST_KEY = 500
_ID_LETTERS = b"abcdefghijkmnpqrstuvwxyz23456789" * 8
_NO_PREVIEW = Preview()


class Proposals(Judging):
    def propose(
        self,
        tool: str | Tool,
        arguments: Given,
        *,
        owner: Principal,
        key: str | None = None,
        context: dict[str, Any] | None = None,
        origin: Origin = NOWHERE,
    ) -> Request:
        """Store the call as a request that is pending, approved by the policy, or denied. Runs nothing.

        The same `key` and call give the same request, in whatever state it now is. With no key, so does the same
        call for as long as its request is open.
        """
        return self._propose(self._judge(tool, arguments, owner, context, origin), key)

    def find(self, key: str, *, by: Principal) -> Request | None:
        """The request that holds this key of `by`'s."""
        require_principal(by)
        found = self.ledger.requests.by_key(by.name, _checked(key))
        return found and self._current(found)

    def rehearse(self, id: str, *, by: Principal) -> Request:
        """Wait until the request's rehearsal is attached. If this process is not making one, it starts it."""
        request = self.get(id, by=by)
        if request.state is State.PENDING and request.review.preview.rehearsing:
            finished = self._start_rehearsal(request, self._judge_again(request, request.owner))
            while not (finished.wait(0.05) or callers.stopping()):
                pass
            request = self.get(id, by=by)
        return request

    def _propose(self, judged: Judged, key: str | None, along: Along | None = None) -> Request:
        key = key if key is None else _checked(key)
        owner, digest, first_digest = judged.call.owner, judged.digest, judged.first_digest
        digests = (digest, first_digest or digest)
        reuses = key is not None or judged.verdict.ruling is not Ruling.DENY
        # A repeat must find its request even where the first run has since made a preview impossible.
        if judged.tool.preview and reuses and (earlier := self._earlier(owner, key, digests)):
            return earlier
        request = self._draft(judged, key, digest, first_digest)
        try:
            while not self._add_with(along, request, unless_open=key is None):
                if earlier := self._earlier(owner, key, digests) or self.ledger.requests.get(request.id):
                    return earlier
                self._name_obstacle(request)
        except LedgerError as error:
            raise LedgerError(f"{error} Nothing ran.") from error
        if request.review.preview.rehearsing:
            self._start_rehearsal(request, judged)
        return request

    def _earlier(self, owner: Principal, key: str | None, digests: tuple[str, str]) -> Request | None:
        if key is None:
            twin = self.ledger.requests.open_twin(owner.name, digests)
            twin = twin and self._current(twin)
            return None if twin is None or twin.state.settled else twin
        holder = self.find(key, by=owner)
        if holder and set(digests).isdisjoint(holder.digests):
            raise Conflict(f"The key {key!r} belongs to request {holder.short_id}, which is another call. Nothing ran.")
        return holder

    def _draft(self, judged: Judged, key: str | None, digest: str, first_digest: str | None) -> Request:
        tool, arguments, call, origin, verdict = judged
        preview = self._preview(judged) if verdict.ruling is Ruling.ASK else _NO_PREVIEW
        command, paths = (call.access.command, call.access.reads + call.access.writes) if call.access else (None, ())
        now = self.now()
        return Request(
            id=_new_id(),
            tool=tool.name,
            arguments=arguments.data,
            owner=call.owner,
            context=call.context,
            origin=origin,
            workspace=judged.workspace,
            key=key,
            verdict=verdict,
            review=Review(
                verdict.effect, verdict.risk, verdict.reason, verdict.rules, command, verdict.culprit, paths, preview
            ),
            created=now,
            deadline=now + (verdict.expires or self.limits.deadline_seconds),
            digest=digest,
            first_digest=first_digest,
            schema=tool.parameters.fingerprint,
            secret=tool.secret,
            state=_FIRST_STATE[verdict.ruling],
            closing=Decision(None, now, verdict.reason) if verdict.ruling is Ruling.DENY else None,
        )

    def _preview(self, judged: Judged) -> Preview:
        tool, arguments, call, origin, verdict = judged
        if tool.preview is None:
            return _NO_PREVIEW
        known = {"owner": call.owner, "context": call.context, "origin": origin, "verdict": verdict}
        return _storable(described(tool, "preview", arguments, lambda: self._context(**known)))

    def _add(self, request: Request, by: Principal | None, *, unless_open: bool) -> bool:
        facts = {
            "arguments": values.for_audit(request.arguments, request.secret),
            "agents": request.origin.agents,
            "replaces": request.replaces,
            "reason": request.closing.reason if request.closing else "",
        }
        step = self._event(request, by, facts, "allowed" if request.state is State.APPROVED else "")
        return self.ledger.requests.add(request, step, unless_open=unless_open, max_pending=self.limits.max_pending)

    def _add_with(self, along: Along | None, request: Request, *, unless_open: bool) -> bool:
        if along is None:
            return self._add(request, request.owner, unless_open=unless_open)
        with self.ledger.db.transaction():
            if added := self._add(request, request.owner, unless_open=unless_open):
                along(request)
        return added

    def _name_obstacle(self, request: Request) -> None:
        """Raise for whatever kept the request out of the ledger, unless that has gone away."""
        owner, requests = request.owner.name, self.ledger.requests
        if twin := requests.doubtful_twin(owner, request.digests, self.now()):
            if (twin := self._current(twin)).state is State.UNKNOWN:
                raise lifecycle.refusal(twin)
        elif request.state is State.PENDING:
            self.sweep()
            if requests.count_pending(owner) >= (most := self.limits.max_pending):
                raise LimitExceeded(
                    f"{owner} has {most:,} pending requests, which is the limit (SAYSO_MAX_PENDING). Nothing ran. "
                    "Decide or cancel some first."
                )

    def _judge_again(self, request: Request, owner: Principal, edited: Given | None = None) -> Judged:
        """By today's tool and policy. The guards have already had the stored arguments."""
        given = request.arguments if edited is None else edited
        tool = self._tool_of(request)
        judged = self._judge(tool, given, owner, request.context, request.origin, guarded=edited is not None)
        if judged.workspace != request.workspace:
            raise Conflict(f"Request {request.short_id} belongs to the workspace {request.workspace}. Nothing ran.")
        return judged

    def _replace(self, old: Request, judged: Judged, by: Principal | None, why: str, **extra: Any) -> Request | None:
        """Put a pending request in the place of `old`, and give that, now superseded. None if it moved meanwhile."""
        if judged.verdict.ruling is Ruling.DENY:
            raise Denied(f"That would be denied: {judged.verdict.reason} Request {old.short_id} stays as it was.", old)
        if judged.verdict.ruling is Ruling.ALLOW:
            reason = f"It replaces request {old.short_id}, so it waits whatever the policy allows."
            judged = judged._replace(verdict=replace(judged.verdict, ruling=Ruling.ASK, reason=reason, rules=()))
        digest, first_digest = judged.digest, old.first_digest or old.digest
        new = replace(
            self._draft(judged, old.key, digest, None if first_digest == digest else first_digest),
            replaces=old.id,
            **{"edit": old.edit, **extra},
        )
        if old.claims:
            new = _warned_of_attempt(new, old)
        with self.ledger.db.transaction():
            superseded = self._close_unrun(old, State.SUPERSEDED, by, why, successor=new.id)
            if superseded and not self._add(new, by, unless_open=False):
                self._name_obstacle(new)
                raise Conflict(f"Request {old.short_id} could not be replaced just now, and stays as it was.")
        if superseded and new.review.preview.rehearsing:
            self._start_rehearsal(new, judged)
        return superseded

    def _start_rehearsal(self, request: Request, judged: Judged) -> threading.Event:
        finished = threading.Event()
        if (running := self._rehearsals.setdefault(request.id, finished)) is finished:
            # Not a daemon: a command that pauses and exits leaves its request ready to approve.
            caller = callers.Caller()
            rehearsal = callers.in_thread(lambda: self._rehearse(request, judged, caller), caller, daemon=False)
            rehearsal.add_done_callback(lambda _: self._rehearsals.pop(request.id).set())
        return running

    def _rehearse(self, request: Request, judged: Judged, caller: callers.Caller) -> None:
        """Nothing happens if another process attaches its rehearsal first, or the request closes."""
        with suppress(LedgerError), self.ledger.wakeups.waking(caller.stop, request.id, request.version):
            try:
                if judged.verdict.ruling is Ruling.DENY:
                    self._close_unrun(request, State.DENIED, None, judged.verdict.reason)
                    return
                made = described(judged.tool, "rehearse", judged.arguments, lambda: self._context_of(request))
            except InvalidInput as error:
                self._close_unrun(request, State.CANCELLED, None, f"Its rehearsal failed. {error}")
            else:
                preview = replace(_storable(made), rehearsing=False)
                self._step(request, None, {}, "rehearsed", review=replace(request.review, preview=preview))


def _warned_of_attempt(request: Request, old: Request) -> Request:
    """An outside system tells a retry by its id, and a replacement has a new one."""
    preview = request.review.preview
    warnings = (
        f"Request {old.short_id} was started before. If it did take effect, this repeats it.",
        *preview.warnings,
    )
    return replace(request, review=replace(request.review, preview=replace(preview, warnings=warnings)))


def _new_id() -> str:
    """120 random bits, in letters and digits that are hard to mistake."""
    return os.urandom(24).translate(_ID_LETTERS).decode()


def _checked(key: str) -> str:
    if not (isinstance(key, str) and 0 < len(key) <= _LONGEST_KEY and key.isprintable()):
        raise InvalidInput(f"A key is 1 to {_LONGEST_KEY} printable characters, not {str(key)[:40]!a}. Nothing ran.")
    return key


def _storable(preview: Preview | str | None) -> Preview:
    """File names and output may hold bytes that are not text."""
    if not isinstance(preview, Preview):
        return Preview(summary=values.as_text(str(preview or "")))
    text = values.as_text
    changes = (replace(c, path=text(c.path), note=text(c.note), diff=text(c.diff)) for c in preview.changes)
    return replace(
        preview,
        summary=text(preview.summary),
        output=text(preview.output),
        warnings=tuple(map(text, preview.warnings)),
        changes=tuple(changes),
    )
