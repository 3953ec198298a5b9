"""The compiled parts of `smooth-mll`, against plain float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kde_tasks.blocks import Engine
from kde_tasks.methods.training import Training
from kde_tasks.model import pack_triangles, unpack_triangles
from kde_tasks.smooth import chain, graph, triangles
from kde_tasks.smooth.graph import Graph
from kde_tasks.smooth.low_rank import LowRankKernels
from kde_tasks.smooth.shrinking import shrunk
from tests.smooth import recipe


@pytest.mark.parametrize("dims", [1, 2, 5, 9, 17])
def test_a_chain_follows_its_formulas(monkeypatch, dims):
    random = np.random.default_rng(dims)
    x = np.sin(random.normal(size=(150, dims)) @ random.normal(size=(dims, dims)) / dims) + 1e6
    rows = Training.of(x, random.uniform(0.5, 2, 150))
    monkeypatch.setattr(chain, "_pooled", lambda *_: np.eye(dims))
    engine = Engine(block_rows=128)
    (found,) = chain.full_kernels(Graph.of(rows, 40, engine), [8], engine, np.eye(dims))

    shapes = np.tile(np.eye(dims), (150, 1, 1))
    for size, listed in (12, 24), (8, 32):
        means, shapes, scales = recipe.one_pass(x, rows.weights, shapes, np.eye(dims), size, listed)
    kernels = found(0.6, 0)
    # A near-tie at a neighbourhood's edge may go either way, so a few rows may differ.
    lower = np.linalg.cholesky(scales)
    ratios = np.linalg.solve(lower, unpack_triangles(kernels.widths, dims)) - np.eye(dims)
    shifts = np.linalg.solve(lower, (kernels.centres - x - 0.6 * means)[:, :, None])
    for errors in ratios, shifts:
        assert np.quantile(np.abs(errors).max(axis=(1, 2)), 0.8) < 0.02


@settings(max_examples=25)
@given(st.integers(1, 70), st.integers(1, 40), st.integers(-12, 12))
def test_factors_inverses_and_volumes(count, dims, power):
    steps = np.random.default_rng(count).normal(size=(count, dims, 2 * dims + 3))
    matrices = steps @ steps.mT * 10.0**power
    packed = pack_triangles(matrices).astype(np.float32)
    for function, expected in (
        (triangles.factors, np.linalg.cholesky(matrices)),
        (triangles.inverses, np.linalg.inv(matrices)),
    ):
        found, volumes = function(packed, dims)
        np.testing.assert_allclose(found, pack_triangles(expected), atol=1e-4 * expected.max())
        np.testing.assert_allclose(
            np.log(volumes), np.linalg.slogdet(matrices)[1] / dims, atol=1e-4
        )


def test_low_rank_kernels_find_a_plane_and_keep_the_variance():
    random = np.random.default_rng(0)
    plane = np.linalg.qr(random.normal(size=(80, 3)))[0].T
    x = random.normal(size=(600, 3)) @ plane + 0.01 * random.normal(size=(600, 80))
    family = LowRankKernels(Graph.of(Training.of(x), 30, Engine()), 30, 4, Engine())
    plain, rounder = (family(1, amount).factors(np.arange(600)) for amount in (0, 3))
    in_plane = np.square(plane @ plain).sum(axis=(1, 2)) / np.square(plain).sum(axis=(1, 2))
    assert np.median(in_plane) > 0.9
    np.testing.assert_allclose(*(np.square(f).sum(axis=(1, 2)) for f in (plain, rounder)), 1e-3)


@pytest.mark.parametrize("count", [20, 60, 400])
def test_shrinking_removes_chance_correlations(count):
    found = shrunk(np.cov(np.random.default_rng(0).normal(size=(40, count))), count)
    divergence = (np.trace(np.linalg.inv(found)) + np.linalg.slogdet(found)[1]) / 2 - 20
    assert divergence < 150 / count


def test_shrinking_keeps_a_thin_direction_thin():
    x = np.random.default_rng(0).normal(size=(200, 10))
    x[:, 0] = x[:, 1] + 1e-3 * x[:, 0]
    assert np.linalg.eigvalsh(shrunk(np.cov(x.T), 200))[0] == pytest.approx(5e-7, rel=0.4)


def test_a_fold_lists_other_groups_first_and_held_out_rows_never():
    rows = Training.of(np.square(np.arange(8.0))[:, None], groups=np.arange(8) // 2)
    fold = Graph.of(rows, 4, Engine()).among(np.array([0, 1, 2, 3, 7]), 4, Engine())
    np.testing.assert_array_equal(fold.neighbours[[0, 4]], [[2, 3, 1, 0], [3, 4, 4, 4]])


class Stored:
    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, rows):
        return self.array[rows]


def test_neighbours_of_stored_rows_are_read_in_bounded_parts(monkeypatch):
    monkeypatch.setattr(graph, "GATHERED_BYTES", 2000)
    random = np.random.default_rng(0)
    x, lists = random.normal(size=(1000, 2)), random.integers(100, 900, (77, 20))
    found = np.zeros((77, 20, 2))
    for part, local, (theirs,) in graph.gathered(lists, Stored(x)):
        assert theirs.nbytes <= 2000
        found[part] = theirs[local]
    np.testing.assert_array_equal(found, x[lists])
