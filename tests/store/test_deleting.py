import os
import time
from pathlib import Path

import pytest

from storage import open_store
from storage.runs.writer import RunWriter
from tests.flows.samples import blobs, by_cell, saved

SWEEP = ("sweep", "data.csv", "--methods", "gaussian", "--format", "json")


@pytest.fixture
def first(mllkde):
    saved(blobs([40, 30]), "data.csv")
    return mllkde(*SWEEP).json()


def listed(mllkde, kind, column="name"):
    return [record[column] for record in mllkde(kind, "--format", "json").json()]


def test_a_run_that_reused_a_deleted_one_loses_nothing(mllkde, first):
    second = mllkde(*SWEEP, "--basis-from", "last").json()
    assert mllkde("delete", "run", first[0]["run"]).status == 0
    assert mllkde("results", "--format", "json").json() == second
    third = mllkde(*SWEEP, "--basis-from", "last").json()
    assert all(record["reused"] for record in third) and by_cell(third) == by_cell(first)


def test_age_spares_new_and_running_runs_and_a_schedules_latest(mllkde, first):
    store, plan = open_store(), {"cells": 0, "digest": "", "settings": {}, "schedule": "night"}
    _, latest, going = runs = sorted((RunWriter(store, plan) for _ in "abc"), key=lambda it: it.id)
    for run in runs:
        run.begin()
    for run in runs[:2]:
        run.save_bases([])
        run.end("completed")
    assert "Nothing" in mllkde("delete", "run", "--older-than", "1h").err
    assert "still running" in mllkde("delete", "run", going.id).err
    assert mllkde("delete", "run", "--older-than", "0s").status == 0
    assert list(store.runs()["run"]) == [latest.id, going.id]


def test_a_dataset_that_runs_draw_on_needs_force(mllkde, first):
    refused = mllkde("delete", "dataset", "data")
    assert refused.status == 2 and first[0]["run"] in refused.err
    mllkde("delete", "dataset", "--older-than", "0s")
    assert listed(mllkde, "datasets") == ["data"]
    assert mllkde("delete", "dataset", "--older-than", "0s", "--force").status == 0
    assert listed(mllkde, "datasets") == []
    assert mllkde("results", "--format", "json").json() == first
    assert all(record["reused"] for record in mllkde(*SWEEP).json())


def test_a_running_sweeps_dataset_stays(mllkde, first):
    (digest,) = listed(mllkde, "datasets", "digest")
    RunWriter(open_store(), {"digest": digest}).begin()
    assert "running" in mllkde("delete", "dataset", "data", "--force").err
    assert listed(mllkde, "datasets") == ["data"]


def test_rows_stay_while_another_name_has_them(mllkde, first):
    for name in ("one", "two"):
        mllkde("ingest", "data.csv", "--name", name)
    assert mllkde("delete", "dataset", "one", "two").status == 2
    assert mllkde("delete", "dataset", "one").status == 0
    assert by_cell(mllkde("sweep", "two", *SWEEP[2:], "--seed", 1).json()).keys() == (
        by_cell(first).keys()
    )


def test_a_model_outlives_its_dataset_and_is_deleted_by_age(mllkde, first):
    assert mllkde("fit", "data.csv", "--name", "model", "--method", "lcv").status == 0
    assert mllkde("delete", "dataset", "data", "--force").status == 0
    assert mllkde("score", "model", "data.csv", "--out", "scored.csv").status == 0
    mllkde("delete", "model", "--older-than", "1d")
    assert listed(mllkde, "models") == ["model"]
    mllkde("delete", "model", "--older-than", "0s")
    assert listed(mllkde, "models") == []


def test_only_idle_leftovers_are_work_to_delete(mllkde, first):
    store = open_store()
    whole = [file.path for file in store.location.files()]
    for path in ("work/old/s/0-of-1/c.0", "datasets/part/x/c.0.0", "runs/half/results.parquet"):
        (store.location / path).write(b"1")
    for path in Path("mllkde-store").rglob("*"):
        os.utime(path, (time.time() - 3600,) * 2)
    (store.location / "work/busy/s/0-of-1/c.0").write(b"1")
    assert mllkde("delete", "work").status == 0
    assert [file.path for file in store.location.files()] == [*whole, "work/busy/s/0-of-1/c.0"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["run"],
        ["run", "last", "nope"],
        ["run", "last", "--older-than", "1d"],
        ["run", "--older-than", "soon"],
        ["dataset", "data", "nope", "--force"],
        ["model", "../runs"],
        ["everything"],
    ],
)
def test_a_bad_request_deletes_nothing(mllkde, first, arguments):
    before = open_store().location.files()
    refused = mllkde("delete", *arguments)
    assert (refused.status, refused.err.count("\n")) == (2, 1), refused.err
    assert open_store().location.files() == before
