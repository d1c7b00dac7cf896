import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from tests.needs import ROOT
from tests.workspace import generated

SEEDS = 30


def test_rehearse_then_apply_equals_a_real_run_and_undo_gives_back_the_first_tree(sandboxed):
    assert generated.check_all(range(SEEDS)) > SEEDS / 2  # else "not faithful" would excuse everything


@pytest.mark.skipif(os.getuid() != 0, reason="the test above ran as an ordinary user")
def test_the_same_holds_for_an_ordinary_user(sandboxed):
    command = [sys.executable, "-m", "tests.workspace.generated", str(SEEDS), str(2 * SEEDS), "54321"]
    with tempfile.TemporaryDirectory() as source:  # the checkout may be in a folder that only root can enter
        shutil.copytree(ROOT / "src", source, dirs_exist_ok=True)
        subprocess.run(["chmod", "-R", "a+rX", source], check=True)
        done = subprocess.run(
            command, cwd=ROOT, env=os.environ | {"PYTHONPATH": source}, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > SEEDS / 2
