"""What a test needs from the machine."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def require(present, what):
    """Skip where a program is missing, except in CI, which must have it."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
