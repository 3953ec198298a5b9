"""What some tests need from outside. Without it they skip, except in CI, where they fail."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("MLLKDE_TEST_DATA", ROOT.parent / "shared" / "data"))


def missing(what):
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")


def shared_file(name):
    if not (DATA / name).exists():
        missing(f"the data file {name}; set MLLKDE_TEST_DATA to its folder")
    return DATA / name


def program(name):
    return shutil.which(name) or missing(f"the program {name}")
