import json
import re
import shutil
import subprocess

from sayso.adapters.mcp import configured_servers
from sayso.agent import Agent
from sayso.cli import main
from sayso.gate import Gate
from sayso.testing import ScriptedModel, call
from tests.needs import ROOT, require


def guide(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/mcp.md").read_text(), re.DOTALL)[1]


async def test_the_guide_works_with_the_git_server(proxy, person, policy, tmp_path):
    require(shutil.which("mcp-server-git"), "mcp-server-git")
    subprocess.run("git init -q && touch a.txt", shell=True, cwd=tmp_path, check=True)
    policy(guide("toml"))
    repository = {"repo_path": str(tmp_path)}

    def staged():
        return subprocess.check_output(["git", "ls-files"], cwd=tmp_path, text=True)

    async with proxy(*json.loads(guide("json"))["mcpServers"]["git"]["args"][1:]) as client:
        assert "a.txt" in (await client.call_tool("git_status", repository)).content[0].text
        assert not (await client.call_tool("git_add", repository | {"files": ["a.txt"]})).is_error
        with person.meanwhile(lambda: person.reject("keep it staged")):
            assert "keep it staged" in (await client.call_tool("git_reset", repository)).content[0].text
        assert staged() == "a.txt\n"
        with person.meanwhile(person.approve):
            assert not (await client.call_tool("git_commit", repository | {"message": "First"})).is_error
    assert "First" in subprocess.check_output(["git", "log"], cwd=tmp_path, text=True)


async def test_the_filesystem_server_is_gated(proxy, person, policy, tmp_path, sayso_home):
    require(shutil.which("mcp-server-filesystem"), "@modelcontextprotocol/server-filesystem")
    policy('trusted_servers = ["files"]\n[[rule]]\ntool = "write_file"\nverdict = "allow"')
    note, secret = tmp_path / "note.txt", tmp_path / ".env"
    secret.write_text("KEY=1")
    async with proxy("--name", "files", "--wait", 0, "--", "mcp-server-filesystem", tmp_path, sayso_home) as client:

        async def ask(tool, path, **more):
            return (await client.call_tool(tool, {"path": str(path), **more})).content[0].text

        assert client.protocol_version == "2025-11-25"
        assert "Pending" in await ask("write_file", note, content="hello")
        assert not note.exists() and person.approve().risk == "critical"
        await ask("write_file", note, content="hello")
        assert await ask("read_text_file", note) == "hello"
        assert "Pending" in await ask("read_text_file", secret)
        assert "denied" in await ask("write_file", sayso_home / "policy.toml", content="")

        policy('[[rule]]\ntool = "mcp__files__*"\nverdict = "allow"')
        assert "Pending" in await ask("write_file", tmp_path / ".mcp.json", content="{}")  # where the proxy is set up

        deep = tmp_path / "new" / "note.txt"
        assert "ENOENT" in await ask("write_file", deep, content="hello")
        deep.parent.mkdir()
        way_out = re.search("`sayso (reconcile.*?)`", await ask("write_file", deep, content="hello"))
        assert not deep.exists() and main(way_out[1].split()) == 0
        await ask("write_file", deep, content="hello")
        assert deep.read_text() == "hello"


async def test_our_own_agent_uses_configured_servers_through_the_gate(shop, person, policy, sayso_home):
    servers = {"shop": {"command": shop.command[0], "args": shop.command[1:]}, "gone": {"command": "/nowhere"}}
    (sayso_home / "mcp.json").write_text(json.dumps({"mcpServers": servers}, indent=2), "utf-8-sig", newline="\r\n")
    policy('trusted_servers = ["shop"]')
    model = ScriptedModel(call("mcp__shop__stock", size=3), call("mcp__shop__pay", to="ACME", cents=5), "Done.")
    with Gate() as gate:
        async with configured_servers(gate) as added:
            assert len(added.notices) == 1 and "gone is left out" in added.notices[0]
            agent = Agent(model, gate, tools=added.tools)
            run = await agent.start("Pay.", owner=person.me)
            assert run.state == "paused" and not shop.effects
            person.approve()
            assert (await agent.resume(run.id, by=person.me)).answer == "Done."
        assert "mcp__shop__pay" not in gate.tools
    assert shop.effects == ["ACME 5"]
    assert "xxx" in repr(model.asked[-1]) and "Paid ACME." in repr(model.asked[-1])
