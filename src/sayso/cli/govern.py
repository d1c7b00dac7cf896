"""Commands that set the terms: trust, halt and prune."""

from typing import Annotated

from sayso import settings
from sayso.cli import usage
from sayso.cli.common import Json, Shared, print_json, say, seconds
from sayso.records.errors import SetupError
from sayso.records.text import count
from sayso.terminal.tables import rule_row, table


def trust(json: Json = False) -> None:
    """Let this workspace's sayso.toml loosen the policy, until its content changes."""
    from sayso.policy import files
    from sayso.policy.paths import POLICY_NAME

    file = settings.workspace() / POLICY_NAME
    try:
        content = file.read_bytes()
    except OSError as error:
        raise SetupError(f"Nothing was trusted: cannot read {file}: {error.strerror}.") from None
    policy = files.parse(str(file), content)
    settings.trust(file, content)
    if json:
        print_json({"trusted": str(file), "rules": [rule.name for rule in policy.rules]})
        return
    say(f"Trusted {file}, until its content changes.")
    rows = [rule_row(rule) for rule in policy.rules]
    rows += [("read", folder, "") for folder in policy.readable]
    rows += [("trust", server, "its own account of its tools") for server in policy.trusted_servers]
    rows += [("effect", tool, effect) for tool, effect in policy.effects.items()]
    if rows:
        say(table([("", *row) for row in rows]))


def halt(
    tool: Annotated[str, usage.Option(metavar="GLOB", help="Only these tools.")] = "*",
    lift: Annotated[bool, usage.Option("--lift", help="Lift the halt on --tool, or with none every halt.")] = False,
    status: Annotated[bool, usage.Option("--status", help="Only say what is halted.")] = False,
    *,
    shared: Shared,
) -> None:
    """Refuse every new execution, in every process on this ledger, until it is lifted. Running calls finish."""
    with shared.ledger() as gate:
        if not status:
            (gate.lift if lift else gate.halt)(tool, by=shared.by)
        halted = gate.halts()
    if shared.json:
        print_json({"halted": halted})
    elif halted:
        what = "every tool" if "*" in halted else ", ".join(halted)
        say(f"Halted: {what}. To lift it: sayso halt --lift{shared.again}")
    else:
        say("Nothing is halted.")


def prune(
    older_than: Annotated[str, usage.Option(metavar="AGE", help="How old, such as 12h or 90d.")] = "30d",
    *,
    shared: Shared,
) -> None:
    """Remove old runs, and the arguments and results of old settled requests. Keys and the audit stay."""
    from sayso.ledger.runs import Runs

    age = seconds(older_than)
    with shared.ledger() as gate:
        runs = Runs(gate.ledger.db).prune(gate.now() - age)  # first, since a run keeps its requests' payloads
        requests = gate.prune(age, by=shared.by)
    if shared.json:
        print_json({"requests": requests, "runs": runs})
    else:
        say(f"Removed {count(runs, 'run')} and the payloads of {count(requests, 'request')} older than {older_than}.")
