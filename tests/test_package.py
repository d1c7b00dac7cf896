import inspect
import subprocess
import sys

import pytest

import sayso
from sayso import gate
from sayso.records import errors


def test_the_public_names_are_pinned():
    assert [getattr(sayso, name).__name__ for name in sayso.__all__] == [
        "Agent",
        "ApprovalPending",
        "Conflict",
        "Gate",
        "Preview",
        "Principal",
        "Reconciled",
        "SaysoError",
        "Stopped",
        "ToolContext",
        "ToolFailed",
        "Unavailable",
    ]


def test_every_refusal_is_a_sayso_error():
    assert all(issubclass(kind, sayso.SaysoError) for _, kind in inspect.getmembers(errors, inspect.isclass))


def test_aio_offers_every_method_that_can_block():
    public = {name for name, _ in inspect.getmembers(gate.Gate, inspect.isfunction) if not name.startswith("_")}
    assert public - set(dir(gate.Gate().aio)) == {"acting_as", "add", "close", "diverted", "guard", "now", "tool"}


@pytest.mark.parametrize(
    "program", ["import sayso.policy", "import sayso; sayso.Gate().tool(name='t')(lambda n: n)"], ids=["policy", "gate"]
)
def test_heavy_libraries_load_only_when_they_are_used(program, sayso_home):
    listing = f"{program}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert {"pydantic", "typer", "rich", "asyncio", "openai", "anthropic", "psycopg"}.isdisjoint(loaded)
    assert list(sayso_home.iterdir()) == []
