"""One clean table, and ways to compare what was read with it."""

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

FEATURES = ["length", "mass", "count"]
_random = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "length": _random.normal(0, 3, 30).round(2),
        "mass": _random.uniform(1000, 90_000, 30).round(1),
        "count": _random.integers(0, 500, 30),
        "label": _random.choice(["red", "green", "José"], 30),
    }
)
CSV = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CSV.splitlines()


def text(*lines):
    return "".join(f"{line}\n" for line in lines)


def with_cell(row, column, value):
    """The clean CSV with one cell changed."""
    frame = CLEAN.astype(object)
    frame.loc[row, column] = value
    return frame.to_csv(index=False)


def frame_of(dataset):
    """A dataset's rows in the order of its files."""
    frame = pd.DataFrame(dataset.x[:], columns=dataset.columns, index=dataset.source_rows[:])
    return frame.assign(label=np.repeat(dataset.labels, dataset.counts)).sort_index()


def assert_clean(dataset, expected=CLEAN, names=FEATURES):
    found = frame_of(dataset)
    assert list(dataset.columns) == names
    assert_array_equal(found[names], expected[FEATURES])
    assert list(found["label"]) == list(expected["label"])


def notices(dataset):
    return " ".join(dataset.notices)
