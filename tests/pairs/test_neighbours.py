import numpy as np
import pytest
from scipy.spatial.distance import cdist

from kde_tasks.blocks import Engine
from kde_tasks.pairs import farthest_distances, kth_distances, nearest, spatial_order


def ordered(n, d, seed=0):
    x = np.random.default_rng(seed).standard_t(3, size=(n, d))
    return x[spatial_order(x, Engine())]


@pytest.mark.parametrize(("n", "d", "k"), [(2, 1, 1), (131, 3, 130), (1500, 2, 7), (900, 12, 240)])
def test_nearest_matches_a_full_sort(n, d, k):
    x = ordered(n, d)
    squares = cdist(x, x, "sqeuclidean") + np.diag(np.full(n, np.inf))
    index, found = nearest(x, x, k, Engine(block_rows=256), leave_self=True)
    np.testing.assert_array_equal(index, np.argsort(squares, axis=1)[:, :k])
    np.testing.assert_allclose(found, np.sort(squares, axis=1)[:, :k], rtol=1e-11)
    np.testing.assert_allclose(kth_distances(x, k, Engine()) ** 2, found[:, -1])


def test_ties_break_by_row_number():
    random = np.random.default_rng(1)
    points, queries = (random.integers(3, size=(n, 3)).astype(float) + 1e9 for n in (700, 90))
    expected = np.argsort(cdist(queries, points, "sqeuclidean"), axis=1, kind="stable")[:, :50]
    np.testing.assert_array_equal(nearest(queries, points, 50, Engine())[0], expected)


def test_farthest_distances():
    x = ordered(1001, 4)
    np.testing.assert_allclose(farthest_distances(x, Engine()), cdist(x, x).max(axis=1))


def test_spatial_order_makes_runs_compact():
    x = np.random.default_rng(2).random((5000, 2))
    order = spatial_order(x, Engine())
    assert sorted(order) == list(range(5000))
    areas = np.ptp(x[order[:4992]].reshape(-1, 128, 2), axis=1).prod(axis=1)
    assert areas.sum() < 1.05
