"""Brings the index level with the files. It can stop at any point: what is done stays done."""

import time
from collections.abc import Callable
from pathlib import Path

from sayso.policy.stamps import stamp
from sayso.search.embeddings import Embedder
from sayso.search.words import words
from sayso.workspace.index.chunks import chunks
from sayso.workspace.index.files import LeftOut, read, walk
from sayso.workspace.index.store import Store

Progress = Callable[[str, int, int], None]

_MOST_BYTES = 2**20
_FILES_TO_A_COMMIT = 50


def quietly(stage: str, done: int, total: int) -> None:
    """Progress that nobody watches."""


def update(store: Store, root: Path, progress: Progress = quietly, deadline: float = float("inf")) -> set[str]:
    """Index the words of the files that changed. Returns those that the deadline left undone."""
    known, changed, top = store.stamps(), {}, str(root)
    for path in walk(root):
        now = stamp(f"{top}/{path}")
        text = str(now) if isinstance(now, tuple) else ""  # too fresh to trust: read it again next time
        if known.pop(path, None) != text or not text:
            changed[path] = text
    if known:
        with store.transaction():
            for path in known:
                store.drop(path)
    paths = sorted(changed)
    for done in range(0, len(paths), _FILES_TO_A_COMMIT):
        if done and time.monotonic() > deadline:
            return set(paths[done:])
        batch = paths[done : done + _FILES_TO_A_COMMIT]
        with store.transaction():
            for path in batch:
                try:
                    store.put(path, changed[path], chunks(read(root / path, _MOST_BYTES).decode()))
                except LeftOut as why:
                    store.put(path, changed[path], (), str(why))
                except UnicodeDecodeError:
                    store.put(path, changed[path], (), "undecodable")
        progress("Indexing files", done + len(batch), len(paths))
    return set()


def embed(store: Store, model: Embedder, progress: Progress) -> None:
    """Give a vector to each chunk that has none."""
    ids = store.without_vectors()
    for done, id in enumerate(ids, 1):
        if parts := store.searchable(id):
            store.put_vector(id, model.embed(_gist(*parts)))
        progress("Embedding chunks", done, len(ids))


def _gist(path: str, names: str, body: str) -> str:
    """A chunk as bare words: the model reads few tokens, and was trained on prose, not punctuation."""
    place, about, rest = words(path.rpartition(".")[0] or path), words(names)[:12], words(body[:4000])
    return f"{' '.join(place)}: {' '.join(about)}. {' '.join(rest)}"
