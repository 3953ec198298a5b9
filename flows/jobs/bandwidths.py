"""Write out the kernels of a stored model."""

from collections.abc import Iterator

import pyarrow as pa

from flows.job import Job
from flows.settings.models import BandwidthsSettings
from storage.models import open_model
from storage.models.kernels import has_whole_bandwidths, kernel_records
from storage.tables.writing import check_output, write_table


def bandwidths(settings: BandwidthsSettings, job: Job) -> int:
    """Write a record for each kernel: its source row, class, set, weight, tail, centre and H."""
    model = job.stage("Open the model", open_model, job.store, settings.model, settings.classes)
    count = sum(map(len, model.kernel_sets))
    check_output(settings.out, rows=count)
    if not has_whole_bandwidths(model):
        job.notice(f"H is too large to list, so its widths are. It is whole in {model.location}.")

    def batches() -> Iterator[pa.RecordBatch]:
        done = 0
        for batch in kernel_records(model):
            yield batch
            done += len(batch)
            job.progress("kernels", done, count)

    job.stage("Write the kernels", lambda: write_table(batches(), settings.out))
    job.notice(f"Wrote {count:,} kernels to {settings.out}.")
    return count
