"""Ranking and embeddings, for code and for memory."""

from sayso.search.ranking import rank

__all__ = ["rank"]
