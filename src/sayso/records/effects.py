"""What a call can do, how grave that is, and what a policy may answer."""

from enum import StrEnum
from functools import cached_property


class _Ranked(StrEnum):
    """Members are listed from the mildest to the gravest. Order them by `rank`, never by their spelling."""

    @cached_property
    def rank(self) -> int:
        return list(type(self)).index(self)


class Ruling(_Ranked):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


class Risk(_Ranked):
    SAFE = "safe"
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"


class Effect(_Ranked):
    READ = "read"
    DRAFT = "draft"
    WRITE = "write"
    EXECUTE = "execute"
    UNCLASSIFIED = "none"
    SEND = "send"
    IRREVERSIBLE = "irreversible"

    @cached_property
    def default(self) -> Ruling:
        """The ruling when no rule matches."""
        return _TRAITS[self][0]

    @cached_property
    def risk(self) -> Risk:
        return _TRAITS[self][1]

    @cached_property
    def meaning(self) -> str:
        return _TRAITS[self][2]


_TRAITS = {
    Effect.READ: (Ruling.ALLOW, Risk.SAFE, "changes nothing"),
    Effect.DRAFT: (Ruling.ALLOW, Risk.LOW, "makes a bounded change to the owner's own data"),
    Effect.WRITE: (Ruling.ASK, Risk.MEDIUM, "changes files or records"),
    Effect.EXECUTE: (Ruling.ASK, Risk.HIGH, "runs code"),
    Effect.UNCLASSIFIED: (Ruling.ASK, Risk.HIGH, "has an effect that nobody classified"),
    Effect.SEND: (Ruling.ASK, Risk.HIGH, "reaches another person or system"),
    Effect.IRREVERSIBLE: (Ruling.ASK, Risk.CRITICAL, "cannot be taken back"),
}
