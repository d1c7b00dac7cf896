"""An application for `--app`: its payments are lines in a file of the current folder."""

from pathlib import Path

from sayso import Agent, Reconciled
from sayso.gate import Gate
from sayso.testing import ScriptedModel, call

gate = Gate()
print("The shop is open.")  # which must never end up in JSON


@gate.tool(effect="irreversible", reconciler=lambda: Reconciled(True, "found it"))
def pay(to: str, cents: int):
    with Path("payments").open("a") as payments:
        payments.write(f"{to} {cents}\n")
    if to == "nowhere":
        raise ConnectionError("the reply was lost")
    return "paid"


agent = Agent(ScriptedModel(call("pay", to="ACME", cents=5000), lambda messages: messages[-1].text), gate)
