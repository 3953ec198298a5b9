import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kde_tasks.blocks import Engine
from kde_tasks.prepare import Basis, find_steps
from kde_tasks.prepare.prepared import prepare

SMALL_BLOCKS = Engine(block_rows=128)
RANDOM = np.random.default_rng(0)
COUNTS = np.rint(RANDOM.normal(0, 30, 3000))


def step_of(values):
    return find_steps(np.asarray(values, float)[:, None], SMALL_BLOCKS)[0]


STEPPED = {
    "integers": (COUNTS, 1),
    "two values": ([1, 1, 1, 1, 2], 1),
    "no gap is one step": ([0, 5, 12], 1),
    "tenths": (COUNTS / 10, 0.1),
    "tenths, shifted": (COUNTS / 10 + 1e9, 0.1),
    "tenths, shifted and back": (COUNTS / 10 + 1e9 - 1e9, 0.1),
    "tenths in float32": ((COUNTS / 10 + 1e4).astype(np.float32), 0.1),
    "differences of tenths": ((COUNTS / 10 + 50) - (RANDOM.permutation(COUNTS) / 10 + 50), 0.1),
    "ninths, printed": (np.round(COUNTS / 9, 4), 1 / 9),
    "float32's own step": (RANDOM.normal(1e4, 0.01, 3000).astype(np.float32), 2**-10),
    "sparse cents": (np.round(RANDOM.uniform(0, 1000, 40), 2), 0.01),
    "a late half": (np.r_[COUNTS, 0.5], 0.5),
    "constant at first": (np.r_[np.zeros(2000), 3, 9], 3),
    "a wild row": (np.r_[COUNTS / 10, 1e7], 0.1),
}
STEPLESS = {
    "constant": np.full(2000, 0.1),
    "continuous": RANDOM.normal(size=3000),
    "continuous at last": np.r_[COUNTS, RANDOM.normal(size=100)],
    "a wild row": np.r_[RANDOM.normal(size=100), 1e6],
    "tight clusters far apart": RANDOM.normal(size=300) * 1e-3 + 1e3 * RANDOM.integers(3, size=300),
}


@pytest.mark.parametrize("case", STEPPED)
@pytest.mark.parametrize("factor", [1, 1e-12, 3.7e11])
def test_finds_the_step_in_any_unit(case, factor):
    values, step = STEPPED[case]
    assert step_of(np.asarray(values, float) * factor) / factor == pytest.approx(step, rel=1e-4)


@pytest.mark.parametrize("case", STEPLESS)
def test_finds_no_step_where_there_is_none(case):
    assert step_of(STEPLESS[case]) == 0


@pytest.mark.parametrize("rows", [3, 4, 6, 20])
def test_a_few_continuous_values_fit_no_grid_by_chance(rows):
    assert not find_steps(np.random.default_rng(1).normal(size=(rows, 500)), Engine()).any()


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(0, 900), min_size=2, max_size=30, unique=True),
    st.floats(1e-6, 1e6),
    st.floats(-1000, 1000),
)
def test_the_step_is_the_greatest_common_divisor(counts, unit, origin):
    expected = np.gcd.reduce(np.diff(counts)) * unit
    assert step_of((np.array(counts) + origin) * unit) == pytest.approx(expected, rel=1e-6)


def add_noise(x, steps, seed, engine):
    return prepare(x, Basis.as_given(steps), engine, noise_seed=seed).x - x


def test_noise_is_uniform_independent_and_the_same_in_any_blocks():
    x, steps = np.eye(20_000, 3), np.array([1, 0, 0.1])
    noisy = add_noise(x, steps, 5, Engine())
    np.testing.assert_array_equal(noisy, add_noise(x, steps, 5, SMALL_BLOCKS))
    assert not noisy[:, 1].any()
    assert x.sum() == 3
    first, last = noisy[:, 0], noisy[:, 2] / 0.1
    np.testing.assert_allclose(np.sort(last), np.linspace(-0.5, 0.5, len(x)), atol=0.015)
    reseeded = add_noise(x, steps, 6, Engine())[:, 0]
    correlations = np.corrcoef([first, last, reseeded, np.roll(first, 1)])
    np.testing.assert_allclose(correlations, np.eye(4), atol=0.03)
