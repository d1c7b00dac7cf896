"""A framework's agent for `--app`: its payments are lines in a file of the current folder."""

from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from sayso import Gate
from sayso.adapters.pydantic_ai import wrap


def pay(to: str, cents: int) -> str:
    with Path("payments").open("a") as payments:
        payments.write(f"{to} {cents}\n")
    return "paid"


def reply(messages, info):
    return ModelResponse(
        [TextPart("It is paid.") if messages[1:] else ToolCallPart("pay", {"to": "ACME", "cents": 5000})]
    )


agent = wrap(Agent(FunctionModel(reply), name="clerk", tools=[pay]), Gate(), effects={"pay": "irreversible"})
