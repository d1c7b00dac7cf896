"""A call in, a verdict out."""

from sayso.policy.judge import Grants
from sayso.policy.policy import Policy
from sayso.policy.rules import Rule

__all__ = ["Grants", "Policy", "Rule"]
