import pytest

from tests.adapters.person import Person


@pytest.fixture
def person():
    return Person()


@pytest.fixture
def policy(sayso_home):
    return (sayso_home / "policy.toml").write_text
