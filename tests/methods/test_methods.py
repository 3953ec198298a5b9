import numpy as np
import pytest
from scipy import stats

from kde_tasks.blocks import Engine
from kde_tasks.errors import InputError, NoEstimate
from kde_tasks.methods import METHODS, find_method
from kde_tasks.methods.training import Training
from tests import oracle
from tests.methods import formulas

PAPERS_METHODS = [name for name in METHODS if name != "smooth-mll"]
SHAPES = ["spherical", "diagonal", "full"]


def rows(n, d, seed=0):
    random = np.random.default_rng(seed)
    mixing = np.eye(d) + 0.4 * random.normal(size=(d, d))
    return random.normal(size=(n, d)) @ mixing + 3 * (random.random((n, 1)) < 0.6)


def fit(method, x, weights=None, engine=None, **options):
    return find_method(method).fit(Training.of(x, weights), engine or Engine(), 0, **options)


def covariances(model):
    """Each training row's HHᵀ, in the units of the rows."""
    (kernels,) = model.sets
    factors = model.transform.back.T @ kernels.factors(np.argsort(kernels.sources))
    return factors @ factors.mT


def widths(model):
    return np.sqrt(covariances(model).diagonal(axis1=1, axis2=2))


def assert_same_matrices(got, expected, tolerance):
    """Relative to each matrix's own size in every direction."""
    metric = np.linalg.inv(np.linalg.cholesky(expected))
    assert np.abs(metric @ (got - expected) @ metric.mT).max() < tolerance


@pytest.mark.parametrize("weighted", [False, True])
def test_lcv(weighted):
    x = rows(150, 3)
    weights = np.random.default_rng(1).uniform(0.2, 3, 150) if weighted else None
    expected = formulas.best_factor(x, np.ones(150), weights)
    np.testing.assert_allclose(widths(fit("lcv", x, weights)), expected, rtol=5e-4)


def test_local_and_localp():
    x = rows(150, 3)
    np.testing.assert_allclose(widths(fit("local", x))[:, 0], formulas.local(x), rtol=5e-4)
    scale = x.var(axis=0) + 1
    expected = formulas.local(x / scale)[:, None] * scale
    np.testing.assert_allclose(widths(fit("localp", x)), expected, rtol=5e-4)


@pytest.mark.parametrize("d", [1, 4])
def test_hall(d):
    x = rows(700, d)
    x[:3] *= 1e4
    np.testing.assert_allclose(widths(fit("hall", x))[0], formulas.hall(x), rtol=1e-5)


def test_bayes():
    x = rows(200, 3)
    assert_same_matrices(covariances(fit("bayes", x)), formulas.bayes(x), 1e-4)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_rules_of_thumb_give_scipys_densities(rule, weighted):
    x, queries = rows(300, 4), rows(50, 4, seed=1)
    weights = np.random.default_rng(1).uniform(0.2, 3, 300) if weighted else None
    got = fit(rule, x, weights).log_density(queries, Engine(), "double")
    np.testing.assert_allclose(got, stats.gaussian_kde(x.T, rule, weights).logpdf(queries.T))


def test_gaussian_has_no_kernel_to_leave_out():
    x = rows(80, 5)
    got = fit("gaussian", x).log_density(x, Engine(), "double", leave_out=np.arange(80))
    np.testing.assert_allclose(got, stats.multivariate_normal(x.mean(0), np.cov(x.T)).logpdf(x))


@pytest.mark.parametrize("floor", [0.02, 0])
@pytest.mark.parametrize("shape", SHAPES)
def test_mll_iterates_equation_three(shape, floor):
    x, weights = rows(300, 3), np.random.default_rng(1).uniform(0.5, 2, 300)
    start = np.tile(np.eye(3) * 0.8**2, (300, 1, 1))
    iterations = 4 if floor else 1
    model = fit("mll", x, weights, shape=shape, start=0.8, floor=floor, iterations=iterations)
    stopped_early = model.per_row["iterations"] < iterations
    expected = formulas.mll(x, start, shape, iterations, floor, weights)
    assert_same_matrices(covariances(model)[~stopped_early], expected[~stopped_early], 2e-3)
    assert stopped_early.mean() < 0.5


@pytest.mark.parametrize("start", ["hall", "local", "bayes"])
def test_mll_starts_from_another_methods_widths(start):
    x = rows(200, 2)
    expected = formulas.mll(x, covariances(fit(start, x)), "full", 1)
    got = covariances(fit("mll", x, shape="full", start=start, iterations=1))
    assert_same_matrices(got, expected, 1e-3)


def test_mll_starts_from_widths_for_each_row():
    x, start = rows(200, 2), np.random.default_rng(1).uniform(0.3, 1, (200, 2))
    expected = formulas.mll(x, oracle.diagonal(start**2), "diagonal", 1)
    assert_same_matrices(covariances(fit("mll", x, start=start, iterations=1)), expected, 1e-4)


def test_mll_keeps_its_precision_in_tight_clusters_far_apart():
    x = rows(300, 2) * 1e-3 + 1e5 * np.random.default_rng(1).integers(3, size=(300, 1))
    expected = formulas.mll(x, np.tile(np.eye(2) * 1e-6, (300, 1, 1)), "diagonal", 1, floor=1e-9)
    got = covariances(fit("mll", x, start=1e-3, floor=0, iterations=1))
    assert_same_matrices(got, expected, 1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_mll_solvers_agree_where_the_maximum_is_unique(shape):
    x = rows(400, 2)
    settings = {"shape": shape, "floor": 0.1, "iterations": 400, "tolerance": 1e-5}
    starts = [0.01, 0.01], [0.01, 10], [10, 0.01], [10, 10]
    *others, wide = (widths(fit("mll", x, start=start, **settings)) for start in starts)
    unique = np.abs(others / wide - 1).max(axis=(0, 2)) < 2e-3
    model = fit("mll", x, solver="gradient", **settings)
    floors = 0.1 * np.abs(x[:, None] - x).max(axis=1)
    assert (unique & (wide > 1.3 * floors).any(axis=1)).sum() > 20, "the floor decides every row"
    assert model.per_row["converged"].mean() > 0.99
    np.testing.assert_allclose(widths(model)[unique], wide[unique], rtol=5e-3)


def test_mll_reports_each_row():
    x = rows(300, 1)
    model = fit("mll", x, iterations=8)
    floors = 0.02 * np.maximum(x - x.min(), x.max() - x)[:, 0]
    report = model.per_row
    np.testing.assert_array_equal(report["floored"], np.isclose(widths(model)[:, 0], floors))
    assert (report["iterations"][~report["converged"]] == 8).all()
    assert 0 < model.tuned["unconverged_share"] == (~report["converged"]).mean() < 1


def test_adaptive():
    x = rows(200, 2)
    got = widths(fit("adaptive", x, width=0.5))[:, 0]
    np.testing.assert_allclose(got, formulas.adaptive(x, 0.5), rtol=1e-4)


@pytest.mark.parametrize(("d", "steps"), [(1, 2), (1, 5), (3, 2)])
@pytest.mark.parametrize(
    ("method", "options", "rule"),
    [
        ("boost", {}, "loo"),
        ("boost-mesh", {}, "ratio"),
        ("boost-mesh", {"kernels": "fixed"}, "ratio"),
        ("boost-mesh", {"mesh": 0.01}, 0.01),
    ],
)
def test_boosting_is_proportional_to_its_formula(method, options, rule, d, steps):
    x, queries = rows(150, d), rows(150, d)[:40] + 0.3
    fixed = method == "boost" or "kernels" in options
    kernel_widths = np.full(150, 0.7) if fixed else formulas.adaptive(x, 0.7)
    density = fit(method, x, width=0.7, steps=steps, **options)
    got = density.log_density(queries, Engine()) + density.log_normaliser
    np.testing.assert_allclose(
        got, formulas.boosted(queries, x, kernel_widths, steps, rule), atol=3e-4
    )


def grid_around(x, points):
    axes = [np.linspace(column.min() - 12, column.max() + 12, points) for column in x.T]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    return grid, np.prod([axis[1] - axis[0] for axis in axes])


@pytest.mark.parametrize(
    ("method", "d", "options"),
    [(method, 2, {}) for method in PAPERS_METHODS]
    + [("mll", 2, {"shape": "full"}), ("boost", 1, {"steps": 4}), ("boost-mesh", 1, {"steps": 3})],
)
def test_densities_integrate_to_one_and_samples_follow_them(method, d, options):
    x = rows(200, d)
    density = fit(method, x, **options)
    grid, cell = grid_around(x, 500)
    masses = np.exp(density.log_density(grid, Engine())) * cell
    assert masses.sum() == pytest.approx(1, abs=1e-3)
    draws = density.sample(20_000, np.random.default_rng(1))
    mean = masses @ grid
    np.testing.assert_allclose(draws.mean(axis=0), mean, atol=0.06)
    np.testing.assert_allclose(
        np.cov(draws.T), (masses * (grid - mean).T) @ (grid - mean), rtol=0.05
    )


def test_boosting_cuts_squared_bias_fivefold():
    random, grid = np.random.default_rng(0), np.linspace(-5, 9, 281)[:, None]
    truth = (0.4 * stats.norm.pdf(grid) + 0.6 * stats.norm.pdf(grid, 4))[:, 0]
    samples = random.normal(size=(60, 1000, 1)) + 4 * (random.random((60, 1000, 1)) < 0.6)

    def squared_bias(method):
        curves = [np.exp(fit(method, x, width=0.6).log_density(grid, Engine())) for x in samples]
        return ((np.mean(curves, axis=0) - truth) ** 2).sum()

    assert squared_bias("boost") < squared_bias("lcv") / 5


@pytest.mark.parametrize("method", PAPERS_METHODS)
def test_blocks_and_offsets_change_nothing(method):
    x, queries = rows(700, 3), rows(700, 3)[:60] + 0.2
    whole = fit(method, x).log_density(queries, Engine())
    blocked = fit(method, x, engine=Engine(block_rows=128)).log_density(queries, Engine())
    np.testing.assert_allclose(blocked, whole, atol=1e-4)
    moved = fit(method, x + 1e9).log_density(queries + 1e9, Engine())
    np.testing.assert_allclose(moved, whole, atol=3e-3)


AWKWARD = {
    "one row": np.ones((1, 2)),
    "two rows": np.array([[0.0, 1], [2, 5]]),
    "identical": np.ones((20, 2)),
    "ties": np.array([[1.0], [1], [1], [1], [2]]),
    "doubled": np.repeat(rows(30, 2), 2, axis=0),
    "constant column": np.column_stack([rows(40, 2), np.full(40, 7.0)]),
    "dependent column": rows(40, 2) @ np.array([[1, 0, 2], [0, 1, -1.0]]),
    "wide": rows(6, 20),
    "wild row": np.vstack([rows(60, 2), [[1e6, -1e6]]]),
    "tiny": rows(50, 2) * 1e-25,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize(
    ("method", "options"),
    [(method, {}) for method in PAPERS_METHODS]
    + [("mll", {"shape": shape, "floor": 0, "solver": "gradient"}) for shape in SHAPES]
    + [("mll", {"shape": shape, "floor": 0}) for shape in SHAPES],
)
def test_awkward_rows_give_finite_numbers_or_a_reason(method, options, kind):
    x = AWKWARD[kind]
    try:
        density = fit(method, x, **options)
    except NoEstimate as reason:
        assert kind not in ("wild row", "tiny"), reason
    else:
        assert np.isfinite(density.log_density(x * 1.01, Engine())).all()


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("mle", {}, "unknown method 'mle'; choose from smooth-mll, mll"),
        ("mll", {"flor": 0}, "no option 'flor'; its options are shape"),
        ("mll", {"shape": "round"}, "shape can't be 'round'"),
        ("mll", {"start": [1, 2, 3]}, r"start has shape \(3,\)"),
        ("mll", {"start": -1}, "positive widths"),
        ("boost", {"width": 0}, "greater than 0"),
        ("boost", {"steps": 3}, "one dimension"),
        ("hall", {"width": 1}, "takes none"),
    ],
)
def test_bad_options_are_named(method, options, message):
    with pytest.raises(InputError, match=message):
        fit(method, rows(20, 2), **options)
