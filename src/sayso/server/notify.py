"""Sends the outbox's notices. A notice carries a link, never the arguments, and the link approves nothing."""

import asyncio
import base64
import hashlib
import logging
import os
import random
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Protocol

import httpx2
import msgspec
import standardwebhooks

from sayso.gate import Gate
from sayso.ledger.outbox import Notice, Outbox
from sayso.records import State
from sayso.records.errors import LedgerError, SetupError
from sayso.server.site import parse_url

log = logging.getLogger("sayso.notify")

_SEND_SECONDS = 20
_CLAIM_SECONDS = 60  # outlasts any attempt, so that two servers never send one notice at once
_RETRY_SECONDS = (2, 10, 60, 300, 1800, 2 * 3600, 5 * 3600, 10 * 3600, 24 * 3600, 24 * 3600)
_REOPEN_SECONDS = 3600


class Undelivered(Exception):
    """The receiver did not take the notice. `rest` is for how long it should be left alone."""

    def __init__(self, cause: str, *, rest: float = 0, gone: bool = False) -> None:
        super().__init__(cause)
        self.rest = rest
        self.gone = gone


class Channel(Protocol):
    address: str

    async def send(self, notice: Notice, link: str) -> None: ...


class Webhook:
    """A Standard Webhooks endpoint. Give two secrets while you rotate them."""

    def __init__(self, address: str, *secrets: str) -> None:
        parse_url(address, "A webhook's address")
        self.address = address
        self._signers = [standardwebhooks.Webhook(_key(secret)) for secret in secrets or [""]]
        self._trust = httpx2.create_ssl_context()  # slow to load, so loaded once

    async def send(self, notice: Notice, link: str) -> None:
        id, now = f"msg_{notice.request}_{notice.version}", datetime.now(UTC)
        data = {"id": notice.request, "tool": notice.tool, "owner": notice.owner, "state": notice.state, "url": link}
        body = msgspec.json.encode(
            {"type": f"request.{notice.state}", "timestamp": datetime.fromtimestamp(notice.at, UTC), "data": data}
        )
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(signer.sign(id, now, body.decode()) for signer in self._signers),
        }
        async with (
            httpx2.AsyncClient(verify=self._trust, timeout=None) as client,
            client.stream("POST", self.address, content=body, headers=headers) as response,
        ):
            if not response.is_success:
                rest = _retry_after(response.headers.get("retry-after", ""))
                if rest is None:
                    rest = _RETRY_SECONDS[1] if response.status_code in (429, 502, 504) else 0
                raise Undelivered(f"status {response.status_code}", rest=rest, gone=response.status_code == 410)


class Apprise:
    """Slack, mail, ntfy or any other service that has an Apprise URL. It is told only what needs a person."""

    def __init__(self, address: str) -> None:
        import apprise

        self.address = address
        self._service = apprise.Apprise()
        if not self._service.add(address):
            scheme = address.partition("://")[0] if "://" in address else ""
            raise SetupError(f"Apprise cannot use the URL {scheme}://…. See its documentation for that service's form.")

    async def send(self, notice: Notice, link: str) -> None:
        if not notice.current or notice.state not in (State.PENDING, State.UNKNOWN):
            return
        # A chat service would turn a name into a link, a mention or markup.
        tool, owner = (re.sub(r"[^\w-]+", " ", name)[:80].strip() for name in (notice.tool, notice.owner))
        title = f"{tool} waits for a decision" if notice.state is State.PENDING else f"{tool} has an unknown outcome"
        if not await self._service.async_notify(title=title, body=f"For {owner}: {link}", body_format="text"):
            raise Undelivered("the service did not take it")


def channels_from_environment() -> list[Channel]:
    channels: list[Channel] = [Apprise(address) for address in os.environ.get("SAYSO_NOTIFY", "").split()]
    if address := os.environ.get("SAYSO_WEBHOOK_URL", "").strip():
        channels.append(Webhook(address, *os.environ.get("SAYSO_WEBHOOK_SECRET", "").split()))
    return channels


@asynccontextmanager
async def notifying(gate: Gate, url: str, channels: Sequence[Channel]) -> AsyncIterator[None]:
    """Send notices for as long as this lasts, with links to the inbox at `url`. Leaving finishes those in hand."""
    parse_url(url, "The inbox's URL")
    senders = [_Sender(gate, url.rstrip("/"), channel) for channel in channels]
    for sender in senders:
        await asyncio.to_thread(sender.outbox.open)
    tasks = [asyncio.create_task(sender.run()) for sender in senders]
    try:
        yield
    finally:
        for sender, task in zip(senders, tasks, strict=True):
            async with sender.busy:
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class _Sender:
    """Serves one channel, so that a slow receiver holds up no other."""

    def __init__(self, gate: Gate, url: str, channel: Channel) -> None:
        self._gate, self._url, self._channel = gate, url, channel
        self._id = hashlib.sha256(channel.address.encode()).hexdigest()[:16]
        self._gone = False
        self.outbox = Outbox(gate.ledger.db, self._id)
        self.busy = asyncio.Lock()

    async def run(self) -> None:
        opened = time.monotonic()
        async for _ in self._gate.aio.changes():
            with suppress(LedgerError):  # the notices stay in the ledger until it is back
                while (rest := await self._send_next()) is not None:
                    await asyncio.sleep(rest)
                if self._gone:
                    await asyncio.to_thread(self.outbox.close)
                    return
                if time.monotonic() - opened > _REOPEN_SECONDS:
                    await asyncio.to_thread(self.outbox.open)
                    opened = time.monotonic()

    async def _send_next(self) -> float | None:
        """The seconds to rest before the next notice, or None if there is nothing to send."""
        async with self.busy:
            if self._gone or not (notice := await asyncio.to_thread(self.outbox.claim, _CLAIM_SECONDS)):
                return None
            failure = await self._attempt(notice)
            again = failure is not None and not failure.gone and notice.attempts <= len(_RETRY_SECONDS)
            if failure and again:
                backoff = _RETRY_SECONDS[notice.attempts - 1] * random.uniform(0.8, 1.2)
                await asyncio.to_thread(self.outbox.postpone, notice, max(backoff, failure.rest))
            else:
                await asyncio.to_thread(self.outbox.remove, notice)
            if failure is None:
                return 0
            self._gone = failure.gone
            outcome = "channel disabled" if failure.gone else "notice postponed" if again else "notice given up"
            facts = {"channel": self._id, "request": notice.request, "attempt": notice.attempts, "cause": str(failure)}
            log.warning(outcome, extra={"facts": facts})
            return failure.rest

    async def _attempt(self, notice: Notice) -> Undelivered | None:
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                await self._channel.send(notice, f"{self._url}/requests/{notice.request}")
        except Undelivered as failure:
            return failure
        except Exception as error:  # whatever broke, try again; its message could quote the address
            return Undelivered(type(error).__name__)
        return None


def _key(secret: str) -> bytes:
    with suppress(ValueError):
        key = base64.b64decode(secret.removeprefix("whsec_") + "==")
        if secret.startswith("whsec_") and 24 <= len(key) <= 64:
            return key
    raise SetupError(
        "A webhook needs a secret: whsec_ and then 24 to 64 bytes in base64. "
        "Make one with: export SAYSO_WEBHOOK_SECRET=whsec_$(openssl rand -base64 32)"
    )


def _retry_after(header: str) -> float | None:
    """The header holds seconds or a date."""
    try:
        seconds = int(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return None
    return min(max(seconds, 0), _RETRY_SECONDS[-1])
