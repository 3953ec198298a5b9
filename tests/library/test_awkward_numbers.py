"""Inputs that have broken other density estimators, under the default method."""

import math

import numpy as np
import pytest
from scipy.special import logsumexp

from kde_tasks import KDE, InputError, NoEstimate, entropy
from kde_tasks.blocks import Engine
from kde_tasks.cross_fitting import class_entropy
from kde_tasks.methods import METHODS
from kde_tasks.prepare import column_basis, find_steps
from tests import oracle

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 3))
X[:, 1] = X[:, 0] ** 2 + 0.3 * X[:, 1]
COUNTS = RANDOM.binomial(20, 0.3, (300, 2))
WIDE = RANDOM.normal(size=(20, 50))
CONSTANT = np.column_stack([X, np.full(400, 0.1)])
DEPENDENT = np.column_stack([X, X[:, 0] - 2 * X[:, 2] + 1e-7 * RANDOM.normal(size=400)])
WILD = np.r_[X, [[1e6, -1e6, 1e6]]]


@pytest.fixture(scope="module")
def plain():
    return entropy(X).value


def test_a_far_query_gets_the_exact_sum():
    kde, far = KDE().fit(X), X[:3] + 100 * X.std(axis=0) * [[1, 1, 1], [-1, -1, 0], [0, 0, 2]]
    parts = [
        oracle.log_density(far, kde.centres_[own], kde.bandwidths_[own], kde.weights_[own], tail)
        + np.log(kde.weights_[own].sum())
        for tail in np.unique(kde.tails_)
        if (own := kde.tails_ == tail).any()
    ]
    np.testing.assert_allclose(kde.score_samples(far), logsumexp(parts, axis=0), 1e-5, 1e-4)


def test_an_offset_changes_nothing(plain):
    assert entropy(X + 1e9).value == pytest.approx(plain, abs=2e-3)
    near = (X + 1e4).astype(np.float32)
    assert entropy(near).value == pytest.approx(entropy(near.astype(float) - 1e4).value, abs=2e-3)


@pytest.mark.parametrize("factor", [1e-12, 7, 1e12])
def test_scaling_a_column_adds_its_log(plain, factor):
    assert entropy(X * [1, factor, 1]).value == pytest.approx(plain + math.log(factor), abs=1e-3)


def test_scaling_a_rounded_column_adds_its_log():
    expected = entropy(COUNTS).value + math.log(1e-12)
    assert entropy(COUNTS * [1e-12, 1]).value == pytest.approx(expected, abs=1e-3)


def test_a_hundred_large_columns_overflow_nothing():
    x = RANDOM.normal(size=(250, 100)) * 1e4
    truth = 100 * math.log(1e4 * math.sqrt(2 * math.pi * math.e))
    assert entropy(x).value == pytest.approx(truth, rel=0.02)


@pytest.mark.parametrize(
    "x",
    [
        COUNTS,
        COUNTS > 6,
        (COUNTS * 12).astype(np.uint8),
        X[::-2, ::2],
        np.asfortranarray(X),
        X.copy(),
    ],
    ids=["integer", "boolean", "uint8", "strided", "Fortran", "float64"],
)
def test_any_array_acts_as_its_float64_copy_and_is_never_changed(x):
    copy = np.array(x, np.float64, order="C")
    x = x.view()
    x.flags.writeable = False
    np.testing.assert_array_equal(
        KDE().fit(x).score_samples(x), KDE().fit(copy).score_samples(copy)
    )
    assert entropy(x, "lcv") == entropy(copy, "lcv")
    np.testing.assert_array_equal(x, copy)


def test_ties_collapse_no_width():
    assert KDE().fit([1, 1, 1, 1, 2]).bandwidths_.min() > 0.05
    assert -0.5 < entropy([1, 1, 1, 1, 2]).value < 3
    rolls = RANDOM.integers(1, 7, 1000)
    assert entropy(rolls).value == pytest.approx(math.log(6), abs=0.07)
    np.testing.assert_allclose(KDE().fit(rolls).score_samples([2, 3.5, 5]), -math.log(6), atol=0.35)


def test_every_row_twice_is_about_as_once(plain):
    assert entropy(np.tile(X, (2, 1))).value == pytest.approx(plain, abs=0.1)


@pytest.mark.parametrize(("x", "kind"), [(CONSTANT, "constant"), (DEPENDENT, "dependent")])
def test_a_column_that_adds_nothing_is_left_out_and_named_but_still_fits(plain, x, kind):
    with pytest.warns(UserWarning, match=f"{kind} columns: 3"):
        assert entropy(x).value == plain
    kde = KDE().fit(x)
    on, off = kde.score_samples(x), kde.score_samples(x + np.array([0, 0, 0, 1]))
    assert np.isfinite([on, off]).all()
    assert (off < on).all()


@pytest.mark.parametrize("own", [CONSTANT, DEPENDENT], ids=["constant", "dependent"])
def test_such_a_column_in_one_class_only_has_no_entropy(own):
    everyone = np.r_[own, RANDOM.normal(size=(50, 4))]
    basis = column_basis(everyone, Engine(), names="abcd", steps=find_steps(everyone, Engine()))
    with pytest.raises(NoEstimate, match=r"column d .*minus infinity.*--dims"):
        class_entropy(own, basis, "smooth-mll", engine=Engine())


def test_noise_settles_a_stepped_column_that_is_constant_in_one_class(plain):
    everyone = np.r_[CONSTANT, CONSTANT + np.array([0, 0, 0, 2])]
    basis = column_basis(everyone, Engine(), steps=find_steps(everyone, Engine()))
    found = class_entropy(CONSTANT, basis, "smooth-mll", engine=Engine())
    assert found.value == pytest.approx(plain + math.log(2), abs=0.4)


def test_more_columns_than_rows():
    assert np.isfinite(KDE().fit(WIDE).score_samples(WIDE + 0.5)).all()
    assert 50 * 1.3 < entropy(WIDE).value < 50 * 1.8
    with pytest.raises(NoEstimate, match="--dims"):
        entropy(WIDE, "gaussian")


@pytest.mark.parametrize(
    ("x", "reason"), [(X[:1], "1 row"), (X[:2], "2 rows"), (np.ones((50, 3)), "identical")]
)
def test_too_few_distinct_rows_have_no_estimate(x, reason):
    with pytest.raises(NoEstimate, match=reason):
        entropy(x)
    with pytest.raises(NoEstimate, match=reason):
        class_entropy(x, column_basis(X, Engine(), steps=np.ones(3)), "lcv", engine=Engine())


def test_a_wild_row_barely_moves_the_others():
    moved = KDE().fit(WILD).score_samples(X) - KDE().fit(X).score_samples(X)
    assert abs(moved.mean()) < 0.1
    assert np.abs(moved).mean() < 0.2


@pytest.mark.parametrize(
    ("weights", "fault"),
    [
        (np.r_[1, -1, np.ones(398)], "negative in row 1"),
        (np.nan, "NaN"),
        (np.zeros(400), "all zero"),
    ],
)
def test_bad_weights_are_named(weights, fault):
    with pytest.raises(InputError, match=fault):
        KDE().fit(X, sample_weight=weights)
    with pytest.raises(InputError, match=fault):
        entropy(X, sample_weight=weights)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_a_finite_number_or_a_reason(method):
    fitted = 0
    for x in (CONSTANT, DEPENDENT, WILD, WIDE, X * [1e-12, 1, 1e12], X[:2], [1, 1, 1, 1, 2]):
        try:
            kde = KDE(method).fit(x)
        except NoEstimate:
            continue
        assert np.isfinite(kde.score_samples(x)).all()
        fitted += 1
    assert fitted >= 2
