"""What the policy says of a call."""

from sayso.records.calls import Principal, Record
from sayso.records.effects import Effect, Risk, Ruling


class Demand(Record, frozen=True):
    """`quorum` distinct people, each with one of `roles`, and none of them the owner."""

    roles: tuple[str, ...]  # sorted
    quorum: int = 1

    def admits(self, person: Principal) -> bool:
        return not person.roles.isdisjoint(self.roles)

    def __str__(self) -> str:
        return f"{self.quorum} of {' or '.join(self.roles)}"


class Grant(Record, frozen=True):
    """What "approve all" covers: one tool, or commands that start with one of `prefixes`."""

    tool: str
    prefixes: tuple[tuple[str, ...], ...] = ()
    contained: bool = False  # covers contained runs only
    workspace: str | None = None

    def __str__(self) -> str:
        if not self.prefixes:
            return f"every {self.tool} call"
        commands = ", ".join(f"`{' '.join(prefix)}`" for prefix in self.prefixes)
        return f"{commands} ({'contained' if self.contained else 'real'} runs)"


class Verdict(Record, frozen=True):
    ruling: Ruling
    effect: Effect  # the tool's own, or for a shell command that of its gravest part
    risk: Risk
    reason: str  # one plain sentence
    rules: tuple[str, ...] = ()  # the names of the rules or grants that decided; none if the effect's default did
    demands: tuple[Demand, ...] = ()  # who decides; the owner if there are none
    expires: float | None = None  # seconds
    culprit: tuple[int, int] | None = None  # the responsible part of a command, as a slice of its text
    offer: Grant | None = None  # what "approve all" would grant, where it is possible
    uncontainable: bool = False  # the command is known to need the network or the rest of the machine
    policy: str = ""  # the policy's version
