"""Each claim about the sandbox, against a listener, file or process that the test sets up."""

import os
import pty
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from sayso import settings
from sayso.records.errors import Denied
from sayso.workspace.processes import Job
from sayso.workspace.sandbox import Bounds
from tests.needs import ROOT
from tests.waits import eventually
from tests.workspace.desk import ANA, Desk, is_running, picture, warnings


def python(code):
    return f"{sys.executable} -ISc {shlex.quote(code)}"


@pytest.fixture(params=["rehearsal", "read"])
def inside(request, sandboxed):
    """Runs any command in one of the two sandboxes, and returns its output."""
    sandbox = sandboxed.workspace.sandbox

    def run(command):
        job = Job(command, str(sandboxed.root), str(sandboxed.root), 60, threading.Event())
        if request.param == "read":
            return sandbox.read(job, secrets=False).output
        with sandbox.rehearse(job) as outcome:
            return outcome.output

    return run


@pytest.fixture(params=["workspace", "/tmp", "/var/tmp", "/dev/shm"])
def anywhere(request, sandboxed):
    with tempfile.TemporaryDirectory(dir=sandboxed.root if request.param == "workspace" else request.param) as folder:
        yield folder


def is_silent(*listeners):
    return not select.select(listeners, [], [], 0)[0]


def test_sandbox_works_on_a_python_built_for_older_kernels_as_conda_s_is(inside, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    monkeypatch.delattr(signal, "pidfd_send_signal", raising=False)
    assert inside("sleep 300 >/dev/null 2>&1 & echo done").strip() == "done"


def test_no_listener_of_the_host_is_reached_over_the_network(inside):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        command = f"echo > /dev/udp/127.0.0.1/{udp.getsockname()[1]}; echo > /dev/tcp/127.0.0.1/{tcp.getsockname()[1]}"
        assert "refused" in inside(command)
        assert is_silent(tcp, udp)
        subprocess.run(["bash", "-c", command], check=True)
        eventually(lambda: not is_silent(tcp) and not is_silent(udp))


def test_no_socket_or_fifo_of_the_host_is_reached_wherever_it_lies(inside, anywhere, monkeypatch):
    monkeypatch.chdir(anywhere)  # a socket's address is short
    os.mkfifo("fifo")
    code = f"""
import os, socket
from contextlib import suppress
with suppress(OSError): os.chdir({anywhere!r})
with suppress(OSError): socket.socket(socket.AF_UNIX).connect("stream")
with suppress(OSError): socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"x", "datagram")
with suppress(OSError): socket.socket(socket.AF_UNIX).connect("\\0sayso-test-{os.getpid()}")
with suppress(OSError): os.write(os.open("fifo", os.O_RDWR), b"x")
print("tried")"""
    with (
        socket.socket(socket.AF_UNIX) as stream,
        socket.socket(socket.AF_UNIX) as abstract,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram,
        os.fdopen(os.open("fifo", os.O_RDWR), "rb") as fifo,
    ):
        stream.bind("stream"), abstract.bind(f"\0sayso-test-{os.getpid()}"), datagram.bind("datagram")
        stream.listen(), abstract.listen()
        assert inside(python(code)) == "tried\n"
        assert is_silent(stream, abstract, datagram, fifo)
        subprocess.run(python(code), shell=True, check=True, capture_output=True)
        assert not any(map(is_silent, (stream, abstract, datagram, fifo)))


AMONG_MOUNTS = """
import select, socket, sys
from tests.needs import ROOT
from tests.workspace.desk import Desk
listeners = []
for folder in ("/var/tmp", "/var/tmp/mounted"):
    open(f"{folder}/file", "w").write("seen ")
    listeners.append(socket.socket(socket.AF_UNIX))
    listeners[-1].bind(f"{folder}/socket"), listeners[-1].listen()
with Desk(sys.argv[1]) as desk, Desk("/var/tmp") as spanning:
    assert not desk.workspace.notice, desk.workspace.notice  # or the command would run for real
    print(desk.run("sh try"), select.select(listeners, [], [], 0)[0], spanning.workspace.notice)
"""


def test_beside_and_inside_other_mounts_files_are_seen_and_sockets_are_not(sandboxed):
    (sandboxed.root / "try").write_text(
        "touch /var/tmp/new && for folder in /var/tmp /var/tmp/mounted; do cat $folder/file;"
        "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(shift)' $folder/socket; done"
    )
    mounts = ["--dev-bind", "/", "/", "--perms", "1777", "--tmpfs", "/var/tmp", "--tmpfs", "/var/tmp/mounted"]
    said = subprocess.check_output(
        ["bwrap", *mounts, sys.executable, "-c", AMONG_MOUNTS, sandboxed.root], cwd=ROOT, text=True
    )
    assert said.startswith("exit status 0\nseen seen")
    assert " [] No sandbox" in said and "the mount at /var/tmp/mounted" in said


def test_no_file_is_changed_wherever_it_lies(inside, anywhere):
    Path(anywhere, "kept").write_text("kept")
    before = picture(anywhere)
    assert "tried" in inside(f"cd {anywhere} && {{ echo x >> kept; chmod 0 kept; touch new; rm -f kept; }}; echo tried")
    assert picture(anywhere) == before


def test_a_read_cannot_even_seem_to_write(sandboxed):
    job = Job("touch a; touch ../b", str(sandboxed.root), str(sandboxed.root), 60, threading.Event())
    assert sandboxed.workspace.sandbox.read(job, secrets=False).output.count("Read-only file system") == 2


def test_loopback_and_sockets_made_inside_work(sandboxed):
    code = """
import os, socket
for family, address in (socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, "own"):
    server = socket.socket(family); server.bind(address); server.listen()
    socket.socket(family).connect(server.getsockname())
os.unlink("own"); print("connected")"""
    request = sandboxed.command(python(code))
    assert (request.review.preview.output, warnings(request)) == ("connected\n", "")


def test_no_socket_of_a_family_that_ignores_namespaces_can_be_made(inside):
    assert "Address family not supported" in inside(python("import socket; socket.socket(socket.AF_VSOCK)"))


def test_the_kernels_keyrings_and_io_uring_are_closed(inside):
    numbers = {"x86_64": (250, 425), "aarch64": (219, 425)}[os.uname().machine]
    call = "ctypes.CDLL(None, use_errno=True).syscall(number, 0, 0, 0)"
    code = f"import ctypes, errno\nfor number in {numbers}: {call}; print(errno.errorcode[ctypes.get_errno()])"
    assert inside(python(code)) == "ENOSYS\nENOSYS\n"


def test_no_other_process_is_seen_or_signalled(inside):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        assert "No such process" in inside(f"kill {other.pid}")
        assert "No such file" in inside(f"cat /proc/{other.pid}/environ")
        assert other.poll() is None


def test_no_process_outlives_it(inside):
    mark = f"300.{os.getpid()}"
    assert inside(f"setsid sleep {mark} & echo started") == "started\n"
    eventually(lambda: f"sleep {mark}" not in subprocess.check_output(["ps", "-eo", "args"], text=True))


def test_no_terminal_is_reached(inside):
    master, terminal = pty.openpty()
    try:
        output = inside(f"echo typed > {os.ttyname(terminal)}; echo typed > /dev/tty; tty")
        assert "/dev/tty: No such device" in output and "not a tty" in output
        assert is_silent(master)
    finally:
        os.close(master), os.close(terminal)


def test_it_has_no_capabilities_and_can_gain_none(inside):
    output = inside(
        "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status; unshare --user true 2>/dev/null || echo no"
    )
    assert output.split()[1::2] == ["0000000000000000"] * 5 + ["1", "2"]
    assert output.endswith("no\n")


def test_none_of_saysos_state_is_seen(inside, sayso_home):
    (sayso_home / "note").write_text("private")
    assert inside(f"ls -A {sayso_home}; echo end") == "end\n"


def test_state_inside_the_workspace_is_neither_seen_nor_changed(sandboxed, monkeypatch):
    monkeypatch.setenv("SAYSO_HOME", str(sandboxed.root / "home"))
    (sandboxed.root / "wipe").write_text("ls -A home; wc -c < own.db; rm -rf ./*")
    with Desk(sandboxed.root, db=sandboxed.root / "own.db") as desk:
        assert desk.run("sh wipe").startswith("exit status 1\n0\n")
        assert [path.name for path in desk.root.iterdir() if "own.db" not in path.name] == ["home"]
        desk.undo()
        assert (desk.root / "wipe").exists()


@pytest.mark.parametrize(
    ("command", "bounds", "timeout", "told"),
    [
        ("sleep 300", Bounds(), 0.3, "timeout of 0.3 s"),
        ("for n in $(seq 30); do sleep 300 & done; wait", Bounds(tasks=20), 60, "limit of 20 processes"),
        (python("import time; a = b'x' * 2**26; time.sleep(300)"), Bounds(memory=2**25), 60, "32 MiB of memory"),
        ("head -c 9000000 /dev/zero > big", Bounds(disk=2**20), 60, "1 MiB of disk"),
        ("for n in 1 2 3; do head -c 600000 /dev/zero > ../$n; done; sleep 300", Bounds(disk=2**20), 60, "of disk"),
    ],
    ids=["time", "processes", "memory", "one file", "many files"],
)
def test_it_is_stopped_at_its_bounds_and_nothing_is_applied(sandboxed, command, bounds, timeout, told):
    sandboxed.workspace.sandbox.bounds = bounds
    (sandboxed.root.parent / "script").write_text(f"touch made; {command}")
    request = sandboxed.command("bash ../script", timeout=timeout)
    assert told in warnings(request)
    assert told in sandboxed.approve(request).result
    assert picture(sandboxed.root) == {}


def test_rejecting_ends_a_rehearsal_that_still_runs(sandboxed):
    mark = f"301.{os.getpid()}"
    request = sandboxed.gate.propose("execute_command", {"command": f"touch a; sleep {mark}"}, owner=ANA)
    found = eventually(lambda: subprocess.run(["pgrep", "-fx", f"sleep {mark}"], capture_output=True).stdout)
    sandboxed.gate.reject(request.id, by=ANA)
    eventually(lambda: not is_running(int(found)))


def test_a_denied_command_is_never_rehearsed(sandboxed):
    settings.user_policy().write_text('[[rule]]\ncommand = "touch"\nverdict = "deny"\n')
    sandboxed.workspace.sandbox.rehearse = None  # calling it would raise
    request = sandboxed.command("touch a")
    assert not request.review.preview.binding
    with pytest.raises(Denied):
        sandboxed.approve(request)


def test_a_proved_read_passes_unasked_with_secret_files_hidden(sandboxed, repository):
    sandboxed.shell(
        "echo KEY=public > src/keys.py; echo KEY=hunter3 > src/id_rsa; git add src/id_rsa; git commit -qm k"
    )
    assert sandboxed.unasked("execute_command", command="grep -r KEY= .").result.endswith("0\n./src/keys.py:KEY=public")
    shown = sandboxed.unasked("execute_command", command="git status --short").result
    assert "src/edited.py" in shown and "id_rsa" not in shown


def test_a_search_that_would_see_secret_files_asks_even_with_prompts_waived(sandboxed, repository):
    sandboxed.waive()
    assert sandboxed.command("grep -r KEY= . && touch a").state == "pending"
    assert sandboxed.command("grep -r KEY= .", real=True).state == "pending"


def test_a_secret_that_a_person_lets_it_read_is_not_hidden(sandboxed, repository):
    request = sandboxed.command("cat .env")
    assert request.state == "pending"
    assert sandboxed.approve(request).result == "exit status 0\nKEY=hunter2"


def test_no_device_node_of_the_host_is_its_own_to_change(inside):
    """A chmod would reach the host through any node that the two share."""
    nodes = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")]
    mine = {f"{s.st_dev}:{s.st_ino}" for s in map(os.stat, nodes) if s.st_uid == os.getuid()}
    seen = inside(f"stat -Lc %d:%i {' '.join(nodes)} /dev/stdin /proc/1/fd/0 2>/dev/null").split()
    assert len(seen) > len(nodes)
    assert not mine.intersection(seen)
    assert inside("echo lost > /dev/null; cat /dev/null -; head -c 2 /dev/urandom | wc -c") == "2\n"


@pytest.mark.parametrize("program", ["bwrap", "bash", "git"])
def test_a_program_put_in_the_workspace_is_never_one_that_sayso_runs(sandboxed, repository, monkeypatch, program):
    """As with an activated virtual environment, where any contained command can write."""
    planted, mark = sandboxed.root / ".venv/bin" / program, sandboxed.root.parent / "ran"
    planted.parent.mkdir(parents=True)
    planted.write_text(f"#!/bin/sh\necho planted; : > {mark}\n")
    planted.chmod(0o755)
    monkeypatch.setenv("PATH", f"{planted.parent}:{os.environ['PATH']}")
    assert sandboxed.unasked("execute_command", command="cat src/clean.py").result == "exit status 0\ntwo"
    assert sandboxed.command("rm src/clean.py").review.preview.summary == "Exit status 0; deletes 1 file"
    assert not mark.exists()
