"""The user's mcp.json."""

import asyncio
import json
import subprocess
import sys

import pytest

from sayso.adapters.mcp import configured_servers
from sayso.gate import Gate
from sayso.records.errors import SetupError
from tests.waits import PATIENCE


@pytest.fixture
def notices(sayso_home):
    """What the user is told of a file that lists one server, whose program is missing."""

    async def notices(**entry):
        (sayso_home / "mcp.json").write_text(json.dumps({"mcpServers": {"shop": {"command": "/nowhere", **entry}}}))
        async with asyncio.timeout(PATIENCE), configured_servers(Gate()) as servers:
            return servers.notices

    return notices


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ("arg", "args"),
        ("argv", "args"),
        ("evn", "env"),
        ("CWD", "cwd"),
        ("Disable", "disabled"),
        ("enable", "enabled"),
        ("is_active", "isActive"),
        ("heaaders", "headers"),
    ],
)
async def test_a_slip_for_one_of_our_keys_is_named(notices, slip, meant):
    with pytest.raises(SetupError, match=rf"mcp\.json.*shop.*`{slip}`.*`{meant}`"):
        await notices(**{slip: True})


async def test_other_clients_keys_are_passed_over(notices):
    theirs = "type timeout dev envFile env_vars disabledTools headersHelper httpUrl autoApprove auth trust tools"
    assert await notices(disabled=True, **dict.fromkeys(theirs.split(), "x")) == []
    assert await notices(disabled=True, env={}, envs={}) == []


@pytest.mark.parametrize(("key", "off"), [("disabled", True), ("enabled", False), ("isActive", False)])
async def test_a_server_is_switched_off_in_any_clients_spelling(notices, key, off):
    assert await notices(**{key: off}) == []
    assert await notices(**{"disabled": False, "enabled": True, key: off}) == []
    assert "shop is left out" in (await notices(**{key: not off}))[0]
    with pytest.raises(SetupError, match=rf"shop.*`bool`.*{key}"):
        await notices(**{key: str(off).lower()})


async def test_a_server_whose_log_cannot_be_kept_is_left_out(notices, sayso_home):
    (sayso_home / "mcp").touch()
    [notice] = await notices()
    assert "shop is left out: Cannot create the folder" in notice


@pytest.mark.parametrize("text", ["{", '{"servers": {}}', '{"mcpServers": {"shop": {}}}'])
async def test_a_wrong_list_of_servers_is_named(sayso_home, text):
    (sayso_home / "mcp.json").write_text(text)
    with pytest.raises(SetupError, match=r"mcp\.json"):
        async with configured_servers(Gate()):
            pass


def test_with_no_servers_the_sdk_is_not_loaded():
    script = """
import asyncio, sys
from sayso.adapters.mcp import configured_servers
async def main():
    async with configured_servers(None) as servers:
        assert servers.tools == [] and "mcp" not in sys.modules
asyncio.run(main())
"""
    subprocess.run([sys.executable, "-c", script], check=True)
