"""Run a job for a command: as a flow if there is a Prefect API, or else directly."""

from collections.abc import Callable
from typing import Any

from flows.job import Job, open_job
from flows.prefect_api import has_api, prefect_client
from flows.settings.base import Stored
from flows.watch import terminal
from storage import open_store
lazy from flows.prefect_flow import run_as_flow


def launch[Result](function: Callable[[Any, Job], Result], settings: Stored) -> Result:
    store = open_store(settings.store)
    with terminal() as watcher:
        if not has_api(store):
            with open_job(settings, watcher) as job:
                return function(settings, job)
        with prefect_client(store) as client:
            settings = settings.model_copy(update={"store": str(store.location)})
            return run_as_flow(function, settings, watcher, client)
