import asyncio
import base64
import json
from contextlib import suppress

import pytest
import standardwebhooks

from sayso import Principal
from sayso.gate import Gate, Tool
from sayso.ledger.outbox import Outbox
from sayso.records.errors import SetupError
from sayso.server import Apprise, Webhook, notifying
from sayso.testing import isolated
from tests.server.receiver import SECRET, Receiver
from tests.waits import eventually

INBOX = "https://sayso.test"
MAIL = Tool.external("send_mail", "send")


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


async def until(condition):
    await asyncio.to_thread(eventually, condition)


def unsent(gate):
    """The attempts so far and the seconds until the next, for each notice."""
    return [(n, due - gate.now()) for n, due in gate.ledger.db.read("SELECT attempts, due FROM sayso.outbox")]


async def test_two_servers_send_each_notice_of_a_third_process_once(database, ana, receiver):
    proposer, *servers = gates = [Gate(database) for _ in range(3)]
    hook = [Webhook(receiver.url, SECRET)]
    async with notifying(servers[0], INBOX, hook), notifying(servers[1], INBOX, hook):
        ids = [proposer.propose(MAIL, {"to": f"private-{n}"}, owner=ana).id for n in range(20)]
        proposer.propose(Tool.external("draft", "draft"), {}, owner=ana)
        proposer.reject(ids[0], by=ana, reason="private")
        await until(lambda: not unsent(proposer))
    notices = [standardwebhooks.Webhook(SECRET).verify(body, headers) for headers, body in receiver.posts]
    assert sorted((notice["type"], notice["data"]["url"]) for notice in notices) == [
        *(("request.pending", f"{INBOX}/requests/{id}") for id in sorted(ids)),
        ("request.rejected", f"{INBOX}/requests/{ids[0]}"),
    ]
    assert "private" not in str(receiver.posts)
    for gate in gates:
        gate.close()


def test_a_notice_commits_with_its_request_and_a_dead_senders_claim_lapses(database, ana, gate):
    with isolated(gate, database) as clock:
        gate.propose(MAIL, {"n": 0}, owner=ana)
        outbox = Outbox(gate.ledger.db, "channel")
        outbox.open()
        with suppress(InterruptedError), gate.ledger.db.transaction():
            gate.propose(MAIL, {"n": 1}, owner=ana)
            assert len(unsent(gate)) == 1
            raise InterruptedError
        assert outbox.claim(60) is None
        request = gate.propose(MAIL, {"n": 2}, owner=ana)
        assert (outbox.claim(60).request, outbox.claim(60)) == (request.id, None)
        clock.advance(60)
        assert outbox.claim(60).attempts == 2

        clock.advance(8 * 86400)
        Outbox(gate.ledger.db, "another").open()
        assert unsent(gate) == []


@pytest.mark.parametrize(
    ("reply", "least"), [((500, {}), 1), ((302, {"location": "/hook"}), 1), ((503, {"retry-after": "900"}), 900)]
)
async def test_a_failed_notice_is_retried_later_under_its_id_even_after_a_restart(
    clock, gate, ana, receiver, reply, least
):
    receiver.replies, hook = [reply], [Webhook(receiver.url, SECRET)]
    async with notifying(gate, INBOX, hook):
        gate.propose(MAIL, {}, owner=ana)
        await until(lambda: receiver.posts)
    [(attempts, delay)] = unsent(gate)
    assert attempts == len(receiver.posts) == 1
    assert least <= round(delay) <= least + 2
    clock.advance(delay + 1)
    async with notifying(gate, INBOX, hook):
        await until(lambda: not unsent(gate))
    [first, second] = (headers["webhook-id"] for headers, _ in receiver.posts)
    assert first == second


async def test_a_receiver_that_is_gone_hears_no_more(gate, ana, receiver):
    receiver.replies = [(410, {})]
    async with notifying(gate, INBOX, [Webhook(receiver.url, SECRET)]):
        gate.propose(MAIL, {"n": 1}, owner=ana)
        await until(lambda: not gate.ledger.db.read("SELECT 1 FROM sayso.channels"))
        gate.propose(MAIL, {"n": 2}, owner=ana)
    assert (len(receiver.posts), unsent(gate)) == (1, [])


async def test_either_secret_verifies_during_a_rotation(gate, ana, receiver):
    secrets = [SECRET, "whsec_" + base64.b64encode(b"b" * 24).decode()]
    async with notifying(gate, INBOX, [Webhook(receiver.url, *secrets)]):
        gate.propose(MAIL, {}, owner=ana)
        await until(lambda: receiver.posts)
    [(headers, body)] = receiver.posts
    assert [standardwebhooks.Webhook(key).verify(body, headers)["data"]["tool"] for key in secrets] == ["send_mail"] * 2


async def test_a_chat_hears_only_of_what_still_waits_and_with_no_markup(gate, receiver):
    chat, owner = [Apprise(receiver.url.replace("http", "json"))], Principal("@everyone")
    async with notifying(gate, INBOX, chat):
        pass
    gate.skip(gate.propose(MAIL, {}, owner=owner).id, by=owner)
    request = gate.propose(Tool.external("<!channel>"), {"to": "private"}, owner=owner)
    async with notifying(gate, INBOX, chat):
        await until(lambda: not unsent(gate))
    [message] = (json.loads(body) for _, body in receiver.posts)
    assert message["title"] == "channel waits for a decision"
    assert message["message"] == f"For everyone: {INBOX}/requests/{request.id}"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Webhook("http://127.0.0.1/private"),
        lambda: Webhook("http://127.0.0.1/", "whsec_private"),
        lambda: Webhook("private", SECRET),
        lambda: Apprise("nosuch://private"),
    ],
)
def test_a_wrong_channel_is_refused_without_quoting_its_secret(make):
    with pytest.raises(SetupError) as refusal:
        make()
    assert "private" not in str(refusal.value)
