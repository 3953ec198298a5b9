"""Draw rows from a stored model."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from flows.job import Job
from flows.settings.models import SampleSettings
from storage.models import StoredModel, open_model
from storage.tables.cells import from_numpy
from storage.tables.labels import label_columns
from storage.tables.threads import in_order
from storage.tables.writing import check_output, write_table

BATCH_VALUES = 2**20


def sample(settings: SampleSettings, job: Job) -> int:
    """Write new rows in the data's own columns and units, with classes in their proportions."""
    check_output(settings.out, rows=settings.rows)
    model = job.stage("Open the model", open_model, job.store, settings.model, settings.classes)
    job.stage("Draw the rows", lambda: write_table(_batches(settings, job, model), settings.out))
    job.notice(f"Wrote {settings.rows:,} rows to {settings.out}.")
    return settings.rows


def _batches(settings: SampleSettings, job: Job, model: StoredModel) -> Iterator[pa.RecordBatch]:
    """Drawing is quicker than writing, so workers would gain nothing."""
    size = max(1, BATCH_VALUES // len(model.columns))
    labels = label_columns(model.classes, len(model.label_columns))

    def batch(start: int) -> pa.RecordBatch:
        random = np.random.default_rng([settings.seed, start])
        x, classes = model.draw(min(size, settings.rows - start), random)
        columns = [from_numpy(column) for column in np.ascontiguousarray(x.T)]
        columns += [label.take(from_numpy(classes)) for label in labels]
        return pa.RecordBatch.from_arrays(columns, [*model.columns, *model.label_columns])

    done = 0
    for drawn in in_order(batch, range(0, settings.rows, size)):
        yield drawn
        done += len(drawn)
        job.progress("rows", done, settings.rows)
