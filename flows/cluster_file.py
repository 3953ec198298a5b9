"""`--cluster FILE`: a Dask cluster class and its settings, started for one run."""

import importlib
import inspect
import shutil
import signal
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from distributed import LocalCluster, Security

from flows.settings.base import read_toml
from flows.stack import state_folder
from flows.tls import new_security
from flows.tls_errors import PRELOAD
from flows.watch import Watcher
from kde_tasks.errors import InputError
lazy from flows.cluster import local_settings
lazy from flows.job_queue import keep_jobs, tidy_job_class

_LOOPBACK = "127.0.0.1:0"


@dataclass(frozen=True)
class ClusterFile:
    path: Path
    cluster_class: Any
    workers: int
    settings: dict[str, Any]

    @property
    def is_job_queue(self) -> bool:
        return hasattr(self.cluster_class, "job_cls")

    def open(self, stack: ExitStack, watcher: Watcher) -> Any:
        """The cluster with no workers yet, so that a run with nothing to do queues no job."""
        try:
            settings = self._with_safe_defaults(stack, watcher)
            return stack.enter_context(self.cluster_class(**settings))
        except (TypeError, ValueError, RuntimeError) as error:
            cause = error.__cause__ if isinstance(error, RuntimeError) else None
            reason = str(cause or error).partition(". Very likely")[0].splitlines()[0]
            raise InputError(f"Bad settings in {self.path}: {reason}") from None

    def start_workers(self, cluster: Any, client: Any, stack: ExitStack, watcher: Watcher) -> None:
        if self.is_job_queue:
            stack.enter_context(keep_jobs(cluster, client, self.workers, watcher))
        else:
            cluster.scale(self.workers)

    def _with_safe_defaults(self, stack: ExitStack, watcher: Watcher) -> dict[str, Any]:
        """Dask's own defaults let anyone who reaches a port run code."""

        given = dict(self.settings)
        if isinstance(given.get("security"), dict):
            given["security"] = Security(**given["security"])
        if issubclass(self.cluster_class, LocalCluster):
            return local_settings(self.workers, watcher.shows_dashboard) | given | {"n_workers": 0}
        if not self.is_job_queue:
            takes_tls = "security" in inspect.signature(self.cluster_class).parameters
            return ({"security": Security.temporary()} if takes_tls else {}) | given
        return self._for_job_queue(given, stack, watcher)

    def _for_job_queue(
        self, given: dict[str, Any], stack: ExitStack, watcher: Watcher
    ) -> dict[str, Any]:
        job_class = self.cluster_class.job_cls
        submit = (job_class.submit_command or "").partition(" ")[0]
        if submit and not shutil.which(submit):
            raise InputError(f"{self.path} needs {submit}, which is not on the PATH here.")
        shared = Path(given.pop("shared_temp_directory", state_folder())).expanduser().resolve()
        security = given.get("security", True)
        if security is True:
            # The workers read this run's key from a private folder, on a disk that they share.
            shared.mkdir(parents=True, exist_ok=True)
            private = stack.enter_context(tempfile.TemporaryDirectory(prefix="tls-", dir=shared))
            security = new_security(Path(private, "dask.pem"))
        dashboard = {"dashboard_address": _LOOPBACK, "dashboard": watcher.shows_dashboard}
        quiet_worker = ["--no-dashboard", "--dashboard-address", _LOOPBACK]
        preloads = ["--preload", PRELOAD, "--preload-nanny", PRELOAD]
        return {
            "processes": 1,
            "silence_logs": "critical",
            **given,
            "job_cls": tidy_job_class(job_class),
            "security": security or None,
            "scheduler_options": dashboard | given.get("scheduler_options", {}),
            "worker_extra_args": quiet_worker + preloads + given.get("worker_extra_args", []),
        }


def read_cluster_file(place: str) -> ClusterFile:
    path = Path(place).expanduser()
    settings = read_toml(path)
    name, workers = settings.pop("class", None), settings.pop("workers", 1)
    if not isinstance(name, str):
        raise InputError(f'{path} must name a Dask cluster class, as in class = "SLURMCluster".')
    workers = settings.pop("n_workers", workers)
    if type(workers) is not int or workers < 1:
        raise InputError(f"In {path}, workers must be a whole number above 0.")
    return ClusterFile(path, _cluster_class(name), workers, settings)


def _cluster_class(name: str) -> type:
    module, _, own_name = name.rpartition(".")
    module = module or ("distributed" if name == "LocalCluster" else "dask_jobqueue")
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    try:
        found = getattr(importlib.import_module(module), own_name, None)
    except ImportError, TypeError:
        extra = "; install mllkde with its extra `slurm`" if module == "dask_jobqueue" else ""
        raise InputError(f"{name} needs the module {module}, which is missing{extra}.") from None
    # Importing dask-jobqueue makes Ctrl-C exit with the status of success.
    if signal.getsignal(signal.SIGINT) is not on_ctrl_c:
        signal.signal(signal.SIGINT, on_ctrl_c)
    if not (isinstance(found, type) and hasattr(found, "scale")):
        raise InputError(f"{name} is not a Dask cluster class, such as SLURMCluster.")
    return found
