"""Put a run's plots and tables into one HTML page, in which users' text stays text."""

import base64
import json
from dataclasses import dataclass
from importlib.resources import files
from operator import itemgetter
from typing import Any

import jinja2

from flows.reporting.densities import Densities
from flows.reporting.divergences import matrices
from flows.reporting.drawing import Plot, short
from flows.reporting.paired import paired_differences
from flows.reporting.plots import entropy_plots
from flows.reporting.points import grouped
from flows.summary import Record, Summary, summarise, summarise_truth
from flows.text import printable
from storage.runs.catalogue import Run

MOST_ROWS = 1000
MOST_LISTED = 12


@dataclass(frozen=True)
class Contents:
    """All that the page shows of a run, which may still be going."""

    facts: Record
    results: list[Record]
    divergences: list[Record]
    information: list[Record]

    @classmethod
    def of(cls, run: Run) -> Contents:
        tables = (run.table(name).to_pylist() for name in ("results", "divergences", "information"))
        return cls(run.plan() | run.status(), *tables)


def render(contents: Contents, densities: Densities) -> str:
    facts, results = contents.facts, contents.results
    pages = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"data_url": _data_url, "short": short}
    template = pages.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        name=results[0]["dataset"] if results else facts["source"],
        facts=facts,
        done=len(results),
        plots=entropy_plots(results),
        entropies=summarise(results),
        truths=summarise_truth(results),
        paired=paired_differences(results, facts["settings"]["samples"]),
        matrices=matrices(contents.divergences, contents.information),
        densities=densities,
        unanswered=_unanswered(results),
        settings=_settings(facts),
        most_rows=MOST_ROWS,
    )


def _data_url(plot: Plot) -> str:
    """As an image, an SVG can neither run scripts nor fetch anything."""
    return f"data:image/svg+xml;base64,{base64.b64encode(plot.svg()).decode()}"


def _unanswered(results: list[Record]) -> Summary:
    lacking = (record for record in results if record["status"] != "ok")
    columns = ["class", "method", "dims", "samples"]
    rows: list[list[str | int]] = [
        [status, reason, len(own)]
        + [_some(list(dict.fromkeys(it[name] for it in own))) for name in columns]
        for (status, reason), own in grouped(lacking, itemgetter("status", "message")).items()
    ]
    return Summary(["status", "reason", "cells", *columns], rows, [])


def _some(values: list[Any]) -> str:
    more = f" and {len(values) - MOST_LISTED:,} more" if len(values) > MOST_LISTED else ""
    return _text(values[:MOST_LISTED]) + more


def _settings(facts: Record) -> dict[str, str]:
    left_out = {cause: rows for cause, rows in facts["left_out"].items() if rows}
    origin = {name: facts.get(name) for name in ("source", "digest", "schedule", "flow_run")}
    values = {**facts["settings"], "rows left out": left_out, **origin}
    return {
        name.replace("_", "-"): _text(value)
        for name, value in values.items()
        if value or type(value) is int
    }


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
