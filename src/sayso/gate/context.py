"""What a tool can know of the call that it serves."""

import threading
from typing import Any

from msgspec import field

from sayso.records import Origin, Preview, Principal, Record, Verdict


class ToolContext(Record, frozen=True, kw_only=True):
    """A tool, or one of its hooks, gets this by annotating a parameter with it. The model sets none of it."""

    owner: Principal
    context: dict[str, Any]
    origin: Origin
    operation_id: str = ""  # the request's id, the same on every retry; empty before there is a request
    deps: Any = None  # from the gate's factory
    verdict: Verdict | None = None  # None in a hook that runs before the policy has spoken
    preview: Preview = field(default_factory=Preview)  # what was approved; empty if nobody was asked
    transaction: Any = None  # for a transactional tool: the ledger's own sqlite3 or psycopg connection
    stopping: threading.Event = field(default_factory=threading.Event)  # the caller would like the tool to end
