"""Start a Prefect server, a Prefect worker and a Dask cluster on loopback, and stop them."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
lazy from distributed import LocalCluster
lazy from distributed.deploy.utils import nprocesses_nthreads
lazy from prefect import get_client  # It reads its settings on loading, so they come first.

from flows.cluster import local_settings
from flows.settings.schedule import POOL
from flows.stack import Stack, bypass_proxy, stack_folder, starting_or_running
from flows.tls import new_security
from kde_tasks.blocks.executor import usable_cores
from kde_tasks.errors import InputError
from storage import Store
lazy from flows.deployments import register_flows, worker_arguments
lazy from flows.stack.runs import cancel_runs, end_lost_runs

UI_PORT, DASHBOARD_PORT = 4200, 8787


@dataclass(frozen=True)
class Service:
    name: str
    process: subprocess.Popen[bytes]
    log: Path


@dataclass(frozen=True)
class Serving:
    stack: Stack
    dashboard: str
    workers: int
    services: list[Service]

    def wait(self) -> None:
        """Until Ctrl-C, or until a part fails."""
        _wait_until(lambda: False, self.services)


@contextmanager
def serve(
    store: Store, workers: int | None, port: int | None, dashboard_port: int | None
) -> Iterator[Serving]:
    if other := starting_or_running(store):
        raise InputError(f"Process {other.process} already serves {store.location} at {other.ui}.")
    port, dashboard_port = _port(port, UI_PORT), _port(dashboard_port, DASHBOARD_PORT)
    folder = stack_folder(store)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    started = psutil.Process().create_time()
    stack = Stack(str(folder), os.getpid(), started, f"http://127.0.0.1:{port}")
    with stack.announced(), ExitStack() as parts:
        _configure_prefect(stack)
        server = ["server", "start", "--host", "127.0.0.1", "--port", str(port)]
        services = [parts.enter_context(_service("server", server, folder))]
        cluster = parts.enter_context(_dask(stack, workers, dashboard_port))

        client = parts.enter_context(get_client(sync_client=True))
        _wait_until(lambda: client.api_healthcheck() is None, services)
        end_lost_runs(client)
        register_flows(client, store, POOL)
        # Announced before the worker starts, so that runs that are overdue find the cluster.
        stack = replace(stack, scheduler=cluster.scheduler_address)
        parts.enter_context(stack.announced())
        name = f"mllkde up {os.getpid()}-{started:.0f}"
        worker = [*worker_arguments(POOL), "--name", name]
        services.append(parts.enter_context(_service("worker", worker, folder)))
        _wait_until(
            lambda: name in [found.name for found in client.read_workers_for_work_pool(POOL)],
            services,
        )
        yield Serving(stack, cluster.dashboard_link, len(cluster.workers), services)
        cancel_runs(client)


def _port(given: int | None, usual: int) -> int:
    """The given port, or else the usual one if it is free, or else any."""
    try:
        with socket.create_server(("127.0.0.1", usual if given is None else given)) as listener:
            return listener.getsockname()[1]
    except OSError as error:
        if given is None:
            return _port(0, usual)
        raise InputError(
            f"Cannot listen on port {given}: {os.strerror(error.errno or 0)}."
        ) from None


def _password(stack: Stack) -> str:
    """Loopback is open to every user of the machine, and the worker runs what it is sent."""
    if not (stack.password_file.exists() and stack.password_file.read_text().strip()):
        stack.password_file.write_text(f"admin:{secrets.token_hex(12)}\n")
    return stack.password_file.read_text().strip()


def _configure_prefect(stack: Stack) -> None:
    """For this process, which has not loaded Prefect yet, and for those that it starts."""
    home, password = Path(stack.folder, "prefect"), _password(stack)
    for name in ("PREFECT_PROFILE", "PREFECT_PROFILES_PATH", "PREFECT_API_KEY", "MLLKDE_SCHEDULER"):
        os.environ.pop(name, None)
    bypass_proxy()
    os.environ.update(
        DO_NOT_TRACK="1",
        PREFECT_HOME=str(home),
        PREFECT_API_URL=stack.api,
        PREFECT_API_AUTH_STRING=password,
        PREFECT_SERVER_API_AUTH_STRING=password,
        PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS=stack.ui,
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        # Leases in memory are lost in a restart, and their schedules then stay blocked for good.
        PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE=(
            "prefect.server.concurrency.lease_storage.filesystem"
        ),
        PREFECT_SERVER_UI_API_URL="/api",
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(home / "ui"),
        PREFECT_WORKER_QUERY_SECONDS="2",
    )


def _dask(stack: Stack, workers: int | None, dashboard_port: int) -> Any:
    settings = local_settings(workers or nprocesses_nthreads(usable_cores())[0], dashboard=True)
    security = new_security(stack.tls_file)
    settings.update(security=security, dashboard_address=f"127.0.0.1:{dashboard_port}")
    return LocalCluster(**settings)


@contextmanager
def _service(name: str, arguments: list[str], folder: Path) -> Iterator[Service]:
    """Leaving closes the process's input, which stops it, and waits for it."""
    log = folder / f"{name}.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "flows.stack.tether", *arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=folder,
            start_new_session=True,  # Ctrl-C must not reach it: the parts stop in order.
        ) as process,
    ):
        try:
            yield Service(name, process, log)
        finally:
            process.communicate()


def _wait_until(ready: Callable[[], bool], services: list[Service]) -> None:
    while not ready():
        for service in services:
            if service.process.poll() is not None:
                raise OSError(f"The Prefect {service.name} stopped; see {service.log}.")
        time.sleep(0.25)
