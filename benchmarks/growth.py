"""How time grows with rows: python -m benchmarks.growth [default] [kernels] [idle] [--rows N]"""

import argparse
import tempfile
import time
from dataclasses import replace

import numpy as np

from benchmarks.harness import best_time, print_table
from benchmarks.scale import clustered
from kde_tasks import KDE
from kde_tasks.blocks import DaskExecutor, Engine
from kde_tasks.known import known_density
from kde_tasks.model import KernelSet, Model, Transform, pack_triangles
from kde_tasks.model.scoring import add_log_sums
from kde_tasks.pairs import nearest, spatial_order
from storage import open_store
from tests import oracle
from tests.services import dask_cluster

DATA = {
    "curved-2": lambda rows: known_density("banana-2").sample(rows, np.random.default_rng(0)),
    "clustered-3": lambda rows: clustered(rows, 3)[0],
}


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def all_pairs_seconds(model, queries):
    """Projected from a sample, under kernels so wide that none is skipped."""
    wide = replace(model, sets=tuple(replace(kernels, scale=1e8) for kernels in model.sets))
    sample = queries[:256]
    wide.log_density(sample[:1], Engine())
    return best_time(lambda: wide.log_density(sample, Engine()), 2) * len(queries) / len(sample)


def worst_error(model, queries, logs, count=12):
    """Against every pair in float64, as a share of the promised precision."""
    y, exact = model.transform.apply(queries[:count]), []
    for kernels in model.sets:
        factors, weights = kernels.factors(np.arange(len(kernels))), np.exp(kernels.log_weights)
        exact += [oracle.small_log_density(y, kernels.centres, factors, weights, kernels.tail)]
    exact = np.logaddexp.reduce(exact) + model.transform.log_jacobian
    return float(np.max(np.abs(logs[:count] - exact) / (1e-4 + 1e-5 * np.abs(exact))))


def default(rows, names):
    """Fit `smooth-mll`, and score as many new rows."""

    def measure(name):
        KDE().fit(DATA[name](3000)).score_samples(DATA[name](10))
        seconds = []
        for count in (rows // 10, rows):
            x, queries = np.split(DATA[name](2 * count), 2)
            fit, kde = timed(lambda x=x: KDE().fit(x))
            score, logs = timed(lambda kde=kde, queries=queries: kde.score_samples(queries))
            seconds += [fit, score]
        growth = sum(seconds[2:]) / sum(seconds[:2])
        gain = all_pairs_seconds(kde.density_, queries) / score
        return name, *seconds, growth, gain, worst_error(kde.density_, queries, logs)

    header = ["smooth-mll", f"Fit {rows // 10:,}, s", "Score", f"Fit {rows:,}, s", "Score"]
    print_table([*header, "Growth", "× all pairs", "Error / allowed"], map(measure, names))


def local_kernels(x, neighbours=24):
    """A kernel at each row, with its neighbours' second moments."""
    x = x[spatial_order(x, Engine())]
    steps = x[nearest(x, x, neighbours, Engine(), leave_self=True)] - x[:, None]
    widths = pack_triangles(np.linalg.cholesky(steps.mT @ steps / neighbours))
    return KernelSet("full", x, widths, np.full(len(x), -np.log(len(x))), np.arange(len(x)))


def kernels(rows, names, workers=0):
    """Score under one set, with Gaussian and with the heaviest tails."""

    def score(model, queries):
        if not workers:
            return timed(lambda: model.log_density(queries, Engine()))
        with tempfile.TemporaryDirectory() as folder, dask_cluster(workers) as client:
            store = open_store(folder)
            store.create()
            engine = Engine(DaskExecutor(client), store.workspace("growth"))
            (own,), fields = model.sets, ("centres", "widths", "log_weights")
            stored = replace(own, **{name: engine.put(getattr(own, name)) for name in fields})
            model, queries = replace(model, sets=(stored,)), engine.put(queries)
            return timed(lambda: model.log_density(queries, engine))

    def measure(name):
        x, queries = np.split(DATA[name](2 * rows), 2)
        own = local_kernels(x)
        for tail in (np.inf, 3.0):
            model = Model(Transform.identity(own.dims), (replace(own, tail=tail),))
            whole = all_pairs_seconds(model, queries)
            seconds, logs = score(model, queries)
            yield name, tail, whole, seconds, whole / seconds, worst_error(model, queries, logs)

    header = [f"{rows:,} kernels and rows", "ν", "All pairs, s", "Seconds", "× all pairs"]
    print_table([*header, "Error / allowed"], (row for name in names for row in measure(name)))


def idle(*_):
    """What bounding costs where it skips nothing: the time of a call that skips everything."""

    def measure(dims, count=16_384):
        x, queries = np.random.default_rng(0).standard_normal((2, count, dims))
        (own,) = KDE.from_kernels(x, np.full(x.shape, 3.0)).density_.sets

        def seconds(rest):
            known = np.full(count, rest)
            return best_time(
                lambda: add_log_sums(own, queries, Engine(), None, None, "single", known)
            )

        return dims, f"{seconds(1e3) / seconds(-np.inf):.1%}"

    print_table(["d", "Bounds and set-up, of the time"], map(measure, (2, 5, 10, 39)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["default", "kernels", "idle"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--data", nargs="+", choices=DATA, default=list(DATA))
    parser.add_argument("--workers", type=int, default=0, help="run `kernels` on a Dask cluster")
    given = parser.parse_args()
    parts = {"default": default, "kernels": lambda *it: kernels(*it, given.workers), "idle": idle}
    for part in given.parts:
        parts[part](given.rows, given.data)
