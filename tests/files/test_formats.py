"""Parquet, Excel, NumPy and Zarr files, folders of files, and files as they were published."""

import gzip
import io
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from kde_tasks.errors import InputError
from storage.location import Location
from tests.files.tables import CLEAN, CSV, FEATURES, HEADER, assert_clean, frame_of, notices
from tests.needs import shared_file

X, LABELS = CLEAN[FEATURES].to_numpy(), CLEAN["label"].to_numpy(str)
ROWS = [list(CLEAN), *CLEAN.astype(object).to_numpy().tolist()]


def saved(write, *arguments, **named):
    buffer = io.BytesIO()
    write(buffer, *arguments, **named)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def as_xarray():
    arrays = {"x": (("row", "column"), X), "label": ("row", LABELS.astype(object))}
    return xr.Dataset(arrays, {"column": np.array(FEATURES, object), "row": np.arange(30)})


def test_parquet_in_its_many_types(read):
    frame = CLEAN.astype({"count": "UInt16", "label": "category"}).set_index(np.arange(30) * 3)
    frame["mass"] = [Decimal(str(value)) for value in CLEAN["mass"]]
    frame["when"] = pd.date_range("2024-01-01", periods=30, tz="UTC")
    frame["tags"], frame["blob"] = [["a"], []] * 15, b"\xff"
    frame.to_parquet("t.parquet", row_group_size=7, index=True)
    found = frame_of(read("t.parquet"))
    assert list(found) == list(CLEAN) and list(found["label"]) == list(LABELS)
    assert_allclose(found[FEATURES], X, rtol=1e-15)


def test_a_parquet_column_of_embeddings_is_many_columns(read):
    pq.write_table(pa.table({"v": [*X.tolist(), None], "label": [*LABELS, "red"]}), "t.parquet")
    dataset = read("t.parquet")
    assert_clean(dataset, names=["v_0", "v_1", "v_2"])
    assert dataset.left_out["missing"] == 1


@pytest.mark.parametrize(
    "sheets",
    [
        {"Data": ROWS},
        {
            "Data": [
                ["Beans"],
                [],
                *([None, *row] for row in ROWS[:9]),
                [],
                *([None, *row] for row in ROWS[9:]),
            ]
        },
        {"Data": [list(map(str, row)) for row in ROWS]},
        {"Data": [*ROWS[:5], *([str(cell).replace(".", ",") for cell in row] for row in ROWS[5:])]},
        {"About": [["Weighed by hand."]], "Data": ROWS, "Empty": []},
    ],
    ids=["plain", "laid out", "typed as text", "some with decimal commas", "other sheets"],
)
def test_workbooks(read, sheets):
    assert_clean(read("t.xlsx", content=workbook(**sheets)))


def test_a_workbook_s_faults_are_named(read):
    with pytest.raises(InputError, match="'One', 'Two'; choose with --sheet"):
        read("t.xlsx", content=workbook(One=ROWS[:9], Two=ROWS))
    assert_clean(read("t.xlsx", sheet="two"))
    with pytest.raises(InputError, match=r"t\.xlsx, row 34, column 'mass': 'lost'"):
        read("t.xlsx", content=workbook(Data=[[], ["Beans"], *ROWS, [1, "lost", 3, "red"]]))


def test_a_merged_label_holds_for_all_its_rows(read):
    ordered = CLEAN.sort_values("label")
    ordered.set_index(["label", "count"]).to_excel("t.xlsx", startrow=2, startcol=1)
    found = frame_of(read("t.xlsx"))
    assert found[list(CLEAN)].to_numpy().tolist() == ordered.to_numpy().tolist()


def test_text_under_excel_s_suffix(read):
    assert_clean(read("t.xls", content=CSV.replace(",", "\t")))


@pytest.mark.parametrize("array", [X, np.asfortranarray(X), X.astype(">f8"), X.astype("f4"), X > 5])
def test_npy(read, array):
    assert_array_equal(read("t.npy", content=saved(np.save, array)).x[:], array)


def test_vectors_records_and_archives(read):
    assert_array_equal(read("t.npy", content=saved(np.save, X[:, 0])).x[:], X[:, :1])
    records = np.rec.fromarrays([*X.T, LABELS], names=list(CLEAN))
    assert_clean(read("t.npy", content=saved(np.save, records)))
    numbered = ["X_1", "X_2", "X_3"]
    assert_clean(read("t.npz", content=saved(np.savez_compressed, X=X, y=LABELS)), names=numbered)
    with pytest.raises(InputError, match="--sheet"):
        read("t.npz", content=saved(np.savez, X=X, y=LABELS, X_test=X[:9]))
    assert_clean(read("t.npz", sheet="X,y"), names=numbered)


@pytest.mark.parametrize("version", [2, 3])
def test_zarr(read, version):
    zarr.create_array("plain.zarr", data=X, chunks=(8, 2), zarr_format=version)
    assert_array_equal(read("plain.zarr").x[:], X)
    as_xarray().to_zarr("named.zarr", zarr_format=version, consolidated=False)
    assert_clean(read("named.zarr"))


def test_a_folder_or_glob_of_unlike_files(read):
    Path("parts/.hidden").mkdir(parents=True)
    CLEAN[:10].to_csv("parts/a.csv.gz", index=False)
    CLEAN[10:20][list(CLEAN)[::-1]].to_parquet("parts/b.parquet")
    CLEAN[20:].rename(columns=str.upper).to_csv("parts/c.txt", index=False, sep=";", decimal=",")
    Path("parts/d.csv").write_text(HEADER)
    for junk in ["_SUCCESS", ".DS_Store", ".hidden/e.csv", "~$lock.xlsx"]:
        Path("parts", junk).write_bytes(b"\0\1")
    assert_clean(read("parts/*"))
    Path("parts/README.md").write_text("About these files")
    assert_clean(read("parts"))
    assert "README.md" in notices(read("parts"))
    assert_clean(read("parts/[ab].*"), CLEAN[:20])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (CLEAN.drop(columns="mass"), r"b\.csv has no column 'mass'"),
        (CLEAN.assign(more=1), r"b\.csv has columns that the first file lacks: 'more'"),
    ],
)
def test_files_with_other_columns_are_refused(read, other, message):
    CLEAN.to_csv("a.csv", index=False)
    other.to_csv("b.csv", index=False)
    with pytest.raises(InputError, match=message):
        read("*.csv")


def test_hive_partitions_are_columns_on_disk_and_on_s3(read, s3):
    CLEAN.to_parquet("hive", partition_cols=["label"])
    CLEAN.to_excel("t.xlsx", index=False)
    as_xarray().to_zarr("t.zarr", consolidated=False)
    for path in filter(Path.is_file, Path().rglob("*")):
        (Location.of(s3) / path.as_posix().replace("%C3%A9", "é")).write(path.read_bytes())
    expected = CLEAN.sort_values("label", kind="stable")
    for source in ["hive", "hive/*/*.parquet", f"{s3}/hive", f"{s3}/hive/*/*.parquet"]:
        assert_clean(read(source), expected)
    assert_clean(read(f"{s3}/t.xlsx"))
    assert_clean(read(f"{s3}/t.zarr"))


BROKEN = {
    "empty.csv": (b"", "is empty"),
    "blank.csv": (b"\n \n", "is empty"),
    "header.csv": (HEADER.encode(), "no rows"),
    "words.txt": (b"Dear all,\nhere it is.\n", "no column of numbers"),
    "binary.csv": (bytes(range(256)) * 9, "binary"),
    "cut.csv": (CSV[:-14].encode(), "truncated"),
    "cut.csv.gz": (gzip.compress(CSV.encode())[:-20], "truncated"),
    "cut.parquet": (saved(CLEAN.to_parquet)[:-20], "truncated"),
    "cut.xlsx": (workbook(Data=ROWS)[:-200], "truncated"),
    "cut.npy": (saved(np.save, X)[:-20], "truncated"),
    "cut.npz": (saved(np.savez, X=X)[:-20], "truncated"),
    "objects.npy": (saved(np.save, X.astype(object)), "Python objects"),
    "cube.npy": (saved(np.save, np.zeros((2, 2, 2))), "shape (2, 2, 2)"),
    "table.json": (b"[]", "not read"),
    "wide.npy": (saved(np.save, np.zeros((1, 10_001), bool)), "limit is 10,000"),
    "wide.csv": (b"1," * 10_000 + b"1\n", "limit is 10,000"),
    "missing.csv": (None, "no file"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_gets_one_line_and_makes_no_store(mllkde, name):
    content, cause = BROKEN[name]
    if content is not None:
        Path(name).write_bytes(content)
    refused = mllkde("ingest", name, "--name", "d")
    assert (refused.status, refused.out, refused.err.count("\n")) == (2, "", 1)
    assert name in refused.err and cause in refused.err
    assert not Path("mllkde-store").exists()


@pytest.mark.parametrize(
    ("name", "label", "shape", "first"),
    [
        ("Dry_Bean_Dataset.xlsx", (), (13_611, 16, 7), ("Area", 28_395, "SEKER")),
        ("winequality-red.csv", ("quality",), (1599, 11, 6), ("fixed acidity", 7.4, "5")),
        ("segmentation.test", ("column1",), (2100, 19, 7), ("REGION-CENTROID-COL", 110, "GRASS")),
    ],
)
def test_files_as_they_were_published(read, name, label, shape, first):
    dataset = read(shared_file(f"as-published/{name}"), label=label)
    assert (*dataset.x.shape, len(dataset.labels)) == shape
    row = frame_of(dataset).iloc[0]
    assert (row.index[0], row.iloc[0], row["label"]) == first
