import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

from kde_tasks import KDE, InputError, NoEstimate, cross_fitting, entropy
from kde_tasks.blocks import Engine
from kde_tasks.prepare import assign_folds, column_basis, component_basis
from tests import oracle
from tests.needs import shared_file

NORMAL = math.log(2 * math.pi * math.e) / 2
X = np.random.default_rng(0).normal(size=(400, 3)) * [1, 5, 0.1]


def test_held_out_is_the_mean_score_under_the_other_folds():
    weights = np.random.default_rng(1).uniform(0.2, 2, 400)
    folds, logs = assign_folds(400, None, seed=0), np.empty(400)
    for fold in range(5):
        peer = stats.gaussian_kde(X[folds != fold].T, weights=weights[folds != fold])
        logs[folds == fold] = peer.logpdf(X[folds == fold].T)
    found = entropy(X, "scott", sample_weight=weights, precision="double")
    assert found.value == pytest.approx(-np.average(logs, weights=weights), abs=1e-9)
    assert float(found) == found.value


def test_loo_leaves_each_rows_own_kernel_out_and_adds_no_noise():
    x = np.rint(X * 10)
    factor = np.linalg.cholesky(stats.gaussian_kde(x.T).covariance)
    logs = oracle.log_density(x, x, np.tile(factor, (400, 1, 1)), leave_self=True)
    found = entropy(x, "scott", "loo", precision="double")
    assert found.value == pytest.approx(-logs.mean(), abs=1e-9)
    assert found.stderr == pytest.approx(stats.sem(logs), rel=0.02)


def test_the_papers_figures_for_a_class_of_images():
    table = pd.read_csv(shared_file("segment.csv")).drop_duplicates()
    unused = ["label", "rawred_mean", "rawblue_mean", "rawgreen_mean"]
    x = table[table.label == "SKY"].drop(columns=unused).to_numpy()
    y = component_basis(x, Engine()).first(5).apply(x)
    found = [entropy(y, method, "loo").value for method in ("lcv", "localp", "local", "gaussian")]
    np.testing.assert_allclose(found, [8.3679, 7.5953, 7.3949, 8.8257], atol=1e-3)


def test_the_default_is_near_the_truth_where_mll_under_loo_falls_below_it():
    x = np.random.default_rng(0).normal(size=(1000, 10))
    assert entropy(x).value == pytest.approx(10 * NORMAL, abs=0.2)
    assert entropy(x, "mll", "loo", iterations=3).value < 10 * NORMAL - 0.2


def test_the_default_density_integrates_to_one():
    x = X[:, :2] + [0, 5] * X[:, :1] ** 2
    # A grid that is even in asinh reaches far enough for the heaviest tails.
    u = np.linspace(-8, 8, 500)
    a, b = np.meshgrid(u, u)
    logs = KDE().fit(x).score_samples(np.column_stack([np.sinh(a.ravel()), 5 * np.sinh(b.ravel())]))
    area = 5 * np.cosh(a) * np.cosh(b) * (u[1] - u[0]) ** 2
    assert np.exp(logsumexp(logs, b=area.ravel())) == pytest.approx(1, abs=1e-3)


def test_groups_keep_near_copies_from_flattering_the_estimate():
    random = np.random.default_rng(0)
    x = np.repeat(random.normal(size=(150, 3)), 4, axis=0) + 0.01 * random.normal(size=(600, 3))
    assert entropy(x).value < 3 * NORMAL - 2
    names = np.repeat([f"take {number}" for number in range(150)], 4)
    assert entropy(x, groups=names).value == pytest.approx(3 * NORMAL, abs=0.35)


def test_weights_give_the_entropy_of_the_weighted_density():
    x = np.random.default_rng(0).normal(size=(1500, 2))
    found = entropy(x, sample_weight=np.exp(-1.5 * x[:, 0] ** 2))
    assert found.value == pytest.approx(2 * NORMAL - math.log(2), abs=0.08)


def test_rows_of_weight_zero_are_absent():
    padded = np.r_[X + 0.123, np.rint(10 * X)]
    found = entropy(padded, "lcv", sample_weight=np.repeat([0, 2], 400))
    assert found == entropy(np.rint(10 * X), "lcv", sample_weight=np.ones(400))


@pytest.mark.parametrize("group_size", [1, 8])
def test_the_standard_error_matches_the_spread(group_size):
    random, groups = np.random.default_rng(0), np.arange(320) // group_size
    found = [
        entropy(
            random.normal(size=(320, 2))[groups] + random.normal(size=(320, 2)) / 3,
            "scott",
            groups=groups,
        )
        for _ in range(60)
    ]
    ratio = np.std([e.value for e in found], ddof=1) / np.mean([e.stderr for e in found])
    assert 1 / 1.5 < ratio < 1.5


def test_of_very_many_rows_a_sample_is_scored(monkeypatch):
    x = np.random.default_rng(0).normal(size=(10_000, 2))
    whole = entropy(x, "gaussian")
    monkeypatch.setattr(cross_fitting, "ENOUGH_ROWS", 2000)
    part = entropy(x, "gaussian")
    assert part.stderr == pytest.approx(whole.stderr * math.sqrt(5), rel=0.1)
    assert (part.value, part.samples) == (pytest.approx(whole.value, abs=3 * part.stderr), 10_000)


def test_a_standardised_class_reports_its_own_units():
    basis = column_basis(X, Engine())
    found = cross_fitting.class_entropy(X, basis, "gaussian", engine=Engine())
    assert found.value == pytest.approx(entropy(X, "gaussian").value, abs=1e-4)


def test_one_group_or_an_unknown_protocol_is_refused():
    with pytest.raises(NoEstimate, match="one group"):
        entropy(X, groups=np.zeros(400))
    with pytest.raises(InputError, match="held-out, loo"):
        entropy(X, protocol="holdout")
