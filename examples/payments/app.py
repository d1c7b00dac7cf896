"""An agent that pays invoices. Two people in finance sign anything above 10.00.

PAYMENTS_URL is the provider's address. The model is scripted unless SAYSO_MODEL names a real one.
"""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated
from urllib.error import URLError
from urllib.request import Request, urlopen

from pydantic import Field

from sayso import Agent, Gate, Reconciled, ToolContext, ToolFailed
from sayso.testing import ScriptedModel, call

INVOICES = {
    16: {"to": "Corner Stationery", "cents": 450, "memo": "Invoice 16: envelopes"},
    17: {"to": "ACME", "cents": 5000, "memo": "Invoice 17: one anvil"},
}

gate = Gate(policy=Path(__file__).with_name("policy.toml"))


def provider(path: str, body: dict | None = None, key: str = "") -> dict | None:
    url = os.environ.get("PAYMENTS_URL", "http://127.0.0.1:8710") + path
    with urlopen(Request(url, body and json.dumps(body).encode(), {"Idempotency-Key": key}), timeout=10) as reply:
        return json.load(reply)


@gate.tool(effect="read")
def read_invoice(number: int) -> dict:
    """Look up whom an invoice pays, and how much."""
    if number not in INVOICES:
        raise ToolFailed(f"There is no invoice {number}.")
    return INVOICES[number]


def describe(to: str, cents: int) -> str:
    return f"Pays {cents // 100:,}.{cents % 100:02} to {to}."


def look_up(ctx: ToolContext) -> Reconciled:
    payment = provider(f"/payments/{ctx.operation_id}")
    return Reconciled(happened=payment is not None, result=payment and payment["reference"])


@gate.tool(effect="irreversible", preview=describe, reconciler=look_up, idempotent=True)
def pay(ctx: ToolContext, to: str, cents: Annotated[int, Field(gt=0)], memo: str = "") -> str:
    """Send a payment, and return its reference."""
    try:
        return provider("/payments", {"to": to, "cents": cents, "memo": memo}, key=ctx.operation_id)["reference"]
    except URLError as error:
        if isinstance(error.reason, ConnectionRefusedError):  # the one failure that proves nothing was sent
            raise ToolFailed("The provider is not listening.") from error
        raise


def read_it(messages: Sequence) -> object:
    number = re.search(r"\d+", messages[-1].text)
    return call("read_invoice", number=int(number[0])) if number else "Which invoice?"


def pay_it(messages: Sequence) -> object:
    return messages[-1].text if messages[-1].is_error else call("pay", **json.loads(messages[-1].text))


script = ScriptedModel(read_it, pay_it, lambda messages: f"The payment's result: {messages[-1].text}")
agent = Agent(os.environ.get("SAYSO_MODEL") or script, gate, name="payments", instructions="You pay invoices.")
