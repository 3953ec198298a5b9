"""Datasets in the store: their names, their digests, and reading only what has changed."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from storage import open_store
from storage.datasets import gathering, ingest, open_dataset
from tests.files.tables import CLEAN, CSV, FEATURES, assert_clean, frame_of


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that have been parsed."""
    names, real = [], gathering.open_table

    def counted(file, options):
        names.append(Path(file.url).name)
        return real(file, options)

    monkeypatch.setattr(gathering, "open_table", counted)
    return names


def test_a_named_dataset_outlives_its_files(mllkde):
    CLEAN[:12].to_csv("a,1.csv", index=False)
    CLEAN[12:].to_parquet("b.parquet")
    (made,) = mllkde("ingest", "a,1.csv", "b.parquet", "--name", "beans", "--format", "json").json()
    assert (made["rows"], made["columns"], made["classes"]) == (30, 3, 3)
    Path("b.parquet").unlink()
    assert_clean(open_dataset(open_store(), "beans"))
    cells = mllkde("sweep", "beans", "--methods", "gaussian", "--format", "json").json()
    assert {cell["dataset"] for cell in cells} == {"beans"}
    assert "settled" in mllkde("sweep", "beans", "--drop", "mass").err


def test_the_digest_follows_the_content_and_not_the_form(read):
    CLEAN.to_parquet("t.parquet")
    first = read(content=CSV)
    assert read("t.parquet").digest == first.digest
    changed = read(content=CLEAN.assign(mass=CLEAN["mass"] + (CLEAN["label"] == "red")).to_csv())
    assert changed.digest != first.digest
    same = [a == b for a, b in zip(first.class_digests, changed.class_digests, strict=True)]
    assert same == [label != "red" for label in first.labels]


def test_a_change_that_keeps_size_and_time_is_seen(read):
    read(content="x\n1.5\n2.5\n")
    times = Path("t.csv").stat()
    Path("t.csv").write_text("x\n1.5\n9.5\n")
    os.utime("t.csv", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert read("t.csv").x[:][1, 0] == 9.5


@pytest.mark.parametrize("unique", [False, True])
def test_only_new_and_changed_files_are_read_again(read, opened, unique, tmp_path_factory):
    Path("days").mkdir()

    def after(change):
        change()
        opened.clear()
        dataset, parsed = read("days", unique=unique), list(opened)
        afresh = ingest(open_store(tmp_path_factory.mktemp("fresh")), ["days"], dataset.options)
        assert (dataset.digest, dataset.left_out) == (afresh.digest, afresh.left_out)
        return parsed

    def write(name, rows):
        return lambda: CLEAN.iloc[rows].to_csv(f"days/{name}", index=False)

    write("1.csv", slice(10))()
    assert after(write("2.csv", slice(10, 20))) == ["1.csv", "2.csv"]
    assert after(lambda: None) == []
    assert after(write("3.csv", slice(15, 30))) == ["3.csv"]
    # Under --unique, the third file's repeats were left out for rows of the second.
    assert after(write("2.csv", slice(10, 12))) == ["2.csv", "3.csv"][: 1 + unique]
    assert after(Path("days/2.csv").unlink) == []


def test_rows_that_pass_through_the_disk_come_out_sorted(read, monkeypatch):
    monkeypatch.setattr("storage.datasets.spool.SEGMENT_BYTES", 2**12)
    monkeypatch.setattr("storage.tables.table.BLOCK_CELLS", 2**11)
    monkeypatch.setattr("storage.arrays.CHUNK_BYTES", 2**14)
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(5000, 3)), columns=FEATURES)
    frame["label"] = (random.integers(0, 9, 5000) * (frame.index // 900) % 13).astype(str)
    frame.to_parquet("t.parquet")
    dataset = read("t.parquet")
    assert_clean(dataset, frame)
    assert all((np.diff(rows.source_rows[:]) > 0).all() for rows in dataset.classes.values())


def test_xarray_opens_a_dataset(read):
    dataset = read(content=CSV)
    found = xr.open_zarr(dataset.location.url, consolidated=False, chunks=None)
    rows = CLEAN.iloc[found["source_row"].values]
    assert_array_equal(found["x"].sel(column="mass"), rows["mass"])
    assert list(found["label"].values[found["class"].values]) == list(rows["label"])


def test_a_bad_file_leaves_a_named_dataset_as_it_was(mllkde):
    Path("t.csv").write_text(CSV)
    mllkde("ingest", "t.csv", "--name", "beans")
    before = open_store().location.files()
    Path("t.csv").write_text(CSV + "1,oops,3,red\n")
    assert mllkde("ingest", "t.csv", "--name", "beans").status == 2
    assert open_store().location.files() == before


@pytest.mark.parametrize(
    ("name", "shape"), [("iris", (150, 4, 3)), ("wine", (178, 13, 3)), ("digits", (1797, 64, 10))]
)
def test_the_examples_are_scikit_learn_s(read, name, shape):
    from sklearn import datasets

    dataset, theirs = read(f"example:{name}"), getattr(datasets, f"load_{name}")()
    assert (*dataset.x.shape, len(dataset.labels)) == shape
    assert list(dataset.columns) == theirs.feature_names
    assert_array_equal(frame_of(dataset).drop(columns="label"), theirs.data)
    assert list(frame_of(dataset)["label"]) == list(map(str, theirs.target_names[theirs.target]))
