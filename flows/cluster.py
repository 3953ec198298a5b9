"""Where a job computes: this process's threads, or a Dask cluster."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any

from flows.settings.base import Stored, Where
from flows.sizing import Work
from flows.watch import Watcher
from flows.worker_checks import check_workers
from kde_tasks.blocks import DaskExecutor, Threads
from kde_tasks.blocks.executor import usable_cores
from kde_tasks.errors import InputError
from storage import Store

CONNECT_SECONDS = 5
IDLE_WORKER_MEMORY = 2**28
DRIVER_MEMORY = 2**30
"""What the work in the driver's own process may hold at once."""


class Cluster:
    """Threads, or a Dask client that `start` makes when there is first work for it."""

    def __init__(self, start: Callable[[], Any] | None = None) -> None:
        self._start = start

    @property
    def is_dask(self) -> bool:
        return self._start is not None

    @cached_property
    def client(self) -> Any:
        return self._start() if self._start else None

    def executor(self) -> DaskExecutor | Threads:
        return DaskExecutor(self.client) if self.is_dask else Threads()

    def slots(self) -> tuple[int, float]:
        """How many tasks run at once, and the bytes that each may hold."""
        if not self.is_dask:
            return usable_cores(), DRIVER_MEMORY / usable_cores()
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        shares = [
            (0.7 * (worker["memory_limit"] or 2**32) - IDLE_WORKER_MEMORY) / worker["nthreads"]
            for worker in workers
        ]
        return max(1, sum(worker["nthreads"] for worker in workers)), min(shares, default=2**28)

    def needs_blocks(self, work: Work) -> bool:
        """Whether work is too large for the driver, or long enough to be worth resuming."""
        if self.is_dask:
            return work.memory > DRIVER_MEMORY / 4 or work.seconds > 5
        return work.memory > DRIVER_MEMORY or work.seconds > 120


@contextmanager
def connect(settings: Stored, store: Store, watcher: Watcher) -> Iterator[Cluster]:
    with ExitStack() as stack:
        if not isinstance(settings, Where):
            yield Cluster()
        elif settings.workers:
            yield Cluster(partial(_start_local, settings.workers, stack))
        elif address := settings.scheduler or os.environ.get("MLLKDE_SCHEDULER"):
            client = stack.enter_context(_reach(address))
            check_workers(client, store, watcher)
            yield Cluster(lambda: client)
        else:
            yield Cluster()


def _start_local(workers: int, stack: ExitStack) -> Any:
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=max(1, usable_cores() // workers),
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
        # Ctrl-C reaches every process of the terminal, but it is the driver that stops them.
        preload=["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
    )
    stack.enter_context(cluster)
    return stack.enter_context(Client(cluster, set_as_default=False))


def _reach(address: str) -> Any:
    from distributed import Client

    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # Its errors are raised too.
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError):
        raise InputError(
            f"No Dask scheduler answers at {address}; start one, or use --workers."
        ) from None
