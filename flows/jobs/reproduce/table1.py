"""The seven image rows of Barnard's Table I."""

import math
from functools import partial
from operator import itemgetter
from statistics import fmean

from flows.job import Job
from flows.jobs.reproduce.barnard import IMAGE_CELLS, PAPER
from flows.jobs.reproduce.entropies import Line, draw_gains, lines_of
from flows.jobs.reproduce.exhibits import Exhibit, Table
from flows.jobs.reproduce.sweeps import LOOKS, NO_FLOOR, both_protocols
from flows.reporting.drawing import Plot
from flows.reporting.points import grouped
from flows.settings.reproduce import ReproduceSettings
from kde_tasks.errors import InputError
from storage.datasets import Outline, ingest
from storage.tables.formats import open_table
from storage.tables.sources import list_sources

_ROWS = {cell["class"]: cell["samples"] for cell in IMAGE_CELLS}
_LEFT_OUT = {"rawred_mean", "rawblue_mean", "rawgreen_mean"}
_NAMELESS = "column1"


def run(settings: ReproduceSettings, job: Job) -> list[Exhibit]:
    settings = job.stage("Check the file", _prepared_as_in_paper, settings, job)
    cells = both_protocols(settings, job, dims=[5], classes=list(_ROWS))
    classes = grouped(lines_of([*IMAGE_CELLS, *cells]), itemgetter("class"))
    lines = [line for own in classes.values() for line in own]
    notes = [
        "The paper's MLL has no floor and no stated stopping rule; its Hall widths were faulty.",
        "Under loo a kernel's width has seen the row that it scores, so only held-out rows "
        "show which method fits better.",
        "Held out, rounded columns get noise one step wide, so compare only along a line.",
    ]
    return [
        Table("table1", "Table I: entropies of the image classes, in nats", lines, notes),
        Table("table1-agreement", "Leave-one-out entropies, less the paper's", _agreement(classes)),
        Plot("table1", "Table I, image classes", "", partial(draw_gains, classes)),
    ]


def _prepared_as_in_paper(settings: ReproduceSettings, job: Job) -> ReproduceSettings:
    """The published file has no name for its classes; copies often have other spellings."""
    assert settings.data is not None
    with open_table(list_sources([settings.data]).files[0], settings.read_options()) as table:
        names = table.names
    drop = [name for name in names if name.lower().replace("-", "_") in _LEFT_OUT]
    wrong_file = f"{settings.data} is not segmentation.test of UCI's Image Segmentation data"
    if len(drop) < len(_LEFT_OUT):
        raise InputError(f"{wrong_file}: it has no columns RAWRED-, RAWBLUE- and RAWGREEN-MEAN.")
    label = settings.label or [name for name in names if name == _NAMELESS]
    update = {"label": label, "drop": [*settings.drop, *drop], "unique": True}
    prepared = settings.model_copy(update=update)

    def check(outline: Outline) -> None:
        if dict(zip(outline.labels, outline.counts, strict=True)) != _ROWS:
            raise InputError(f"{wrong_file}: its classes or their sizes are not the paper's.")

    ingest(job.store, [settings.data], prepared.read_options(), check=check)
    return prepared


def _agreement(classes: dict[str, list[Line]]) -> list[Line]:
    pairs = [{line["protocol"]: line for line in own} for own in classes.values()]
    records = []
    for method in LOOKS:
        printed = NO_FLOOR if method.startswith("mll") else method
        values = [(pair["loo"][method], pair[PAPER][printed]) for pair in pairs]
        if misses := [abs(ours - theirs) for ours, theirs in values if None not in (ours, theirs)]:
            typical = math.sqrt(fmean(miss**2 for miss in misses))
            records.append({"method": method, "root mean square": typical, "largest": max(misses)})
    return records
