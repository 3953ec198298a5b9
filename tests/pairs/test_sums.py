import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kde_tasks.blocks import Engine
from kde_tasks.model import KernelSet, Model, Transform, kernel_set, log_sums
from tests import oracle
from tests.pairs.layouts import LAYOUTS, SHAPES, TOLERANCES, assert_within, kernels_at, layout


@settings(max_examples=150)
@given(
    shape=st.sampled_from(SHAPES),
    kind=st.sampled_from(LAYOUTS),
    n=st.sampled_from([1, 2, 127, 129, 300]),
    d=st.sampled_from([1, 2, 3, 4, 5, 7, 10, 21]),
    tail=st.sampled_from([np.inf, 1.0, 3.0, 100.0, 3000.0]),
    precision=st.sampled_from(["single", "double"]),
    seed=st.integers(0, 10**6),
)
def test_sums_keep_their_precision_on_any_input(shape, kind, n, d, tail, precision, seed):
    random = np.random.default_rng(seed)
    centres, sizes = layout(kind, n, d, random)
    kernels, factors, weights = kernels_at(centres, sizes, shape, random, tail)
    near = random.integers(n, size=70)
    steps = sizes[near] * random.choice([0, 0.3, 1, 3, 100, 1e6], 70)
    queries = centres[near] + steps[:, None] * random.normal(size=(70, d))
    got = log_sums(kernels, queries, Engine(), precision=precision)[:, 0]
    assert_within(got, oracle.log_density(queries, centres, factors, weights, tail), precision)


@pytest.mark.parametrize("condition", [1e2, 1e4, 1e6])
@pytest.mark.parametrize("shape", ["full", "low-rank"])
def test_ill_conditioned_kernels(shape, condition):
    random = np.random.default_rng(1)
    centres = random.normal(size=(200, 6)) * 30
    condition = condition if shape == "full" else condition**0.5
    kernels, factors, weights = kernels_at(centres, np.ones(200), shape, random, np.inf, condition)
    queries = kernels.draw(np.arange(200), random)
    got = log_sums(kernels, queries, Engine())[:, 0]
    assert_within(got, oracle.log_density(queries, centres, factors, weights))


@pytest.mark.parametrize("tail", [np.inf, 10.0, 3.0])
@pytest.mark.parametrize("kind", ["plain", "clusters", "heavy", "widely scaled"])
def test_skipping_far_runs_keeps_the_precision(kind, tail):
    random = np.random.default_rng(2)
    centres, sizes = layout(kind, 4500, 2, random)
    kernels, factors, weights = kernels_at(centres, sizes / 20, "full", random, tail)
    queries = centres[:600] + sizes[:600, None] / 20 * random.normal(size=(600, 2))
    expected = oracle.log_density(queries, centres, factors, weights, tail)
    for precision in TOLERANCES:
        got = log_sums(kernels, queries, Engine(), precision=precision)[:, 0]
        assert_within(got, expected, precision)


def test_candidates_share_one_pass():
    random = np.random.default_rng(3)
    centres, sizes = layout("plain", 400, 3, random)
    kernels, factors, weights = kernels_at(centres, sizes, "full", random)
    candidates = [(0.1, np.inf), (4.0, 3.0), (1.0, 30.0)]
    got = log_sums(kernels, centres[:50] + 0.1, Engine(), candidates)
    for column, (scale, tail) in zip(got.T, candidates, strict=True):
        wider = factors * np.sqrt(scale)
        assert_within(column, oracle.log_density(centres[:50] + 0.1, centres, wider, weights, tail))


@pytest.mark.parametrize("n", [2, 129, 700])
@pytest.mark.parametrize("tail", [np.inf, 4.0])
def test_leaving_out_a_dominant_kernel(n, tail):
    random = np.random.default_rng(4)
    centres, sizes = layout("plain", n, 8, random)
    kernels, factors, weights = kernels_at(centres, sizes / 10, "diagonal", random, tail)
    model = Model(Transform.identity(8), (kernels,))
    got = model.log_density(centres, Engine(block_rows=128), leave_out=np.arange(n))
    assert_within(got, oracle.log_density(centres, centres, factors, weights, tail, True))


def test_a_query_beyond_float32_has_its_float64_value():
    random = np.random.default_rng(5)
    centres, sizes = layout("plain", 50, 3, random)
    queries = np.array([[1e25, 0, 0], [1e60, -1e60, 1], [0, 0, 0]])
    for tail in (np.inf, 3.0):
        kernels, factors, weights = kernels_at(centres, sizes, "full", random, tail)
        got = log_sums(kernels, queries, Engine())[:, 0]
        assert_within(got, oracle.log_density(queries, centres, factors, weights, tail))


@pytest.mark.parametrize(("d", "rank"), [(65, 1), (140, 8), (512, 30)])
@pytest.mark.parametrize("stretch", [1, 30, 3000])
def test_low_rank_kernels_in_many_dimensions(d, rank, stretch):
    random = np.random.default_rng(6)
    plane = np.linalg.qr(random.normal(size=(d, rank)))[0].T * stretch
    centres = random.normal(size=(9, rank)) @ plane + random.normal(size=(9, d))
    axes = random.uniform(0.7, 1.4, (9, d))
    vectors = plane + random.normal(size=(9, rank, d)) / np.sqrt(d)
    widths = np.concatenate([axes[:, None], vectors], axis=1)
    kernels = KernelSet("low-rank", centres, widths, np.full(9, -np.log(9)), np.arange(9), 5.0)
    queries = kernels.draw(random.integers(9, size=40), random)
    factors = np.concatenate([oracle.diagonal(axes), vectors.mT], axis=2)
    expected = oracle.log_density(queries, centres, factors, tail=5.0)
    assert_within(log_sums(kernels, queries, Engine())[:, 0], expected)


def test_thousands_of_faint_runs_are_not_lost_to_rounding():
    count = 2**20
    weights = np.append(1, np.full(count - 1, 4e-10))
    zeros = np.zeros((count, 1))
    kernels = KernelSet("spherical", zeros, zeros + 1, np.log(weights), np.arange(count))
    assert_within(
        log_sums(kernels, zeros[:1], Engine()), np.log(weights.sum() / np.sqrt(2 * np.pi))
    )


def test_a_large_set_is_redone_in_float64_a_range_at_a_time(monkeypatch):
    monkeypatch.setattr(kernel_set, "_MOST_EXACT_VALUES", 3 * 70)
    random = np.random.default_rng(7)
    centres, sizes = layout("tiny", 300, 3, random)
    kernels, factors, weights = kernels_at(centres, sizes, "diagonal", random)
    got = Model(Transform.identity(3), (kernels,)).log_density(
        centres, Engine(), "single", np.arange(300)
    )
    assert_within(got, oracle.log_density(centres, centres, factors, weights, leave_self=True))
