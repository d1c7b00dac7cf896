"""One order out of two opinions: matching words, and closeness in meaning."""

import heapq
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import lru_cache

from sayso.records.errors import SetupError
from sayso.search.embeddings import Embedder, embedder
from sayso.search.words import TOKENIZER, expression, indexable

CANDIDATES = 300
_MEANING = 0.6  # its share of a score


def fuse(by_words: Mapping[int, float], by_meaning: Mapping[int, float]) -> dict[int, float]:
    """Scores from 0 to 1 for the best of either kind. What has no vector yet is judged by its words alone."""
    best_words = max(by_words.values(), default=1)
    scores = {id: score / best_words for id, score in by_words.items()}
    if not by_meaning:
        return scores
    closest = heapq.nlargest(CANDIDATES, by_meaning, key=by_meaning.__getitem__)
    floor = by_meaning[closest[-1]] if len(by_meaning) > CANDIDATES else 0
    span = max(by_meaning[closest[0]] - floor, 0.01)
    for id in {*scores, *closest} & by_meaning.keys():
        scores[id] = (1 - _MEANING) * scores.get(id, 0) + _MEANING * max(by_meaning[id] - floor, 0) / span
    return scores


def rank(query: str, texts: Sequence[str]) -> list[int]:
    """The indexes of all the texts, most relevant first. Ties keep their order."""
    if len(texts) < 2:
        return list(range(len(texts)))
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE texts USING fts5(text, tokenize='{TOKENIZER}')")
        db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(map(indexable, texts)))
        by_words = dict(db.execute("SELECT rowid, -rank FROM texts(?)", [expression(query)]))
    try:
        model = embedder()
    except SetupError:
        by_meaning = {}
    else:
        by_meaning = dict(enumerate(model.similarities(query, [_vector(model, text) for text in texts])))
    scores = fuse(by_words, by_meaning)
    return sorted(range(len(texts)), key=lambda index: -scores.get(index, 0))


_vector = lru_cache(maxsize=4096)(Embedder.embed)
