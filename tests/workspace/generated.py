"""Generated trees and commands. `python -m tests.workspace.generated FIRST LAST [UID]` checks a range of seeds."""

import ctypes
import os
import random
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from sayso.workspace.sandbox.overlay import remove
from sayso.workspace.words import shown
from tests.workspace.desk import Desk, lines, picture, warnings

NAMES = [
    "a",
    "b",
    "c.txt",
    "with space",
    "-dash",
    "한글",
    "new\nline",
    "it's",
    "*",
    ".hidden",
    os.fsdecode(b"\xff\xfe"),
]
STEPS = [
    "rm -rf {old}", "rm -rf {old}; mkdir {old}; echo again > {old}/a", "rm -rf {old}; echo file > {old}",
    "rm -rf {old}; ln -s {other} {old}", "mv -f {old} {new}", "mv -f {old} {other}", "cp -a {old} copy",
    "mkdir -p {new}/deep/er", "echo more >> {old}", "echo fresh > {new}", ": > {old}", ": >> {old}", "touch {old}",
    "ln -s {old} {new}", "ln -sfn nowhere {old}", "ln {old} {new}", "chmod 700 {old}", "chmod a-w {old}",
    "chmod u+w {old}; echo in > {old}/in; chmod u-w {old}", "test -f {old} && chmod 0 {old}", "mkfifo {new}.fifo",
    "perl -e 'rename shift, shift' {old} {new}", "perl -pi -e 'tr/a-m/n-z/' {old}",
    "mv {old} {new}; mv {new} {old}", "head -c 5000000 /dev/zero > {new}",
]  # fmt: skip


def plant(root, seed):
    """The same tree for the same seed. Returns its paths and its folders."""
    chance = random.Random(seed)
    root.mkdir()
    paths, folders = [], ["."]
    for _ in range(chance.randint(4, 24)):
        path = f"{chance.choice(folders)}/{chance.choice(NAMES)}"
        if path in paths:
            continue
        paths.append(path)
        kind = chance.random()
        if kind < 0.35:
            (root / path).mkdir(chance.choice([0o755, 0o700]))
            folders.append(path)
        elif kind < 0.5:
            (root / path).symlink_to(chance.choice(NAMES))
        else:
            (root / path).write_bytes(chance.randbytes(chance.choice([0, 5, 300])))
            (root / path).chmod(chance.choice([0o644, 0o644, 0o755, 0o600]))
    return paths, folders


def script(seed, paths, folders):
    chance = random.Random(-seed)
    steps = []
    for _ in range(chance.randint(1, 6)):
        new = f"{chance.choice(folders)}/{chance.choice(NAMES)}{chance.choice(['', '2'])}"
        names = {"old": chance.choice(paths), "other": chance.choice(paths), "new": new}
        steps.append(chance.choice(STEPS).format(**{key: shlex.quote(name) for key, name in names.items()}))
        paths = [*paths, new]
    return "\n".join(steps)


def check(seed, folder):
    """Returns whether the rehearsal claimed to be faithful."""
    ours, twin, file = folder / f"ours{seed}", folder / f"twin{seed}", folder / f"script{seed}"
    plant(twin, seed)
    file.write_bytes(os.fsencode(text := script(seed, *plant(ours, seed))))
    first = picture(ours)
    real = subprocess.run(["bash", file], cwd=twin, capture_output=True, timeout=60)
    with Desk(ours) as desk:
        request = desk.command(f"bash {file}")
        assert picture(ours) == first, text
        receipt = desk.approve(request)
        assert receipt.state == "succeeded", (text, receipt.error)
        applied = picture(ours)
        faithful = "not what a real run would do" not in warnings(request)
        if faithful:
            assert applied == picture(twin), text
            assert receipt.result.startswith(f"exit status {real.returncode}"), text
        assert_listed(lines(request), first, applied, text)
        if applied != first:
            desk.undo()
            assert picture(ours) == first, text
            desk.undo()
            assert picture(ours) == applied, text
    return faithful


def assert_listed(listed, before, after, text):
    changed = {
        shown(path): "created" if path not in before else "deleted" if path not in after else "changed"
        for path in before.keys() | after.keys()
        if before.get(path) != after.get(path)
    }
    for kind, path, _ in listed:
        assert changed.get(path.removesuffix("/")) == kind, (text, path)
    for path, kind in changed.items():
        # A folder's line stands for what it holds, and a file's line for the folders that come or go with it.
        assert any(
            path == line.removesuffix("/")
            or (line.endswith("/") and path.startswith(line) and line_kind == kind)
            or (line.startswith(f"{path}/") and line_kind == kind != "changed")
            for line_kind, line, _ in listed
        ), (text, path, listed)


def check_all(seeds):
    """Returns how many were faithful."""
    folder = Path(tempfile.mkdtemp(prefix="sayso-generated-"))
    os.environ["SAYSO_HOME"] = str(folder / "home")
    try:
        return sum(check(seed, folder) for seed in seeds)
    finally:
        remove(str(folder))


if __name__ == "__main__":
    start, end, *user = map(int, sys.argv[1:])
    if user:
        check_all(range(3))  # imports all that is needed, from a Python that only root may be able to read
        os.setgroups([])
        os.setgid(user[0])
        os.setuid(user[0])
        ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # be dumpable again, like any process that the user starts
        os.environ.update(HOME="/nonexistent", PATH="/usr/local/bin:/usr/bin:/bin")
    print(check_all(range(start, end)))
