"""Propose, approve and save a plan: python -m examples.study_plan"""

import asyncio

from examples.study_plan.app import agent, gate
from sayso import Principal, Unavailable
from sayso.testing import isolated

learner, classmate = Principal("ana"), Principal("bo")  # as the application's sign-in gives them


async def main() -> None:
    run = await agent.start("I keep getting fractions wrong", owner=learner)
    [request] = run.pending
    print(f"Proposed: {request.arguments}")
    try:
        gate.approve(request.id, by=classmate)
    except Unavailable as refusal:
        print(refusal)
    gate.approve(request.id, by=learner)
    print((await agent.resume(run.id, by=learner)).answer)
    print(f"Saving again gives the same plan: number {gate.execute(request.id, by=learner).result}")


with isolated(gate):
    asyncio.run(main())
