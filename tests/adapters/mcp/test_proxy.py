"""Starting a proxy and a server takes seconds, so each test tells a longer story."""

import asyncio
import json
import socket
import subprocess
import sys
from functools import partial

import pytest
from mcp import MCPError
from mcp_types import ElicitResult

from sayso.adapters.mcp.address import Address
from sayso.cli import main
from tests.waits import until

REVISIONS = {"2025-11-25": "legacy", "2026-07-28": "2026-07-28"}
ACME = {"to": "ACME", "cents": 500}
ALLOW_ALL = '[[rule]]\ntool = "mcp__shop__*"\nverdict = "allow"\n'


def text(result):
    return "\n".join(part.text for part in result.content)


def refusal(result):
    assert result.is_error
    return text(result)


async def choose_red(context, params):
    return ElicitResult(action="accept", content={"colour": "red"})


@pytest.fixture
def http_shop(shop):
    with socket.create_server(("127.0.0.1", 0)) as free:
        shop.port = free.getsockname()[1]
    with subprocess.Popen([*shop.command, str(shop.port)]) as shop.process:
        yield shop
        shop.process.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def a_day_at_the_shop(client, shop, person):
    assert (await client.read_resource("shop://hours")).contents[0].text == "9 to 5"
    assert (await client.get_prompt("greet", {"name": "Ana"})).messages[0].content.text == "Greet Ana."
    assert text(await client.call_tool("stock", {"size": 3_000_000})) == "x" * 3_000_000

    progress = []

    async def note(value, total, message):
        progress.append((value, message))

    paying = asyncio.create_task(client.call_tool("pay", ACME, progress_callback=note))
    await until(lambda: progress)
    assert "has not run" in progress[0][1] and not shop.effects
    person.approve(person.edit(to="Zoë"))
    assert "Paid Zoë." in text(await paying) and "is not wanted" in text(await paying)
    values = [value for value, _ in progress]
    assert len(values) > 1 and values == sorted(set(values))

    with person.meanwhile(partial(person.reject, "paid already")):
        assert "paid already" in refusal(await client.call_tool("pay", ACME))

    with person.meanwhile(person.approve):  # the server's own question needs no second approval
        assert text(await client.call_tool("order", {"item": "hat"})) == "Ordered."
    assert shop.effects == ["Zoë 500", "red hat"]
    assert [request.state for request in person.history()] == ["superseded", "succeeded", "rejected", "succeeded"]


@pytest.mark.parametrize("revision", REVISIONS)
async def test_a_started_server_is_gated_and_the_rest_passes_through(proxy, shop, person, policy, revision):
    policy('trusted_servers = ["shop"]')
    async with proxy("--", *shop.command, mode=REVISIONS[revision], elicitation_callback=choose_red) as client:
        assert client.protocol_version == revision
        await a_day_at_the_shop(client, shop, person)


async def test_an_http_server_is_gated_in_both_revisions(proxy, http_shop, person, policy):
    policy('trusted_servers = ["shop"]')
    words = ("--name", "shop", "--url", f"http://127.0.0.1:{http_shop.port}/mcp")
    await until(lambda: listens(http_shop.port))
    async with proxy(*words, elicitation_callback=choose_red) as client:
        assert client.protocol_version == "2026-07-28"
        await a_day_at_the_shop(client, http_shop, person)  # the server checks the edit against its header
    async with proxy(*words, mode="legacy", elicitation_callback=choose_red) as client:
        policy(ALLOW_ALL)
        assert text(await client.call_tool("order", {"item": "cap"})) == "Ordered."
        http_shop.process.kill()
        http_shop.process.wait()
        assert "cannot be reached" in refusal(await client.call_tool("pay", ACME))
    assert person.history()[-1].state == "failed"


async def test_nothing_runs_for_an_abandoned_call_and_a_retry_runs_once(proxy, shop, person):
    async with proxy("--", *shop.command) as client:
        abandoned = asyncio.create_task(client.call_tool("pay", ACME, read_timeout_seconds=2))
        request = await asyncio.to_thread(person.next)
        with pytest.raises(MCPError):
            await abandoned
        await client.list_prompts()  # by now the proxy has read the cancellation
        person.approve(request)
        await asyncio.sleep(0.5)
        assert not shop.effects and person.get(request).state == "approved"
        assert text(await client.call_tool("pay", ACME)) == "Paid ACME."
        assert shop.effects == ["ACME 500"]

        twins = asyncio.gather(*(client.call_tool("pay", ACME | {"to": "twin"}) for _ in range(2)))
        await asyncio.to_thread(person.next)
        await asyncio.sleep(0.3)
        person.approve()
        assert [text(result) for result in await twins] == ["Paid twin."] * 2

        left_behind = asyncio.create_task(client.call_tool("pay", ACME))
        await asyncio.to_thread(person.next)
    await asyncio.gather(left_behind, return_exceptions=True)
    assert person.get(person.approve()).state == "approved"
    assert shop.effects == ["ACME 500", "twin 500"]


async def test_a_call_left_pending_gets_its_decision_on_one_retry(proxy, shop, person, policy):
    async with proxy("--wait", 0, "--", *shop.command) as client:
        pay = partial(client.call_tool, "pay", ACME)
        assert "Pending, nothing ran" in refusal(await pay())
        person.approve()
        assert text(await pay()) == "Paid ACME."
        assert "Pending" in refusal(await pay())
        person.reject("once is enough")
        assert "once is enough" in refusal(await pay())

        assert "Pending" in refusal(await pay())
        person.approve(person.edit(cents="many"))
        assert "not of type 'integer'" in refusal(await pay())
        assert "'cents' is a required property" in refusal(await client.call_tool("pay", {"to": "ACME"}))
        assert "already used" in refusal(await pay(request_state="made up"))
        assert not person.pending()

        policy('trusted_servers = ["calls itself anything"]')
        assert "Pending" in refusal(await client.call_tool("stock"))
        policy('trusted_servers = ["shop"]\n[[rule]]\ntool = "*pay"\nverdict = "deny"\nreason = "Closed today."')
        assert text(await client.call_tool("stock")) == "x"
        assert "Closed today." in refusal(await pay())
        policy("[[rule]")
        assert "policy.toml" in refusal(await client.call_tool("stock"))
    assert shop.effects == ["ACME 500"]


async def test_an_outcome_in_doubt_is_unknown_and_is_not_repeated(proxy, shop, person, policy):
    policy(ALLOW_ALL)
    async with proxy("--", *shop.command) as client:

        def pay(to):
            return client.call_tool("pay", ACME | {"to": to})

        assert "may have taken effect" in refusal(await pay("error"))
        assert "may have taken effect" in refusal(await pay("error"))
        slow = asyncio.create_task(pay("slow"))
        await until(lambda: "slow 500" in shop.effects)
        slow.cancel()
        await until(lambda: person.history()[-1].state == "unknown")
        assert "has exited" in refusal(await pay("crash"))
        assert "has exited. Nothing ran" in refusal(await pay("ACME"))
    assert shop.effects == ["error 500", "slow 500", "crash 500"]
    assert [request.state for request in person.history()] == ["unknown"] * 3


def test_a_server_that_cannot_start_and_a_garbled_client_get_answers():
    lines = [
        {"id": 1, "method": "initialize", "params": {}},
        {"id": 2, "method": "tools/call", "params": {"name": "pay"}},
        {"id": 3, "method": "tools/call", "params": {"name": ["pay"]}},
    ]
    command = [sys.executable, "-m", "sayso", "mcp", "--", "/nowhere/server"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(
            "not json",
            *(json.dumps({"jsonrpc": "2.0", **line}) for line in lines),
            sep="\n",
            file=process.stdin,
            flush=True,
        )
        answers = {answer["id"]: answer for answer in (json.loads(process.stdout.readline()) for _ in lines)}
        process.stdin.close()
    assert process.returncode == 0
    assert "No such file" in answers[1]["error"]["message"]
    assert answers[2]["result"]["isError"] and "No such file" in answers[2]["result"]["content"][0]["text"]
    assert "unreadable" in answers[3]["error"]["message"]


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["--url", "localhost"],
        ["--url", "http://localhost", "--", "x"],
        ["--header", "x", "--", "x"],
        ["--url", "http://[::1"],
        ["--url", "http://localhost:port"],
    ],
)
def test_a_wrong_command_line_is_a_usage_error(words):
    assert main(["mcp", *words]) == 2


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@1.2.3 /srv", "server-filesystem"),
        ("docker run -i -e TOKEN=a/b mcp/github", "github"),
        ("uvx mcp-server-git -r .", "mcp-server-git"),
        ("/usr/bin/python3.12 tools/shop.py", "shop"),
    ],
)
def test_a_server_is_named_after_its_program(command, name):
    program, *words = command.split()
    assert Address(program, tuple(words)).default_name == name
