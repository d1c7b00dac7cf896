"""What a shell command does, found without running it. Only what is proved to read is called a read."""

from msgspec.structs import replace

from sayso.policy.findings import Finding, Unknown
from sayso.policy.paths import View
from sayso.policy.shell.acting import action_for
from sayso.policy.shell.lexer import Unparsed
from sayso.policy.shell.step import Tally
from sayso.policy.shell.walker import Walker
from sayso.records import Effect, Ruling

__all__ = ["examine", "is_irreversible"]

_BUDGET = 50_000  # roughly in simple commands, so that loops and globs cannot make a short line slow


def examine(command: str, view: View) -> list[Finding]:
    """At least one finding, for any text."""
    tally = Tally(command, _BUDGET + len(command))
    try:
        Walker(view, tally).run(command)
    except (Unparsed, RecursionError, ValueError, OSError) as error:
        does = str(error) if isinstance(error, Unparsed) else "is too intricate to check"
        tally.findings.append(Finding(Effect.EXECUTE, does, Ruling.ASK, span=(0, len(command)), runs=(Unknown("?"),)))
        tally.clean = False
    if tally.relied_on_hiding and not tally.clean:  # secret files are hidden only from a command that just reads
        return examine(command, replace(view, hides_secrets=False))
    return tally.findings or [Finding(Effect.READ, "does nothing")]


def is_irreversible(prefix: tuple[str, ...]) -> bool:
    """Whether these words alone already say that the command cannot be taken back."""
    action, _, _ = action_for(list(prefix))
    return action is not None and action.effect is Effect.IRREVERSIBLE
