"""The design of the TIMIT and DT rows of Barnard's Table I, on any labelled table."""

from functools import partial
from operator import itemgetter

from flows.job import Job
from flows.jobs.reproduce.barnard import SPEECH_CELLS
from flows.jobs.reproduce.entropies import draw_gains, gains, lines_of
from flows.jobs.reproduce.exhibits import Exhibit, Table
from flows.jobs.reproduce.sweeps import both_protocols
from flows.reporting.drawing import Plot
from flows.reporting.points import grouped
from flows.settings.reproduce import ReproduceSettings
from flows.summary import reasons
from kde_tasks.errors import InputError
from storage.datasets import Dataset, Outline, ingest

DIMS, SAMPLES = [5, 10], [500, 1000]
MOST_CLASSES = 10


def run(settings: ReproduceSettings, job: Job) -> list[Exhibit]:
    dataset = job.stage("Check the data", _read, settings, job)
    largest = sorted(dataset.labels, key=lambda label: -dataset.classes[label].count)
    classes = settings.classes or [it for it in dataset.labels if it in largest[:MOST_CLASSES]]
    cells = both_protocols(settings, job, dims=DIMS, samples=SAMPLES, classes=classes)
    design = itemgetter("dims", "samples")
    lines = sorted(lines_of([*SPEECH_CELLS, *cells]), key=design)
    means = [
        {"dims": dims, "samples": samples, "protocol": protocol, "classes": len(own)} | gains(own)
        for (dims, samples, protocol), own in grouped(
            lines, itemgetter("dims", "samples", "protocol")
        ).items()
    ]
    notes = [
        f"TIMIT and the DT corpus are not free, so {dataset.name} stands in for them: compare the "
        "methods' order, not the numbers. speech.csv has every class's entropies.",
        *reasons(cells),
    ]
    rows = {
        f"{dims} dims, {samples:,} rows": own
        for (dims, samples), own in grouped(lines, design).items()
    }
    return [
        Table("speech", "Entropies of the speech classes", lines, printed=False),
        Table("speech-gains", "Nats of entropy below lcv's, averaged over classes", means, notes),
        Plot("speech", "Table I, speech, on a stand-in", "", partial(draw_gains, rows)),
    ]


def _read(settings: ReproduceSettings, job: Job) -> Dataset:
    def check(outline: Outline) -> None:
        if len(outline.columns) < DIMS[0] or max(outline.counts) < SAMPLES[0]:
            raise InputError(
                f"speech needs {DIMS[0]} columns and a class of {SAMPLES[0]} rows; {settings.data} "
                f"has {len(outline.columns)} and {max(outline.counts):,}."
            )

    assert settings.data is not None
    return ingest(job.store, [settings.data], settings.read_options(), check=check)
