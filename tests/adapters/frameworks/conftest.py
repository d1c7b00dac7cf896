import pytest
from langgraph.checkpoint.memory import InMemorySaver

from sayso import Gate
from sayso.adapters import langchain, openai_agents, pydantic_ai
from sayso.testing import isolated
from tests.adapters.frameworks import scripts


class Bank:
    """Tools whose effects a test can count."""

    def __init__(self):
        self.paid = paid = []

        def pay(to: str, cents: int = 100) -> str:
            """Pay an invoice."""
            paid.append((to, cents))
            return f"paid {to} {cents}"

        def balance() -> int:
            """Look at the account."""
            return 1000 - sum(cents for _, cents in paid)

        self.pay, self.balance = pay, balance


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def rules(tmp_path):
    """Write this file before the gate's first verdict."""
    (tmp_path / "policy.toml").touch()
    return tmp_path / "policy.toml"


@pytest.fixture
def allow_all(rules):
    rules.write_text('[[rule]]\ntool = "*"\nverdict = "allow"\n')


@pytest.fixture
def gate(request, rules):
    if "allow_all" in request.fixturenames:
        request.getfixturevalue("allow_all")
    gate = Gate(policy=rules)
    with isolated(gate) as gate.test_clock:
        yield gate


@pytest.fixture(params=["openai_agents", "langchain", "pydantic_ai"])
def wrap(request, gate):
    """Builds and wraps an agent. A second one from the same test finds the first one's runs, as after a restart."""
    saver = InMemorySaver()

    def wrap(script, tools, effects=None, gate=gate, **options):
        effects = {"pay": "irreversible", "balance": "read"} if effects is None else effects
        adapter, agent = {
            "openai_agents": (openai_agents, scripts.openai_agent),
            "langchain": (langchain, lambda *args: scripts.langchain_agent(*args, checkpointer=saver)),
            "pydantic_ai": (pydantic_ai, scripts.pydantic_agent),
        }[request.param]
        return adapter.wrap(agent(script, tools), gate, effects=effects, **options)

    wrap.framework = request.param
    return wrap
