"""What a shell command does."""

from sayso.policy.findings import Finding
from sayso.policy.paths import View
from sayso.records import Effect


def examine(command: str, view: View) -> list[Finding]:
    return [Finding(Effect.EXECUTE, "runs a command", span=(0, len(command)))]


def is_irreversible(prefix: tuple[str, ...]) -> bool:
    return False
