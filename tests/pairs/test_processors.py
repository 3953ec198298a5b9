"""The kernels as other processors compile them: with narrower vectors, and fewer registers."""

import os
import subprocess
import sys

import pytest
from llvmlite.binding import get_host_cpu_features

from tests.needs import ROOT

FEATURES = {"generic": [], "haswell": ["avx", "avx2", "fma"]}
ORACLE_TESTS = [
    "tests/pairs/test_sums.py::test_sums_keep_their_precision_on_any_input",
    "tests/pairs/test_neighbours.py::test_nearest_matches_a_full_sort",
    "tests/methods/test_methods.py::test_mll_iterates_equation_three",
    "tests/smooth/test_parts.py::test_a_chain_follows_its_formulas",
]


@pytest.mark.parametrize("processor", FEATURES)
def test_other_processors_match_the_oracle(processor, tmp_path):
    if not all(map(get_host_cpu_features().get, FEATURES[processor])):
        pytest.skip(f"this machine cannot run code for {processor}")
    environment = os.environ | {
        "NUMBA_CPU_NAME": processor,
        "NUMBA_CPU_FEATURES": ",".join(f"+{name}" for name in FEATURES[processor]),
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *ORACLE_TESTS]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
