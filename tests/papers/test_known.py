"""The known densities, the squared error against them, and sweeps of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from kde_tasks import KDE, InputError
from kde_tasks.blocks import Engine
from kde_tasks.fitting import Fitted
from kde_tasks.known import Draws, known_density
from kde_tasks.known.squared_error import squared_error
from kde_tasks.prepare import Basis
from tests.flows.samples import by_cell

normal = stats.multivariate_normal


def pair(first, rho, second, other_rho):
    return [
        (0.5, normal([first, first], [[1, rho], [rho, 1]])),
        (0.5, normal([second, second], [[1, other_rho], [other_rho, 1]])),
    ]


MIXTURES = {
    "bimodal": [(0.4, normal([0])), (0.6, normal([4]))],
    "delima-a": pair(2, -0.9, -1.5, 0.3),
    "delima-c": pair(1, 0.5, -1, -0.5),
    "normal-3": [(1, normal(np.zeros(3)))],
}


@pytest.mark.parametrize("name", MIXTURES)
def test_mixtures_are_the_papers(name):
    x = Draws(name, 50)[:]
    expected = np.log(sum(weight * part.pdf(x) for weight, part in MIXTURES[name]))
    np.testing.assert_allclose(known_density(name).log_density(x), expected)


def test_student_is_scipys():
    x, scipys = Draws("student-10", 50)[:], stats.multivariate_t(np.zeros(10), df=5)
    np.testing.assert_allclose(known_density("student-10").log_density(x), scipys.logpdf(x))
    assert known_density("student-10").entropy == pytest.approx(scipys.entropy())


@pytest.mark.parametrize("name", ["bimodal", "delima-a", "delima-c", "banana-2", "tilted-2"])
def test_integral_and_entropy_by_quadrature(name):
    density = known_density(name)
    axis = np.arange(-12, 26, 0.05)
    grid = np.stack(np.meshgrid(*[axis] * density.dims), axis=-1).reshape(-1, density.dims)
    logs = density.log_density(grid)
    masses = np.exp(logs) * 0.05**density.dims
    assert masses.sum() == pytest.approx(1, abs=1e-5)
    assert density.entropy == pytest.approx(-masses @ logs, abs=1e-4)


@pytest.mark.parametrize("name", [*MIXTURES, "student-10", "banana-5", "tilted-10"])
def test_draws_follow_the_density(name):
    density = known_density(name)
    logs = density.log_density(Draws(name, 40_000)[:])
    assert -logs.mean() == pytest.approx(density.entropy, abs=4 * stats.sem(logs))


@given(st.integers(0, 3000), st.integers(0, 3000))
def test_a_row_is_the_same_however_it_is_read(start, stop):
    whole = Draws("delima-c", 3000, seed=5)[:]
    np.testing.assert_array_equal(Draws("delima-c", 9000, seed=5)[start:stop], whole[start:stop])


@pytest.mark.parametrize("name", ["banana", "normal-0", "normal-513", "Normal-2", "bimodal-2", ""])
def test_unknown_names_get_the_list(name):
    with pytest.raises(InputError, match="choose from bimodal, delima-a"):
        known_density(name)


def exact_squared_error(kde, name):
    """∫NᵢNⱼ is a normal density at the gap between the means, with the sum of the covariances."""
    widths, parts = kde.bandwidths_, MIXTURES[name]
    own = widths @ widths.mT if widths.ndim == 3 else widths[:, None] ** 2 * np.eye(widths.shape[1])
    weights = np.r_[kde.weights_, [-weight for weight, _ in parts]]
    means = np.vstack([kde.centres_, [part.mean for _, part in parts]])
    covariances = np.concatenate([own, [part.cov for _, part in parts]])
    sums, gaps = covariances[:, None] + covariances, (means[:, None] - means)[..., None]
    squares = (gaps * np.linalg.solve(sums, gaps)).sum(axis=(2, 3))
    return weights @ (np.exp(-squares / 2) / np.sqrt(np.linalg.det(2 * np.pi * sums))) @ weights


@pytest.mark.parametrize(
    ("name", "method", "options"),
    [
        ("bimodal", "lcv", {}),
        ("delima-a", "scott", {}),
        ("delima-c", "mll", {"floor": 0}),
        ("normal-3", "local", {}),
    ],
)
def test_squared_error_matches_the_closed_form(name, method, options):
    truth, kde = known_density(name), KDE(method, **options).fit(Draws(name, 200)[:])
    fitted = Fitted(Basis.as_given(np.zeros(truth.dims)), kde.density_)
    expected = exact_squared_error(kde, name)
    assert squared_error(fitted, truth, Engine()) == pytest.approx(expected, rel=0.07)


def test_a_sweep_measures_each_repeat_on_rows_of_its_own(mllkde):
    command = "sweep", "known:delima-c", "--methods", "scott", "--samples", "100,1500"
    records = mllkde(*command, "--repeats", 3, "--format", "json").json()
    assert {record["true_entropy"] for record in records} == {known_density("delima-c").entropy}
    assert len({record["entropy"] for record in records}) == 6
    for first in (record for record in records if record["repeat"] == 0):
        kde = KDE("scott").fit(Draws("delima-c", first["samples"])[:])
        assert first["ise"] == pytest.approx(exact_squared_error(kde, "delima-c"), rel=0.07)

    widened = mllkde(*command, "--repeats", 4, "--dims", "1,all", "--format", "json").json()
    assert by_cell([it for it in widened if it["reused"]], "ise") == by_cell(records, "ise")
    assert {it["true_entropy"] for it in widened if it["dims"] == 1} == {None}
    mllkde("sweep", "example:iris", "--methods", "gaussian")
    counted = mllkde("results", "--sql", "select count(ise) n from results", "--format", "json")
    assert counted.json() == [{"n": 6 + 8}]
    assert "The true entropy of all columns is 3.222." in mllkde(*command).out


def test_blocks_on_a_cluster_give_the_same_errors(mllkde, dask_client):
    command = "sweep", "known:banana-2", "--methods", "gaussian", "--format", "json"
    (here,) = mllkde(*command, "--samples", 3000).json()
    where = "--scheduler", dask_client.scheduler.address, "--block-rows", 2048, "--store", "other"
    (there,) = mllkde(*command, "--samples", 3000, *where).json()
    assert (there["entropy"], there["ise"]) == pytest.approx((here["entropy"], here["ise"]), 1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["known:nope"], "no known density 'nope'"),
        (["known:normal-2", "--drop", "x1"], "takes no reading options"),
        (["known:normal-2", "--samples", 10**10], "at most 100,000,000"),
    ],
)
def test_bad_known_sweeps_store_nothing(mllkde, tmp_path, arguments, message):
    done = mllkde("sweep", *arguments, "--methods", "lcv")
    assert done.status == 2 and message in done.err
    assert not list(tmp_path.iterdir())
