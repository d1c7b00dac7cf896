import pytest

from sayso import Principal
from tests.agent.world import World


@pytest.fixture
def world(tmp_path):
    yield (world := World(tmp_path))
    world.close()


@pytest.fixture
def stored(tmp_path, database):
    """The same, once on each kind of database."""
    yield (world := World(tmp_path, database))
    world.close()


@pytest.fixture
def bo():
    return Principal("bo", roles={"finance"})
