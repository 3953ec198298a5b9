"""Results and runs, through the commands, Python, and other tools that read the store directly."""

import csv
import io
import json
import re

import duckdb
import numpy as np
import pandas as pd
import pytest
import xarray

from flows.job import open_job
from flows.jobs.sweep import sweep
from flows.settings.sweep import SweepSettings
from flows.watch import Watcher
from storage import open_store
from storage.runs.writer import RunWriter
from tests.flows.samples import blobs, saved
from tests.needs import ROOT

SWEEP = ("sweep", "data.csv", "--format", "json", "--methods")


@pytest.fixture
def two_runs(mllkde):
    saved(blobs([60, 50]), "data.csv")
    first = mllkde(*SWEEP, "gaussian").json()
    return first, mllkde(*SWEEP, "gaussian,lcv", "--samples", "55,all", "--seed", 0).json()


def test_results_are_what_the_sweeps_printed(mllkde, two_runs):
    first, second = two_runs
    results = ("results", "--format", "json")
    assert mllkde(*results).json() == first + second
    assert mllkde(*results, "--run", "last").json() == second
    assert mllkde(*results, "--run", first[0]["run"][-7:]).json() == first
    assert mllkde(*results, "--sql", "from results").json() == first + second


def test_filters_hold_alone_in_sql_and_in_python(mllkde, two_runs):
    wanted = [r for r in two_runs[1] if (r["method"], r["status"]) == ("lcv", "ok")]
    filters = ("results", "--format", "json", "--methods", "lcv", "--status", "ok")
    assert len(wanted) == 3 and mllkde(*filters).json() == wanted
    assert mllkde(*filters, "--sql", "select count(*) as n from results").json() == [{"n": 3}]
    frame = open_store().results(method="lcv", classes=["a"], samples=55)
    assert list(frame["entropy"]) == [wanted[0]["entropy"]]


def test_results_join_to_runs_and_their_settings(two_runs):
    frame = open_store().sql(
        "select started, ended, state, source, digest, version, settings.methods, count(*) as n "
        "from results join runs using (run) group by all order by started"
    )
    assert list(frame["n"]) == [2, 8] and list(frame["methods"][1]) == ["gaussian", "lcv"]
    assert str(frame["started"].dt.tz) == "UTC" and (frame["started"] < frame["ended"]).all()
    assert set(frame["state"]) == {"completed"} and frame["source"][0].endswith("data.csv")


def test_runs_are_listed_in_every_format(mllkde, two_runs):
    last = mllkde("runs").out.splitlines()[-1]
    assert "8/8" in last and last.endswith("data.csv --methods gaussian,lcv --samples 55,all")
    assert [run["cells_reused"] for run in mllkde("runs", "--format", "json").json()] == [0, 2]
    rows = list(csv.DictReader(io.StringIO(mllkde("runs", "--format", "csv").out)))
    assert json.loads(rows[1]["settings"])["samples"] == ["55", "all"]


@pytest.mark.parametrize(
    ("name", "read"), [("out.parquet", pd.read_parquet), ("out.csv", pd.read_csv)]
)
def test_results_are_written_to_files(mllkde, two_runs, name, read):
    assert mllkde("results", "--run", "last", "--out", name).status == 0
    expected = pd.DataFrame(two_runs[1])
    assert list(read(name)) == list(expected)
    np.testing.assert_allclose(read(name)["entropy"], expected["entropy"])


@pytest.mark.parametrize("place", ["it's [a] x=1 *", "s3"])
def test_sql_sees_finished_and_unfinished_runs_wherever_they_are(mllkde, request, place):
    place = request.getfixturevalue("s3") if place == "s3" else place
    store = open_store(place)
    assert store.sql("select count(*) as n from results join runs using (run)")["n"][0] == 0
    saved(blobs([30]), "data.csv")
    (cell,) = mllkde(*SWEEP, "gaussian", "--store", place).json()
    going = RunWriter(store, {"cells": 2, "settings": {"data": "data.csv"}})
    going.begin()
    going.save("results", [cell | {"run": going.id, "key": "k", "position": 0, "ise": 0.5}])
    frame = store.sql("select results.*, state from results join runs using (run) order by run")
    assert list(frame) == [*cell, "ise", "state"]
    assert list(frame["state"]) == ["completed", "running"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--sql", "select nothing from results"], "nothing"),
        (["--sql", "selec 1"], "selec"),
        (["--run", "nope"], "no run 'nope'"),
        (["--run", "20"], "2 runs match"),
        (["--dims", "two"], "--dims"),
        (["--out", "out.doc"], ".parquet"),
        (["--store", "typo", "--run", "last"], "typo"),
    ],
)
def test_a_bad_query_is_one_line(mllkde, two_runs, arguments, named):
    refused = mllkde("results", *arguments)
    assert (refused.status, refused.out, refused.err.count("\n")) == (2, "", 1), refused.err
    assert named in refused.err


@pytest.mark.parametrize("command", ["results", "runs", "datasets", "models"])
def test_a_missing_store_is_empty_and_says_so(mllkde, command):
    listed = mllkde(command, "--store", "typo", "--format", "json")
    assert listed.json() == [] and "no store" in listed.err
    assert mllkde(command).status == mllkde(command, "--format", "csv").status == 0


def test_a_damaged_run_is_named_and_can_be_deleted(mllkde, two_runs):
    run = two_runs[0][0]["run"]
    (open_store().location / f"runs/{run}/results.parquet").write(b"PAR1")
    for arguments in ([], ["--sql", "from results"]):
        refused = mllkde("results", *arguments)
        assert refused.status == 1 and run in refused.err and "delete run" in refused.err
    assert mllkde("delete", "run", run).status == 0
    assert mllkde("results", "--format", "json").json() == two_runs[1]


def test_duckdb_and_xarray_read_the_store_by_themselves(two_runs):
    counts = duckdb.sql(
        "select count(*) from 'mllkde-store/**/*.parquet' "
        "join 'mllkde-store/runs/*/plan.json' using (run) group by started order by started"
    )
    assert counts.fetchall() == [(2,), (8,)]
    digest = open_store().runs()["digest"][0]
    rows = xarray.open_zarr(f"mllkde-store/datasets/{digest}", consolidated=False)
    original = pd.read_csv("data.csv")
    np.testing.assert_allclose(rows["x"].sel(column="x1"), original["x1"], rtol=1e-12)
    assert list(rows["label"].values[rows["class"].values]) == list(original["label"])


def test_the_manuals_queries_run(mllkde, capsys):
    saved(blobs([60, 50]), "data.csv")
    settings = SweepSettings(data="data.csv", methods="gaussian,lcv", divergences=True)
    with open_job(settings, Watcher(), schedule="nightly") as job:
        sweep(settings, job)
    manual = (ROOT / "docs/queries.md").read_text()
    blocks = re.findall(r"```(sql|python)\n(.*?)```", manual, re.S)
    assert len(blocks) == 6
    for language, code in blocks:
        if language == "sql":
            assert len(open_store().sql(code)), code
        else:
            exec(code, {})
    printed = capsys.readouterr().out
    assert "gaussian" in printed and "x2" in printed
