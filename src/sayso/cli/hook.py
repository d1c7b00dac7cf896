"""`sayso hook HOST`: answer one event of a coding agent.

A host runs the call when its hook crashes or is late, so here every failure becomes a refusal, and in time.
"""

import gc
import os
import sys
import threading
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sayso.adapters.hooks.hosts import Host

_OPTIONS = ("--wait", "--db", "--policy")
_GRACE = 20  # seconds after the wait in which to finish; an installed hook's timeout leaves 30
_LONGEST_WAIT = 24 * 3600
_REFUSED = 2  # the exit code that blocks a call in every host, provided that there is a reason on standard error


def main(argv: list[str]) -> int:
    if not argv or argv[0] in ("install", "remove", "-h", "--help") or "--help" in argv:
        from sayso.cli.common import invoke
        from sayso.cli.hook_setup import app

        return invoke("hook", app, argv if argv[:1] in (["install"], ["remove"]) else ["--help"])
    gc.disable()  # loading and unloading modules is most of a hook's time, and collecting their garbage a sixth of it
    try:
        _load_msgspec()
        return _answer(argv[0], argv[1:])
    except BaseException as error:
        from sayso.records.errors import SaysoError

        known = isinstance(error, SaysoError)
        return _refuse(str(error) if known else f"The hook failed: {type(error).__name__}: {error}")
    finally:
        gc.freeze()
        gc.enable()


def _load_msgspec() -> None:
    """Without typing_extensions, which it would load for types that no record of ours has."""
    hidden = sys.modules.setdefault("typing_extensions", None) is None  # type: ignore[arg-type]
    try:
        import msgspec  # noqa: F401
    finally:
        if hidden:
            del sys.modules["typing_extensions"]


def _answer(name: str, words: list[str]) -> int:
    from sayso.adapters.hooks.hosts import HOSTS
    from sayso.records.errors import SetupError

    options = dict(zip(words[::2], words[1::2], strict=False))
    if name not in HOSTS or len(words) % 2 or options.keys() - _OPTIONS:
        raise SetupError(f"Usage: sayso hook {'|'.join(HOSTS)} [--wait SECONDS] [--db FILE|URL] [--policy FILE]")
    host = HOSTS[name]
    if sys.stdin.isatty():
        raise SetupError(f"{host.title} runs this command itself, once you have run `sayso hook install {name}`.")
    try:
        wait = min(max(0.0, float(options.get("--wait", host.patience - _GRACE - 10))), _LONGEST_WAIT)
    except ValueError:
        raise SetupError(f"--wait takes a number of seconds, not {options['--wait']!r}.") from None
    late = "The hook ran out of time, because the ledger is locked or out of reach, or the payload never came."
    watchdog = threading.Timer(wait + _GRACE, lambda: os._exit(_refuse(late)))
    watchdog.daemon = True
    watchdog.start()
    try:
        return _handle(host, wait, options.get("--db"), options.get("--policy"))
    finally:
        watchdog.cancel()


def _handle(host: "Host", wait: float, db: str | None, policy: str | None) -> int:
    from sayso import settings
    from sayso.adapters.hooks.hosts import Payload
    from sayso.adapters.hooks.notes import Note
    from sayso.records.errors import InvalidInput, RequestError, SaysoError

    payload = Payload.parse(sys.stdin.buffer.read())
    is_after = payload.hook_event_name in host.after
    if not is_after and payload.hook_event_name != host.before:
        raise InvalidInput(f"{payload.hook_event_name!r} is no event that sayso handles for {host.title}.")
    request = Note.for_outcome(payload, payload.tool_input).take() if is_after else ""
    if is_after and not request:  # a read, for which the gate need not even load
        return 0

    from sayso.adapters import waiting
    from sayso.adapters.hooks import events
    from sayso.gate import Gate
    from sayso.records.text import short

    owner = settings.local_user()
    try:
        with Gate(db, policy, workspace=host.project(payload)) as gate:
            if is_after:
                answer = events.after(gate, owner, host, payload, request)
            else:
                answer = events.before(gate, owner, host, payload, wait)
    except SaysoError as error:
        if is_after:  # too late to refuse, which would only hide the result from the model
            print(f"sayso: The outcome of request {short(request)} was not recorded. {error}", file=sys.stderr)
            return 1
        return _refuse(waiting.explain(error.request) if isinstance(error, RequestError) else str(error), host)
    _print(answer)
    return 0 if is_after else host.exit_code(answer)


def _refuse(reason: str, host: "Host | None" = None) -> int:
    """Refuse in both ways: a line from a shell's start-up file would spoil the JSON, but not the exit code."""
    from sayso.records.text import visible

    reason = f"sayso: {visible(reason)}"
    _print(host.refusal(reason) if host else None)
    print(reason, file=sys.stderr, flush=True)
    return _REFUSED


def _print(answer: dict[str, Any] | None) -> None:
    if answer:
        import json

        print(json.dumps(answer), flush=True)
