"""The library's features beside their nearest peers, through the public interface."""

import dask.array as da
import numpy as np
import pandas as pd
from scipy.stats import gaussian_kde
from sklearn.decomposition import PCA
from sklearn.neighbors import KernelDensity

from benchmarks.harness import best_time, print_table
from kde_tasks import KDE
from kde_tasks.blocks import Engine
from kde_tasks.prepare import component_basis, find_steps, find_units

RANDOM = np.random.default_rng(0)


def curved(rows, dims):
    x = RANDOM.normal(size=(rows, dims))
    x[:, 1::2] = x[:, : dims - 1 : 2] ** 2 + 0.3 * x[:, 1::2]
    return x


def small_calls():
    x, queries = curved(1000, 5), curved(1000, 5)
    tree, peer = KernelDensity(bandwidth=0.5).fit(x), gaussian_kde(x.T)
    for method in ("mll", "smooth-mll"):
        kde = KDE(method).fit(x)
        yield (
            f"Score 1 row, `{method}` of 1,000 × 5",
            lambda kde=kde: kde.score_samples(queries[:1]),
            "scikit-learn",
            lambda: tree.score_samples(queries[:1]),
        )
        yield (
            f"Score 1,000 rows, `{method}` of 1,000 × 5",
            lambda kde=kde: kde.score_samples(queries),
            "SciPy",
            lambda: peer.logpdf(queries.T),
        )


def derived():
    x = curved(10_000, 10)
    kde, peer = KDE().fit(x), gaussian_kde(x.T)
    one, two = kde.marginal(1), kde.marginal([0, 1])
    one_peer, two_peer = peer.marginal(1), peer.marginal([0, 1])
    mesh = np.reshape(np.meshgrid(*two.grid(64).axes), (2, -1))
    points, shares = np.linspace(-1, 8, 200), np.linspace(0.01, 0.99, 99)
    yield (
        "100,000 draws, 10,000 × 10",
        lambda: kde.sample(100_000),
        "SciPy",
        lambda: peer.resample(100_000),
    )
    yield (
        "Marginal of 2 columns",
        lambda: kde.marginal([0, 1]),
        "SciPy",
        lambda: peer.marginal([0, 1]),
    )
    yield "Conditional on 2 columns", lambda: kde.conditional({3: 1.0, 8: 0.5}), "", None
    yield "64 × 64 grid", lambda: two.grid(64), "SciPy", lambda: two_peer(mesh)
    yield (
        "CDF at 200 points",
        lambda: one.cdf(points),
        "SciPy",
        lambda: [one_peer.integrate_box_1d(-np.inf, point) for point in points],
    )
    yield "99 quantiles", lambda: one.quantile(shares), "", None
    queries = curved(40_000, 10)
    yield (
        "Score 40,000 rows of a Dask array",
        lambda: kde.score_samples(da.from_array(queries, (5000, 10), name=False)).compute(),
        "the same in NumPy",
        lambda: kde.score_samples(queries),
    )
    positive = np.abs(x[:, :3])
    bounded, free = KDE(bounds=(0, None)).fit(positive), KDE().fit(positive)
    yield (
        "Score 10,000 rows, 3 bounded columns",
        lambda: bounded.score_samples(positive),
        "the same unbounded",
        lambda: free.score_samples(positive),
    )


def preparation():
    x = np.round(curved(500_000, 39), 2)
    frame = pd.DataFrame(x)
    yield (
        "Components of 500,000 × 39",
        lambda: component_basis(x, Engine()),
        "scikit-learn",
        lambda: PCA().fit((x - x.mean(axis=0)) / x.std(axis=0)),
    )
    yield "Their repeated rows", lambda: find_units(x, Engine()), "pandas", frame.duplicated
    yield "Their columns' steps", lambda: find_steps(x, Engine()), "", None


def milliseconds(call):
    call()
    once = best_time(call, 1)
    return 1000 * min(once, best_time(call, int(min(200, max(1, 0.5 / once)))))


def row(name, ours, peer_name, peer):
    own = milliseconds(ours)
    if peer is None:
        return name, own, "", "", ""
    theirs = milliseconds(peer)
    return name, own, peer_name, theirs, theirs / own


def main():
    cases = (case for group in (small_calls, derived, preparation) for case in group())
    print_table(["Call", "ms", "Peer", "Its ms", "Speed-up"], (row(*case) for case in cases))


if __name__ == "__main__":
    main()
