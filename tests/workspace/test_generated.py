import os
import subprocess
import sys

import pytest

from tests.needs import ROOT
from tests.workspace import generated

SEEDS = 30


def test_rehearse_then_apply_equals_a_real_run_and_undo_gives_back_the_first_tree(sandboxed):
    assert generated.check_all(range(SEEDS)) > SEEDS / 2  # else "not faithful" would excuse everything


@pytest.mark.skipif(os.getuid() != 0, reason="the test above ran as an ordinary user")
def test_the_same_holds_for_an_ordinary_user(sandboxed):
    command = [sys.executable, "-m", "tests.workspace.generated", str(SEEDS), str(2 * SEEDS), "54321"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > SEEDS / 2
