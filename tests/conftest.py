import os
import shutil
from pathlib import Path

import pytest

# BLAS threads slow down the small matrix operations of tests/reference.py, especially in parallel test runs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def primates():
    return Path(__file__).parent.parent / "analysis" / "examples" / "primates.nex"


@pytest.fixture(scope="session")
def program():
    """A function that finds the executable `name` on PATH. If it is missing, the test skips, or fails in CI."""

    def find_executable(name):
        path = shutil.which(name)
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find_executable
