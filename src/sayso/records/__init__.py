"""Plain data that every room shares."""

from sayso.records.calls import Access, Call, Origin, Principal, Record
from sayso.records.effects import Effect, Risk, Ruling
from sayso.records.errors import ApprovalPending, Conflict, SaysoError, Stopped, ToolFailed, Unavailable
from sayso.records.requests import Decision, Edit, Event, Receipt, Reconciled, Request, State
from sayso.records.reviews import Alternative, Change, Preview, Review
from sayso.records.verdicts import Demand, Grant, Verdict

__all__ = [
    "Access", "Alternative", "ApprovalPending", "Call", "Change", "Conflict", "Decision", "Demand", "Edit", "Effect",
    "Event", "Grant", "Origin", "Preview", "Principal", "Receipt", "Reconciled", "Record", "Request", "Review", "Risk",
    "Ruling", "SaysoError", "State", "Stopped", "ToolFailed", "Unavailable", "Verdict",
]  # fmt: skip
