"""Where tasks run: on threads of this process, or on Dask."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


class Executor(Protocol):
    def run(self, name: str, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Every task's result, in the tasks' order. `name` labels them for whoever watches."""


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def dask_worker() -> Any:
    """The Dask worker whose task is calling, if there is one."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker

    try:
        return get_worker()
    except ValueError:
        return None


def worker_memory_limit() -> int | None:
    worker = dask_worker()
    return worker and worker.memory_manager.memory_limit


@dataclass(frozen=True)
class Threads:
    """Threads of this process. `Threads(1)` runs tasks in the caller's own thread."""

    count: int = field(default_factory=usable_cores)

    def run(self, name: str, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        if self.count == 1 or len(tasks) == 1 or getattr(_pool_thread, "active", False):
            return [task() for task in tasks]
        with one_blas_thread():
            return list(_pool(self.count, os.getpid()).map(_call, tasks))


@dataclass(frozen=True)
class DaskExecutor:
    """A `distributed.Client`, or Dask's threads in this process when there is none."""

    client: Any = None

    def run(self, name: str, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        import uuid

        import dask.threaded

        label = f"{name}-{uuid.uuid4().hex}"
        graph = {(label, number): (task,) for number, task in enumerate(tasks)}
        if self.client is not None:
            return list(self.client.get(graph, list(graph)))
        with one_blas_thread():
            return list(dask.threaded.get(graph, list(graph), num_workers=usable_cores()))


_pool_thread = threading.local()
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS serial while tasks run side by side. The limit is global, so uses are counted."""
    with _blas_lock:
        _blas_limits.append(_blas().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()


@functools.cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Its own BLAS must be loaded for the controller to find it.

    return ThreadpoolController()


@functools.cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits no threads."""
    # A task that waited on its own pool could deadlock it, so tasks mark their threads.
    return ThreadPoolExecutor(count, "mllkde", lambda: setattr(_pool_thread, "active", True))


def _call(task: Callable[[], Result]) -> Result:
    return task()
