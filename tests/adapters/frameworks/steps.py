from sayso import Principal

ANA = Principal("ana")


async def approve(agent, run, **options):
    """Approve all that waits, and resume."""
    for request in run.pending:
        agent.gate.approve(request.id, by=ANA)
    return await agent.resume(run.id, by=ANA, **options)
