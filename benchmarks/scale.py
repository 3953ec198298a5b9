"""Work on a cluster: python -m benchmarks.scale [memory] [large-fit] [overhead] [small-cells]"""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.harness import best_time, data_file, print_table
from storage.location import Location
from tests.services import dask_cluster

FITS = {"mll": {"iterations": 3}, "smooth-mll": {}}
DRIVER = """
import atexit, sys
from flows.cli import main

atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
main()
"""


def clustered(count, columns, seed=0):
    """Rows of 8 tilted, bent normals, and each row's normal."""
    shapes = np.random.default_rng(columns)
    centres = 2 * shapes.normal(size=(8, columns))
    tilts = shapes.normal(size=(8, columns, columns)) / np.sqrt(columns)
    random = np.random.default_rng([seed, 1])
    labels = random.integers(8, size=count)
    x = random.normal(size=(count, columns))
    x[:, 1] += 0.5 * x[:, 0] ** 2
    for label in range(8):
        x[labels == label] = x[labels == label] @ tilts[label] + centres[label]
    return x, labels


def write_rows(path, count, columns, classes):
    import pyarrow as pa
    import pyarrow.parquet as pq

    def batch(start):
        x, labels = clustered(min(50_000, count - start), columns, start)
        values = {f"x{j}": x[:, j].astype(np.float32) for j in range(columns)}
        return pa.table(values | {"label": labels % classes})

    with pq.ParquetWriter(path, batch(0).schema, use_dictionary=False) as writer:
        for start in range(0, count, 50_000):
            writer.write_table(batch(start))
    return path


def run_command(*arguments):
    """Run the command. Gives its seconds, its peak memory in MiB and what it printed."""
    command = [sys.executable, "-c", DRIVER, *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - start, peak_mib(done.stderr), done.stdout


def mllkde(*arguments):
    seconds, memory, printed = run_command(*arguments, "--format", "json")
    return seconds, memory, json.loads(printed)


def peak_mib(status):
    """From Linux's /proc/PID/status. `getrusage` would count the parent's peak too."""
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@contextmanager
def watching_size(folder):
    """Gives a list that receives the folder's size in MiB every few seconds."""
    sizes, stop = [0.0], threading.Event()

    def watch():
        while not stop.wait(3):
            with suppress(OSError):
                sizes.append(sum(file.size for file in Location.of(folder).files()) / 2**20)

    threading.Thread(target=watch, daemon=True).start()
    yield sizes
    stop.set()


def on_small_workers(steps, store):
    """Run each command on two new workers of 1 GiB, which Dask kills if they outgrow that."""

    def usage():
        return os.getpid(), Path("/proc/self/status").read_text(), time.process_time()

    def measure(name, command):
        with dask_cluster(memory_limit="1GiB") as client, watching_size(store / "work") as sizes:
            first = set(client.run(os.getpid).values())
            where = ("--store", store, "--scheduler", client.scheduler.address)
            seconds, driver, records = mllkde(*command, *where)
            ids, statuses, busy = zip(*client.run(usage).values(), strict=True)
        assert all(record.get("status", "ok") == "ok" for record in records), records
        worker, lost = max(map(peak_mib, statuses)), len(first - set(ids))
        return name, seconds, sum(busy), driver, worker, max(sizes), lost

    header = ["step", "seconds", "workers' CPU s", "driver MiB", "worker MiB", "scratch MiB"]
    print_table([*header, "workers lost"], itertools.starmap(measure, steps.items()))


def memory(folder, rows=10_000_000):
    data = write_rows(folder / "rows.parquet", rows, 39, classes=2)
    sweep = ("sweep", "rows", "--methods")
    steps = {
        f"ingest {rows:,} × 39 in 2 classes": ("ingest", data, "--name", "rows"),
        "PCA and gaussian, --dims 10,all": (*sweep, "gaussian", "--dims", "10,all"),
        "smooth-mll, 50,000 × 10": (*sweep, "smooth-mll", "--dims", 10, "--samples", 50_000),
    }
    on_small_workers(steps, folder / "store")


def large_fit(folder, rows=500_000, methods=FITS):
    fit = ("fit", write_rows(folder / "rows.parquet", rows, 10, classes=1), "--name", "model")
    options = {"mll": ("--options", "mll.iterations=3"), "smooth-mll": ()}
    steps = {f"{name}, {rows:,} × 10": (*fit, "--method", name, *options[name]) for name in methods}
    on_small_workers(steps, folder / "store")


def overhead(folder, rows=100_000, methods=FITS):
    from distributed import Client

    from flows.cluster import local_cluster
    from kde_tasks.blocks import DaskExecutor, Engine, Threads
    from kde_tasks.methods import find_method
    from kde_tasks.methods.training import Training
    from storage import open_store
    from storage.arrays import save_array

    store = open_store(folder)
    store.create()
    keys = map(str, itertools.count())
    sizes = {"warm": clustered(3000, 10)[0], "timed": clustered(rows, 10)[0]}
    stored = {name: save_array(store.location / name, x) for name, x in sizes.items()}

    def seconds(method, inputs, engine):
        def fit(x, **blocks):
            find_method(method).fit(Training.of(x), engine(**blocks), 0, **FITS[method])

        fit(inputs["warm"], block_rows=512)
        return best_time(lambda: fit(inputs["timed"]), 1)

    def on_workers(method, count):
        with (
            local_cluster(count, False, threads_per_worker=1) as cluster,
            Client(cluster) as client,
        ):
            executor = DaskExecutor(client)
            return seconds(
                method, stored, lambda **rest: Engine(executor, store.workspace(next(keys)), **rest)
            )

    def measure(method):
        threads = seconds(method, sizes, lambda **rest: Engine(Threads(2), **rest))
        two, one = on_workers(method, 2), on_workers(method, 1)
        return f"{method}, {rows:,} × 10", threads, two, one, two / threads, one / two

    header = ["fit", "2 threads s", "2 workers s", "1 worker s", "× threads", "× faster than 1"]
    print_table(header, map(measure, methods))


def small_cells(folder):
    from flows.jobs.sweep.draws import draw_rows, repeat_seed
    from kde_tasks.blocks import Engine
    from kde_tasks.prepare import component_basis, find_steps
    from storage import open_store
    from storage.datasets import ingest
    from storage.tables.options import ReadOptions

    data = data_file("pendigits.csv")
    dataset = ingest(open_store(folder / "loop"), [str(data)], ReadOptions())
    basis = component_basis(dataset.x, Engine(), steps=find_steps(dataset.x, Engine()))
    classes = [rows.x[:] for rows in dataset.classes.values()]
    seeds = [repeat_seed(0, repeat) for repeat in range(25)]
    grid = itertools.product(classes, map(basis.first, (3, 8)), (100, 300), seeds, ("lcv", "mll"))
    cells = [(x, basis, draw_rows(len(x), n, seed), seed, name) for x, basis, n, seed, name in grid]
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        list(pool.map(_entropy, cells[:40]))
        start = time.perf_counter()
        expected = list(pool.map(_entropy, cells, chunksize=25))
        loop = time.perf_counter() - start
    del os.environ["OPENBLAS_NUM_THREADS"]

    def measure(*where):
        sweep = ("sweep", data, "--methods", "lcv,mll", *where, "--store")
        whole = (folder / f"whole{len(where)}", "--dims", "3,8", "--samples", "100,300")
        first = ("--dims", 3, "--samples", 100, "--classes", "0,1")
        # The few cells would not start workers by themselves.
        start_up = mllkde(*sweep, folder / f"first{len(where)}", *first, "--workers", 2)[0]
        seconds, _, records = mllkde(*sweep, *whole, "--repeats", 25)
        np.testing.assert_allclose([record["entropy"] for record in records], expected, atol=1e-4)
        again, _, records = mllkde(*sweep, *whole, "--repeats", 25)
        computed = sum(not record["reused"] for record in records)
        name = " ".join(where) or "no option"
        return name, loop, seconds, start_up, (seconds - start_up) / loop, again, computed

    header = ["2,000 cells", "loop s", "sweep s", "start-up s", "× loop", "rerun s", "recomputed"]
    print_table(header, itertools.starmap(measure, [("--workers", "2"), ()]))


def _entropy(cell):
    from kde_tasks.blocks import Engine, Threads
    from kde_tasks.cross_fitting import class_entropy

    x, basis, index, seed, method = cell
    return class_entropy(x, basis, method, seed=seed, engine=Engine(Threads(1)), index=index).value


BENCHMARKS = {
    "memory": memory,
    "large-fit": large_fit,
    "overhead": overhead,
    "small-cells": small_cells,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(BENCHMARKS))
    parser.add_argument("--rows", type=int, help="another size, for all but small-cells")
    parser.add_argument("--methods", nargs="+", choices=FITS, help="for large-fit and overhead")
    options = vars(parser.parse_args())
    for name in options.pop("names"):
        with tempfile.TemporaryDirectory() as folder:
            BENCHMARKS[name](Path(folder), **{key: it for key, it in options.items() if it})
