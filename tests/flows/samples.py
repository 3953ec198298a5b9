"""Small tables, and ways to compare the records of sweeps."""

import numpy as np
import pandas as pd
import pytest

CELL = ("class", "method", "space", "dims", "samples", "repeat")


def blobs(counts, seed=0, columns=3):
    """A table with a class of each size, named a, b, c…"""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(sum(counts), columns))).add_prefix("x")
    frame["x1"] += frame["x0"] ** 2
    frame["label"] = np.repeat(list("abcdefgh"[: len(counts)]), counts)
    return frame


def saved(frame, path):
    frame.to_csv(path, index=False)
    return path


def by_cell(records, column="entropy"):
    found = {tuple(record[name] for name in CELL): record[column] for record in records}
    assert len(found) == len(records), "a cell is listed twice"
    return found


def assert_same_numbers(records, expected):
    assert by_cell(records, "status") == by_cell(expected, "status")
    assert by_cell(records) == pytest.approx(by_cell(expected), abs=1e-4)
