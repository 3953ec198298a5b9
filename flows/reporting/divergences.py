"""The divergences between classes, as shaded matrices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from statistics import fmean

from flows.reporting.plots import MOST_CLASSES
from flows.reporting.points import grouped, level_name
from flows.summary import Record

MOST_MATRICES = 50

_COMPARISON = itemgetter("method", "space", "dims", "samples")


@dataclass(frozen=True)
class Entry:
    text: str
    detail: str
    shade: float = 0
    """From 0 to 1, where 1 marks the closest pair of classes."""


@dataclass(frozen=True)
class Matrix:
    title: str
    note: str
    rows: dict[str, list[Entry]]


def matrices(divergences: Sequence[Record], information: Sequence[Record]) -> list[Matrix]:
    """One for each comparison, repeats averaged. The one with the most information leads."""
    pairs = grouped(divergences, _COMPARISON)
    comparisons = sorted(
        grouped(information, _COMPARISON).items(),
        key=lambda item: -max(it["mutual_information"] or -math.inf for it in item[1]),
    )
    return [_matrix(pairs.get(key, []), repeats) for key, repeats in comparisons[:MOST_MATRICES]]


def _matrix(pairs: list[Record], repeats: list[Record]) -> Matrix:
    method, space, dims, samples = _COMPARISON(repeats[0])
    rows = "all rows" if samples is None else f"{samples:,} rows of each class"
    title = f"{method}, {level_name(None if space == 'original' else dims)}, {rows}"
    good = [it for it in repeats if it["status"] == "ok"]
    if not good:
        return Matrix(title, f"{repeats[0]['status']}: {repeats[0]['message']}", {})
    value, stderr = (fmean(it[name] for it in good) for name in ("mutual_information", "stderr"))
    note = f"The mutual information with the label is {value:.3f} ± {stderr:.3f} nats."
    labels = list(grouped(pairs, itemgetter("class")))
    if len(labels) > MOST_CLASSES:
        note += f" These are the first {MOST_CLASSES} of {len(labels):,} classes."
    labels = labels[:MOST_CLASSES]
    cells = grouped(pairs, itemgetter("class", "other"))
    apart = [
        math.log1p(max(it["divergence"], 0))
        for it in pairs
        if it["status"] == "ok" and it["class"] != it["other"]
    ]
    span = min(apart, default=0), max(apart, default=0)
    entries = {row: [_entry(cells[row, column], *span) for column in labels] for row in labels}
    return Matrix(title, note, entries)


def _entry(repeats: list[Record], closest: float, farthest: float) -> Entry:
    good = [it for it in repeats if it["status"] == "ok"]
    if not good:
        return Entry("na", repeats[0]["message"])
    if good[0]["class"] == good[0]["other"]:
        return Entry("", "")
    value, stderr = (fmean(it[name] for it in good) for name in ("divergence", "divergence_stderr"))
    shade = (farthest - math.log1p(max(value, 0))) / (farthest - closest or 1)
    text = f"{value:.{(value < 10) + (value < 100)}f}" if value < 1e5 else f"{value:.0e}"
    return Entry(text, f"{value:.3f} ± {stderr:.3f}", shade)
