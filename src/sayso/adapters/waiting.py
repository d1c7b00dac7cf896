"""For adapters whose caller cannot pause: it waits a while, is told "pending", and may come back."""

from sayso.agent.wording import describe, describe_edit
from sayso.gate import lifecycle
from sayso.records import Request, State


def raise_if_rejected(request: Request) -> None:
    """A rejection that came while the caller was away answers its retry, in place of a second prompt."""
    if request.state in (State.REJECTED, State.SKIPPED):
        raise lifecycle.refusal(request)


def explain(request: Request) -> str:
    """For the model: why its call did not run, or has no result."""
    if request.state is State.UNKNOWN:
        return (
            f"{describe_edit(request)}{request.outcome}\nThe same call is refused until the user settles this one. "
            f"Tell them: if nothing happened, `sayso reconcile {request.short_id} --outcome failed`."
        )
    if request.state is not State.PENDING:
        return describe(request)
    return (
        f"Pending, nothing ran. {request.outcome} Tell the user to decide it in `sayso watch` or the inbox. "
        "It will not run by itself: once it is approved, make exactly the same call again."
    )
