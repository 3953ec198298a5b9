from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

from kde_tasks import KDE, InputError
from kde_tasks.model import Transform
from tests import oracle

RANDOM = np.random.default_rng(0)
CENTRES = RANDOM.normal(size=(60, 4))
WIDTHS = RANDOM.uniform(0.3, 1, (60, 4))
VECTORS = RANDOM.normal(size=(60, 2, 4)) / 2
LOWER = np.tril(RANDOM.normal(size=(60, 4, 4)) / 2, -1) + oracle.diagonal(WIDTHS)
WEIGHTS = RANDOM.uniform(0.1, 1, 60)
QUERIES = RANDOM.normal(size=(25, 4)) * 2
MIXING = np.eye(4) + RANDOM.normal(size=(4, 4)) / 3


def density(kind, tail, mixed=False):
    """A KDE of that kind, with its centres and factors as the oracle takes them."""
    widths = np.tile(WIDTHS[:, :1], 4) if kind in ("spherical", "round low-rank") else WIDTHS
    bandwidths = {"spherical": WIDTHS[:, 0], "full": LOWER}.get(kind, widths)
    kde = KDE.from_kernels(CENTRES, bandwidths, WEIGHTS, tail, precision="double")
    factors = LOWER if kind == "full" else oracle.diagonal(widths)
    (kernels,) = kde.density_.sets
    if kind.endswith("low-rank"):
        widths = np.concatenate([widths[:, None], VECTORS], axis=1)[kernels.sources]
        kernels = replace(kernels, shape="low-rank", widths=widths)
        factors = np.concatenate([factors, VECTORS.mT], axis=2)
    transform = Transform(np.arange(4.0), np.array([1, 2, 0.5, 1]), MIXING if mixed else None)
    back = np.linalg.inv(MIXING if mixed else np.eye(4)) * transform.scale
    kde.density_ = replace(kde.density_, transform=transform, sets=(replace(kernels, scale=2.25),))
    return kde, CENTRES @ back + transform.offset, 1.5 * back.T @ factors


def exact_marginal(centres, factors, tail, columns):
    queries = QUERIES[:, columns]
    return oracle.log_density(queries, centres[:, columns], factors[:, columns], WEIGHTS, tail)


@pytest.mark.parametrize("tail", [np.inf, 3])
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("kind", ["spherical", "diagonal", "full", "low-rank", "round low-rank"])
class TestEveryKindOfKernel:
    def test_marginals(self, kind, tail, mixed):
        kde, centres, factors = density(kind, tail, mixed)
        found = kde.marginal([3, 1]).score_samples(QUERIES[:, [3, 1]])
        np.testing.assert_allclose(found, exact_marginal(centres, factors, tail, [3, 1]), rtol=1e-9)

    def test_a_conditional_is_the_joint_over_the_marginal(self, kind, tail, mixed):
        kde, centres, factors = density(kind, tail, mixed)
        joint = exact_marginal(centres, factors, tail, [0, 1, 2, 3])
        expected = joint - exact_marginal(centres, factors, tail, [2, 0])
        for q, value in zip(QUERIES[:4], expected, strict=False):
            at_once = kde.conditional({2: q[2], 0: q[0]})
            in_turn = kde.conditional({0: q[0]}).conditional({1: q[2]})
            for given in (at_once, in_turn):
                assert given.score_samples([q[[1, 3]]])[0] == pytest.approx(value, rel=1e-8)

    def test_cdf_and_quantiles(self, kind, tail, mixed):
        kde, centres, factors = density(kind, tail, mixed)
        x = np.r_[-np.inf, np.linspace(-25, 25, 41), np.inf]
        z = (x[:, None] - centres[:, 2]) / np.linalg.norm(factors[:, 2], axis=1)
        expected = stats.t.cdf(z, tail) @ WEIGHTS / WEIGHTS.sum()
        column = kde.marginal(2)
        np.testing.assert_allclose(column.cdf(x), expected, rtol=1e-6, atol=1e-15)
        shares = np.array([[0, 1e-9, 0.01], [0.5, 0.999999, 1]])
        np.testing.assert_allclose(column.cdf(column.quantile(shares)), shares, rtol=1e-9)


@pytest.mark.parametrize("tail", [np.inf, 3])
def test_a_cdf_at_many_points_misses_no_narrow_kernel(tail):
    widths = np.r_[1e-7, 1e-3, WIDTHS[2:, 0]]
    x = np.r_[np.inf, np.random.default_rng(0).normal(size=20_000) * 3, CENTRES[:, 0], -np.inf]
    expected = stats.t.cdf((x[:, None] - CENTRES[:, 0]) / widths, tail).mean(axis=1)
    found = KDE.from_kernels(CENTRES[:, 0], widths, tail=tail).cdf(x)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-13)


def test_conditionals_of_a_wide_default_fit_stay_low_rank():
    random = np.random.default_rng(0)
    x = np.sin(random.normal(size=(160, 3)) @ random.normal(size=(3, 70)))
    x += 0.1 * random.normal(size=x.shape)
    kde, new = KDE().fit(x[1:]), x[:1]
    given = kde.conditional({68: new[0, 68], 69: new[0, 69]})
    assert {kernels.shape for kernels in given.density_.sets if len(kernels) > 50} == {"low-rank"}
    expected = kde.score_samples(new) - kde.marginal([68, 69]).score_samples(new[:, 68:])
    np.testing.assert_allclose(given.score_samples(new[:, :68]), expected, atol=1e-3)


def test_conditional_draws_follow_the_conditional_density():
    given = density("full", 3)[0].conditional({0: 4.0, 1: -2.0, 3: 1.0})
    assert stats.kstest(given.sample(20_000, random_state=0)[:, 0], given.cdf).pvalue > 0.01


def test_conditioning_far_from_every_kernel_still_gives_a_density():
    (axis,), values = density("full", np.inf)[0].conditional({0: 500, 1: 0, 2: 0}).grid(2000)
    assert np.trapezoid(values, axis) == pytest.approx(1, abs=1e-3)


def test_columns_go_by_name_and_a_grid_holds_the_mass():
    kde = KDE("scott").fit(pd.DataFrame(CENTRES * [1, 10, 1, 1], columns=list("abcd")))
    pair = kde.conditional({"c": 0.5}).marginal(["b", "a"])
    assert list(pair.feature_names_in_) == ["b", "a"]
    (b, a), values = pair.grid((70, 50))
    assert np.trapezoid(np.trapezoid(values, a), b) == pytest.approx(1, abs=2e-3)
    point = pd.DataFrame({"b": [b[20]], "a": [a[30]]})
    assert np.log(values[20, 30]) == pytest.approx(pair.score_samples(point)[0], abs=2e-4)
    np.testing.assert_array_equal(kde.marginal("a").grid(3, limits=(0, 1)).axes[0], [0, 0.5, 1])


@pytest.mark.parametrize("method", ["smooth-mll", "mll"])
def test_thresholds_cover_the_stated_share_of_new_rows(method):
    x = np.random.default_rng(1).standard_t(5, size=(6000, 4))
    kde = KDE(method).fit(x[:1000])
    covered = (kde.score_samples(x[1000:])[:, None] >= kde.threshold([0.5, 0.95])).mean(axis=0)
    np.testing.assert_allclose(covered, [0.5, 0.95], atol=0.04)


def test_held_out_scores_expose_a_training_outlier_whatever_becomes_of_the_array():
    x = np.r_[CENTRES, [[0, 9, 0, 0]], QUERIES[:4]]
    kde = KDE("scott").fit(x, sample_weight=np.arange(65) != 3)
    own = kde.score_samples(x)
    x[:] = 0
    scores = kde.held_out_scores()
    assert scores[60] == scores.min() < own[60] - 10
    assert scores[3] == pytest.approx(own[3], abs=1)
    assert (scores < kde.threshold(0.9)).sum() in (6, 7)


def test_a_threshold_follows_the_weights():
    x = np.random.default_rng(1).normal(size=4000)
    kde = KDE("gaussian").fit(x, sample_weight=np.exp(-1.5 * x**2))
    assert kde.threshold(0.9) == pytest.approx(stats.norm.logpdf(1.645 / 2, scale=0.5), abs=0.1)


def test_given_kernels_take_thresholds_from_their_own_draws():
    threshold = KDE.from_kernels([[0.0]], 1).threshold(0.95)
    assert threshold == pytest.approx(stats.norm.logpdf(1.96), abs=0.06)


def test_a_bounded_density_is_the_sum_of_all_its_mirror_images():
    bounds = [(0, 1), (None, 0.5), None, None]
    kde = KDE.from_kernels(CENTRES, LOWER, WEIGHTS, bounds=bounds)
    inside = np.column_stack(
        [np.linspace(0, 1, 25), 0.5 - np.abs(QUERIES[:, 1]) / 4, CENTRES[:25, 2:]]
    )
    images = [
        oracle.log_density(
            inside * [sign, flip, 1, 1] + [2 * period, flip < 0, 0, 0], CENTRES, LOWER, WEIGHTS
        )
        for period in range(-5, 6)
        for sign in (1, -1)
        for flip in (1, -1)
    ]
    np.testing.assert_allclose(kde.score_samples(inside), logsumexp(images, axis=0), atol=5e-3)


@pytest.mark.parametrize("method", ["smooth-mll", "lcv"])
@pytest.mark.parametrize(
    ("truth", "bounds"), [(stats.expon(), (0, None)), (stats.uniform(2, 3), (2, 5))]
)
def test_bounds_keep_the_mass_in_and_the_edge_up(method, truth, bounds):
    x = truth.rvs(3000, random_state=0)
    kde = KDE(method, bounds=bounds).fit(x)
    edge = bounds[0]
    (axis,), values = kde.grid(3000, limits=(edge, bounds[1] or 30))
    assert np.trapezoid(values, axis) == pytest.approx(1, abs=2e-3)
    assert values[0] == pytest.approx(truth.pdf(edge), rel=0.2)
    assert kde.score_samples([edge - 1e-9]) == -np.inf
    draws = kde.sample(5000, random_state=0)[:, 0]
    assert (truth.pdf(draws) > 0).all()
    assert stats.kstest(draws, kde.cdf).pvalue > 0.01
    np.testing.assert_allclose(
        kde.quantile([0, 0.1, 0.9]), np.quantile(x, [0, 0.1, 0.9]), atol=0.12
    )


def test_marginals_and_conditionals_keep_their_bounds():
    x = np.random.default_rng(0).beta(1, 2, (200, 2)) @ [[3, 2], [0, 1]]
    kde = KDE(bounds={0: (0, 3), 1: (0, None)}).fit(x)
    (x, y), joint = kde.grid((16, 1500), limits=[(0, 3), (0, 10)])
    across = np.trapezoid(joint, y)
    np.testing.assert_allclose(np.exp(kde.marginal(0).score_samples(x)), across, rtol=2e-3)
    given = np.exp(kde.conditional({0: x[2]}).score_samples(y))
    np.testing.assert_allclose(given, joint[2] / across[2], atol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda kde: kde.marginal("a"), "no column 'a'; the columns are 0 to 3"),
        (lambda kde: kde.marginal([1, 1]), "only once"),
        (lambda kde: kde.conditional(dict.fromkeys(range(4), 0)), "every column"),
        (lambda kde: kde.conditional({0: np.nan}), "finite"),
        (lambda kde: kde.cdf(0), "take a marginal"),
        (lambda kde: kde.grid(), "take a marginal"),
        (lambda kde: kde.marginal([0, 1]).grid(10**5), "at most"),
        (lambda kde: kde.marginal(0).quantile(95), "between 0 and 1"),
        (lambda kde: kde.held_out_scores(), "not fitted to rows"),
        (lambda kde: kde.threshold(95), "between 0 and 1"),
        (lambda _: KDE(bounds=(0, None)).fit(CENTRES), "column 0 runs from -.*outside its bounds"),
        (lambda _: KDE(bounds=[(0, 1)]).fit(CENTRES), "list of 4"),
        (lambda _: KDE(bounds=(1, 0)).fit(CENTRES), "low end"),
        (lambda _: KDE.from_kernels(CENTRES, 5, bounds=(0, 1)), "bound fewer columns"),
        (lambda _: KDE("boost").fit(CENTRES).marginal(0), "boosted"),
    ],
)
def test_bad_requests_get_one_clear_error(call, message):
    with pytest.raises(InputError, match=message):
        call(KDE.from_kernels(CENTRES, WIDTHS))
