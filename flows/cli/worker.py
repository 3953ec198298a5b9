import os
import sys

from flows.cli.options import with_settings
from flows.settings.base import Stored
from flows.settings.schedule import POOL, Pool


class WorkerSettings(Stored):
    pool: Pool = POOL


@with_settings
def worker(settings: WorkerSettings) -> None:
    """Register the flows on the server at PREFECT_API_URL, and run what it schedules."""
    from flows.prefect_api import prefect_client
    from storage import open_store

    store = open_store(settings.store)
    with prefect_client(store) as client:
        from prefect.settings import get_current_settings

        from flows.deployments import register_flows, worker_arguments

        register_flows(client, store, settings.pool)
        environment = os.environ | get_current_settings().to_environment_variables(True)
    command = [sys.executable, "-P", "-m", "prefect", *worker_arguments(settings.pool)]
    os.execve(sys.executable, command, environment)
