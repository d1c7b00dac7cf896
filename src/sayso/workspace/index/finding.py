"""Which chunks answer a query, and in what order."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice

from sayso.records.errors import SetupError
from sayso.search.embeddings import embedder
from sayso.search.ranking import fuse
from sayso.search.words import identifiers, words
from sayso.workspace.index.results import Hit
from sayso.workspace.index.store import Store

_SUPPORT = 0.5  # what a file's next chunks add to its best one
_REPEAT = 0.6  # what each further hit in one file is worth
_DEFINITION = 2.0  # more than words, meaning and support together can give


def find(store: Store, query: str, under: str, limit: int, shown: Callable[[str], bool], by_meaning: bool) -> list[Hit]:
    """The best chunks under a path, from the files that may be shown."""
    closeness = {}
    if by_meaning and words(query) and (vectors := store.vectors(under)):
        with suppress(SetupError):
            cosines = embedder().similarities(" ".join(words(query)), list(vectors.values()))
            closeness = dict(zip(vectors, cosines, strict=True))
    scores = fuse(store.matches(query, under), closeness)
    for id in {id for name in identifiers(query) for id in store.definitions(name, under)}:
        scores[id] = scores.get(id, 0) + _DEFINITION
    places = store.places(scores)
    hits = []
    ranked = _best_first(scores, {id: path for id, (path, _) in places.items()})
    for id in islice((id for id in ranked if shown(places[id][0])), limit):
        (path, start), text = places[id], store.text(id)
        hits.append(Hit(path, start, start + text.count("\n"), text))
    return hits


def _best_first(scores: Mapping[int, float], paths: Mapping[int, str]) -> list[int]:
    """A file counts for more if several of its chunks match, but does not crowd out the other files."""
    ids = sorted(paths, key=lambda id: (-scores[id], id))
    support: defaultdict[str, float] = defaultdict(float)
    seen: Counter[str] = Counter()
    nth = {}
    for id in ids:
        nth[id] = seen[paths[id]]
        seen[paths[id]] += 1
        support[paths[id]] += scores[id] * _SUPPORT / nth[id] if 0 < nth[id] < 4 else 0
    return sorted(ids, key=lambda id: -(scores[id] + support[paths[id]]) * _REPEAT ** nth[id])
