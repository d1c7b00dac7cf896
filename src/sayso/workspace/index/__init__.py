"""Code search: an incremental index of words and vectors, and exact search beside it."""

from sayso.workspace.index.index import CodeIndex
from sayso.workspace.index.results import Hit, Summary
from sayso.workspace.index.tool import search_tool

__all__ = ["CodeIndex", "Hit", "Summary", "search_tool"]
