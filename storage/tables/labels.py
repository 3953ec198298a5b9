"""From the columns of a label to the names of classes, and back."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kde_tasks.blocks import Array
from storage.tables.cells import as_text
from storage.tables.names import listed, loosely
from storage.tables.options import ONE_CLASS

WHOLE_NUMBER = r"0|-?[1-9][0-9]{0,14}"
"""Written so that it survives being read as a number, by a spreadsheet too."""


def classes_of(columns: Sequence[pa.Array], count: int) -> tuple[Array, list[str]]:
    """A code for each row, and the class of each code, which is '' if a cell is empty."""
    parts = [as_text(column) for column in columns]
    if not parts:
        return np.zeros(count, np.int32), [ONE_CLASS]
    if len(parts) == 1:
        return parts[0]
    every = np.stack([codes for codes, _ in parts], axis=1)
    combinations, codes = np.unique(every, axis=0, return_inverse=True)
    labels = [
        _joined([texts[code] for code, (_, texts) in zip(row, parts, strict=True)])
        for row in combinations
    ]
    return codes.reshape(-1), labels


def label_columns(labels: Sequence[str], count: int) -> list[pa.Array]:
    """The values of `count` columns that give these classes."""
    if count == 1:
        return [label_array(labels)]
    parts = [re.findall(r"(?s)(?:\\.|[^\\/])+", label) for label in labels]
    return [
        label_array([re.sub(r"(?s)\\(.)", r"\1", row[place]) for row in parts])
        for place in range(count)
    ]


def label_array(labels: Sequence[str]) -> pa.Array:
    """Whole numbers if all of them are, so that they compare equal to the user's own."""
    if all(re.fullmatch(WHOLE_NUMBER, label) for label in labels):
        return pa.array(map(int, labels), pa.int64())
    return pa.array(labels, pa.string())


def lookalike_notices(labels: Sequence[str]) -> list[str]:
    alike: dict[str, list[str]] = {}
    for label in labels:
        alike.setdefault(loosely(label).rstrip("."), []).append(label)
    found = [label for group in alike.values() if len(group) > 1 for label in group]
    return [f"These labels are alike, but stay distinct classes: {listed(found)}."] if found else []


def _joined(parts: list[str]) -> str:
    """Escaped, so that a/b with c stays apart from a with b/c."""
    escaped = (part.replace("\\", "\\\\").replace("/", "\\/") for part in parts)
    return "/".join(escaped) if all(parts) else ""
