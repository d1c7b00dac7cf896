"""What every part of the gate stands on: its tools, policy and ledger, and the one way to make a step."""

import os
import threading
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sayso import settings
from sayso.gate import callers, lifecycle, values
from sayso.gate.context import ToolContext
from sayso.gate.guards import Guards
from sayso.gate.tools import Tool, names
from sayso.ledger import Ledger, Step, locate
from sayso.policy import Grants, Policy
from sayso.records import Decision, Principal, Receipt, Request, State
from sayso.records.errors import InvalidInput, SetupError, ToolFailed, Unavailable, UnknownTool

StrPath = str | os.PathLike[str]


class Core:
    def __init__(
        self,
        db: StrPath | None = None,
        policy: StrPath | Policy | None = None,
        *,
        approvers: Collection[str] = (),
        deps: Callable[..., Any] | None = None,
        limits: settings.Limits | None = None,
        workspace: StrPath | None = None,
    ) -> None:
        """Nothing is opened until first use, but a wrong policy is refused here.

        `db` is a SQLite file or a postgresql:// URL, by default the user's own ledger. With no `policy`, the user's
        and the workspace's apply. `approvers` are the roles that decide where a rule names none, in place of the
        owner. `deps` builds `ToolContext.deps`, from nothing or from that context.
        """
        self.address = locate(settings.database() if db is None else os.fspath(db))
        self.limits = limits or settings.Limits.from_environment()
        self.tools: dict[str, Tool] = {}
        self.guards = Guards()
        self.policy = _policy(policy, names(approvers), workspace, self.address)
        self._deps = deps
        self._clock: Callable[[], float] | None = None
        self._grants: dict[tuple[str, str | None], Grants] = {}
        self._rehearsals: dict[str, threading.Event] = {}
        self._opening = threading.Lock()
        self._opened: Ledger | None = None

    @property
    def ledger(self) -> Ledger:
        opened = self._opened
        return self._open() if opened is None or opened.inherited else opened

    def now(self) -> float:
        return self.ledger.db.now()

    def close(self) -> None:
        """Write what is still unlogged and let go of the database. The next use opens it again."""
        with self._opening:
            opened, self._opened = self._opened, None
        if opened:
            opened.close()

    @contextmanager
    def diverted(self, db: StrPath, clock: Callable[[], float]) -> Iterator[None]:
        """Use another ledger and clock for a while, as `sayso.testing.isolated` does."""
        own = self.address, self._clock, self._grants, self._opened
        self.address, self._clock, self._grants, self._opened = locate(os.fspath(db)), clock, {}, None
        try:
            yield
        finally:
            self.close()
            self.address, self._clock, self._grants, self._opened = own

    def add(self, tool: Tool) -> None:
        if self.tools.setdefault(tool.name, tool) is not tool:
            raise SetupError(f"This gate already has a tool named {tool.name}.")

    def get(self, id: str, *, by: Principal) -> Request:
        """The request as it stands now, if `by` owns it or may decide it."""
        require_principal(by)
        request = self.ledger.requests.get(id) if isinstance(id, str) else None
        if request is None or not request.is_for(by):
            raise Unavailable(f"There is no request {str(id)[:40]!a} that {by.name} may see.")
        return self._current(request)

    def latest(self, id: str, *, by: Principal) -> Request:
        """The request, or the last of those that replaced it."""
        request = self.get(id, by=by)
        while request.successor:
            request = self.get(request.successor, by=by)
        return request

    def sweep(self) -> None:
        """Expire overdue requests, and mark those of lost executors unknown. Reading one does the same for it."""
        while overdue := self.ledger.requests.overdue(self.now()):
            with self.ledger.db.transaction():
                for request in overdue:
                    self._lapse(request)

    def _open(self) -> Ledger:
        with self._opening:
            if self._opened is None or self._opened.inherited:
                sweep = weakref.WeakMethod(self.sweep)  # the ledger must not keep its gate alive
                ledger = Ledger(self.address, self.limits.lease_seconds, lambda: (s := sweep()) and s(), self._clock)
                weakref.finalize(self, ledger.close)
                self._opened = ledger
            return self._opened

    def _expecting(self, state: State, id: str, by: Principal) -> Request:
        """Like `get`, for a caller about to compare-and-set: with no query if this process left it in `state`."""
        require_principal(by)
        seen = self.ledger.requests.recall(id) if isinstance(id, str) else None
        if seen and seen.state is state and seen.deadline > self.now() and not seen.review.preview.rehearsing:
            return seen if seen.is_for(by) else self.get(id, by=by)
        return self.get(id, by=by)

    def _current(self, request: Request) -> Request:
        while lifecycle.is_overdue(request, self.now()):
            request = self._lapse(request) or self.ledger.requests.get(request.id) or request
        return request

    def _lapse(self, request: Request) -> Request | None:
        if request.state is not State.RUNNING:
            return self._close_unrun(request, State.EXPIRED, None)
        receipt = Receipt(request.id, State.UNKNOWN, error="Its executor has stopped reporting.")
        return self._step(request, None, {"claim": request.claims}, state=State.UNKNOWN, lease=None, receipt=receipt)

    def _close_unrun(
        self, request: Request, state: State, by: Principal | None, reason: str = "", **changes: Any
    ) -> Request | None:
        closing = Decision(by, self.now(), self._fit_reason(reason))
        return self._step(request, by, {"reason": closing.reason, **changes}, state=state, closing=closing, **changes)

    def _step(
        self, request: Request, by: Principal | None, facts: dict[str, Any], kind: str = "", **changes: Any
    ) -> Request | None:
        """Make one step, with its audit event. None if somebody else's step came first."""
        new = replace(request, version=request.version + 1, **changes)
        return new if self.ledger.requests.advance(request, new, self._event(new, by, facts, kind)) else None

    def _event(self, request: Request, by: Principal | None, facts: dict[str, Any], kind: str = "") -> Step:
        known = {"rules": request.verdict.rules, "policy": request.verdict.policy, **facts}
        if request.secret and "reason" in known:
            known["reason"] = values.without_secrets(facts["reason"], request.arguments, request.secret)
        told = {name: fact for name, fact in known.items() if fact}
        return Step(self.now(), kind or request.state.value, by.name if by else None, told)

    def _fit_reason(self, reason: str) -> str:
        return str(values.as_result(reason, self.limits)[0]) if reason else ""

    def _tool_named(self, name: str) -> Tool:
        if isinstance(name, str) and (tool := self.tools.get(name)):
            return tool
        raise UnknownTool(f"There is no tool {str(name)[:80]!a}. The tools are: {', '.join(self.tools) or 'none'}.")

    def _tool_of(self, request: Request) -> Tool:
        tool = self.tools.get(request.tool)
        if not request.schema and (tool is None or tool.parameters.fingerprint):
            return Tool.external(request.tool, self.policy.effect_of(request.tool) or request.verdict.effect)
        if tool is None:
            raise UnknownTool(
                f"This needs the code of the tool {request.tool}, which this process does not have. Nothing changed. "
                "Use the program that proposed it, or name it with `--app module:name`."
            )
        return tool

    def _context(self, deps: Any = None, **known: Any) -> ToolContext:
        caller = callers.current.get()
        context = ToolContext(deps=deps, stopping=caller.stopping if caller else threading.Event(), **known)
        if deps is not None or self._deps is None:
            return context
        try:
            built = self._deps(context) if self._deps_take_context else self._deps()
        except Exception as error:
            raise ToolFailed(f"Its dependencies could not be built: {type(error).__name__}: {error}") from error
        return ToolContext(deps=built, stopping=context.stopping, **known)

    def _context_of(self, request: Request, **known: Any) -> ToolContext:
        return self._context(
            owner=known.pop("owner", request.owner),
            verdict=known.pop("verdict", request.verdict),
            context=request.context,
            origin=request.origin,
            operation_id=request.id,
            preview=request.review.preview,
            **known,
        )

    @cached_property
    def _deps_take_context(self) -> bool:
        import inspect

        try:
            inspect.signature(self._deps).bind()  # type: ignore[arg-type]
        except TypeError:
            return True
        except ValueError:  # a built-in, such as `dict`
            pass
        return False


def require_principal(person: object) -> None:
    if not isinstance(person, Principal):
        raise InvalidInput(f"`owner` and `by` take a Principal, not {type(person).__name__}. Nothing ran.")


def _policy(
    given: StrPath | Policy | None, approvers: tuple[str, ...], workspace: StrPath | None, address: str | Path
) -> Policy:
    if isinstance(given, Policy):
        if approvers:
            raise SetupError("A ready-made Policy has its own approvers: name them there, not on the Gate.")
        return given
    protected = [str(address)] if isinstance(address, Path) else []
    if given is None:
        return Policy.for_workspace(settings.workspace(workspace or "."), approvers=approvers, protected=protected)
    return Policy.from_file(Path(given), approvers=approvers, protected=protected)
