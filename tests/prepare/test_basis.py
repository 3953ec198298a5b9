import json

import numpy as np
import pytest
from sklearn.decomposition import PCA

from kde_tasks.blocks import Engine
from kde_tasks.errors import NoEstimate
from kde_tasks.prepare import Basis, column_basis, component_basis, find_steps, moments
from kde_tasks.prepare.prepared import prepare

ENGINE = Engine(block_rows=128)


def correlated(rows=1000, columns=4):
    random = np.random.default_rng(0)
    return random.normal(size=(rows, columns)) @ random.normal(size=(columns, columns))


@pytest.mark.parametrize("engine", [Engine(), ENGINE])
def test_moments_survive_offsets_and_scales(engine):
    scale = np.array([1, 1e-12, 1e12, 1])
    x = correlated() * scale + [1e9, 0, 0, 0]
    centred = (x - [1e9, 0, 0, 0]) / scale
    weights = np.random.default_rng(1).uniform(0.1, 3, len(x))
    found = moments(x, engine, weights)
    expected = np.cov(centred.T, aweights=weights)
    np.testing.assert_allclose(found.covariance / np.outer(scale, scale), expected, atol=1e-7)
    np.testing.assert_allclose(found.mean, np.average(x, axis=0, weights=weights), rtol=1e-12)
    np.testing.assert_allclose(moments(x, engine, weights, full=False).variance, found.variance)
    np.testing.assert_array_equal([found.low, found.high], [x.min(axis=0), x.max(axis=0)])
    assert found.count == len(x)


def test_constant_and_dependent_columns_are_named_left_out_and_refilled():
    a, b, c, d = correlated().T
    x = np.column_stack([a, np.full(len(a), 0.1), b, 2 * a - b + 7, c, c + 1e-3 * d])
    basis = column_basis(x, ENGINE, names=list("uvwxyz"))
    assert (basis.constant, basis.dependent, basis.space) == (("v",), ("x",), "original")
    y = basis.apply_rows(x, ENGINE)
    np.testing.assert_allclose(y.std(axis=0, ddof=1), 1)
    np.testing.assert_allclose(basis.invert(y), x, atol=1e-8)
    np.testing.assert_allclose((y[1] - y[0]) @ basis.back, x[1] - x[0], atol=1e-8)
    assert basis.log_jacobian == pytest.approx(-np.log(x[:, basis.kept].std(axis=0, ddof=1)).sum())


def test_a_wild_row_makes_no_column_dependent():
    x = correlated(50)
    x[0] = 1e8
    assert column_basis(x, ENGINE).dims == 4


def test_no_column_is_dependent_for_want_of_rows():
    assert column_basis(correlated(5, 30), ENGINE).dims == 30


def test_components_match_scikit_learn_and_ignore_the_order_of_rows():
    x = correlated()
    expected = PCA(2).fit_transform((x - x.mean(axis=0)) / x.std(axis=0, ddof=1))
    basis = component_basis(x, ENGINE).first(2)
    np.testing.assert_allclose(np.abs(basis.apply(x)), np.abs(expected), atol=1e-9)
    assert component_basis(x[::-1], Engine()).first(2).space == basis.space
    assert component_basis(x[1:], ENGINE).first(2).space != basis.space


def test_more_components_than_the_rank_have_no_estimate():
    x = correlated()
    with pytest.raises(NoEstimate, match=r"only 4 dimensions.*--dims"):
        component_basis(np.column_stack([x, x.sum(axis=1)]), ENGINE).first(5)


def test_the_basis_standardises_the_noisy_rows():
    x = (correlated(50_000) > 0).astype(float)
    steps = find_steps(x, Engine())
    y = prepare(x, component_basis(x, Engine(), steps=steps), Engine(), noise_seed=0).x
    np.testing.assert_allclose(np.corrcoef(y.T), np.eye(4), atol=0.02)
    assert y.var(axis=0).sum() == pytest.approx(4, abs=0.03)


@pytest.mark.parametrize("fit", [column_basis, component_basis])
@pytest.mark.parametrize("constant", [False, True])
def test_a_basis_survives_json(fit, constant):
    x = correlated() * [1, 1, 1, not constant]
    basis = fit(x, ENGINE)
    loaded = Basis.from_json(json.loads(json.dumps(basis.to_json())))
    assert loaded.digest == basis.digest
    np.testing.assert_allclose(loaded.invert(loaded.apply(x)), x, atol=1e-9)
