"""Finding and opening the file that a tool is given."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from sayso.records import ToolFailed


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Turn the system's refusal into the tool's, for steps that change nothing."""
    try:
        yield
    except OSError as error:
        raise ToolFailed(f"{path}: {error.strerror}.") from None
    except ValueError as error:
        raise ToolFailed(f"{path!a} is not a usable path: {error}.") from None


def locate(root: str, path: str) -> str:
    return os.path.realpath(os.path.join(root, os.path.expanduser(path)))


def open_regular(place: str) -> BinaryIO:
    """Never a FIFO or a device, which could block or have no end."""
    mode = os.stat(place).st_mode
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Is a folder" if stat.S_ISDIR(mode) else "Is not a regular file")
    return open(place, "rb")
