"""Add a model's log-densities, and its classes' probabilities, to the rows of a table."""

import functools
import math
import uuid
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from flows.job import Job
from flows.settings.models import ScoreSettings
from flows.sizing import Work
from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.blocks.rows import TILE_ROWS
from kde_tasks.model import Precision
from storage.datasets.as_table import as_table
from storage.datasets.ingest import stored_dataset
from storage.location import Location
from storage.models import StoredModel, open_model
from storage.tables.carrying import Carried, carry
from storage.tables.cells import is_text
from storage.tables.labels import classes_of, label_array
from storage.tables.names import distinct_names, listed, loosely
from storage.tables.options import ReadOptions
from storage.tables.writing import check_output, keeps_types, write_table

BATCH_VALUES = 2**22
LONG_BLOCK = 8192
SECONDS_PER_OPERATION = 4e-11


def score(settings: ScoreSettings, job: Job) -> int:
    """Write the data with each row's log-density and, if the model has classes, its class."""
    check_output(settings.out, [settings.data])
    model = job.stage("Open the model", open_model, job.store, settings.model, settings.classes)
    if model.unfitted:
        job.notice(f"The model has no density for the classes {listed(model.unfitted)}.")
    if not model.is_comparable:
        job.notice("Each class has its own basis, so each gets a log-density and none is chosen.")
    return job.stage("Score the rows", _score, settings, job, model)


def _score(settings: ScoreSettings, job: Job, model: StoredModel) -> int:
    dataset = stored_dataset(job.store, [settings.data], ReadOptions())
    source = settings.data if dataset is None else as_table(dataset)
    labels, typed = settings.label or model.label_columns, keeps_types(settings.out)
    with carry(source, settings.read_options(), model.columns, labels, typed) as rows:
        check_output(settings.out, rows=rows.count)
        scorer = _Scorer(job, model, rows, settings.precision, labels)
        write_table(scorer.batches(typed), settings.out)
    for notice in [
        *rows.notices,
        *scorer.notices(),
        f"Wrote {rows.count:,} rows to {settings.out}.",
    ]:
        job.notice(notice)
    return rows.count


class _Scorer:
    def __init__(
        self,
        job: Job,
        model: StoredModel,
        rows: Carried,
        precision: Precision,
        labels: Iterable[str],
    ) -> None:
        self._job, self._model, self._rows, self._precision = job, model, rows, precision
        wanted = [loosely(label) for label in labels]
        present = {loosely(name): name for name in rows.schema.names}
        self._labels = [present[name] for name in wanted] if present.keys() >= set(wanted) else []
        self._classes = label_array(model.classes)
        if any(is_text(rows.schema.field(name)) for name in self._labels):
            self._classes = pa.array(model.classes)
        self._added = ["log_density"]
        if not model.is_comparable:
            self._added = [f"log_density_{label}" for label in model.classes]
        elif model.label_columns:
            self._added += ["predicted", *(f"p_{label}" for label in model.classes)]
        self._carried = distinct_names([*self._added, *rows.schema.names])[len(self._added) :]
        self._done = self._gaps = self._labelled = self._right = 0

    def batches(self, typed: bool) -> Iterator[pa.RecordBatch]:
        names = self._carried + self._added
        if names[0] in self._rows.nameless and not typed:
            names[0] = ""  # So that pandas and R take it for the rows' names again.
        size = max(1, BATCH_VALUES // (len(self._rows.schema) + len(self._added)))
        for batch in _rebatched(self._rows.batches(), size):
            x = self._rows.values(batch)
            gaps = np.isnan(x.max(axis=1))
            logs = np.zeros((len(x), len(self._model.members)))
            if not gaps.all():
                logs[~gaps] = _log_densities(self._job, self._model, x[~gaps], self._precision)
            columns = [*batch.columns, *self._columns(batch, logs, gaps)]
            self._done, self._gaps = self._done + len(x), self._gaps + int(gaps.sum())
            self._job.progress("rows", self._done, self._rows.count)
            yield pa.RecordBatch.from_arrays(columns, names)

    def notices(self) -> Iterator[str]:
        names = zip(self._carried, self._rows.schema.names, strict=True)
        if renamed := [new for new, old in names if new != old]:
            yield f"Columns that had the names of scores are now {listed(renamed)}."
        if self._gaps:
            yield f"{self._gaps:,} of {self._done:,} rows have a missing value, and so no score."
        if self._labelled:
            share = self._right / self._labelled
            yield f"The predicted class is the label in {share:.1%} of {self._labelled:,} rows."

    def _columns(self, batch: pa.RecordBatch, logs: Array, gaps: Array) -> list[pa.Array]:
        def column(values: Array) -> pa.Array:
            return pa.array(values, mask=gaps if gaps.any() else None)

        if not self._model.is_comparable:
            return list(map(column, np.ascontiguousarray(logs.T)))
        total, posteriors = self._model.combined(logs)
        if not self._model.label_columns:
            return [column(total)]
        best = posteriors.argmax(axis=1)
        if self._labels:
            self._compare(batch, best, gaps)
        predicted = self._classes.take(column(best))
        return [column(total), predicted, *map(column, np.ascontiguousarray(posteriors.T))]

    def _compare(self, batch: pa.RecordBatch, best: Array, gaps: Array) -> None:
        codes, labels = classes_of([batch[name] for name in self._labels], len(best))
        places = {label: place for place, label in enumerate(self._model.classes)}
        known = np.array([bool(label) for label in labels])[codes] & ~gaps
        right = np.array([places.get(label, -1) for label in labels])[codes] == best
        self._labelled += int(known.sum())
        self._right += int((right & known).sum())


def _rebatched(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Batches of one size, so that scores don't depend on how files were cut."""
    held: list[pa.RecordBatch] = []
    room = size
    for batch in batches:
        while len(batch):
            held.append(batch[:room])
            batch, room = batch[room:], room - len(held[-1])
            if not room:
                yield pa.concat_batches(held)
                held, room = [], size
    if held:
        yield pa.concat_batches(held)


def _log_densities(job: Job, model: StoredModel, x: Array, precision: Precision) -> Array:
    """On this process's threads, unless there is a cluster and the work repays it."""
    cost = sum(math.prod(it.widths.shape) + len(it) * (it.dims + 16) for it in model.kernel_sets)
    work = Work(SECONDS_PER_OPERATION * cost * len(x), 0)
    if not (job.block_rows or (job.cluster.is_dask and job.cluster.needs_blocks(work))):
        return model.log_densities(x, Engine(), precision)
    workspace = job.store.workspace(f"score-{uuid.uuid4().hex}")
    # A large model is read again for each block, so blocks are few unless each is long.
    slots = job.cluster.slots()[0]
    blocks = slots * min(max(len(x) // (slots * LONG_BLOCK), 1), 4)
    block_rows = job.block_rows or TILE_ROWS * math.ceil(len(x) / blocks / TILE_ROWS)
    engine = Engine(job.cluster.executor(), workspace, block_rows)
    address = model.location, model.name, tuple(model.classes)
    try:
        return np.concatenate(
            engine.collect(_score_rows, len(x), engine.put(x), address, precision)
        )
    finally:
        workspace.clear()


def _score_rows(
    block: slice, x: Rows, address: tuple[Location, str, tuple[str, ...]], precision: Precision
) -> Array:
    return _model_at(*address).log_densities(x[block], Engine(), precision)


@functools.lru_cache(1)
def _model_at(location: Location, name: str, classes: tuple[str, ...]) -> StoredModel:
    """A worker reads the model once for all its blocks. A digest is in its address."""
    return StoredModel.at(location, name).only(classes)
