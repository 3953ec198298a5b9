"""Each experiment through its command, at smaller sizes where it takes long."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from flows.jobs.reproduce import boosting, mise, speech
from kde_tasks.methods import METHODS
from tests.flows.samples import blobs, saved
from tests.needs import shared_file


@pytest.fixture
def reproduce(mllkde, tmp_path):
    """Run an experiment, check that it drew these figures, and give its tables by name."""

    def run(*arguments, figures):
        done = mllkde("reproduce", *arguments, "--out", "new/folder")
        assert done.status == 0, done.err
        folder = tmp_path / "new" / "folder"
        assert {file.stem for file in folder.glob("*.png")} == set(figures.split())
        assert all(imread(file).std() > 0.05 for file in folder.glob("*.png"))
        return {file.stem: pd.read_csv(file) for file in folder.glob("*.csv")}

    return run


def test_table1_from_the_published_file(reproduce):
    tables = reproduce("table1", shared_file("as-published/segmentation.test"), figures="table1")
    table = tables["table1"].set_index(["protocol", "class"]).sort_index()
    exact = ["samples", "lcv", "localp", "local", "gaussian"]
    assert table.loc["paper"].shape[0] == 7
    np.testing.assert_allclose(table.loc["loo", exact], table.loc["paper", exact], atol=1e-3)
    held_out = table.loc["held-out"]
    assert (table.loc["loo", "mll"] < table.loc["loo", "local"]).all()
    assert (held_out["mll"] > held_out["local"]).all()
    assert held_out.iloc[:, 2:].mean().idxmin() == "smooth-mll"


def test_speech_on_any_labelled_file(reproduce, monkeypatch, tmp_path):
    monkeypatch.setattr(speech, "SAMPLES", [40, 80])
    data = saved(blobs([90, 50], columns=6).rename(columns={"label": "who"}), tmp_path / "a.csv")
    tables = reproduce("speech", data, "--label", "who", figures="speech")
    lines = tables["speech"].query("protocol == 'loo'").set_index(["class", "dims", "samples"])
    assert lines["lcv"].dropna().index.tolist() == [("a", 5, 40), ("b", 5, 40), ("a", 5, 80)]
    gains = tables["speech-gains"].set_index(["protocol", "dims", "samples"])
    expected = (lines["lcv"] - lines["local"])[:, 5, 40].mean()
    assert gains.loc[("loo", 5, 40), "local"] == pytest.approx(expected)
    assert gains.loc[("paper, DT", 10, 500), "mll, no floor"] == pytest.approx(3.2789)


def test_bandwidths(reproduce):
    tables = reproduce("bandwidths", figures="figure1 figure2 figure3 figure4")
    rows = tables["bandwidths"]
    assert tables["maxima"]["rows"].sum() == len(rows) == 100
    assert (rows["mll"] >= rows["floor"] * (1 - 1e-6)).all()
    single = rows.query("maxima == 1 and `best h` > floor")
    assert (single["mll"] / single["best h"]).median() == pytest.approx(1, abs=0.02)


def test_mise_is_a_stored_run(reproduce, mllkde, monkeypatch):
    monkeypatch.setattr(mise, "SAMPLES", [30, 300])
    errors = reproduce("mise", "--repeats", 2, figures="figure5 figure6 figure7")["mise"]
    assert len(errors) == 2 * (6 + 8 + 8) and (errors["stderr"] > 0).all()
    lcv = errors.query("method == 'lcv'").pivot(index="density", columns="samples", values="mise")
    assert (lcv[300] < lcv[30]).all()
    query = "select avg(ise) mise from results where method = 'lcv' and dims = 1 and samples = 30"
    (stored,) = mllkde("results", "--sql", query, "--format", "json").json()
    assert stored["mise"] == pytest.approx(lcv.loc["known:bimodal", 30])


@pytest.fixture
def short_simulation(monkeypatch):
    monkeypatch.setattr(boosting, "WIDTHS", [0.6])
    monkeypatch.setattr(boosting, "GROWTH", [(100, 0.6), (2000, 0.35)])


def test_boosting(reproduce, short_simulation):
    tables = reproduce("boosting", "--repeats", 4, figures="boosting-curves boosting-errors")
    battery, errors = tables["boosting-battery"], tables["boosting-errors"]
    np.testing.assert_allclose(battery["variance"], battery["paper's variance"], rtol=2e-5)
    np.testing.assert_allclose(errors["bias²"] + errors["variance"], errors["mise"])
    largest = errors.query("samples == 2000").set_index("estimator")["mise"]
    assert largest.pop("boost-mesh, as printed") > 0.02 > 5 * largest.max()


def test_boosting_draws_rounded_values(reproduce, short_simulation, tmp_path):
    scores = np.random.default_rng(0).binomial(20, 0.5, 300)
    data = saved(pd.DataFrame({r"$\bad{ score$": scores}), tmp_path / "scores.csv")
    tables = reproduce("boosting", data, "--repeats", 2, figures="boosting-curves boosting-errors")
    assert tables["boosting-widths"]["h by cross-validation"].between(0.3, 5).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table1"], "archive.ics.uci.edu"),
        (["table1", "example:iris"], "is not segmentation.test"),
        (["table1", "missing.test"], "no file"),
        (["speech"], "needs a file with classes"),
        (["speech", "example:iris"], "needs 5 columns and a class of 500 rows"),
        (["boosting", "example:iris"], "draws one column"),
        (["mise", "example:iris"], "mise takes no DATA"),
        (["bandwidths", "--repeats", 5], "takes no --repeats"),
        (["table2"], "'table1', 'speech'"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(mllkde, tmp_path, arguments, message):
    done = mllkde("reproduce", *arguments, "--out", "out")
    assert done.status == 2 and message in done.err and done.err.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_tables_never_replace_the_input(mllkde, short_simulation, tmp_path):
    data = tmp_path / "boosting-battery.csv"
    data.write_text(text := "years\n1.5\n2.25\n3.1\n4.7\n")
    for out in (".", data):
        done = mllkde("reproduce", "boosting", data, "--repeats", 2, "--out", out)
        assert done.status == 2 and "--out" in done.err
    assert data.read_text() == text and not list(tmp_path.glob("*.png"))


def test_every_method_of_the_papers_runs_in_a_sweep(mllkde):
    methods = ",".join(name for name in METHODS if name != "smooth-mll")
    design = "--methods", methods, "--samples", 300, "--options", "boost.steps=3"
    records = mllkde("sweep", "known:bimodal", *design, "--format", "json").json()
    assert len(records) == 12
    for record in records:
        assert -0.1 < record["entropy"] - record["true_entropy"] < 0.25, record
        assert 0 < record["ise"] < 0.05, record
