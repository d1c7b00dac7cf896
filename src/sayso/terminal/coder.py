"""What a terminal works with."""

from sayso.agent import Agent
from sayso.records import Record
from sayso.workspace import Workspace


class Coder(Record, frozen=True):
    """An agent, the workspace whose tools it has, and what a person should know before using it."""

    agent: Agent
    workspace: Workspace
    notices: tuple[str, ...] = ()
