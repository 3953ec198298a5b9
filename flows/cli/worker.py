import os
import sys

lazy from prefect.settings import get_current_settings

from flows.cli.options import with_settings
from flows.settings.base import Stored
from flows.settings.schedule import POOL, Pool
lazy from flows.deployments import register_flows, worker_arguments
lazy from flows.prefect_api import prefect_client
lazy from storage import open_store


class WorkerSettings(Stored):
    pool: Pool = POOL


@with_settings
def worker(settings: WorkerSettings) -> None:
    """Register the flows on the server at PREFECT_API_URL, and run what it schedules."""
    store = open_store(settings.store)
    with prefect_client(store) as client:
        register_flows(client, store, settings.pool)
        environment = os.environ | get_current_settings().to_environment_variables(True)
    command = [sys.executable, "-P", "-m", "prefect", *worker_arguments(settings.pool)]
    os.execve(sys.executable, command, environment)
