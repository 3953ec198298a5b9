"""Ingest of each format beside pandas and PyArrow, and the commands of stored models."""

import contextlib
import io
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
import zarr

from benchmarks.harness import best_time, data_file, print_table
from flows.cli import run
from kde_tasks import KDEClassifier
from kde_tasks.methods import DEFAULT_METHOD
from storage import open_store
from storage.datasets import ingest
from storage.tables.options import ReadOptions

COLUMNS = 39
SHEET_SHARE = 20
"""A workbook gets this many times fewer rows, since all its readers are slow."""


def table(rows):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, COLUMNS)).round(6)).add_prefix("x")
    return frame.assign(label=random.choice(list("abcdefghij"), rows))


def formats(frame, folder):
    """Each file's name, and its readers in pandas or its own library, and in PyArrow."""

    def arrow_text(path, delimiter=",", decimal="."):
        parse = pyarrow.csv.ParseOptions(delimiter=delimiter)
        convert = pyarrow.csv.ConvertOptions(decimal_point=decimal)
        return pyarrow.csv.read_csv(path, parse_options=parse, convert_options=convert)

    x = frame.drop(columns="label").to_numpy()
    content = frame.to_csv(index=False)
    (folder / "plain.csv").write_text(content)
    yield "plain.csv", pd.read_csv, arrow_text
    (folder / "semicolons.csv").write_text(content.translate(str.maketrans(",.", ";,")))
    yield (
        "semicolons.csv",
        lambda path: pd.read_csv(path, sep=";", decimal=","),
        lambda path: arrow_text(path, ";", ","),
    )
    (folder / "spaces.txt").write_text(content.replace(",", "  "))
    yield "spaces.txt", lambda path: pd.read_csv(path, sep=r"\s+"), None
    with pyarrow.output_stream(folder / "packed.csv.gz") as file:
        file.write(content[: content.index("\n", len(content) // 4) + 1].encode())
    yield "packed.csv.gz", pd.read_csv, arrow_text
    frame.to_parquet(folder / "table.parquet")
    yield "table.parquet", pd.read_parquet, pyarrow.parquet.read_table
    frame.assign(id=[f"row-{row}" for row in frame.index]).to_parquet(folder / "with-ids.parquet")
    yield "with-ids.parquet", pd.read_parquet, pyarrow.parquet.read_table
    (folder / "200-files").mkdir()
    for number, rows in enumerate(np.array_split(frame.index, 200)):
        frame.iloc[rows].to_parquet(folder / f"200-files/{number:03}.parquet", index=False)
    yield "200-files", pd.read_parquet, pyarrow.parquet.read_table
    frame[: len(frame) // SHEET_SHARE].to_excel(folder / "sheet.xlsx", index=False)
    yield "sheet.xlsx", lambda path: pd.read_excel(path, engine="calamine"), None
    np.save(folder / "array.npy", x)
    yield "array.npy", np.load, None
    zarr.create_array(folder / "array.zarr", data=x, chunks=(16_384, COLUMNS))
    yield "array.zarr", lambda path: zarr.open_array(path)[:], None


def ingest_rows(rows, folder):
    """Ingest also checks, sorts, digests and stores what the others only read."""
    for name, usual, arrow in formats(table(rows), folder):
        path = folder / name

        def fresh(path=path):
            shutil.rmtree(folder / "store", ignore_errors=True)
            return ingest(open_store(folder / "store"), [str(path)], ReadOptions())

        count, ours = fresh().count, best_time(fresh, 2)
        peers = [read and best_time(lambda r=read, p=path: r(p), 2) for read in (usual, arrow)]
        yield name, f"{count:,}", ours, *(seconds / ours if seconds else "" for seconds in peers)


def command(*arguments):
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        if run([str(argument) for argument in arguments]):
            raise SystemExit(err.getvalue())


def model_rows(method, folder):
    """Each command beside a script that does its job with pandas and `KDEClassifier`."""
    data, store, out = data_file("letter.csv"), folder / "models", folder / "out.csv"
    where, classifier = ("--store", store), KDEClassifier(method)

    def fit():
        shutil.rmtree(store, ignore_errors=True)
        command("fit", data, "--name", "m", "--method", method, *where)

    def fit_script():
        frame = pd.read_csv(data)
        classifier.fit(frame.drop(columns="label"), frame["label"])

    def score_script():
        frame = pd.read_csv(data)
        chances = pd.DataFrame(classifier.predict_proba(frame.drop(columns="label")))
        frame.join(chances.add_prefix("p_")).to_csv(out, index=False)

    def load():
        model = open_store(store).model("m")
        model.score_samples(np.zeros((1, len(model.columns))))

    jobs = [
        ("fit", fit, fit_script),
        ("score", lambda: command("score", "m", data, "--out", out, *where), score_script),
        ("load, and score one row", load, None),
        ("sample 200,000", lambda: command("sample", "m", "-n", 200_000, "-o", out, *where), None),
        ("bandwidths", lambda: command("bandwidths", "m", "-o", f"{out}.parquet", *where), None),
    ]
    for name, ours, script in jobs:
        seconds = best_time(ours, 2)
        yield name, seconds, best_time(script, 2) / seconds if script else ""


def main(rows=200_000, method=DEFAULT_METHOD):
    with tempfile.TemporaryDirectory() as scratch:
        header = [f"Ingest, {COLUMNS} columns", "Rows", "Seconds", "Speed / pandas", "/ PyArrow"]
        print_table(header, ingest_rows(rows, Path(scratch)))
        header = [f"{method} on letter", "Seconds", "Speed / script"]
        print_table(header, model_rows(method, Path(scratch)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
