"""Where tasks run: on threads of this process, or on Dask."""

import ctypes
import os
import platform
import sys
import threading
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from types import NoneType
from typing import Any, Protocol

from threadpoolctl import ThreadpoolController
lazy import dask.threaded
lazy import distributed
lazy from distributed import get_worker

type Finishing[Result] = Generator[list[tuple[int, Callable[[], Result]]]]
"""Tasks as they finish: each one's number, and a call that gives its result or raises its error.

Closing it cancels the rest.
"""
Report = Callable[[str, int, int], None]
"""Hears the name of some tasks, how many of them are done, and how many there are."""


class Executor(Protocol):
    def run[Result](self, name: str, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Every task's result, in the tasks' order. `name` labels them for whoever watches."""


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def dask_worker() -> Any:
    """The Dask worker whose task is calling, if there is one."""
    if "distributed" not in sys.modules:
        return None
    try:
        return get_worker()
    except ValueError:
        return None


def worker_memory_limit() -> int | None:
    worker = dask_worker()
    return worker and worker.memory_manager.memory_limit


class Cancelled(Exception):
    """Ends a running task whose result nobody waits for any more."""


@dataclass(frozen=True)
class Threads:
    """Threads of this process. `Threads(1)` runs tasks in the caller's own thread.

    So does any executor that is used within a task: there is one level of parallelism.
    """

    count: int = field(default_factory=usable_cores)
    report: Report | None = None

    def run[Result](self, name: str, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        if self.count == 1 or len(tasks) == 1 or _in_task():
            return [_unless_cancelled(task) for task in tasks]
        results = []
        with self._submitted(tasks) as futures:
            for future in futures:
                results.append(future.result())
                if self.report:
                    self.report(name, len(results), len(tasks))
        return results

    def stream[Result](self, name: str, tasks: Sequence[Callable[[], Result]]) -> Finishing[Result]:
        with self._submitted(tasks) as futures:
            numbers = {future: number for number, future in enumerate(futures)}
            for future in as_completed(futures):
                yield [(numbers[future], future.result)]

    @contextmanager
    def _submitted[Result](
        self, tasks: Sequence[Callable[[], Result]]
    ) -> Iterator[list[Future[Result]]]:
        pool, abandoned = _pool(self.count, os.getpid()), threading.Event()
        with one_blas_thread():
            try:
                yield [pool.submit(_as_task, task, abandoned.is_set) for task in tasks]
            finally:
                abandoned.set()


@dataclass(frozen=True)
class DaskExecutor:
    """A `distributed.Client`, or Dask's threads in this process when there is none."""

    client: Any = None
    report: Report | None = None

    def run[Result](self, name: str, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        if self.client is None:
            calls = [(partial(_as_task, task, lambda: False),) for task in tasks]
            graph = dict(zip(_keys(name, len(tasks)), calls, strict=True))
            with one_blas_thread():
                return list(dask.threaded.get(graph, list(graph), num_workers=usable_cores()))
        results: dict[int, Any] = {}
        with self._submitted(name, tasks) as futures:
            for batch in self._batches(futures):
                # Tasks that write blocks return nothing, which is not worth a round trip.
                empty = all(future.type is NoneType for future in batch)
                found = [None] * len(batch) if empty else self.client.gather(batch)
                for future, result in zip(batch, found, strict=True):
                    results[future.key[1]] = result
                    future.release()
                if self.report:
                    self.report(name, len(results), len(tasks))
        return [results[number] for number in range(len(tasks))]

    def stream[Result](self, name: str, tasks: Sequence[Callable[[], Result]]) -> Finishing[Result]:
        with self._submitted(name, tasks) as futures:
            for batch in self._batches(futures):
                yield [(future.key[1], partial(self._result, future)) for future in batch]

    def _batches(self, futures: list[Any]) -> Iterator[list[Any]]:
        """Release each once it is read, or the death of its worker would have it computed again."""
        return distributed.as_completed(futures, loop=self.client.loop).batches()

    @contextmanager
    def _submitted(self, name: str, tasks: Sequence[Callable[[], Any]]) -> Iterator[list[Any]]:
        futures: list[Any] = []
        try:
            with self._connected():
                if tasks:
                    futures = self.client.map(_on_worker, tasks, key=_keys(name, len(tasks)))
                yield futures
        finally:
            # The scheduler drops the tasks that no one wants, so this also cancels them.
            for future in futures:
                future.release()

    def _result(self, future: Any) -> Any:
        with self._connected():
            result = future.result()
        future.release()
        return result

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise ConnectionError("The Dask scheduler was lost, or it dropped the work.") from None


def _keys(name: str, count: int) -> list[tuple[str, int]]:
    label = f"{name}-{uuid.uuid4().hex}"
    return [(label, number) for number in range(count)]


def _on_worker[Result](task: Callable[[], Result]) -> Result:
    _reuse_freed_memory()
    worker = dask_worker()
    state = worker.state.tasks[worker.get_current_task()]
    with one_blas_thread():
        return _as_task(task, lambda: state.state == "cancelled")


@cache
def _reuse_freed_memory() -> None:
    """Give glibc's allocator the thresholds that it would reach by itself.

    Dask starts workers with MALLOC_TRIM_THRESHOLD_, which pins them so low that every temporary
    array is mapped and faulted in afresh. That makes a fit up to half as slow again.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**26)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def _as_task[Result](task: Callable[[], Result], is_cancelled: Callable[[], bool]) -> Result:
    _task.is_cancelled = is_cancelled
    try:
        return _unless_cancelled(task)
    finally:
        _task.is_cancelled = None


def _in_task() -> bool:
    return getattr(_task, "is_cancelled", None) is not None


def _unless_cancelled[Result](task: Callable[[], Result]) -> Result:
    if _in_task() and _task.is_cancelled():
        raise Cancelled
    return task()


_task = threading.local()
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


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Its own BLAS must be loaded for the controller to find it.

    return ThreadpoolController()


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(count, "mllkde")
