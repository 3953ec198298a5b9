"""What follows from a fitted density, beside SciPy and statsmodels where they have it.

python -m benchmarks.library [ROWS ...]
"""

import sys

import dask.array as da
import numpy as np
from scipy.stats import gaussian_kde
from statsmodels.nonparametric.api import KDEMultivariateConditional, KDEUnivariate

from benchmarks.harness import best_time, print_table
from kde_tasks import KDE
from kde_tasks.known import known_density

SIZES = [1009, 20_011]
MOST_PEER_POINTS = 500
"""A peer that takes one point at a time is timed on this many, and scaled."""


def cases(count):
    """Each one's name and call, and its peer's name, call and share of the work."""
    draw, random = known_density("banana-10").sample, np.random.default_rng(0)
    x, queries = draw(count, random), draw(4000, random)
    kde, scipy = KDE().fit(x), gaussian_kde(x.T)
    one, two = kde.marginal(1), kde.marginal([0, 1])
    scipy_one, scipy_two = scipy.marginal(1), scipy.marginal([0, 1])
    points, shares = np.linspace(-1, 8, 200), np.linspace(0.01, 0.99, 99)
    mesh = np.reshape(np.meshgrid(*two.grid(64).axes), (2, -1))
    given = dict(zip([0, *range(2, 10)], np.delete(queries[0], 1), strict=True))
    regression = KDEMultivariateConditional(
        x[:, 1], x[:, list(given)], "c", "c" * 9, "normal_reference"
    )
    repeated = np.tile(list(given.values()), (len(points), 1))

    def scipy_cdf(ends):
        return lambda: [scipy_one.integrate_box_1d(-np.inf, end) for end in ends]

    yield (
        "Marginal of 2 columns",
        lambda: kde.marginal([0, 1]),
        ("SciPy", lambda: scipy.marginal([0, 1]), 1),
    )
    yield (
        "Conditional of 1 column, at 200 points",
        lambda: kde.conditional(given).score_samples(points),
        ("statsmodels", lambda: regression.pdf(points, repeated), 1),
    )
    yield "1,000 conditional draws", lambda: kde.conditional({0: 1.0}).sample(1000), None
    yield (
        "Grid of 512",
        lambda: one.grid(512),
        ("statsmodels, binned FFT", lambda: KDEUnivariate(x[:, 1]).fit(gridsize=512), 1),
    )
    yield "Grid of 64 × 64", lambda: two.grid(64), ("SciPy", lambda: scipy_two(mesh), 1)
    yield "CDF at 200 points", lambda: one.cdf(points), ("SciPy", scipy_cdf(points), 1)
    some = x[:MOST_PEER_POINTS, 1]
    yield (
        "CDF at every row",
        lambda: one.cdf(x[:, 1]),
        ("SciPy", scipy_cdf(some), len(some) / count),
    )
    yield "99 quantiles", lambda: one.quantile(shares), None
    yield (
        "Score 4,000 rows of a Dask array",
        lambda: kde.score_samples(da.from_array(queries, (1000, 10), name=False)).compute(),
        ("the same in NumPy", lambda: kde.score_samples(queries), 1),
    )
    positive, new = np.abs(x[:, :3]), np.abs(queries[:1000, :3])
    bounded, free = KDE(bounds=(0, None)).fit(positive), KDE().fit(positive)
    yield (
        "Score 1,000 rows of 3 bounded columns",
        lambda: bounded.score_samples(new),
        ("the same unbounded", lambda: free.score_samples(new), 1),
    )


def milliseconds(call):
    once = best_time(call, 2)
    return 1000 * min(once, best_time(call, int(np.clip(0.2 / once, 1, 50))))


def rows(count):
    for name, call, peer in cases(count):
        own = milliseconds(call)
        beside = (peer[0], milliseconds(peer[1]) / peer[2] / own) if peer else ("", "")
        yield name, f"{count:,}", own, *beside


if __name__ == "__main__":
    sizes = list(map(int, sys.argv[1:])) or SIZES
    header = ["Call", "Rows", "ms", "Peer", "× its speed"]
    print_table(header, (row for count in sizes for row in rows(count)))
