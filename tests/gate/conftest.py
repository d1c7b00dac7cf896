import pytest

from sayso import Gate, Principal
from sayso.testing import isolated

TWO_SIGN = """
[[rule]]
name = "two sign"
tool = "pay"
when = "args.cents > 1000"
verdict = "ask"
approvers = ["finance"]
quorum = 2
"""


@pytest.fixture
def policy(tmp_path):
    """The gate's policy file. It starts empty, and the gate notices what a test writes to it."""
    file = tmp_path / "policy.toml"
    file.touch()
    return file


@pytest.fixture
def two_sign(policy):
    policy.write_text(TWO_SIGN)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def open_gate(database, policy, paid):
    """Opens a gate with a `pay` tool. Each call stands for another process on the same ledger."""
    gates = []

    def open_gate(**options):
        gates.append(gate := Gate(database, policy, **options))

        @gate.tool(effect="irreversible")
        def pay(to: str, cents: int, currency: str = "EUR") -> str:
            paid.append((to, cents))
            return f"payment {len(paid)}"

        return gate

    yield open_gate
    for gate in gates:
        gate.close()


@pytest.fixture
def gate(open_gate):
    return open_gate()


@pytest.fixture
def clock(gate, database):
    with isolated(gate, database) as clock:
        yield clock


@pytest.fixture
def propose(gate, ana):
    return lambda cents=500, to="ACME", **options: gate.propose("pay", {"to": to, "cents": cents}, owner=ana, **options)


@pytest.fixture
def approved(gate, ana):
    def approved(tool, arguments=None, **options):
        return gate.approve(gate.propose(tool, arguments or {}, owner=ana, **options).id, by=ana)

    return approved


@pytest.fixture
def bo():
    return Principal("bo", roles={"finance"})


@pytest.fixture
def cy():
    return Principal("cy", roles={"finance"})
