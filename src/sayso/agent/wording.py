"""How a model is told what became of its call. The agent and the framework adapters say the same."""

from typing import Any

import msgspec

from sayso.records import Receipt, Request, State

HELD_BACK = "Not run, because an earlier call of this turn was refused. Call it again only if it still makes sense."
CANCELLED = "Not run: the task was cancelled first."
UNANSWERED = "No result yet: this call is pending. Do not call it again. You will be told when it has a result."

_ADVICE = {
    State.PENDING: "It is pending and has not run. Do not call it again. You will be told when it has a result.",
    State.APPROVED: "It has not run yet. Do not call it again. You will be told when it has a result.",
    State.RUNNING: "Its result is not in yet. Do not call it again.",
    State.UNKNOWN: "It may have taken effect. Do not call it again: a person has to find out.",
    State.DENIED: "Do not try to get the same effect in another way.",
    State.REJECTED: "Do not call it again, and do not try to get the same effect in another way.",
    State.SKIPPED: "Carry on without it.",
    State.EXPIRED: "Nobody rejected it. Say that it was not done.",
}


def describe(request: Request) -> str:
    """The state of a request, with its result if it has one, and what a person changed if it is an edit."""
    if request.receipt is not None and request.state in (State.SUCCEEDED, State.FAILED):
        text = describe_receipt(request.receipt)
    else:
        text = f"{request.outcome} {_ADVICE.get(request.state, '')}".rstrip()
    return f"{_describe_edit(request)}{text}"


def describe_receipt(receipt: Receipt) -> str:
    if receipt.state != State.SUCCEEDED:
        return f"The call failed: {receipt.error}"
    text = receipt.result if isinstance(receipt.result, str) else _json(receipt.result)
    if receipt.result is None or not text:
        return "The call succeeded, with no output."
    return shorten(text, len(text), cut=receipt.cut)


def describe_refusal(error: Exception) -> str:
    """For a call that never became a request, such as one with invalid arguments."""
    return f"Not run: {error}"


def describe_repeat(earlier: Request) -> str:
    """For a call that is the same as one already rejected, or one that still waits."""
    return f"Not asked again: this call was made before. {describe(earlier)}"


def shorten(text: str, limit: int, *, cut: bool = False) -> str:
    """Keep the start and the end of a long text, where a command puts what matters."""
    if len(text) > limit:
        half = limit // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters cut: too long to send]\n{text[-half:]}"
    return f"{text}\n[cut: the rest was too large to store]" if cut else text


def _describe_edit(request: Request) -> str:
    if request.edit is None:
        return ""
    old, new = request.edit.original, request.arguments
    changes = [
        f"{field} from {shorten(_json(old.get(field)), 400)} to {shorten(_json(new.get(field)), 4000)}"
        for field in old | new
        if old.get(field) != new.get(field)
    ]
    if not changes:
        return ""
    return (
        f"A person ({request.edit.by.name}) edited this call, changing {'; '.join(changes)}. "
        "What you first proposed is not wanted: do not call it again. The rest is about the edited call.\n"
    )


def _json(value: Any) -> str:
    return msgspec.json.encode(value, enc_hook=str).decode()
