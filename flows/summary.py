"""A run's results as people read them: classes down, methods across, and the best marked."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from statistics import fmean, stdev
from typing import Any

Record = Mapping[str, Any]

MOST_NOTES = 12
MOST_COMPARED = 12


@dataclass(frozen=True)
class Summary:
    """Plain text and numbers, which whoever shows them must escape."""

    header: list[str]
    rows: list[list[str | int]]
    notes: list[str]


def summarise(records: Sequence[Record]) -> Summary:
    """One run's cells, with their repeats averaged."""
    methods = list(dict.fromkeys(record["method"] for record in records))
    lines: dict[tuple[Any, ...], dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        original = record["space"] == "original"
        line = (original, record["class"], record["dims"], record["samples"])
        lines[line][record["method"]].append(record)
    both = len({original for original, *_ in lines}) > 1
    places = {label: place for place, label in enumerate(dict.fromkeys(at[1] for at in lines))}
    rows: list[list[str | int]] = []
    # Entropies compare only within a space, so its rows stand together.
    for line in sorted(lines, key=lambda at: (at[0], 0 if at[0] else at[2], places[at[1]], at[3])):
        original, label, dims, samples = line
        shown = f"all {dims}" if original and both else str(dims)
        rows.append([label, shown, samples, *_entries([lines[line][name] for name in methods])])
    notes = [_legend(records, len(methods) > 1), *reasons(records)] if records else []
    return Summary(["class", "dims", "samples", *methods], rows, notes)


def summarise_truth(records: Sequence[Record]) -> list[Summary]:
    """For a known density, its true entropy and the mean of the repeats' squared errors."""
    known = [record for record in records if record.get("true_entropy") is not None]
    if not known:
        return []
    methods = list(dict.fromkeys(record["method"] for record in known))
    errors: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for record in known:
        if record["ise"] is not None:
            errors[record["samples"]][record["method"]].append(record["ise"])
    note = f"The true entropy of all columns is {known[0]['true_entropy']:.3f}."
    if not errors:
        return [Summary([], [], [note])]
    rows: list[list[str | int]] = [
        [size, *(_squared_error(errors[size][name]) for name in methods)] for size in sorted(errors)
    ]
    return [Summary(["samples", *methods], rows, [f"Mean integrated squared error. {note}"])]


def mean_and_error(values: Sequence[float]) -> tuple[float, float]:
    """The mean of independent values, and its standard error; NaN for a single one."""
    return fmean(values), stdev(values) / math.sqrt(len(values)) if len(values) > 1 else math.nan


def _squared_error(errors: list[float]) -> str:
    if len(errors) < 2:
        return f"{errors[0]:.2e}" if errors else "na"
    return "{:.2e} ± {:.1e}".format(*mean_and_error(errors))


def summarise_comparisons(
    divergences: Sequence[Record], information: Sequence[Record]
) -> list[Summary]:
    """A matrix for each comparison's first repeat. With many classes, only its note."""
    summaries = []
    for whole in (record for record in information if record["repeat"] == 0):
        same = itemgetter("method", "space", "dims", "samples", "repeat")
        rows: dict[str, list[str | int]] = {}
        for pair in (pair for pair in divergences if same(pair) == same(whole)):
            shown = f"{pair['divergence']:.2f}" if pair["status"] == "ok" else pair["status"]
            rows.setdefault(pair["class"], [pair["class"]]).append(shown)
        samples = "all" if whole["samples"] is None else f"{whole['samples']:,}"
        note = f"{whole['method']}, {whole['dims']} dims, {samples} samples: "
        if whole["status"] == "ok":
            value = f"{whole['mutual_information']:.3f} ± {whole['stderr']:.3f}"
            note += f"the mutual information with the label is {value} nats."
        else:
            note += f"no comparison ({whole['status']}: {whole['message']})."
        if 0 < len(rows) <= MOST_COMPARED:
            summaries.append(Summary(["KL(row ‖ column)", *rows], list(rows.values()), [note]))
        else:
            summaries.append(Summary([], [], [note]))
    return summaries


def _entries(methods: list[list[Record]]) -> list[str]:
    answered = [[cell for cell in cells if cell["status"] == "ok"] for cells in methods]
    means = [fmean(cell["entropy"] for cell in cells) if cells else None for cells in answered]
    best = min((mean for mean in means if mean is not None), default=None)
    entries = []
    for cells, good, mean in zip(methods, answered, means, strict=True):
        mark = "" if len(methods) == 1 else " *" if mean == best and good else "  "
        if good:
            entries.append(f"{mean:.3f} ± {fmean(cell['stderr'] for cell in good):.3f}{mark}")
        else:
            entries.append(max((cell["status"] for cell in cells), key=len, default="") + mark)
    return entries


def _legend(records: Sequence[Record], compared: bool) -> str:
    protocol = "Leave-one-out" if records[0]["protocol"] == "loo" else "Held-out"
    repeats = 1 + max(record["repeat"] for record in records)
    averaged = f", each averaged over {repeats} repeats" if repeats > 1 else ""
    marked = " * marks the lowest in a row." if compared else ""
    return f"{protocol} entropy ± standard error, in nats{averaged}.{marked}"


def reasons(records: Sequence[Record]) -> list[str]:
    classes: dict[str, dict[str, None]] = defaultdict(dict)
    for record in records:
        if record["status"] != "ok":
            classes[f"{record['status']}: {record['message']}"][record["class"]] = None
    notes = [f"{reason} ({_some(list(labels))})" for reason, labels in classes.items()]
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = ["More reasons are in the column `message` of `mllkde results`."]
    return notes


def _some(labels: list[str]) -> str:
    more = f" and {len(labels) - 10:,} more" if len(labels) > 10 else ""
    return f"class{'es' if len(labels) > 1 else ''} {', '.join(labels[:10])}{more}"
