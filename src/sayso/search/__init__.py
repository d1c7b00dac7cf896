"""Ranking and embeddings, for code and for memory."""

import re
from collections.abc import Sequence


def rank(query: str, texts: Sequence[str]) -> list[int]:
    """The indexes of all the texts, most relevant first. Ties keep their order."""
    wanted = set(re.findall(r"\w+", query.lower()))
    return sorted(range(len(texts)), key=lambda n: -len(wanted & set(re.findall(r"\w+", texts[n].lower()))))
