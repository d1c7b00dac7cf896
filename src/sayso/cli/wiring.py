"""From an id to the code that it needs: a workspace's tools, a hook's, or an application's."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sayso.cli.common import open_gate, open_ledger
from sayso.cli.waiting import is_ours, is_relayed
from sayso.gate import Gate
from sayso.ledger.runs import Runs
from sayso.records import Principal, Request
from sayso.records.errors import InvalidInput, SetupError, Unavailable
from sayso.records.runs import Run

if TYPE_CHECKING:
    from sayso.agent import Agent
    from sayso.workspace import Workspace


def find(gate: Gate, id: str, by: Principal) -> Run | Request:
    """The one run or request of `by`'s whose id starts so."""
    found: list[Run | Request] = []
    for look in (lambda: Runs(gate.ledger.db).get(id, by=by), lambda: gate.get(gate.resolve(id, by=by), by=by)):
        try:
            found.append(look())
        except Unavailable:
            continue
    if len(found) > 1:
        raise InvalidInput(f"Both a run and a request start with {id!r}. Give more of the id.")
    if not found:
        raise Unavailable(f"There is no run or request {id[:40]!a} that {by.name} may see.")
    return found[0]


@contextmanager
def coding_tools(gate: Gate, root: Path, echo: Callable[[bytes], None] | None = None) -> Iterator["Workspace"]:
    """Add a workspace's tools to `gate`. Its background commands end with the block."""
    from sayso.workspace import Workspace

    if not root.is_dir():
        raise SetupError(f"The workspace {root} no longer exists. Nothing was run.")
    with closing(Workspace(root, echo=echo)) as workspace:
        workspace.install(gate)
        yield workspace


@contextmanager
def equipped(request: Request, db: str | None, app: str | None = None, policy: Path | None = None) -> Iterator[Gate]:
    """A gate with the request's tool, where that can be found, and under the policy of the request's workspace."""
    place = request.workspace
    if app is None and place is None and is_ours(request):  # a plan or a fact touches no file, but its run has a place
        with open_ledger(db) as ledger:
            place = Runs(ledger.ledger.db).get(request.origin.run or "", by=request.owner).workspace
    root = Path(place) if place else None
    with open_gate(db, policy, app, workspace=root) as gate, ExitStack() as stack:
        if app is None and is_relayed(request):
            from sayso.adapters.hooks import tool_of

            if tool := tool_of(gate, request):
                gate.add(tool)
        elif app is None and root:
            stack.enter_context(coding_tools(gate, root))
            if request.tool not in gate.tools:
                _silent_agent(gate, root)  # brings the tools of plans and of memory
        yield gate


def cancel_run(gate: Gate, run: Run) -> Run:
    """End a run of any agent, which takes none of that agent's code."""
    import asyncio

    return asyncio.run(_silent_agent(gate).cancel(run.id, by=run.owner))


def _silent_agent(gate: Gate, root: Path | None = None) -> "Agent":
    from sayso.agent import Agent
    from sayso.agent.models.scripted import ScriptedModel

    return Agent(ScriptedModel(), gate, workspace=root)


def notices(gate: Gate, workspace: "Workspace") -> Iterator[str]:
    """What a person should know before they start work here."""
    if workspace.notice:
        yield workspace.notice
    if gate.policy.untrusted:
        yield f"{gate.policy.untrusted} can only tighten the policy until you run `sayso trust`."
