"""Sums large enough to be skipped and summarised, against every pair in float64."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kde_tasks.blocks import Engine
from kde_tasks.model import Model, Transform, log_sums
from kde_tasks.pairs import kth_distances, pruning, spatial_order
from kde_tasks.pairs.sums import Summer
from tests import oracle
from tests.pairs.layouts import assert_within, kernels_at, layout

KERNELS, QUERIES = 16_500, 4200


@pytest.fixture(autouse=True, scope="module")
def descend_early():
    """All of the queries together descend the tree, and half of them don't."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pruning, "_LEAST_TO_DESCEND", dict.fromkeys([1, 2, 3], QUERIES))
        patch.setattr(pruning, "_MOST_FLAT_RUNS", 0)
        yield


def problem(kind, d, tail, size, condition, random):
    """Kernels that are `size` times as wide as their neighbourhoods, and queries among them."""
    x = layout(kind, KERNELS + QUERIES, d, random)[0]
    centres = x[:KERNELS][spatial_order(x[:KERNELS], Engine())]
    radii = kth_distances(centres, 20, Engine())
    kernels, factors, weights = kernels_at(centres, size * radii, "full", random, tail, condition)
    return kernels, x[KERNELS:], (centres, factors, weights)


def worst_rows(kernels, queries, got, random):
    """Some rows at random, and those that differ most from sums with no summary."""
    plain = [log_sums(kernels, part, Engine())[:, 0] for part in np.array_split(queries, 2)]
    errors = np.abs(got - np.concatenate(plain)) / (10 + np.abs(got))
    return np.append(np.argsort(errors)[-12:], random.integers(len(queries), size=12))


@settings(max_examples=25)
@given(
    kind=st.sampled_from(["plain", "curved", "offset", "clusters", "heavy", "widely scaled"]),
    d=st.sampled_from([1, 2, 3]),
    tail=st.sampled_from([np.inf, 1.0, 3.0, 10.0]),
    size=st.sampled_from([0.1, 1, 10, 100]),
    condition=st.sampled_from([1, 3, 100]),
    seed=st.integers(0, 10**6),
)
def test_pruned_sums_keep_their_precision(kind, d, tail, size, condition, seed):
    random = np.random.default_rng(seed)
    kernels, queries, exact = problem(kind, d, tail, size, condition, random)
    got = log_sums(kernels, queries, Engine())[:, 0]
    rows = worst_rows(kernels, queries, got, random)
    assert_within(got[rows], oracle.small_log_density(queries[rows], *exact, tail))


@pytest.mark.parametrize(("tail", "size"), [(3.0, 1), (np.inf, 300)])
def test_heavy_tails_and_wide_kernels_are_summarised(tail, size, monkeypatch):
    kernels, queries, _ = problem("plain", 1, tail, size, 1, np.random.default_rng(0))
    kernels = replace(kernels, widths=np.full_like(kernels.widths, np.median(kernels.widths)))
    pairs, sums = [], Summer.sums

    def counted(self, queries, runs, *rest):
        pairs.append(len(queries) * len(runs) * 128)
        return sums(self, queries, runs, *rest)

    monkeypatch.setattr(Summer, "sums", counted)
    log_sums(kernels, np.repeat(queries, 8, axis=0), Engine())
    assert sum(pairs) < 0.15 * KERNELS * 8 * QUERIES


def test_a_narrow_kernel_among_wide_ones_is_not_smoothed_away():
    random = np.random.default_rng(1)
    centres, sizes = random.normal(size=(KERNELS, 2)), np.full(KERNELS, 3.0)
    sizes[:10] = 1e-3
    kernels, factors, weights = kernels_at(centres, sizes, "spherical", random)
    queries = centres[:QUERIES] + 1e-3
    expected = oracle.small_log_density(queries[:20], centres, factors, weights, np.inf)
    assert_within(log_sums(kernels, queries, Engine())[:20, 0], expected)


@pytest.mark.parametrize("precision", ["single", "double"])
def test_pieces_candidates_and_left_out_kernels(precision, monkeypatch):
    monkeypatch.setattr(
        pruning, "pieces", lambda *_: [slice(0, 64), slice(64, 128), slice(128, 129)]
    )
    kernels, _, (centres, factors, weights) = problem(
        "curved", 2, 3.0, 5, 2, np.random.default_rng(2)
    )
    rows, candidates = np.arange(QUERIES), [(1.0, 3.0), (400.0, np.inf)]
    got = log_sums(kernels, centres[rows], Engine(), candidates, rows, precision)
    for row in rows[::300]:
        others = np.where(np.arange(KERNELS) == row, 0, weights)
        for value, (scale, tail) in zip(got[row], candidates, strict=True):
            wider = factors * np.sqrt(scale)
            expected = oracle.small_log_density(centres[[row]], centres, wider, others, tail)
            assert_within(value, expected[0], precision)


def test_sets_share_the_slack():
    random = np.random.default_rng(3)
    kernels, queries, exact = problem("curved", 2, 3.0, 1, 2, random)
    share = replace(kernels, log_weights=kernels.log_weights - np.log(6))
    got = Model(Transform.identity(2), (share,) * 6).log_density(queries, Engine())
    assert_within(got[:40], oracle.small_log_density(queries[:40], *exact, 3.0))
