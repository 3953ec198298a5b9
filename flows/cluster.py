"""Where a job computes: this process's threads, or a Dask cluster."""

import logging
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any

lazy import dask
lazy from distributed import Client, LocalCluster, Security

from flows.cluster_file import ClusterFile, read_cluster_file
from flows.settings.base import Stored, Where
from flows.sizing import DRIVER_MEMORY, Work, thread_memory
from flows.stack import running_stack
from flows.tls import security_of
from flows.tls_errors import PRELOAD
from flows.watch import Watcher
from flows.worker_checks import check_workers
from kde_tasks.blocks import DaskExecutor, Threads
from kde_tasks.blocks.executor import usable_cores
from kde_tasks.errors import InputError
from storage import Store

CONNECT_SECONDS = 5
IDLE_WORKER_MEMORY = 2**28
PROCESS_SECONDS = 5
"""The work that repays the start of a worker process."""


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

    def slots(self, wanted: float = math.inf) -> tuple[int, float]:
        """How many tasks run at once, and the bytes that each may hold, if it wants so many."""
        if not self.is_dask:
            return usable_cores(), thread_memory(wanted * usable_cores()) / usable_cores()
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        shares = [
            (0.7 * (worker["memory_limit"] or 2**32) - IDLE_WORKER_MEMORY) / worker["nthreads"]
            for worker in workers
        ]
        return max(1, sum(worker["nthreads"] for worker in workers)), min(shares, default=2**28)

    @contextmanager
    def for_python(self, seconds: float) -> Iterator[Cluster]:
        """Processes in place of threads, which take turns at Python, if that repays their start.

        Only the command allows them unasked: each process imports the caller's script again.
        """
        workers = min(usable_cores(), int(seconds / PROCESS_SECONDS))
        if self.is_dask or workers < 2 or os.environ.get("MLLKDE_AUTO_WORKERS") != "1":
            yield self
            return
        workers = min(workers, int(thread_memory(math.inf) / (2 * IDLE_WORKER_MEMORY)))
        with ExitStack() as stack:
            yield Cluster(partial(_start_local, workers, stack, Watcher(), threads_per_worker=1))

    def needs_blocks(self, work: Work) -> bool:
        """Whether work is too large for the driver, or long enough to be worth resuming."""
        if self.is_dask:
            return work.memory > DRIVER_MEMORY / 4 or work.seconds > 5
        return work.memory > thread_memory(work.memory) or work.seconds > 120


@contextmanager
def connect(settings: Stored, store: Store, watcher: Watcher) -> Iterator[Cluster]:
    """Options come first, then MLLKDE_SCHEDULER, then the store's `mllkde up`, then threads."""
    with ExitStack() as stack:
        if not isinstance(settings, Where):
            yield Cluster()
        elif settings.workers:
            yield Cluster(partial(_start_local, settings.workers, stack, watcher))
        elif settings.cluster:
            file = read_cluster_file(settings.cluster)
            yield Cluster(
                partial(_scale_up, file, file.open(stack, watcher), store, stack, watcher)
            )
        elif client := _reach(settings, store):
            stack.enter_context(client)
            check_workers(client, store, watcher)
            watcher.dashboard(client.dashboard_link)
            yield Cluster(lambda: client)
        else:
            yield Cluster()


def local_settings(workers: int, dashboard: bool) -> dict[str, Any]:
    """For a LocalCluster. Other users of the machine can reach loopback, so it has TLS."""
    return {
        "n_workers": workers,
        "threads_per_worker": max(1, usable_cores() // workers),
        "host": "127.0.0.1",
        "security": True,
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": dashboard},
        "silence_logs": logging.CRITICAL,
        # Ctrl-C reaches every process of the terminal, but it is the driver that stops them.
        "preload": [PRELOAD, "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
    }


def local_cluster(workers: int, dashboard: bool, **changes: Any) -> Any:
    """Without a dashboard to show them, Dask's profiles and monitors only cost the cores."""
    quiet = {
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "1s",
        "distributed.admin.system-monitor.interval": "5s",
    }
    # Loaded first, or else leaving `set` would also remove the defaults that loading adds.
    start = partial(LocalCluster, **local_settings(workers, dashboard) | changes)
    with dask.config.set({} if dashboard else quiet):
        return start()


def _start_local(workers: int, stack: ExitStack, watcher: Watcher, **changes: Any) -> Any:
    cluster = local_cluster(workers, watcher.shows_dashboard, **changes)
    return _client_of(stack.enter_context(cluster), stack, watcher)


def _scale_up(
    file: ClusterFile, cluster: Any, store: Store, stack: ExitStack, watcher: Watcher
) -> Any:
    client = _client_of(cluster, stack, watcher)
    file.start_workers(cluster, client, stack, watcher)
    check_workers(client, store, watcher)
    return client


def _client_of(cluster: Any, stack: ExitStack, watcher: Watcher) -> Any:
    client = stack.enter_context(Client(cluster, set_as_default=False))
    watcher.dashboard(client.dashboard_link)
    return client


def _reach(settings: Where, store: Store) -> Any:
    """A client of a scheduler that is running already, if one is meant."""
    up = running_stack(store)
    address = settings.scheduler or os.environ.get("MLLKDE_SCHEDULER") or (up and up.scheduler)
    if not address:
        return None
    if up and address == up.scheduler:
        security = security_of(up.tls_file)
    else:
        security = _configured_security(address)
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # Its errors are raised too.
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False, security=security)
    except OSError, ValueError:
        accepting = " and accepts this certificate" * address.startswith("tls://")
        raise InputError(
            f"No Dask scheduler answers at {address}{accepting}; start one, or use --workers."
        ) from None


def _configured_security(address: str) -> Any:
    """Checked here, because a client that fails on these hangs when Python exits."""
    if not re.fullmatch(r"((tcp|tls)://)?(\[[\w:.%]+\]|[\w.-]+):[0-9]{1,5}/?", address):
        raise InputError("Write a scheduler's address as tcp://HOST:PORT or tls://HOST:PORT.")
    security, settings = Security(), "Dask's settings distributed.comm.tls"
    try:
        has_certificate = security.get_connection_args("client")["ssl_context"] is not None
    except OSError as error:
        raise InputError(f"Cannot load the certificate or key in {settings}: {error}.") from None
    if address.startswith("tls://") and not has_certificate:
        raise InputError(
            f"{address} needs a certificate: give ca-file and client.cert in {settings}."
        )
    if security.require_encryption and not address.startswith("tls://"):
        raise InputError(f"Dask's settings require TLS, so {address} must start with tls://.")
    return security
