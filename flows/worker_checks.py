"""Find workers that would fail or give other numbers, before any work starts."""

from typing import Any

from flows.watch import Watcher
from kde_tasks.errors import InputError
from storage import Store
from storage.location import Location
from storage.store import package_version


def check_workers(client: Any, store: Store, watcher: Watcher) -> None:
    if not client.nthreads():
        watcher.notice("Waiting for a Dask worker.")
        client.wait_for_workers(1)
    ours = package_version()
    for worker, theirs in client.run(_version_reporter(), on_error="return").items():
        if theirs != ours:
            has = f"mllkde {theirs}" if isinstance(theirs, str) else "no mllkde"
            raise InputError(f"The worker {worker} has {has}; install mllkde {ours} there.")
    with store.probe() as probe:
        for worker, seen in client.run(Location.exists, probe, on_error="return").items():
            if seen is not True:
                cause = seen or "Use a shared disk or an s3:// store."
                raise InputError(
                    f"The worker {worker} cannot see the store {store.location}. {cause}"
                )


def _version_reporter() -> Any:
    """A function that is sent whole, since the worker may lack this module."""

    def report() -> str:
        from importlib.metadata import version

        return version("mllkde")

    return report
