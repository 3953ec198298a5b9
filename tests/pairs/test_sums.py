import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kde_tasks.blocks import Engine
from kde_tasks.model import KernelSet, Model, Transform, log_sums, pack_triangles
from tests import oracle

SHAPES = ["spherical", "diagonal", "full", "low-rank"]
TOLERANCES = {"single": (1e-4, 1e-5), "double": (1e-10, 1e-12)}


def kernels_at(centres, sizes, shape, random, tail=np.inf, condition=3.0):
    """A set with random weights and orientations, and the same kernels for the oracle."""
    n, d = centres.shape
    axes = sizes[:, None] * condition ** -random.random((n, d))
    if shape == "spherical":
        widths, factors = sizes[:, None], sizes[:, None, None] * np.eye(d)
    elif shape == "diagonal":
        widths, factors = axes, oracle.diagonal(axes)
    elif shape == "full":
        turned = np.linalg.qr(random.normal(size=(n, d, d)))[0] * axes[:, :, None]
        factors = np.linalg.qr(turned, mode="r").transpose(0, 2, 1)
        widths = pack_triangles(factors)
    else:
        vectors = random.normal(size=(n, 5, d)) * sizes[:, None, None] / np.sqrt(d)
        widths = np.concatenate([axes[:, None], vectors], axis=1)
        factors = np.concatenate([oracle.diagonal(axes), vectors.transpose(0, 2, 1)], axis=2)
    weights = random.dirichlet(np.ones(n))
    kernels = KernelSet(shape, centres, widths, np.log(weights), np.arange(n), tail)
    return kernels.in_spatial_order(Engine()), factors, weights


def assert_within(got, expected, precision="single"):
    absolute, relative = TOLERANCES[precision]
    np.testing.assert_allclose(got, expected, atol=absolute, rtol=relative)


def layout(kind, n, d, random):
    """Centres, and the size of a kernel at each."""
    x, sizes = random.normal(size=(n, d)), random.uniform(0.05, 0.5, n)
    if kind == "offset":
        return x + 1e9, sizes
    if kind == "clusters":
        return x * 1e-3 + random.normal(size=(7, d))[random.integers(7, size=n)] * 1e5, sizes * 1e-3
    if kind == "heavy":
        return x / np.abs(random.normal(size=(n, 1))) ** 2, sizes
    if kind == "widely scaled":
        scales = 10.0 ** random.uniform(-6, 6, n)
        return x * scales[:, None], sizes * scales
    factor = {"plain": 1, "tiny": 1e-40, "huge": 1e40}[kind]
    return x * factor, sizes * factor


LAYOUTS = ["plain", "offset", "clusters", "heavy", "widely scaled", "tiny", "huge"]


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
