import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.search import rank
from sayso.search.ranking import fuse
from sayso.search.words import words
from tests.search.embeddings import use_the_model

FACTS = ["The user prefers tabs.", "Releases go out on Fridays.", "Our database is PostgreSQL 15.", "数据库每天备份"]


@pytest.fixture(autouse=True)
def keywords_only(monkeypatch):
    monkeypatch.setenv("SAYSO_EMBEDDINGS", "off")


def test_identifiers_are_split():
    assert words("parseHTTPHeader max_retry_count URLs utf8Decode") == [
        *("parse", "http", "header"),
        *("max", "retry", "count"),
        "urls",
        *("utf8", "decode"),
    ]


@pytest.mark.parametrize(("query", "best"), [("when is the release", 1), ("postgresql", 2), ("备份", 3)])
def test_the_text_that_shares_words_comes_first_and_the_rest_keep_their_order(query, best):
    assert rank(query, FACTS) == [best, *(index for index in range(4) if index != best)]


@given(st.text(st.characters()) | st.sampled_from(['" OR', "a NEAR(", "path:*", "-x ^y"]))
def test_any_query_gives_every_index(query):
    assert sorted(rank(query, FACTS)) == [0, 1, 2, 3]


def test_what_has_no_vector_yet_is_not_held_back():
    scores = fuse({1: 9.0, 2: 3.0}, {2: 0.5, 3: 0.2})
    assert sorted(scores, key=scores.get, reverse=True) == [1, 2, 3]


def test_meaning_finds_a_text_that_shares_no_word(monkeypatch):
    assert rank("relational storage engine", FACTS)[0] == 0
    use_the_model(monkeypatch)
    assert rank("relational storage engine", FACTS)[0] == 2


def test_the_runtime_s_telemetry_leaves_no_trace(monkeypatch, tmp_path):
    use_the_model(monkeypatch)
    from huggingface_hub.constants import HF_HUB_CACHE

    code = "from sayso.search.embeddings import embedder; embedder().embed('words')"
    environment = {"HOME": str(tmp_path), "HF_HUB_CACHE": HF_HUB_CACHE, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert list(tmp_path.iterdir()) == []
