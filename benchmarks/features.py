"""Every feature at three sizes, with its peak memory and its fastest peer.

python -m benchmarks.features [library] [commands] [--sizes 503 5003 50021] [--only WORD]

The rows are frames of spoken digits. Memory is what a call adds at its peak, or for a command the
peak of its own process, without the workers.
"""

import argparse
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import pandas as pd
from scipy.stats import gaussian_kde
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.mixture import GaussianMixture

from benchmarks.harness import best_time, data_file, print_table
from benchmarks.peers import neighbour_entropy
from benchmarks.scale import run_command
from benchmarks.tasks import components
from kde_tasks import KDE, KDEClassifier, entropy
from kde_tasks.blocks import Engine
from kde_tasks.methods import DEFAULT_METHOD, METHODS
from kde_tasks.prepare import component_basis

DIMS = 10
QUERIES = 1009
MOST_PAIRWISE_ROWS = {"boost": 10_000, "boost-mesh": 10_000}
"""These refit at every trial width, and would take minutes."""


def frames(count):
    table = pd.read_parquet(data_file("spoken_digits.parquet")).drop(
        columns=["recording", "speaker"]
    )
    return table.sample(count, random_state=0)


def library_cases(count):
    """Each case's name, what makes its call, and its peer's name and call."""
    table = frames(count + QUERIES)
    labels, raw = table.pop("label").to_numpy()[:count], table.to_numpy(float)
    rows = components(raw, DIMS)
    x, queries = rows[:count], rows[count:]
    scipy, fitted = gaussian_kde(x.T), {}

    def fit(method):
        fitted[method] = KDE(method).fit(x)

    def of_default(function):
        if DEFAULT_METHOD not in fitted:
            fit(DEFAULT_METHOD)
        return partial(function, fitted[DEFAULT_METHOD])

    peers = {
        "gaussian": ("scikit-learn", lambda: GaussianMixture(init_params="random").fit(x)),
        "scott": ("SciPy", lambda: gaussian_kde(x.T)),
        "silverman": ("SciPy", lambda: gaussian_kde(x.T, "silverman")),
    }
    for method in METHODS:
        if count <= MOST_PAIRWISE_ROWS.get(method, count):
            yield f"Fit `{method}`", partial(partial, fit, method), *peers.get(method, ("", None))
    yield (
        f"Fit `scott`, and score {QUERIES:,}",
        lambda: lambda: KDE("scott").fit(x).score_samples(queries),
        "SciPy",
        lambda: gaussian_kde(x.T).logpdf(queries.T),
    )
    score = partial(of_default, lambda kde: kde.score_samples(queries))
    yield f"Score {QUERIES:,}", score, "SciPy", lambda: scipy.logpdf(queries.T)
    sample = partial(of_default, lambda kde: kde.sample(count))
    yield "Sample as many", sample, "SciPy", lambda: scipy.resample(count)
    yield "Conditional", partial(of_default, lambda kde: kde.conditional({0: 0.5})), "", None
    yield "Entropy", lambda: lambda: entropy(x), "Nearest neighbours", lambda: neighbour_entropy(x)
    yield (
        "Classifier",
        lambda: lambda: KDEClassifier().fit(x, labels).predict_proba(queries),
        "QDA",
        lambda: QuadraticDiscriminantAnalysis().fit(x, labels).predict_proba(queries),
    )
    yield (
        "Components of 39 columns",
        lambda: lambda: component_basis(raw, Engine()),
        "scikit-learn",
        lambda: PCA().fit((raw - raw.mean(axis=0)) / raw.std(axis=0)),
    )


def seconds_of(call):
    once = best_time(call, 1)
    return once if once > 1 else min(once, best_time(call, 2))


def peak_mebibytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def library(sizes, only):
    def rows(count):
        for name, make, peer_name, peer in library_cases(count):
            if only.lower() in name.lower():
                call = make()
                memory, own = peak_mebibytes(call), seconds_of(call)
                gain = seconds_of(peer) / own if peer else ""
                yield name, f"{count:,}", 1000 * own, memory, peer_name, gain

    header = [f"Library, d = {DIMS}", "Rows", "ms", "MiB", "Peer", "× its speed"]
    print_table(header, (row for count in sizes for row in rows(count)))


def commands(sizes):
    def steps(folder, data):
        return {
            "ingest": (data, "--name", "rows"),
            "sweep": ("rows", "--dims", DIMS),
            "fit": ("rows", "--dims", DIMS, "--name", "model"),
            "score": ("model", data, "--out", folder / "scores.parquet"),
            "sample": ("model", "-n", 10_007, "--out", folder / "draws.parquet"),
            "bandwidths": ("model", "--out", folder / "kernels.parquet"),
            "results": (),
            "report": ("--out", folder / "report.html"),
        }

    def rows(count):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            frames(count).to_parquet(data := folder / "rows.parquet")
            for name, arguments in steps(folder, data).items():
                cells = [*run_command(name, *arguments, "--store", folder / "here")[:2]]
                if name in ("ingest", "sweep", "fit", "score", "sample"):
                    where = "--store", folder / "cluster", "--workers", 2
                    cells += run_command(name, *arguments, *where)[:2]
                yield f"`{name}`", f"{count:,}", *cells, *[""] * (4 - len(cells))

    header = ["Command, 10 classes", "Rows", "Seconds", "MiB", "On 2 workers, s", "MiB"]
    print_table(header, (row for count in sizes for row in rows(count)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["library", "commands"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[503, 5003, 50_021])
    parser.add_argument("--only", default="", help="the library's cases with this in their name")
    given = parser.parse_args()
    if "library" in given.parts:
        library(given.sizes, given.only)
    if "commands" in given.parts:
        commands(given.sizes)
