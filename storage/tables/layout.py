"""Decide what each column is: a feature, the label, the group, or spare."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from kde_tasks.errors import InputError
from storage.tables.cells import Kind, as_matrix, as_numbers, kind_of
from storage.tables.names import find_columns, is_unnamed, listed, loosely
from storage.tables.options import LABEL_NAMES, ReadOptions
from storage.tables.table import Table

_COUNTER_NAMES = ("id", "index", "row", "#", "no", "no.", "nr", "nr.")


@dataclass(frozen=True)
class Layout:
    """Taken from the first file, and binding on the others. It is plain JSON."""

    kinds: dict[str, Kind]
    """Of every column, in order."""
    features: list[str]
    labels: list[str]
    group: str | None = None
    spare: list[str] = field(default_factory=list)
    """Left out without the user's asking."""
    late: dict[str, Kind] = field(default_factory=dict)
    """The columns whose first values came only after the sample."""
    notices: list[str] = field(default_factory=list)


def plan_layout(table: Table, options: ReadOptions, late: dict[str, Kind]) -> Layout:
    names, origin = table.names, table.origin
    sample = dict(zip(names, table.sample, strict=True))
    kinds = column_kinds(table) | late
    notices = renaming_notices(table)
    labels = find_columns(options.label, names, origin)
    group = find_columns([options.group], names, origin)[0] if options.group else None
    taken = {*labels, group, *find_columns(options.drop, names, origin)}
    if not labels:
        labels = _implied_label(table, [name for name in names if name not in taken])
        if labels and not origin.startswith("example:"):
            notices.append(f"Took the column {labels[0]!r} for the label.")
    if group in labels:
        raise InputError(f"{group!r} cannot be both the label and the group.")
    free = [name for name in names if name not in taken and name not in labels]
    numeric = [name for name in free if kinds[name] == "number"]
    written = dict(zip(names, table.written_names, strict=True))
    has_header = any(table.written_names)
    counters = [
        name
        for name in numeric
        if (has_header and is_unnamed(written[name]) and _whole_numbers(sample[name]))
        or (loosely(name) in _COUNTER_NAMES and len(numeric) > 1 and _counts_rows(sample[name]))
    ]
    features = [name for name in numeric if name not in counters]
    if not features:
        raise InputError(f"{origin} has no column of numbers left to use, of {listed(names)}.")
    for kind, called in (("text", "text"), ("date", "date"), ("other", "non-numeric")):
        notices += _left_out(called, [name for name in free if kinds[name] == kind])
    notices += _left_out(
        "empty", [name for name in free if kinds[name] == "empty" and written[name]]
    )
    notices += _left_out("row-number", counters)
    if len(features) > 1 and _counts_rows(sample[features[0]]):
        notices.append(f"{features[0]!r} only counts up; if it is no feature, give it to --drop.")
    used = set(features)
    spare = [name for name in free if name not in used]
    return Layout(kinds, features, labels, group, spare, late, notices)


def column_kinds(table: Table) -> dict[str, Kind]:
    return dict(zip(table.names, map(kind_of, table.sample), strict=True))


def _implied_label(table: Table, free: list[str]) -> list[str]:
    found = [name for name in free if name.casefold() in LABEL_NAMES or name == table.label]
    if len(found) > 1:
        raise InputError(
            f"In {table.origin}, any of {listed(found)} could be the label; "
            "give one to --label, and the others to --drop."
        )
    return found


def renaming_notices(table: Table) -> list[str]:
    counts = Counter(filter(None, table.written_names))
    renamed = [
        name
        for name, written in zip(table.names, table.written_names, strict=True)
        if counts[written] > 1
    ]
    return [f"Columns that shared a name are now {listed(renamed, 20)}."] if renamed else []


def _left_out(kind: str, names: list[str]) -> list[str]:
    plural = "s" * (len(names) > 1)
    return [f"Left out the {kind} column{plural} {listed(names, 20)}."] if names else []


def _whole_numbers(column: pa.Array) -> bool:
    values = as_matrix([as_numbers(column, None)[0]])[:, 0]
    return bool((values == np.floor(values)).all())


def _counts_rows(column: pa.Array) -> bool:
    values = as_matrix([as_numbers(column, None)[0]])[:, 0]
    return len(values) >= 10 and bool((np.diff(values) == 1).all())
