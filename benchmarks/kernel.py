"""The pair kernel beside its peers and the processor's limit, on the same threads.

python -m benchmarks.kernel [diagonal] [full] [mll] [lcv] [small] [low-rank] [neighbours] [grid]
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import gaussian_kde
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity, NearestNeighbors
from threadpoolctl import threadpool_limits

from benchmarks.harness import best_time, print_table
from kde_tasks import KDE
from kde_tasks.blocks import Engine
from kde_tasks.blocks.executor import usable_cores
from kde_tasks.model import KernelSet, log_sums
from kde_tasks.pairs import nearest, spatial_order

CENTRES = 16_384
THREADS = usable_cores()
random = np.random.default_rng(0)


def settle():
    """The idle threads of BLAS and OpenMP spin for a while, and would slow whatever came next."""
    time.sleep(0.25)


def rate(score, queries, repeats=3):
    """Billions of pairs a second."""
    score(queries[:256])
    settle()
    return len(queries) * CENTRES / best_time(lambda: score(queries), repeats) / 1e9


def on_threads(score, rows=64):
    """A serial peer on all cores, so that it competes on equal terms."""

    def run(queries):
        parts = [queries[start : start + rows] for start in range(0, len(queries), rows)]
        with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
            return np.concatenate(list(pool.map(score, parts)))

    return run


def sgemm_gflops():
    a = random.standard_normal((2048, 2048), np.float32)
    return 2 * len(a) ** 3 / best_time(lambda: a @ a, 7) / 1e9


def problem(dims):
    """Kernels so wide that no pair can be skipped."""
    centres, queries = random.standard_normal((2, CENTRES, dims))
    return centres, random.uniform(0.8, 1.2, (CENTRES, dims)), queries


def log_heights(widths):
    return -np.log(widths * np.sqrt(2 * np.pi)).sum(axis=1) - np.log(len(widths))


def keops(centres, widths):
    from pykeops.numpy import LazyTensor

    c, a, height = (
        LazyTensor(np.float32(values)[None])
        for values in (centres, np.sqrt(0.5) / widths, log_heights(widths)[:, None])
    )

    def score(queries):
        x = LazyTensor(np.float32(queries)[:, None])
        return (height - (((x - c) * a) ** 2).sum(-1)).logsumexp(axis=1)[:, 0]

    return score


def tiled_gemm(centres, widths):
    """The exponent is linear in (x², x, 1). This has no guard against underflow or cancelling."""
    a = 0.5 / widths**2
    constant = log_heights(widths) - (a * centres**2).sum(axis=1)
    tiles = np.float32(np.column_stack([-a, 2 * a * centres, constant + 1.5 * a.shape[1]]))
    tiles = [np.ascontiguousarray(tile.T) for tile in np.split(tiles, CENTRES // 1024)]
    ones = np.ones(1024, np.float32)

    def score(queries):
        features = np.float32(np.column_stack([queries**2, queries, np.ones(len(queries))]))
        terms, total = np.empty((len(queries), 1024), np.float32), 0
        for tile in tiles:
            total += np.exp(np.matmul(features, tile, out=terms), out=terms) @ ones
        return np.log(total) - 1.5 * a.shape[1]

    return on_threads(score, 128)


def diagonal():
    def row(dims):
        centres, widths, queries = problem(dims)
        ours = KDE.from_kernels(centres, widths).score_samples
        same_sums = keops(centres, widths), tiled_gemm(centres, widths)
        for peer in same_sums:
            np.testing.assert_allclose(peer(queries[:64]), ours(queries[:64]), atol=2e-3)
        scipy = gaussian_kde(centres.T)
        peers = [
            rate(on_threads(KernelDensity().fit(centres).score_samples), queries[:256], 1),
            rate(on_threads(lambda x: scipy.logpdf(x.T), 256), queries[:512], 1),
            rate(same_sums[0], queries[:1024], 2),
        ]
        gemm, limit = rate(same_sums[1], queries[:2048]), sgemm_gflops()
        own = rate(ours, queries, 5)
        share = f"{4 * dims * own / limit:.0%}"
        return dims, *peers, gemm, own, own / max(peers), own / gemm, share

    header = ["d", "scikit-learn", "SciPy", "KeOps", "Tiled GEMM", "mllkde"]
    header += ["× best peer", "× GEMM", "Of sgemm"]
    print_table(header, map(row, (2, 5, 10, 20, 39, 64)))


def full():
    def row(dims):
        centres, widths, queries = problem(dims)
        factors = np.tril(random.normal(0, 0.5 / np.sqrt(dims), (CENTRES, dims, dims)), -1)
        factors[:, range(dims), range(dims)] = widths
        queries, limit = queries[: 160_000 // dims], sgemm_gflops()
        cells = [dims]
        for tail in (np.inf, 5.0):
            own = rate(KDE.from_kernels(centres, factors, tail=tail).score_samples, queries, 5)
            cells += [own, f"{dims * (dims + 3) * own / limit:.0%}"]
        return cells

    header = ["d", "Gaussian", "Of sgemm", "Student-t", "Of sgemm"]
    print_table(header, map(row, (10, 13, 20, 39, 64)))


def mll():
    from pykeops.numpy import Vi, Vj

    def keops_iteration(x, widths, rows):
        numbers = np.arange(len(x), dtype=np.float32)[:, None]
        squares = (Vi(np.float32(x[:rows])) - Vj(np.float32(x))) ** 2
        others = (Vi(numbers[:rows]) - Vj(numbers)).abs().sign()
        weights = others * (-(squares | Vi(np.float32(0.5 / widths[:rows] ** 2)))).exp()
        sums = (weights * squares.concat(others)).sum(axis=1)
        return np.sqrt(sums[:, :-1] / sums[:, -1:])

    def row(dims):
        x, widths, _ = problem(dims)
        kde = KDE("mll", start=widths, iterations=1, floor=0)
        np.testing.assert_allclose(
            keops_iteration(x, widths, 64), kde.fit(x).bandwidths_[:64], rtol=1e-3
        )
        peer = 1024 * CENTRES / best_time(lambda: keops_iteration(x, widths, 1024), 2) / 1e9
        settle()
        own = CENTRES**2 / best_time(lambda: kde.fit(x)) / 1e9
        return dims, peer, own, own / peer

    print_table(["d", "KeOps", "mllkde", "× KeOps"], map(row, (2, 5, 10, 20, 39)))


def lcv():
    x = random.standard_normal((5000, 10))
    grid = {"bandwidth": np.geomspace(0.1, 2, 20)}
    peer = best_time(lambda: GridSearchCV(KernelDensity(), grid, n_jobs=THREADS).fit(x), 1)
    settle()
    own = best_time(lambda: KDE("lcv").fit(x))
    print_table(["GridSearchCV, s", "lcv, s", "× faster"], [(peer, own, peer / own)])


def small():
    def row(dims):
        x, queries = random.standard_normal((2, 1000, dims))
        ours, scipy, tree = KDE("mll").fit(x), gaussian_kde(x.T), KernelDensity().fit(x)
        times = [
            1e6 * best_time(call, repeats)
            for call, repeats in (
                (lambda: scipy.logpdf(queries.T), 5),
                (lambda: ours.score_samples(queries), 50),
                (lambda: tree.score_samples(queries[:1]), 500),
                (lambda: ours.score_samples(queries[:1]), 500),
            )
        ]
        return dims, *times[:2], times[0] / times[1], *times[2:], times[2] / times[3]

    header = ["d", "1,000 rows: SciPy, µs", "mllkde", "× faster"]
    header += ["One row: scikit-learn, µs", "mllkde", "× faster"]
    print_table(header, map(row, (1, 2, 10, 39)))


def low_rank():
    def row(dims, rank, count=2048):
        centres, queries = random.standard_normal((2, count, dims))
        widths = random.normal(0, 2 / np.sqrt(dims), (count, 1 + rank, dims))
        widths[:, 0] = random.uniform(0.4, 0.6, (count, dims))
        kernels = KernelSet("low-rank", centres, widths, np.zeros(count), np.arange(count), 5.0)
        limit = sgemm_gflops()
        own = rate(lambda x: log_sums(kernels, x, Engine()), queries[:512]) * count / CENTRES
        return dims, rank, 1000 * own, f"{2 * dims * (rank + 2) * own / limit:.0%}"

    header = ["d", "Rank", "Student-t, millions of pairs a second", "Of sgemm"]
    print_table(header, (row(*size) for size in ((140, 8), (140, 32), (512, 16))))


def neighbours():
    def row(count, dims, k):
        x = random.standard_normal((count, dims))

        def ours():
            ordered = x[spatial_order(x, Engine())]
            return nearest(ordered, ordered, k, Engine())

        def peer():
            if dims < 5:
                return KDTree(x).query(x, k, workers=THREADS)
            return NearestNeighbors(algorithm="brute").fit(x).kneighbors(x, k, False)

        theirs, _, own = best_time(peer, 1), settle(), best_time(ours, 2)
        return (
            f"{count:,}",
            dims,
            k,
            "SciPy" if dims < 5 else "scikit-learn",
            theirs,
            own,
            theirs / own,
        )

    sizes = (2000, 10, 240), (50_000, 3, 240), (20_000, 10, 240), (20_000, 39, 240), (8000, 512, 64)
    header = ["Rows", "d", "k", "Peer", "Its seconds", "mllkde", "× faster"]
    print_table(header, (row(*size) for size in sizes))


def grid():
    """One fixed width on an even grid, where KDEpy bins the rows and convolves."""
    from KDEpy import FFTKDE

    def row(dims, points):
        x = random.standard_normal((100_000, dims))
        places, binned = FFTKDE(bw=0.1).fit(x).evaluate(points)
        theirs = best_time(lambda: FFTKDE(bw=0.1).fit(x).evaluate(points))
        logs = KDE.from_kernels(x, 0.1).score_samples(places)
        own = best_time(lambda: KDE.from_kernels(x, 0.1).score_samples(places))
        dense = logs > logs.max() - np.log(100)
        error = np.abs(np.log(binned[dense]) - logs[dense]).max()
        return f"{points**dims:,} in {dims}-D", 1000 * theirs, 1000 * own, theirs / own, error

    header = ["Points, from 100,000 rows", "KDEpy, ms", "mllkde", "× faster", "KDEpy's error, nats"]
    print_table(header, (row(*size) for size in ((1, 1024), (2, 128))))


if __name__ == "__main__":
    every = diagonal, full, mll, lcv, small, low_rank, neighbours, grid
    parts = {part.__name__.replace("_", "-"): part for part in every}
    for name in sys.argv[1:] or parts:
        parts[name]()
