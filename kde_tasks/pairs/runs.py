"""Runs of consecutive centres and tiles of queries, and the boxes that bound them."""

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.blocks.rows import TILE_ROWS
from kde_tasks.pairs.compiling import helper
from kde_tasks.pairs.lanes import load_offset, store

RUN = TILE_ROWS
"""Centres that share an origin and a bounding box, and are summed or skipped together."""

LOW, HIGH, ORIGIN = range(3)
"""The rows of a box."""


def run_count(rows: int) -> int:
    return -(-rows // RUN)


def rows_of(runs: slice) -> slice:
    return slice(runs.start * RUN, runs.stop * RUN)


def runs_of(rows: slice) -> slice:
    return slice(rows.start // RUN, run_count(rows.stop))


def in_runs(rows: Array) -> Array:
    """(runs, RUN, …), with the last run filled up by repeating the last row."""
    short = -len(rows) % RUN
    if short:
        rows = np.concatenate([rows, np.repeat(rows[-1:], short, axis=0)])
    return rows.reshape(-1, RUN, *rows.shape[1:])


def boxes_of(runs: Array) -> Array:
    """(runs, 3, d): the lowest corner, the highest corner and the middle of each run."""
    low = high = runs
    # Halving keeps NumPy's inner loop long; a reduction along the run would loop over d.
    while (half := low.shape[1] // 2) > 0:
        low = np.minimum(low[:, :half], low[:, half:])
        high = np.maximum(high[:, :half], high[:, half:])
    return np.concatenate([low, high, low / 2 + high / 2], axis=1)


def run_boxes(x: Rows, engine: Engine) -> Rows:
    count, dims = x.shape
    return engine.map(_run_boxes, run_count(count), x, width=2 * dims, unit=RUN)[0]


def _run_boxes(runs: slice, x: Rows) -> Array:
    return boxes_of(in_runs(x[rows_of(runs)]))


def box_of(rows: Array) -> Array:
    return np.stack([rows.min(axis=0), rows.max(axis=0)])


def squared_gaps(boxes: Array, box: Array) -> Array:
    """(runs, d): how far each run's box is from `box` along each axis, squared."""
    gaps = np.maximum(boxes[:, LOW] - box[HIGH], box[LOW] - boxes[:, HIGH])
    with np.errstate(over="ignore"):
        return np.maximum(gaps, 0) ** 2


@helper
def fill_tile(queries: Array, first: int, tile: Array, box: Array) -> None:
    """Lay queries across the lanes of the (d, lanes) `tile`, repeating the last, and bound them."""
    for axis in range(tile.shape[0]):
        low = high = queries[first, axis]
        for lane in range(tile.shape[1]):
            value = queries[min(first + lane, len(queries) - 1), axis]
            tile[axis, lane] = value
            low, high = min(low, value), max(high, value)
        box[LOW, axis], box[HIGH, axis] = low, high


@helper
def gap(boxes: Array, run: int, box: Array, axis: int) -> float:
    """How far a run's box is from a tile's along one axis."""
    return max(
        boxes[run, LOW, axis] - box[HIGH, axis], box[LOW, axis] - boxes[run, HIGH, axis], 0.0
    )


@helper
def squared_gap(boxes: Array, run: int, box: Array) -> float:
    total = 0.0
    for axis in range(box.shape[1]):
        total += gap(boxes, run, box, axis) ** 2
    return total


@helper
def to_lanes(rows: Array, first: int, tile: Array) -> None:
    """Lay rows across the lanes of a (columns, lanes) `tile`, repeating the last."""
    for lane in range(tile.shape[1]):
        row = min(first + lane, len(rows) - 1)
        for column in range(len(tile)):
            tile[column, lane] = rows[row, column]


@helper
def from_lanes(tile: Array, first: int, rows: Array) -> None:
    for lane in range(min(tile.shape[1], len(rows) - first)):
        for column in range(len(tile)):
            rows[first + lane, column] = tile[column, lane]


@helper
def centre_tile(tile: Array, origin: Array, centred: Array) -> None:
    """Move the tile to an origin in float64, so that rounding it costs little."""
    for axis in range(tile.shape[0]):
        store(centred, axis, load_offset(tile, axis, origin[axis], centred))


@helper
def tree_span(count: int) -> int:
    """With `step` below this, `home ^ step` visits every run, those nearest in the tree first."""
    span = 1
    while span < count:
        span *= 2
    return span
