import os

import pytest
from hypothesis import settings

from sayso import Principal
from tests import postgres

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def sayso_home(tmp_path_factory, monkeypatch):
    """Keep every test, and every process that it starts, away from the user's own state and settings.

    Under `make test`, make's own variables would turn a test's make into a sub-make, which prints more.
    """
    for name in [name for name in os.environ if name.startswith(("SAYSO_", "MAKE"))]:
        monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("sayso-home")
    monkeypatch.setenv("SAYSO_HOME", str(home))
    monkeypatch.setenv("SAYSO_EMBEDDINGS", "off")
    return home


@pytest.fixture(scope="session")
def postgres_server():
    with postgres.Server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    return postgres_server.new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path_factory):
    """The address of an empty ledger, once on each kind of database."""
    if request.param == "sqlite":
        return str(tmp_path_factory.mktemp("ledger") / "ledger.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def ana():
    return Principal("ana", roles={"staff"})
