"""Store tables as a dataset with a name."""

from functools import partial

from flows.job import Job
from flows.settings.models import IngestSettings
from storage import datasets


def ingest(settings: IngestSettings, job: Job) -> datasets.Dataset:
    """Check tables and store them as a dataset, which other jobs can then take by its name."""
    read = partial(datasets.ingest, name=settings.name, progress=partial(job.progress, "files"))
    dataset = job.stage("Read the data", read, job.store, settings.files, settings.read_options())
    for notice in dataset.notices:
        job.notice(notice)
    return dataset
