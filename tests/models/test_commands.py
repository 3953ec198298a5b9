"""`fit`, `score` and `sample`, as a user runs them."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from storage import open_store
from storage.location import Location
from tests.flows.samples import blobs

COLUMNS = ["x0", "x1", "x2"]
SCORES = ["log_density", "predicted", "p_a", "p_b"]


@pytest.fixture
def score(mllkde):
    def command(source="data.csv", *options, out="scored.parquet"):
        done = mllkde("score", "m", source, "--out", out, *options)
        assert done.status == 0, done.err
        command.notices = done.err
        if out.endswith(".csv"):
            return pd.read_csv(out, dtype=str, keep_default_na=False)
        return pd.read_parquet(out) if out.endswith(".parquet") else None

    return command


def test_without_classes_only_the_log_density_is_added(fit, score, data):
    fit("--drop", "label", method="gaussian")
    x = data[COLUMNS]
    scored = score()
    assert list(scored) == [*data, "log_density"]
    assert_allclose(scored["log_density"], multivariate_normal(x.mean(), x.cov()).logpdf(x), 1e-5)


def test_columns_are_matched_by_name_and_the_others_are_kept(fit, score, data):
    fit()
    expected = score()
    assert list(expected) == [*data, *SCORES]
    assert f"{(expected['predicted'] == data['label']).mean():.1%} of 200" in score.notices
    other = data.rename(columns={"x1": "X1"})[["x2", "X1", "x0"]]
    other.insert(1, "when", pd.date_range("2020-01-01", periods=200, tz="UTC"))
    other["id"], other["kind"] = 2**60 + np.arange(200), pd.Categorical(["p", "q"] * 100)
    other.to_parquet("other.parquet")
    scored = score("other.parquet")
    pd.testing.assert_frame_equal(scored[list(other)], other)
    pd.testing.assert_frame_equal(scored[SCORES], expected[SCORES])


def test_text_keeps_its_spelling_and_numbers_their_type(fit, score):
    fit()
    Path("new.csv").write_text(
        ",zip,id,count,price,note,x0,x1,x2,\n"
        '0,01234,12345678901234567890,7,1.50,"a, ""b""",1000,1,0,\n'
        "1,99999,2,NA,2,NA,990,2,1,\n"
    )
    text = score("new.csv", out="scored.csv")
    assert text.iloc[0, 1:6].tolist() == ["01234", "12345678901234567890", "7", "1.50", 'a, "b"']
    assert list(text)[6:] == COLUMNS + SCORES and text["count"][1] == "NA"
    assert Path("scored.csv").read_text().startswith(",zip,")
    typed = score("new.csv")
    assert typed.iloc[0, 1:6].tolist() == ["01234", "12345678901234567890", 7, 1.5, 'a, "b"']
    assert np.isnan(typed["count"][1]) and typed["note"][1] == "NA"


def test_decimal_commas_come_out_as_points(fit, score, data):
    fit()
    data.assign(extra=0.25).to_csv("german.csv", sep=";", decimal=",", index=False)
    expected, scored = score(out="scored.csv"), score("german.csv", out="scored.csv")
    assert set(scored.pop("extra")) == {"0.25"}
    pd.testing.assert_frame_equal(scored, expected)


def test_rows_with_gaps_stay_in_place(fit, score, data):
    fit()
    expected = score()
    holed = data.astype(object)
    holed.loc[[0, 7, 199], "x1"] = ["", "NA", "?"]
    holed.loc[9, "label"] = ""
    holed.loc[12] = ""
    holed.to_csv("holed.csv", index=False)
    scored = score("holed.csv")
    assert list(np.flatnonzero(scored[SCORES].isna().all(axis=1))) == [0, 7, 12, 199]
    assert "4 of 200 rows" in score.notices
    kept = scored["log_density"].dropna()
    assert_allclose(kept, expected["log_density"][kept.index], atol=2e-4)


def test_a_folder_is_scored_in_order_over_many_batches(fit, score, data, monkeypatch):
    fit()
    expected = score()
    monkeypatch.setattr("flows.jobs.score.BATCH_VALUES", 500)
    for day, part in [(1, data[:90].assign(code=1)), (2, data[90:].assign(code="x", late=2))]:
        Path(f"days/day={day}").mkdir(parents=True)
        part[list(part)[:: 3 - 2 * day]].to_csv(f"days/day={day}/part.csv", index=False)
    scored = score("days")
    assert_allclose(scored["log_density"], expected["log_density"], atol=2e-4)
    assert list(scored["code"]) == ["1"] * 90 + ["x"] * 110
    assert scored["late"].count() == 110 and list(scored["day"].astype(int)[89:91]) == [1, 2]
    assert len(score("days", "--where", "day = 2 and x2 > 0")) == (data["x2"][90:] > 0).sum()


def test_a_stored_dataset_and_a_nameless_array_are_scored_too(mllkde, fit, score, data):
    mllkde("ingest", "data.csv", "--name", "stored")
    fit(source="stored")
    expected = score()
    pd.testing.assert_frame_equal(score("stored").drop(columns="source_row"), expected)
    np.save("bare.npy", expected[COLUMNS].to_numpy())
    assert_array_equal(score("bare.npy")["log_density"], expected["log_density"])
    assert "in order" in score.notices


def test_scoring_a_scored_file_keeps_the_old_scores(fit, score):
    fit()
    first = score(out="first.parquet")
    fit(method="gaussian")
    second = score("first.parquet")
    assert_array_equal(second["log_density_2"], first["log_density"])
    assert not np.allclose(second["log_density"], first["log_density"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["score", "m", "lacking.csv", "--out", "old.csv"], "no column 'x1'"),
        (["score", "m", "slip.csv", "--out", "old.csv"], "slip.csv, row 201, column 'x2'"),
        (["score", "m", "data.csv", "--out", "data.csv"], "part of the input"),
        (["score", "m", "data.csv", "--out", "old.csv", "--unique"], "every row"),
        (["score", "m", "data.csv"], "--out"),
        (["score", "n", "data.csv", "--out", "old.csv"], "no model 'n'; it has 'm'"),
        (["sample", "m", "-n", 5, "--out", "old.csv", "--classes", "c"], "no class 'c'"),
        (["sample", "m", "-n", 2_000_000, "--out", "new.xlsx"], "at most 1,048,575"),
        (["sample", "m", "-n", 0, "--out", "old.csv"], "greater than 0"),
        (["bandwidths", "m", "--out", "new.doc"], ".parquet"),
        (["fit", "data.csv", "--name", "m", "--method", "best"], "unknown method"),
        (["fit", "data.csv", "--name", "m", "--dims", "1,2"], "--dims"),
        (["fit", "data.csv", "--name", "m", "--dims", 4], "span only 3"),
        (["fit", "data.csv", "--name", "../m"], "cannot name a model"),
        (["fit", "data.csv"], "--name"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(mllkde, fit, data, arguments, cause):
    fit(method="gaussian")
    data.drop(columns="x1").to_csv("lacking.csv", index=False)
    data.assign(x2=[*data["x2"][:-1], "oops"]).to_csv("slip.csv", index=False)
    Path("old.csv").write_text("old")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    refused = mllkde(*arguments)
    assert refused.status == 2 and cause in refused.err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_a_class_that_cannot_be_fitted_is_named_and_left_out(mllkde, fit, score, data):
    data.loc[0, "label"] = "lone"
    data.to_csv("data.csv", index=False)
    done = mllkde("fit", "data.csv", "--name", "m", "--method", "lcv", "--samples", 100)
    assert done.status == 0 and "'lone' has no density: there is only 1 row" in done.err
    assert list(score())[-4:] == SCORES and "'lone'" in score.notices


def test_a_model_can_take_the_basis_of_a_sweep(mllkde, fit, data):
    cells = mllkde("sweep", "data.csv", "--methods", "gaussian", "--dims", 2, "--format", "json")
    data[:120].to_csv("fewer.csv", index=False)
    space = cells.json()[0]["space"]
    assert fit("--dims", 2)[0]["space"] == space
    assert fit("--dims", 2, source="fewer.csv")[0]["space"] != space
    assert fit("--dims", 2, "--basis-from", "last", source="fewer.csv")[0]["space"] == space


def test_classes_in_different_spaces_are_not_compared(fit, score):
    fit("--dims", 2, "--basis", "per-class")
    assert list(score())[4:] == ["log_density_a", "log_density_b"]
    assert list(score("data.csv", "--classes", "a"))[4] == "log_density"
    fit("--basis", "per-class")
    assert list(score())[4:] == SCORES


def test_samples_have_the_data_s_columns_units_and_classes(mllkde, fit, data):
    data = data.assign(fixed=7.5, total=data["x0"] + data["x1"], site="n/w", label=data["label"])
    data.to_csv("data.csv", index=False)
    fit("--label", "label,site", method="gaussian")
    for out, seed in [("drawn.csv", 0), ("again.csv", 0), ("other.csv", 1)]:
        assert mllkde("sample", "m", "-n", 20_000, "--out", out, "--seed", seed).status == 0
    assert Path("drawn.csv").read_text() == Path("again.csv").read_text()
    assert Path("drawn.csv").read_text() != Path("other.csv").read_text()
    drawn = pd.read_csv("drawn.csv")
    assert set(drawn) == set(data) and set(drawn["site"]) == {"n/w"}
    assert (drawn["label"] == "a").mean() == pytest.approx(0.7, abs=0.015)
    assert_allclose(drawn["fixed"], 7.5)
    assert_allclose(drawn["total"], drawn["x0"] + drawn["x1"])
    ours, theirs = (frame.groupby("label")[COLUMNS] for frame in (drawn, data))
    assert_allclose((ours.mean() - theirs.mean()) / theirs.std(), 0, atol=0.05)
    assert_allclose(ours.std(), theirs.std(), rtol=0.04)


def test_numbered_classes_stay_numbers(mllkde, fit, score, data):
    data.assign(label=(data["label"] == "b") * 10).to_csv("data.csv", index=False)
    fit()
    scored = score()
    assert (scored["predicted"] == scored["label"]).mean() > 0.9
    mllkde("sample", "m", "-n", 3, "--classes", 10, "--out", "drawn.json")
    assert [row["label"] for row in json.loads(Path("drawn.json").read_text())] == [10] * 3


def test_labels_and_names_stay_text_in_spreadsheets(fit, score, data):
    hostile = {"a": "=1+1", "b": "[red]<script>"}
    data = data.assign(label=data["label"].map(hostile)).rename(columns={"x0": "@x"})
    data.to_csv("data.csv", index=False)
    fit()
    text = score(out="scored.csv")
    assert set(text["predicted"]) == {"'=1+1", "[red]<script>"} and "'@x" in text
    score(out="scored.xlsx")
    cells = [cell for row in openpyxl.load_workbook("scored.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    assert "=1+1" in {cell.value for cell in cells}


def test_a_known_density_gives_any_number_of_rows(fit):
    assert fit("--samples", 3000, source="known:normal-2", method="gaussian")[0]["samples"] == 3000
    peak = open_store().model("m").score_samples(np.zeros((1, 2)))
    assert peak == pytest.approx(-np.log(2 * np.pi), abs=0.05)


@pytest.mark.parametrize("blocks", [[], ["--block-rows", 128]])
def test_a_cluster_on_s3_gives_the_numbers_of_threads(mllkde, fit, score, dask_client, s3, blocks):
    blobs([300, 150]).to_csv("data.csv", index=False)
    fit()
    expected = score()
    store = open_store(f"{s3}/store")
    (Location.of(s3) / "data.csv").write(Path("data.csv").read_bytes())
    where = "--store", store.location, "--scheduler", dask_client.scheduler.address, *blocks
    assert mllkde("ingest", f"{s3}/*.csv", "--name", "stored", *where).status == 0
    fit(*where, source="stored")
    assert (
        mllkde("score", "m", f"{s3}/data.csv", "--out", f"{s3}/out/s.parquet", *where).status == 0
    )
    Path("back.parquet").write_bytes((Location.of(s3) / "out/s.parquet").read())
    assert_allclose(pd.read_parquet("back.parquet")["log_density"], expected["log_density"], 1e-3)
    for command in (["sample", "m", "-n", 9], ["bandwidths", "m"]):
        assert mllkde(*command, "--out", "written.csv", *where).status == 0
    assert len(pd.read_csv("written.csv")) == 450
    assert mllkde("delete", "model", "m", *where[:2]).status == 0
    assert (store.location / "models").files() == (store.location / "work").files() == []
