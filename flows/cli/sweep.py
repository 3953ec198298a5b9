from functools import partial

import typer

from flows.cli.options import Format, Spec, with_settings
from flows.cli.output import complain, print_arrow, print_table
from flows.settings.sweep import SweepSettings
from flows.text import printable
lazy from flows.jobs.sweep import CellsFailed, Sweep
lazy from flows.jobs.sweep import sweep as job
lazy from flows.launch import launch
lazy from flows.summary import summarise, summarise_comparisons, summarise_truth


@with_settings
def sweep(settings: SweepSettings, spec: Spec = None, format: Format = "table") -> None:
    """Estimate each class's entropy, under every combination of the settings."""
    start = partial(launch, job, settings)  # Loaded here, not by `except` after an early Ctrl-C.
    try:
        _print(start(), format)
    except CellsFailed as failure:
        _print(failure.sweep, format)
        complain(str(failure))
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        complain("Stopped. The same command goes on from what was saved.")
        raise


def _print(run: Sweep, format: str) -> None:
    if format != "table":
        print_arrow(run.results, format)
        return
    comparisons = summarise_comparisons(run.divergences.to_pylist(), run.information.to_pylist())
    records = run.results.to_pylist()
    for place, summary in enumerate([summarise(records), *summarise_truth(records), *comparisons]):
        if place and summary.rows:
            print()
        print_table(summary.header, summary.rows, right=range(1, len(summary.header)))
        print("", *map(printable, summary.notes), sep="\n")
