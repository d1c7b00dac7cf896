"""A seccomp filter that closes what namespaces leave open, and lets sayso see renames and connections.

Seeing them contains nothing. It is how a failure that only the sandbox causes is noticed when the command hides it.
"""

import ctypes
import errno
import fcntl
import os
import signal
import socket
import struct
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from sayso.records import Record


class _Machine(NamedTuple):
    audit: int
    seccomp: int
    socket: int
    connect: int
    rename: int | None
    rename_at: tuple[int, int]
    closed: tuple[int, ...]  # the kernel's keyrings, which the host shares, and io_uring, which passes by any filter


MACHINES = {
    "x86_64": _Machine(0xC000003E, 317, 41, 42, 82, (264, 316), (248, 249, 250, 425)),
    "aarch64": _Machine(0xC00000B7, 277, 198, 203, None, (38, 276), (217, 218, 219, 425)),
}
_FAMILIES = (1, 2, 10, 16)  # Unix, IPv4, IPv6 and netlink. Others, such as vsock, ignore network namespaces.
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _NOTIFY, _FAIL, _KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
_NO_NEW_PRIVILEGES, _SET_FILTER, _NEW_LISTENER = 38, 1, 8
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434  # on every machine
_AT_CWD = -100
_NOTIFICATION = struct.Struct("QIIiIQ6Q")


class Attempt(Record, frozen=True):
    """A rename from `path` to `target`, or with no target a connection to the Unix socket at `path`."""

    program: str
    path: str
    target: str = ""


def confine(*, watch: bool) -> int | None:
    """Filter this thread, for good, and all that it starts. With `watch`, returns a listener that must be served."""
    machine = MACHINES[os.uname().machine]
    libc = _libc()
    code = b"".join(struct.pack("HBBI", *step) for step in _program(machine, watch))
    steps = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(steps))
    libc.prctl(*map(ctypes.c_long, (_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
    listener: int = libc.syscall(*map(ctypes.c_long, (machine.seccomp, _SET_FILTER, _NEW_LISTENER * watch)), program)
    if listener >= 0:
        return listener if watch else None
    if watch and ctypes.get_errno() == errno.EBUSY:  # a container's manager listens already, and only one may
        return confine(watch=False)
    raise OSError(ctypes.get_errno(), f"seccomp: {os.strerror(ctypes.get_errno())}")


def _program(machine: _Machine, watch: bool) -> list[tuple[int, int, int, int]]:
    def on(numbers: tuple[int | None, ...], action: int) -> list[tuple[int, int, int, int]]:
        return [step for n in numbers if n is not None for step in ((_IF_EQUAL, 0, 1, n), (_RETURN, 0, 0, action))]

    return [
        (_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, machine.audit), (_RETURN, 0, 0, _KILL),
        (_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, 0x40000000), (_RETURN, 0, 0, _FAIL | errno.ENOSYS),  # x32's numbers
        *on(machine.closed, _FAIL | errno.ENOSYS),
        *on((machine.connect, machine.rename, *machine.rename_at) if watch else (), _NOTIFY),
        (_IF_EQUAL, 1, 0, machine.socket), (_RETURN, 0, 0, _ALLOW),
        (_LOAD, 0, 0, 16), *on(_FAMILIES, _ALLOW), (_RETURN, 0, 0, _FAIL | errno.EAFNOSUPPORT),
    ]  # fmt: skip


def open_process(pid: int) -> int:
    """A descriptor of the process. Python has no `os.pidfd_open` where it was built for old kernels, as conda's is."""
    return _call(_PIDFD_OPEN, pid, 0)


def kill_process(descriptor: int) -> None:
    _call(_PIDFD_SEND_SIGNAL, descriptor, signal.SIGKILL, 0, 0)


def _call(*numbers: int) -> int:
    result: int = _libc().syscall(*map(ctypes.c_long, numbers))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def serve(listener: int) -> Attempt | None:
    """Let one waiting system call go on, and say what it was."""
    notification = bytearray(_NOTIFICATION.size)
    try:
        fcntl.ioctl(listener, _RECEIVE, notification)
    except OSError:  # its process was killed meanwhile
        return None
    id, pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
    try:
        return _attempt(pid, number, arguments)
    except (OSError, OverflowError):
        return None
    finally:
        with suppress(OSError):
            fcntl.ioctl(listener, _SEND, struct.pack("QqiI", id, 0, 0, _CONTINUE))


def _attempt(pid: int, number: int, arguments: list[int]) -> Attempt | None:
    machine = MACHINES[os.uname().machine]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory, open(f"/proc/{pid}/comm", "rb") as name:

        def path(folder: int, address: int, longest: int = 4096) -> str:
            given = os.fsdecode(os.pread(memory.fileno(), longest, address).partition(b"\0")[0])
            descriptor = ctypes.c_int(folder).value
            start = os.readlink(f"/proc/{pid}/" + ("cwd" if descriptor == _AT_CWD else f"fd/{descriptor}"))
            return os.path.normpath(os.path.join(start, given))

        program = name.read().decode(errors="replace").strip()
        if number == machine.rename:
            return Attempt(program, path(_AT_CWD, arguments[0]), path(_AT_CWD, arguments[1]))
        if number != machine.connect:
            return Attempt(program, path(*arguments[:2]), path(*arguments[2:4]))
        if os.pread(memory.fileno(), 2, arguments[1]) != struct.pack("H", socket.AF_UNIX):
            return None
        return Attempt(program, path(_AT_CWD, arguments[1] + 2, 108))
