"""Methods compared cell by cell, since in one cell they all see the same rows and folds."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from operator import itemgetter
from statistics import fmean

from flows.reporting.points import grouped
from flows.summary import Record, Summary, mean_and_error

_CELL = itemgetter("class", "space", "dims", "samples", "repeat")


def paired_differences(records: Sequence[Record], sizes: Collection[int | str]) -> Summary | None:
    """Each method's entropy less that of the one that is most often lowest.

    `sizes` are those that the sweep asked for; any other is all of its class's rows.
    """
    answered = grouped((record for record in records if record["status"] == "ok"), _CELL)
    cells = [own for own in answered.values() if len(own) > 1]
    if not cells:
        return None
    wins = Counter(min(own, key=itemgetter("entropy"))["method"] for own in cells)
    ((best, won),) = wins.most_common(1)
    pairs = [
        {**record, "difference": record["entropy"] - reference["entropy"]}
        for own in cells
        for reference in own
        if reference["method"] == best
        for record in own
        if record is not reference
    ]
    others = list(grouped(pairs, itemgetter("method")))
    unit = "class" if len({pair["class"] for pair in pairs}) > 1 else "repeat"

    def design(pair: Record) -> tuple[float, float]:
        dims = math.inf if pair["space"] == "original" else pair["dims"]
        return dims, pair["samples"] if pair["samples"] in sizes else math.inf

    rows: list[list[str | int]] = []
    for place, own in sorted(grouped(pairs, design).items()):
        methods = grouped(own, itemgetter("method"))
        names = ["all" if size == math.inf else f"{size:,}" for size in place]
        rows.append([*names, *(_entry(methods.get(method, []), unit) for method in others)])
    units = "classes" if unit == "class" else "repeats"
    note = (
        f"{best} is lowest in {won:,} of {len(cells):,} cells. Each entry is a method's entropy "
        f"less {best}'s on the same rows and folds, in nats: the mean ± its standard error over "
        f"{units}, and the {units} in which that method is lower."
    )
    return Summary(["dims", "samples", *others], rows, [note])


def _entry(pairs: Sequence[Record], unit: str) -> str:
    if not pairs:
        return ""
    units = grouped(pairs, itemgetter(unit)).values()
    differences = [fmean(pair["difference"] for pair in own) for own in units]
    mean, stderr = mean_and_error(differences)
    if len(differences) == 1:
        return f"{mean:+.3f}"
    return f"{mean:+.3f} ± {stderr:.3f} ({sum(it < 0 for it in differences)}/{len(differences)})"
