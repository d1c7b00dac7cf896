"""Pay an invoice, lose the provider's reply, and still pay once: python -m examples.payments"""

import asyncio
import os

from examples.payments.app import agent, gate
from examples.payments.provider import Provider
from sayso import Principal
from sayso.testing import isolated

clerk = Principal("ana", roles={"staff"})
signers = [Principal("bo", roles={"finance"}), Principal("cy", roles={"finance"})]


async def main(provider: Provider) -> None:
    run = await agent.start("Pay invoice 17", owner=clerk)
    [request] = run.pending
    print(request.review.preview.summary, request.outcome)
    for signer in signers:
        print(gate.approve(request.id, by=signer).outcome)

    provider.replies_to_lose = 1
    run = await agent.resume(run.id, by=clerk)
    print(gate.get(request.id, by=clerk).outcome)

    run = await agent.resume(run.id, by=clerk)  # asks the reconciler, and pays nothing
    print(gate.get(request.id, by=clerk).outcome)
    print(run.answer)
    print(f"Payments at the provider: {len(provider.payments)}")


with Provider() as provider, isolated(gate):
    os.environ["PAYMENTS_URL"] = provider.url
    asyncio.run(main(provider))
