"""How soon commands answer: python -m benchmarks.startup [start] [queries]"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import best_time, print_table

LIBRARIES = (
    *("numba", "numpy", "obstore", "pyarrow.compute", "pyarrow.parquet", "pydantic"),
    *("scipy.linalg", "sklearn.datasets", "typer", "zarr"),
)


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done


def mllkde(*arguments, **environment):
    return python("-m", "flows.cli", *arguments, **environment)


def start(folder):
    stores = (folder / f"store-{number}" for number in itertools.count())

    def sweep(**environment):
        cache = str(folder / "compiled")
        command = ("sweep", "example:iris", "--store", next(stores))
        return mllkde(*command, NUMBA_CACHE_DIR=cache, **environment)

    first = best_time(sweep, 1)
    # A library that the run doesn't load would flatter the ratio.
    log = sweep(PYTHONPROFILEIMPORTTIME="1").stderr
    loaded = [name for name in LIBRARIES if f" {name}\n" in log or f" {name}." in log]
    imports = best_time(lambda: python("-c", f"import {', '.join(loaded)}"))
    warm = best_time(sweep)
    rows = [
        ("`--help`", best_time(lambda: mllkde("--help")), ""),
        ("`sweep --help`", best_time(lambda: mllkde("sweep", "--help")), ""),
        ("importing the run's libraries", imports, 1.0),
        ("`sweep example:iris`, into a new store", warm, warm / imports),
        ("the same, with nothing compiled yet", first, first / imports),
    ]
    print_table(["start-up", "seconds", "× imports"], rows)


def fill(store, runs, cells):
    """Made-up results, written as a sweep writes them. Gives the runs' ids."""
    from flows.settings.sweep import SweepSettings
    from storage.runs.tables import digest
    from storage.runs.writer import RunWriter

    settings = SweepSettings(data="made-up").model_dump(mode="json")
    random = np.random.default_rng(0)
    for number in range(runs):
        run = RunWriter(
            store, {"cells": cells, "digest": "", "schedule": None, "settings": settings}
        )
        same = {"run": run.id, "dataset": "made-up", "protocol": "held-out", "space": "original"}
        same |= {"dims": 10, "samples": 500, "reused": False, "status": "ok"}
        records = [
            same
            | {"class": f"class {place % 50}", "method": ("lcv", "mll")[place // 50 % 2]}
            | {"repeat": place // 100, "entropy": entropy, "stderr": stderr, "seconds": seconds}
            | {"key": digest(number, place), "position": place}
            for place, (entropy, stderr, seconds) in enumerate(random.random((cells, 3)).tolist())
        ]
        run.begin()
        run.save("results", records)
        run.end("completed")
        yield run.id


def queries(folder, runs=500, cells=2000):
    from storage import open_store

    store = open_store(folder)
    run = list(fill(store, runs, cells))[runs // 2]
    commands = {
        "`results --run ID`": ("results", "--run", run),
        "`results --run last --format json`": ("results", "--run", "last", "--format", "json"),
        "one run, by `--sql`": ("results", "--sql", f"from results where run = '{run}'"),
        "a mean over all rows, by `--sql`": (
            *("results", "--sql"),
            "select class, avg(entropy) from results join runs using (run) group by all",
        ),
        "`runs`": ("runs",),
    }
    rows = [
        (name, best_time(lambda command=command: mllkde(*command, "--store", folder)))
        for name, command in commands.items()
    ]
    assert len(store.results(run)) == cells
    rows.append(("`store.results(ID)`, once imported", best_time(lambda: store.results(run))))
    print_table([f"{runs * cells:,} rows in {runs:,} runs", "seconds"], rows)


BENCHMARKS = {"start": start, "queries": queries}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(BENCHMARKS))
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as folder:
            BENCHMARKS[name](Path(folder))
