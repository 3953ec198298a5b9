"""The time and memory of `smooth-mll`, beside the cross-validated Gaussian mixture.

python -m benchmarks.smooth [fit] [sweep] [wide]
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import peers, tasks
from benchmarks.harness import best_time, data_file, print_table
from benchmarks.scale import mllkde, peak_mib
from kde_tasks import KDE
from kde_tasks.cross_fitting import FOLDS


def fit():
    x = tasks.speech(5)[0]
    x = x[np.random.default_rng(0).permutation(len(x))]
    KDE().fit(x[:1000, :3])

    def row(count, dims):
        rows = tasks.components(x, dims)[:count]
        ours = best_time(lambda: KDE().fit(rows), 2)
        theirs = best_time(lambda: peers.cross_validated(peers.gaussian_fits(), rows), 1)
        return count, dims, ours, theirs, theirs / ours

    sizes = [(500, 2), (500, 10), (500, 39), (2000, 10), (2000, 20), (10_000, 3), (10_000, 10)]
    print_table(["Rows", "Dims", "Seconds", "Mixture's", "Ratio"], (row(*size) for size in sizes))


def sweep():
    """The whole of spoken_digits. The mixture is timed on one fold of one class, and scaled."""
    KDE().fit(np.random.default_rng(0).normal(size=(1000, 5)))
    with tempfile.TemporaryDirectory() as store:
        options = "--label", "label", "--group", "recording", "--store", store
        seconds, memory, cells = mllkde("sweep", data_file("spoken_digits.parquet"), *options)
    assert all(cell["status"] == "ok" for cell in cells), cells
    x, recordings = tasks.speech(0)
    train, groups, test = tasks.by_recording((x - x.mean(axis=0)) / x.std(axis=0), recordings)
    one_fold = best_time(
        lambda: peers.cross_validated(peers.gaussian_fits(), train, groups)(test), 1
    )
    theirs = one_fold * FOLDS * sum(cell["samples"] for cell in cells) / len(x)
    row = seconds, memory, theirs, theirs / seconds
    print_table(["Seconds", "Peak MiB", "Mixture's seconds", "Ratio"], [row])


def wide(count=25_000):
    """Fits of 20,000 rows. The mixtures try fewer settings, or they would take hours."""

    def row(source, dims):
        train, _, test = split = tasks.by_recording(*source(count, dims))
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            ours = process.submit(_measured_fit, *split).result()
        search = {"components": (1, 3, 8), "ridges": (1e-3, 1e-2), "tol": 0.3}
        mixtures = peers.gaussian_fits(**search), peers.student_fits(**search, tails=(12.0,))
        theirs = (f"{peers.best_on_test(fits, train, test):.1f}" for fits in mixtures)
        return source.__name__, dims, *ours, *theirs

    header = ["Data", "Dims", "CPU s", "Peak MiB", "`smooth-mll`", "Gaussian", "Student-t"]
    cases = (tasks.curved_sheet, 140), (tasks.stacked_speech, 140), (tasks.stacked_speech, 512)
    print_table(header, (row(*case) for case in cases))


def _measured_fit(train, groups, test):
    start = time.process_time()
    score = KDE().fit(train, groups=groups).score_samples(test).mean()
    memory = peak_mib(Path("/proc/self/status").read_text())
    return time.process_time() - start, memory, f"{score:.1f}"


if __name__ == "__main__":
    parts = {"fit": fit, "sweep": sweep, "wide": wide}
    for part in sys.argv[1:] or parts:
        parts[part]()
