import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from kde_tasks.blocks import Engine
from kde_tasks.pairs import farthest_distances, kth_distances, nearest, spatial_order
from tests.pairs.layouts import LAYOUTS, layout


def ordered(n, d, seed=0):
    x = np.random.default_rng(seed).standard_t(3, size=(n, d))
    return x[spatial_order(x, Engine())]


@pytest.mark.parametrize(("n", "d", "k"), [(2, 1, 1), (131, 3, 130), (1500, 2, 7), (900, 12, 240)])
def test_nearest_matches_a_full_sort(n, d, k):
    x = ordered(n, d)
    squares = cdist(x, x, "sqeuclidean") + np.diag(np.full(n, np.inf))
    index = nearest(x, x, k, Engine(block_rows=256), leave_self=True)
    np.testing.assert_array_equal(index, np.argsort(squares, axis=1)[:, :k])
    np.testing.assert_allclose(kth_distances(x, k, Engine()) ** 2, np.sort(squares)[:, k - 1])


@settings(max_examples=60)
@given(
    kind=st.sampled_from(LAYOUTS),
    n=st.sampled_from([130, 700, 4500]),
    d=st.sampled_from([1, 2, 5, 33, 140]),
    k=st.sampled_from([1, 9, 129]),
    wild=st.sampled_from([1, 1e12, 1e25, 1e60]),
    seed=st.integers(0, 10**6),
)
def test_screening_in_float32_loses_no_neighbour(kind, n, d, k, wild, seed):
    random = np.random.default_rng(seed)
    x = layout(kind, n + 70, d, random)[0]
    x[[0, -1]] *= wild
    points, queries = (rows[spatial_order(rows, Engine())] for rows in (x[:n], x[n:]))
    squares = cdist(queries, points, "sqeuclidean")
    found = np.take_along_axis(squares, nearest(queries, points, k, Engine()), axis=1)
    np.testing.assert_allclose(found, np.sort(squares, axis=1)[:, :k], rtol=1e-11)


def test_ties_break_by_row_number():
    random = np.random.default_rng(1)
    points, queries = (random.integers(3, size=(n, 3)).astype(float) + 1e9 for n in (700, 90))
    expected = np.argsort(cdist(queries, points, "sqeuclidean"), axis=1, kind="stable")[:, :50]
    np.testing.assert_array_equal(nearest(queries, points, 50, Engine()), expected)


def test_farthest_distances():
    x = ordered(1001, 4)
    np.testing.assert_allclose(farthest_distances(x, Engine()), cdist(x, x).max(axis=1))


def test_spatial_order_makes_runs_compact():
    x = np.random.default_rng(2).random((5000, 2))
    order = spatial_order(x, Engine())
    assert sorted(order) == list(range(5000))
    areas = np.ptp(x[order[:4992]].reshape(-1, 128, 2), axis=1).prod(axis=1)
    assert areas.sum() < 1.05
