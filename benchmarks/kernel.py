"""The pair kernel beside its peers and the processor's limit, on the same threads.

python -m benchmarks.kernel [diagonal] [full] [mll] [lcv] [small]
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.stats import gaussian_kde
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from threadpoolctl import threadpool_limits

from benchmarks.harness import best_time, print_table
from kde_tasks import KDE
from kde_tasks.blocks.executor import usable_cores

CENTRES = 16_384
THREADS = usable_cores()
random = np.random.default_rng(0)


def rate(score, queries, repeats=3):
    """Billions of pairs a second."""
    score(queries[:256])
    return len(queries) * CENTRES / best_time(lambda: score(queries), repeats) / 1e9


def on_threads(score, rows=64):
    """A serial peer on all cores, so that it competes on equal terms."""

    def run(queries):
        parts = [queries[start : start + rows] for start in range(0, len(queries), rows)]
        with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
            return np.concatenate(list(pool.map(score, parts)))

    return run


def sgemm_gflops():
    a = random.standard_normal((3072, 3072), np.float32)
    return 2 * len(a) ** 3 / best_time(lambda: a @ a, 4) / 1e9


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
        gemm, limit, own = rate(same_sums[1], queries[:4096]), sgemm_gflops(), rate(ours, queries, 7)
        return dims, *peers, gemm, own, own / max(peers), own / gemm, f"{4 * dims * own / limit:.0%}"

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
        sums = (weights * squares.concat(1)).sum(axis=1)
        return np.sqrt(sums[:, :-1] / sums[:, -1:])

    def row(dims):
        x, widths, _ = problem(dims)
        kde = KDE("mll", start=widths, iterations=1, floor=0)
        np.testing.assert_allclose(
            keops_iteration(x, widths, 64), kde.fit(x).bandwidths_[:64], rtol=1e-3
        )
        peer = 1024 * CENTRES / best_time(lambda: keops_iteration(x, widths, 1024), 2) / 1e9
        own = CENTRES**2 / best_time(lambda: kde.fit(x)) / 1e9
        return dims, peer, own, own / peer

    print_table(["d", "KeOps", "mllkde", "× KeOps"], map(row, (2, 5, 10, 20, 39)))


def lcv():
    x = random.standard_normal((5000, 10))
    grid = {"bandwidth": np.geomspace(0.1, 2, 20)}
    peer = best_time(lambda: GridSearchCV(KernelDensity(), grid, n_jobs=THREADS).fit(x), 1)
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


if __name__ == "__main__":
    parts = {part.__name__: part for part in (diagonal, full, mll, lcv, small)}
    for name in sys.argv[1:] or parts:
        parts[name]()
