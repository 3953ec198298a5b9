"""Models in the store: what they hold, who can read them, and how they come and go."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from flows.jobs import fit as fit_job
from kde_tasks.blocks import Engine
from kde_tasks.errors import InputError
from kde_tasks.fitting import fit_class
from storage import open_store
from storage.models import densities, kernels
from tests.models.densities import factors_of, log_density_of
from tests.needs import ROOT

COLUMNS = ["x0", "x1", "x2"]
KINDS = [
    ("every-kind", {}, "all"),
    ("every-kind", {"turned": True}, 2),
    ("smooth-mll", {}, "all"),
    ("mll", {}, "all"),
    ("localp", {}, 2),
    ("gaussian", {}, "all"),
    ("boost", {"width": 0.5}, "all"),
    ("boost", {"width": 0.5, "steps": 3}, 1),
]


def flags(method, options, dims):
    given = ",".join(f"{method}.{name}={json.dumps(value)}" for name, value in options.items())
    return ["--dims", dims, *(["--options", given] if given else [])]


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(("method", "options", "dims"), KINDS)
def test_a_loaded_model_scores_exactly_as_the_fitted_one(fit, data, method, options, dims):
    fit(*flags(method, options, dims), method=method)
    model = open_store().model("m")
    x = data[COLUMNS].to_numpy().copy()
    for member, logs in zip(model.members, model.score_classes(x).T, strict=True):
        rows = x[data["label"] == member.label]
        fitted = fit_class(rows, member.basis, method, options=options, engine=Engine())
        assert_array_equal(logs, fitted.log_density(x, Engine()))
    assert model.sample(5, random_state=0).shape == (5, 3)


@pytest.mark.parametrize(("method", "options", "dims"), KINDS[:6])
def test_the_kernels_written_out_give_the_scores(mllkde, fit, data, method, options, dims):
    fit(*flags(method, options, dims), method=method)
    assert mllkde("bandwidths", "m", "--out", "kernels.parquet").status == 0
    assert mllkde("score", "m", "data.csv", "--out", "scored.parquet").status == 0
    found, scored = pd.read_parquet("kernels.parquet"), pd.read_parquet("scored.parquet")
    scored, queries, axes = scored[:20], data[COLUMNS].to_numpy()[:20], COLUMNS
    if dims != "all":
        queries, axes = open_store().model("m").members[0].basis.apply(queries), ["pc1", "pc2"]
    joint = np.transpose(
        [log_density_of(found[found["class"] == label], queries, axes) for label in "ab"]
    ) + np.log([0.7, 0.3])
    total = logsumexp(joint, axis=1)
    assert_allclose(scored["log_density"], total, atol=1e-4, rtol=1e-5)
    assert_allclose(scored[["p_a", "p_b"]], np.exp(joint - total[:, None]), atol=2e-4)


def test_with_many_columns_only_the_widths_are_written(mllkde, fit, monkeypatch):
    fit("--options", "every-kind.turned=true", method="every-kind")
    assert "widths" not in mllkde("bandwidths", "m", "--out", "whole.csv").err
    monkeypatch.setattr(kernels, "WIDEST_TRIANGLE", 2)
    assert "widths" in mllkde("bandwidths", "m", "--out", "widths.csv").err
    widths = pd.read_csv("widths.csv")[[f"width_{name}" for name in COLUMNS]]
    assert_allclose(widths, np.linalg.norm(factors_of(pd.read_csv("whole.csv"), COLUMNS), axis=2))


def test_kernels_name_their_rows_in_the_file(mllkde, fit, data):
    data.loc[[3, 50], "x1"] = np.nan
    data.to_csv("data.csv", index=False)
    fit("--samples", 100, method="mll")
    mllkde("bandwidths", "m", "--out", "kernels.csv")
    found = pd.read_csv("kernels.csv")
    rows = data.iloc[found["source_row"]]
    assert list(found["class"]) == list(rows["label"])
    assert list(found["class"]).count("a") == 100 and found["converged"].dtype == bool
    assert_allclose(found[[f"centre_{name}" for name in COLUMNS]], rows[COLUMNS], atol=1e-9)
    assert found[found["class"] == "a"]["source_row"].is_monotonic_increasing


def test_a_boosted_model_lists_each_step(mllkde, fit):
    fit("--options", "boost.width=0.5", method="boost")
    mllkde("bandwidths", "m", "--classes", "b", "--out", "kernels.csv")
    weights = pd.read_csv("kernels.csv").groupby("step")["weight"]
    assert list(weights.size()) == [60, 60]
    assert_allclose(weights.sum(), 1)
    assert weights.std()[1] < 1e-12 < weights.std()[2]


def test_the_manual_s_recipe_rebuilds_the_density_with_xarray(mllkde, fit, data):
    fit("--dims", 2, method="smooth-mll")
    manual = (ROOT / "docs/models.md").read_text()
    recipe = manual.rpartition("```python\n")[2].partition("```")[0]
    (listed,) = mllkde("models", "--format", "json").json()
    names = {"path": listed["path"], "x": data[COLUMNS].to_numpy()[0]}
    exec(recipe, names)
    expected = open_store().model("m").only("a").score_samples(data[:1], precision="double")
    assert np.log(names["density"]) == pytest.approx(expected[0], abs=1e-5)


def test_xarray_opens_every_kind_of_set(fit):
    fit(method="every-kind")
    model = open_store().model("m")
    tree = xr.open_datatree(model.location.url, engine="zarr", consolidated=False).load()
    assert list(tree["column"].values) == COLUMNS
    assert tree["prior"].sel(label="b") == pytest.approx(0.3)
    assert tree["class-0/set-3"]["width"].sizes == {"kernel": 140, "vector": 3, "axis": 3}
    assert tree["class-0/set-3"].attrs == {"shape": "low-rank", "tail": 5.0, "scale": 1.3}
    assert model.tuned["a"] == {"tail": "Infinity", "scale": 0.5}


@pytest.mark.parametrize(("method", "options", "dims"), [KINDS[0], KINDS[6]])
def test_a_model_too_large_to_hold_is_read_in_pieces(fit, data, monkeypatch, method, options, dims):
    fit(*flags(method, options, dims), method=method)
    whole = open_store().model("m")
    expected = whole.score_samples(data), whole.sample(50, random_state=1)
    for module in ("densities", "model"):
        monkeypatch.setattr(f"storage.models.{module}.resident_bytes", lambda: 1000)
    sizes, read = [], densities._read
    monkeypatch.setattr(densities, "_read", lambda *a: sizes.append(len(read(*a))) or read(*a))
    pieces = open_store().model("m")
    assert_allclose(pieces.score_samples(data), expected[0], atol=2e-4)
    assert max(sizes) == 128
    assert_array_equal(pieces.sample(50, random_state=1), expected[1])


def test_python_callers_give_frames_or_arrays(fit, data):
    fit()
    model = open_store().model("m")
    expected = model.score_samples(data[COLUMNS].to_numpy())
    assert_array_equal(model.score_samples(data[["label", "x2", "x0", "x1"]]), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).score_samples(data), expected)
    assert (model.predict(data) == data["label"]).mean() > 0.9
    with pytest.raises(InputError, match="no column 'x1'"):
        model.score_samples(data.drop(columns="x1"))
    with pytest.raises(InputError, match="2 columns"):
        model.score_samples(np.zeros((4, 2)))


def test_a_fit_replaces_the_model_of_its_name_and_no_other(mllkde, fit):
    names = ["m", "M", "<b>é/../'x'"]
    for name in names:
        fit(name=name)
    first = open_store().model("m").location
    fit(method="gaussian")
    listed = mllkde("models", "--format", "json").json()
    assert {it["name"]: it["method"] for it in listed} == dict.fromkeys(names, "lcv") | {
        "m": "gaussian"
    }
    assert not Path(first.url).exists()
    assert mllkde("delete", "model", *names[1:]).status == 0
    assert mllkde("delete", "dataset", "data").status == 0
    assert mllkde("score", "m", "data.csv", "--out", "scored.csv").status == 0
    assert mllkde("delete", "model", "--older-than", "0s").status == 0
    assert not any(Path("mllkde-store/models").iterdir())


def test_an_interrupted_fit_keeps_the_old_model_and_its_own_classes(mllkde, fit, data, monkeypatch):
    fit(method="gaussian")
    before, fitted = open_store().model("m").score_samples(data), []

    def interrupted_on_second(x, *arguments, **named):
        fitted.append(x.shape[0])
        if len(fitted) == 2:
            raise KeyboardInterrupt
        return fit_class(x, *arguments, **named)

    monkeypatch.setattr(fit_job, "fit_class", interrupted_on_second)
    again = "fit", "data.csv", "--name", "m", "--method", "lcv", "--block-rows", 128
    assert mllkde(*again).status == 130
    assert_array_equal(open_store().model("m").score_samples(data), before)
    assert mllkde(*again).status == 0
    assert fitted == [140, 60, 60]
    saved = files_of(open_store().model("m").location.url + "/class-0")
    assert mllkde(*again).status == 0 and len(fitted) == 3
    assert files_of(open_store().model("m").location.url + "/class-0") == saved


def test_deleting_work_removes_only_unfinished_fits(mllkde, fit, data, monkeypatch):
    fit()
    kept = files_of("mllkde-store/models")
    monkeypatch.setattr(fit_job, "save_model", lambda *_: 1 / 0)
    for name in "mn":
        assert mllkde("fit", "data.csv", "--name", name, "--method", "gaussian").status == 1
    assert [it["name"] for it in mllkde("models", "--format", "json").json()] == ["m"]
    mllkde("delete", "work")
    assert files_of("mllkde-store/models") != kept
    mllkde("delete", "work", "--older-than", "0s")
    assert files_of("mllkde-store/models") == kept


def test_a_lost_file_is_an_error_and_not_zeros(mllkde, fit):
    fit()
    next(Path("mllkde-store/models").rglob("width/c.*")).unlink()
    failed = mllkde("score", "m", "data.csv", "--out", "scored.csv")
    assert failed.status == 1 and "lost a file" in failed.err
    assert not Path("scored.csv").exists()
