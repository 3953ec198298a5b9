"""Keep a run's worker jobs in a batch queue: wait for them, and replace those that end."""

import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

import dask
from distributed import Status

from flows.watch import Watcher
from kde_tasks.errors import InputError

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0
"""Seconds between questions to the queue, which many users share."""
RETRIES = 3


def tidy_job_class(base: type) -> type:
    """Dask's clusters fail to close after a job has raised, or while one is referred to."""

    class Job(base):
        refusal: str | None = None

        async def start(self) -> None:
            try:
                await super().start()
            except RuntimeError as error:
                self.refusal = " ".join(str(error).rpartition("stderr:")[2].split())
                self.status = Status.running

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed

    Job.__name__ = base.__name__
    return Job


@contextmanager
def keep_jobs(cluster: Any, client: Any, workers: int, watcher: Watcher) -> Iterator[None]:
    """Submit the jobs. On SLURM, this returns once a worker has come, however long that takes."""
    cluster.scale(workers)
    _submit(cluster)
    jobs = list(cluster.workers.values())
    accepted = sorted(job.job_id for job in jobs if job.refusal is None)
    if not accepted:
        raise InputError(_why_no_worker(jobs[0]))
    if len(accepted) < len(jobs):
        watcher.notice(_why_no_worker(next(job for job in jobs if job.refusal is not None)))
    if cluster.job_cls.config_name != "slurm":
        cluster.adapt(minimum=workers, maximum=workers)  # Replaces workers that have left.
        yield
        return
    watcher.notice(f"Waiting for SLURM to start job {', '.join(accepted)}.")
    keeper = _SlurmKeeper(cluster, client, watcher)
    # Dask would cancel the job of a lost worker after 15 s, when it is the replacement already.
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "52w"}):
        keeper.wait_for_worker()
        thread = threading.Thread(target=copy_context().run, args=(keeper.keep,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            keeper.stop.set()
            thread.join()


class _SlurmKeeper:
    def __init__(self, cluster: Any, client: Any, watcher: Watcher) -> None:
        self.stop = threading.Event()
        self._cluster, self._client, self._watcher = cluster, client, watcher
        self._served: set[str] = set()
        self._failures = 0
        """Jobs in a row that ended before their worker came."""
        self._quiet, self._pause = 0.0, FIRST_PAUSE

    def wait_for_worker(self) -> None:
        while not self._served:
            self.stop.wait(0.25)
            self._check(0.25)

    def keep(self) -> None:
        try:
            while not self.stop.wait(1):
                self._check(1)
        except InputError as error:
            self._watcher.notice(str(error))
            self._client.close()  # Or else the run would wait for ever.

    def _check(self, waited: float) -> None:
        jobs = dict(self._cluster.workers)
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        names = {str(worker["name"]) for worker in workers}
        # The processes of one job are numbered after its name.
        names |= {name.rpartition("-")[0] for name in names}
        serving = {jobs[name].job_id for name in jobs.keys() & names}
        if not serving <= self._served:
            self._served |= serving
            self._failures, self._pause = 0, FIRST_PAUSE
        self._quiet += waited
        if len(serving) == len(self._cluster.worker_spec) or self._quiet < self._pause:
            return
        self._quiet, self._pause = 0, min(LONGEST_PAUSE, 1.25 * self._pause)
        queued = _queued()
        if queued is not None:
            self._replace({name: job for name, job in jobs.items() if job.job_id not in queued})

    def _replace(self, ended: dict[str, Any]) -> None:
        """Jobs that never bring a worker are submitted again only while others do."""
        jobs = len(self._cluster.worker_spec)
        abandoned = []
        for name, job in ended.items():
            if job.job_id not in self._served:
                self._failures += 1
                if not self._served or self._failures > RETRIES * jobs:
                    abandoned.append(job)
                    continue
            if job.refusal is None:
                self._watcher.notice(f"SLURM's job {job.job_id} has ended; submitting another.")
            self._cluster.workers.pop(name).status = Status.closed
        if len(abandoned) == jobs:
            raise InputError(_why_no_worker(abandoned[0]))
        _submit(self._cluster)


def _submit(cluster: Any) -> None:
    """Submit the jobs that are missing."""

    async def settle() -> None:
        await cluster

    cluster.sync(settle)


def _why_no_worker(job: Any) -> str:
    if job.refusal is not None:
        return f"The queue refused a worker's job. {job.refusal}"
    log = f"in {job.log_directory}" if job.log_directory else f"slurm-{job.job_id}.out"
    return f"SLURM's job {job.job_id} ended before its worker came; see its log, {log}."


def _queued() -> set[str] | None:
    """This user's waiting and running jobs, unless the controller is too busy to say."""
    command = ["squeue", "--me", "--all", "--noheader", "--format=%i"]
    answer = subprocess.run(command, capture_output=True, text=True)
    return None if answer.returncode else set(answer.stdout.split())
