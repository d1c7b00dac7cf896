"""For tests of search by meaning."""

import pytest

from sayso.records.errors import SetupError
from sayso.search.embeddings import embedder


def use_the_model(monkeypatch):
    """Turn the default embedding model on, or skip where it cannot be had."""
    monkeypatch.delenv("SAYSO_EMBEDDINGS", raising=False)
    try:
        embedder(download=True)
    except SetupError as error:
        pytest.skip(str(error))
