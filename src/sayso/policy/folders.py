"""What lies under a folder that a search could stumble on. A folder is listed again only when it has changed."""

import os
import re
from collections.abc import Callable, Iterator

from sayso.policy.names import secrets_among
from sayso.policy.stamps import stamp
from sayso.records import Record

_SPLITS_OR_FLAGS = re.compile(r"""[\s'"\\*?\[]|^[-+]""")
_MOST_REMEMBERED = 200_000


class Listing(Record, frozen=True):
    folders: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    awkward: tuple[str, ...] = ()  # names that would not survive a pipe as one plain word


_listings: dict[str, tuple[object, Listing]] = {}


def walk(top: str, skip: Callable[[str, str], bool] | None = None) -> Iterator[tuple[str, Listing]]:
    """Each folder, parents first, short of those for which `skip(parent, name)` holds. Links are not followed."""
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        found = listing(folder)
        yield folder, found
        base = folder.rstrip(os.sep) + os.sep
        waiting += [base + name for name in found.folders if not (skip and skip(folder, name))]


def listing(folder: str) -> Listing:
    now = stamp(folder)
    known = _listings.get(folder)
    if known and known[0] == now:
        return known[1]
    folders: list[str] = []
    files: list[str] = []
    links: list[str] = []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                (links if entry.is_symlink() else folders if entry.is_dir() else files).append(entry.name)
    except OSError:  # what we cannot list, a command of the same user cannot either
        return Listing()
    found = Listing(
        tuple(folders),
        tuple(secrets_among(folder, files)),
        tuple(links),
        tuple(filter(_SPLITS_OR_FLAGS.search, folders + files + links)),
    )
    if len(_listings) > _MOST_REMEMBERED:
        _listings.clear()
    _listings[folder] = now, found
    return found
