import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.utils.estimator_checks import check_estimator

from kde_tasks import (
    KDE,
    InputError,
    KDEClassifier,
    NoEstimate,
    compare,
    entropy,
    kl_divergence,
    mutual_information,
)

RANDOM = np.random.default_rng(0)
NARROW = RANDOM.normal(size=(1500, 2))
WIDE = RANDOM.normal(size=(750, 2)) * [2, 1] + [1, 0]
X, Y = np.r_[NARROW, WIDE], np.repeat(["narrow", "wide"], [1500, 750])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator", [KDE(), KDEClassifier()], ids=["smooth-kde", "smooth-classifier"]
)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(result["status"] == "passed" for result in results) > 35


@pytest.mark.parametrize(
    ("priors", "shares"),
    [(None, [2, 1]), ("uniform", [1, 1]), ([0.1, 0.9], [1, 9]), ({"wide": 3, "narrow": 1}, [1, 3])],
)
def test_posteriors_follow_bayes_rule(priors, shares):
    logs = np.transpose([stats.gaussian_kde(rows.T).logpdf(X[::50].T) for rows in (NARROW, WIDE)])
    expected = softmax(logs + np.log(shares), axis=1)
    classifier = KDEClassifier("scott", priors=priors).fit(X, Y)
    np.testing.assert_allclose(classifier.predict_proba(X[::50]), expected, atol=1e-4)
    assert list(classifier.predict(X[::50])) == list(classifier.classes_[expected.argmax(axis=1)])


def test_a_class_of_one_row_a_constant_column_and_a_far_query_are_classified():
    x = np.column_stack([np.r_[X[::5], [[9, 9]]], np.ones(451)])
    classifier = KDEClassifier().fit(x, [*Y[::5], "lone"])
    assert list(classifier.predict([[9.1, 9, 1], [0, 0, 2], [5, 0, 1]])) == [
        "lone",
        "narrow",
        "wide",
    ]
    assert classifier.predict_proba([[1e30, 0, 1]]).sum() == pytest.approx(1)


def test_a_class_that_a_method_cannot_fit_is_named():
    with pytest.raises(NoEstimate, match="class pair: "):
        KDEClassifier("gaussian").fit(X[:12], ["many"] * 10 + ["pair"] * 2)


def test_divergences_and_information_match_the_truth():
    found = compare(X, Y)
    truth = [[0, math.log(2) + 2 / 8 - 0.5], [-math.log(2) + 5 / 2 - 0.5, 0]]
    assert (np.abs(found.divergence - truth) <= 3 * found.divergence_stderr + 0.02).all()
    t = np.linspace(-15, 15, 3001)
    mixed = 2 / 3 * stats.norm.pdf(t) + 1 / 3 * stats.norm.pdf(t, 1, 2)
    information = np.trapezoid(-mixed * np.log(mixed), t) - stats.norm.entropy() - math.log(2) / 3
    assert found.mutual_information == pytest.approx(information, abs=0.025)
    assert 0.005 < found.mutual_information_stderr < 0.02


def test_the_diagonal_holds_each_classs_entropy():
    found = compare(X, Y, "lcv")
    own = entropy(WIDE, "lcv")
    assert found.cross_entropy[1, 1] == pytest.approx(own.value, abs=1e-4)
    assert found.cross_entropy_stderr[1, 1] == pytest.approx(own.stderr, abs=1e-4)
    differences = found.cross_entropy - np.diag(found.cross_entropy)[:, None]
    np.testing.assert_allclose(found.divergence, differences, atol=1e-12)
    assert (list(found.classes), list(found.samples)) == (["narrow", "wide"], [1500, 750])
    assert kl_divergence(NARROW, WIDE, "lcv").value == found.divergence[0, 1]
    assert mutual_information(X, Y, "lcv").value == found.mutual_information


def test_weights_set_the_classes_shares():
    x, y = np.r_[NARROW, NARROW[:500] + 100], np.repeat([0, 1], [1500, 500])
    assert mutual_information(x, y, "gaussian").value == pytest.approx(stats.entropy([3, 1]))
    balanced = mutual_information(x, y, "gaussian", sample_weight=1 + 2 * y)
    assert balanced.value == pytest.approx(math.log(2))


def test_a_group_is_held_out_of_every_class_at_once():
    speakers, y = RANDOM.integers(30, size=1200), RANDOM.integers(2, size=1200)
    x = RANDOM.normal(size=(30, 4))[speakers] + 0.05 * RANDOM.normal(size=(1200, 4))
    found = compare(x, y, "scott", groups=speakers)
    assert np.abs(found.divergence).max() < 0.8
    assert found.mutual_information > -0.15


def test_a_class_without_an_estimate_spoils_no_other():
    x, y = np.r_[X, [[0, 1], [2, 3]]], [*Y, "a pair", "a pair"]
    found = compare(x, y, "gaussian")
    assert "2 rows" in found.reasons[0]
    assert np.isnan([found.divergence[0], found.divergence[:, 0]]).all()
    np.testing.assert_allclose(found.divergence[1:, 1:], compare(X, Y, "gaussian").divergence)
    with pytest.raises(NoEstimate, match="class a pair"):
        mutual_information(x, y, "gaussian")
    with pytest.raises(InputError, match="limit is 500"):
        compare(X, np.arange(len(X)))
