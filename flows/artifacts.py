"""A sweep's table and plots, as artifacts of its flow run."""

import base64

from prefect.artifacts import create_image_artifact, create_table_artifact

from flows.jobs.sweep import Sweep
from flows.reporting.plots import entropy_plots
from flows.summary import Record
from flows.text import printable

MOST_ROWS = 1000


def publish(sweep: Sweep) -> None:
    """Descriptions are shown as Markdown, so they hold none of the user's text."""
    records = sweep.results.to_pylist()
    part = f"The first {MOST_ROWS:,} of {len(records):,} cells. " * (len(records) > MOST_ROWS)
    shown = records[:MOST_ROWS]
    unused = [name for name in ("repeat", "message") if not any(row[name] for row in shown)]
    create_table_artifact(
        [_row(record, unused) for record in shown],
        key="entropies",
        description=f"{part}In nats. Query them with `mllkde results --run {sweep.run}`.",
    )
    for plot in entropy_plots(records):
        image = f"data:image/png;base64,{base64.b64encode(plot.png()).decode()}"
        create_image_artifact(image, key=plot.name, description=f"{plot.title}. {plot.caption}")


def _row(record: Record, unused: list[str]) -> dict[str, object]:
    row = {"class": printable(record["class"])}
    row |= {name: record[name] for name in ("method", "dims", "samples", "repeat")}
    for name in ("entropy", "stderr"):
        row[name] = "" if record[name] is None else f"{record[name]:.3f}"
    row["status"] = record["status"] + ", reused" * record["reused"]
    row["message"] = printable(record["message"] or "")
    return {name: row[name] for name in row if name not in unused}
