import hashlib
import io
import random
from contextlib import closing
from pathlib import Path

import pytest

from sayso.workspace.changes.store import Store
from sayso.workspace.changes.tree import Node

LARGE = random.Random(0).randbytes(9 * 2**20)


@pytest.fixture
def store(tmp_path):
    with closing(Store(str(tmp_path))) as store:
        yield store


def saved(store, file):
    with store.transaction():
        return Node("file", 0o644, digest=store.save(file), size=file.tell())


def written():
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs Linux's count of bytes written")
def test_a_large_file_is_written_once_however_often_it_is_saved(store):
    start = written()
    node = saved(store, io.BytesIO(LARGE))
    first = written()
    assert saved(store, io.BytesIO(LARGE)) == node
    assert (first - start) / len(LARGE) < 2.1  # to SQLite's log, and from there to its file
    assert (written() - first) / len(LARGE) < 0.01
    assert store.read(node) == LARGE


class Rewritten(io.BytesIO):
    """Holds `later` when it is read again, or fails halfway through if that is None."""

    def __init__(self, later):
        super().__init__(LARGE)
        self.later, self.failing = later, False

    def seek(self, place):
        self.failing = self.later is None
        super().__init__(self.later or bytes(len(LARGE) * self.failing))

    def read(self, size):
        if self.failing and self.tell():
            raise OSError("unreadable")
        return super().read(size)


@pytest.mark.parametrize("later", [LARGE[::-1], LARGE + b"more", b""], ids=["changed", "grown", "emptied"])
def test_a_file_that_changes_as_it_is_saved_is_named_for_the_bytes_that_were_kept(store, later):
    node = saved(store, Rewritten(later))
    assert store.has(node) and hashlib.sha256(store.read(node)).hexdigest() == node.digest
    assert store.read(saved(store, io.BytesIO(LARGE))) == LARGE


def test_a_file_that_fails_halfway_spoils_no_later_copy(store):
    with store.transaction(), pytest.raises(OSError, match="unreadable"):
        store.save(Rewritten(None))
    assert store.read(saved(store, io.BytesIO(LARGE))) == LARGE
