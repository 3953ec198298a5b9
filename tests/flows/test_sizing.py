"""Work is placed by the memory that there is."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from flows.cluster import Cluster
from flows.job import Job
from flows.jobs.sweep.cells import fits_work
from flows.sizing import Work
from flows.watch import Watcher
from kde_tasks.blocks import Engine, Threads
from kde_tasks.cross_fitting import class_entropy
from kde_tasks.errors import InputError
from kde_tasks.prepare import column_basis
from storage import open_store

MIB = 2**20


def job_on(store, memory, threads=1):
    workers = {"a": {"memory_limit": memory, "nthreads": threads}}
    client = SimpleNamespace(scheduler_info=lambda **_: {"workers": workers})
    return Job(open_store(store), Cluster(lambda: client), Watcher())


def test_blocks_shrink_with_the_memory_of_a_workers_thread(tmp_path):
    def block_mib(memory, threads=1):
        engine = job_on(tmp_path, memory * MIB, threads).new_engine("key", Work(1e3, 1e12))
        blocks = Engine(Threads(1), block_bytes=engine.block_bytes).collect(
            lambda block: block.stop - block.start, 10**8, width=128
        )
        return max(blocks) * 8 * 128 / MIB

    assert block_mib(1024) == block_mib(65536) == 64
    assert block_mib(512) == block_mib(1024, threads=4) == 16
    with pytest.raises(InputError, match="too little memory"):
        block_mib(300)


def test_work_that_outgrows_a_worker_is_never_run_whole(tmp_path):
    works = [Work(1, 100 * MIB), Work(1, 900 * MIB), Work(1e4, MIB)]
    assert job_on(tmp_path, 1024 * MIB).split(works, lambda it: it) == (works[:1], works[1:])
    assert job_on(tmp_path, 4096 * MIB).split(works, lambda it: it) == (works[:2], works[2:])


@pytest.mark.parametrize(
    ("method", "rows", "dims"), [("gaussian", 100_000, 10), ("lcv", 4000, 30), ("mll", 3000, 20)]
)
def test_the_forecast_of_memory_covers_the_peak(method, rows, dims):
    x, engine = np.random.default_rng(0).normal(size=(rows, dims)), Engine(Threads(1))
    basis = column_basis(x, engine)
    class_entropy(x[:300], basis, method, engine=engine)  # Compiling is no part of the forecast.
    tracemalloc.start()
    try:
        class_entropy(x, basis, method, engine=engine)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    forecast = fits_work(method, rows, dims).memory + Work.of_pass(rows, dims).memory
    assert peak < forecast < 8 * peak
