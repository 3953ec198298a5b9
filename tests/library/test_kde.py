import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gaussian_kde
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kde_tasks import KDE, InputError, entropy
from tests import oracle

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 3)) @ [[1, 0.5, 0], [0, 2, 1], [0, 0, 30]] + [5, 0, -100]
X[:, 1] += (X[:, 0] - 5) ** 2
QUERIES = X[:40] + RANDOM.normal(size=(40, 3))
LOWER = np.tril(RANDOM.normal(size=(300, 3, 3)), -1) + np.eye(3) * RANDOM.uniform(1, 2, (300, 3, 1))


def test_importing_the_package_loads_nothing_heavy():
    code = (
        "import sys, kde_tasks; assert 'numpy' not in sys.modules; kde_tasks.entropy; "
        "assert not {'sklearn', 'pandas', 'dask', 'prefect', 'zarr'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("tail", [np.inf, 4])
@pytest.mark.parametrize(
    ("bandwidths", "factors"),
    [
        (0.7, np.tile(0.7 * np.eye(3), (300, 1, 1))),
        (LOWER[:, 0, 0], LOWER[:, :1, :1] * np.eye(3)),
        (np.diagonal(LOWER, 0, 1, 2), LOWER * np.eye(3)),
        (LOWER, LOWER),
    ],
)
def test_given_kernels_score_as_the_oracle_does(bandwidths, factors, tail):
    weights = np.arange(300.0)
    expected = oracle.log_density(QUERIES, X, factors, weights, tail)
    kde = KDE.from_kernels(X, bandwidths, weights, tail)
    np.testing.assert_allclose(kde.score_samples(QUERIES), expected, rtol=1e-5, atol=1e-4)
    kde.set_params(precision="double")
    np.testing.assert_allclose(kde.score_samples(QUERIES), expected, rtol=1e-12, atol=1e-10)
    assert kde.score(QUERIES) == pytest.approx(expected.sum())


def test_given_kernels_come_back_in_their_order():
    tails = np.resize([3, np.inf], 300)
    kde = KDE.from_kernels(X, LOWER, tail=tails)
    np.testing.assert_allclose(kde.bandwidths_, LOWER, atol=1e-12)
    np.testing.assert_array_equal(kde.centres_, X)
    np.testing.assert_array_equal(kde.tails_, tails)


@pytest.mark.parametrize("method", ["smooth-mll", "mll", "localp", "scott", "gaussian"])
def test_the_fitted_attributes_describe_the_density(method):
    kde = KDE(method, precision="double").fit(X)
    factors = kde.bandwidths_ if kde.bandwidths_.ndim == 3 else oracle.diagonal(kde.bandwidths_)
    total = sum(
        kde.weights_[own].sum()
        * np.exp(oracle.log_density(QUERIES, kde.centres_[own], factors[own], kde.weights_[own], t))
        for t in np.unique(kde.tails_)
        if (own := kde.tails_ == t).any()
    )
    np.testing.assert_allclose(kde.score_samples(QUERIES), np.log(total), rtol=1e-8)


def test_weights_act_as_in_scipy_and_weightless_rows_are_absent():
    weights = np.resize([1.0, 0, 3], 300)
    kde = KDE("scott").fit(X, sample_weight=weights)
    expected = gaussian_kde(X.T, weights=weights).logpdf(QUERIES.T)
    np.testing.assert_allclose(kde.score_samples(QUERIES), expected, atol=2e-4)
    np.testing.assert_array_equal(kde.sources_, np.flatnonzero(weights))
    np.testing.assert_allclose(kde.centres_, X[kde.sources_])


def test_samples_are_seeded_and_have_the_densitys_moments():
    kde = KDE.from_kernels(X, LOWER)
    draws = kde.sample(100_000, random_state=0)
    np.testing.assert_array_equal(draws, kde.sample(100_000, random_state=0))
    expected = np.cov(X.T, ddof=0) + (LOWER @ LOWER.mT).mean(axis=0)
    sizes = np.sqrt(np.diag(expected))
    assert np.abs((np.cov(draws.T) - expected) / np.outer(sizes, sizes)).max() < 0.02
    assert kde.sample(0).shape == (0, 3)
    assert kde.sample(random_state=np.random.RandomState(0)).shape == (1, 3)


def test_a_vector_is_one_column():
    expected = KDE("lcv").fit(X[:, :1]).score_samples(QUERIES[:, :1])
    np.testing.assert_array_equal(KDE("lcv").fit(X[:, 0]).score_samples(QUERIES[:, 0]), expected)
    series = KDE("lcv").fit(pd.Series(X[:, 0]))
    np.testing.assert_array_equal(series.score_samples(list(QUERIES[:, 0])), expected)
    assert series.score_samples([]).shape == (0,)


def test_a_frames_columns_must_match():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    kde = KDE("lcv").fit(frame)
    np.testing.assert_array_equal(kde.score_samples(frame), KDE("lcv").fit(X).score_samples(X))
    with pytest.raises(ValueError, match="same order"):
        kde.score_samples(frame[["b", "a", "c"]])


def test_options_are_parameters_that_a_search_can_tune():
    pipeline = make_pipeline(StandardScaler(), KDE("mll", floor=0.1))
    search = GridSearchCV(pipeline, {"kde__shape": ["spherical", "full"]}, cv=2).fit(X)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert clone(search.best_estimator_[-1]).get_params()["floor"] == 0.1
    assert "floor=0.1" in repr(pipeline)
    loaded = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(loaded.score_samples(X), search.score_samples(X))


def test_a_failed_fit_leaves_the_estimator_as_it_was():
    kde = KDE("lcv")
    for use in (lambda: kde.score_samples(X), kde.sample, lambda: kde.bandwidths_):
        with pytest.raises(NotFittedError):
            use()
    before = kde.fit(X).score_samples(QUERIES)
    with pytest.raises(InputError, match="identical"):
        kde.fit(np.ones((5, 2)))
    np.testing.assert_array_equal(kde.score_samples(QUERIES), before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KDE("kernel").fit(X), "unknown method 'kernel'.*smooth-mll"),
        (lambda: KDE("mll", shap="full").fit(X), "no option 'shap'"),
        (lambda: KDE(precision="half").fit(X), "unknown precision"),
        (lambda: KDE().fit([[1, 2], [3, np.nan], [5, 6]]), "NaN in row 1, column 1"),
        (lambda: KDE().fit(np.ma.masked_equal([[1], [2], [3]], 3)), "NaN in row 2"),
        (lambda: KDE().fit(pd.DataFrame(X).assign(kind="a")), "column kind of X is not numeric"),
        (lambda: KDE().fit(pd.DataFrame(X).assign(day=pd.Timestamp(0))), "column day of X"),
        (lambda: entropy(X * [1, 1e200, 1]), "column 1 has values too large"),
        (lambda: KDE().fit(X, groups=[1, 2]), "groups has shape"),
        (lambda: KDE().fit(X[:3], groups=["a", None, "b"]), "groups has no value in row 1"),
        (lambda: KDE.from_kernels(X, 1).score_samples([[0, np.inf, 0]]), "infinity"),
        (lambda: KDE.from_kernels(X, 1).score_samples(X[0]), "expecting 3 features.*Reshape"),
        (lambda: KDE.from_kernels(X, LOWER.mT), "lower-triangular"),
        (lambda: KDE.from_kernels(X, 0), "positive"),
        (lambda: KDE.from_kernels(X, [1, 2]), "has shape"),
        (lambda: KDE.from_kernels(X, 1, tail=0), "tail"),
    ],
)
def test_bad_input_gets_one_clear_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
