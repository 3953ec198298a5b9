import os

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

pytest_plugins = ["tests.services"]

# BLAS's spinning threads would starve the other workers, here and in child processes.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
threadpool_limits(1, user_api="blas")

# Seeded, and with no deadline, because a test's first example may have to compile.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHARED_SERVERS = ["prefect_api", "dask_client"]
SLOWEST_FOLDERS = ["ops", "flows"]


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers(config):
    """Tests that are named by file run in this process, and folders on every core."""
    return 0 if all(".py" in argument for argument in config.args) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes all the tests of a server or else of a file, so that fixtures start once."""
    for item in items:
        servers = [name for name in SHARED_SERVERS if name in item.fixturenames]
        if not item.get_closest_marker("xdist_group"):
            group = servers[0] if servers else f"{item.path.parent.name}.{item.path.stem}"
            item.add_marker(pytest.mark.xdist_group(group))
    # The slow ones go first, so that no worker is left with one at the end.
    items.sort(key=lambda item: [item.path.parent.name != name for name in SLOWEST_FOLDERS])
