"""`smooth-mll` as users call it."""

import json

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from kde_tasks import KDE, InputError
from kde_tasks.blocks import Engine
from kde_tasks.known import known_density
from storage import open_store

BANANA = known_density("banana-4")
X, NEW = (BANANA.sample(600, np.random.default_rng(seed)) for seed in (0, 1))


def sheet(count, dims, seed):
    bends = np.random.default_rng(0).normal(size=(3, dims))
    random = np.random.default_rng(seed)
    return np.sin(random.normal(size=(count, 3)) @ bends) + 0.1 * random.normal(size=(count, dims))


def best_mixture(train, test):
    fits = (GaussianMixture(n, reg_covar=0.01, random_state=0).fit(train) for n in (1, 3, 8))
    return max(mixture.score(test) for mixture in fits)


@pytest.fixture(scope="module")
def fitted():
    return KDE().fit(X)


def test_it_beats_a_mixture_and_a_fixed_width_on_new_rows(fitted):
    score = fitted.score_samples(NEW).mean()
    assert BANANA.log_density(NEW).mean() > score > best_mixture(X, NEW) + 0.1
    assert score > KDE("lcv").fit(X).score_samples(NEW).mean() + 0.5


def test_every_row_has_a_bandwidth_even_where_one_normal_would_do():
    train, test = np.random.default_rng(0).normal(size=(2, 500, 8))
    kde, normal = KDE().fit(train), KDE("gaussian").fit(train)
    assert set(kde.sources_) == set(range(-1, 500))
    assert kde.score_samples(test).mean() > normal.score_samples(test).mean() - 0.05


def test_what_was_tuned_can_be_given_back(fitted):
    again = KDE(**json.loads(json.dumps(fitted.tuned_, allow_nan=False))).fit(X)
    assert again.tuned_ == fitted.tuned_
    np.testing.assert_allclose(again.score_samples(NEW), fitted.score_samples(NEW), atol=1e-4)


def test_given_values_are_kept_and_the_rest_are_tuned():
    given = {"shift": 0.45, "shrinkage": 0.2, "scale": 0.9}
    kde = KDE(neighbours=[5, 130], tail=7, **given).fit(X)
    local = [own for own in kde.tuned_["sets"] if "neighbours" in own]
    assert [own["neighbours"] for own in local] == [5, 130]
    assert all(own.items() >= given.items() for own in local)
    assert set(kde.tails_) == {7}

    kde = KDE(sets=[{"neighbours": 20, "weight": 0.25}, {"regions": 4}, {"shared": True}]).fit(X)
    regions, shared, local = kde.tuned_["sets"]
    assert local["weight"] == 0.25
    assert regions["weight"] + shared["weight"] == pytest.approx(0.75, abs=1e-3)
    assert kde.weights_.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"tail": 0}, "tail"),
        ({"neighbours": 1}, "neighbours"),
        ({"sets": [{"tail": 3}]}, "one of"),
        ({"sets": [{"regions": 1, "width": 2}]}, "sets"),
        ({"sets": [{"regions": 1}], "neighbours": 9}, "either"),
        ({"sets": [{"regions": 1, "weight": 1}, {"neighbours": 9}]}, "leave nothing"),
    ],
)
def test_bad_options_are_named(options, fault):
    with pytest.raises(InputError, match=fault):
        KDE(**options).fit(X)


def test_a_hundred_columns_get_low_rank_kernels_that_beat_a_mixture():
    train, test = sheet(800, 100, 1), sheet(300, 100, 2)
    kde = KDE().fit(train)
    assert [kernels.shape for kernels in kde.density_.sets if len(kernels) == 800] == ["low-rank"]
    assert kde.score_samples(test).mean() > best_mixture(train, test) + 5


def test_regions_find_normals_that_differ_in_shape():
    density = known_density("tilted-10")
    train, test = (density.sample(2000, np.random.default_rng(seed)) for seed in (0, 1))
    found = KDE(sets=[{"regions": 8}]).fit(train).score_samples(test)
    assert (density.log_density(test) - found).mean() < 0.4


def test_many_rows_of_one_column_get_wide_neighbourhoods():
    random = np.random.default_rng(0)
    kde = KDE().fit(random.gamma(3, size=8000))
    points = np.linspace(1, 6, 50)
    errors = kde.score_samples(points) - (2 * np.log(points) - points - np.log(2))
    assert np.abs(errors).max() < 0.15
    assert any("stride" in own for own in kde.tuned_["sets"])


def test_groups_keep_near_copies_from_narrowing_the_kernels():
    groups = np.arange(600) // 6
    x = X[groups] + 0.01 * np.random.default_rng(0).normal(size=X.shape)
    told, untold = (KDE().fit(x, groups=g).score_samples(NEW).mean() for g in (groups, None))
    assert told > untold + 1


@pytest.mark.parametrize("x", [X, sheet(400, 70, 1)], ids=["full", "low-rank"])
def test_stored_blocks_give_the_fit_of_memory(tmp_path, x):
    engine = Engine(workspace=open_store(tmp_path).workspace("fit"), block_rows=256)
    weights, groups = 1 + np.arange(len(x)) % 3, np.arange(len(x)) // 2
    fits = (KDE(engine=e).fit(x, sample_weight=weights, groups=groups) for e in (engine, None))
    np.testing.assert_allclose(*(kde.score_samples(x[:100] + 0.1) for kde in fits), 1e-5, 2e-4)
