"""Put rows that lie near each other next to each other."""

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows, take

LEAF_ROWS = 32
MOST_AXES = 8
"""Only the widest axes are split, which bounds the driver's memory at any number of columns."""


def spatial_order(x: Rows, engine: Engine) -> Array:
    """The rows' order in a k-d tree whose nodes are the aligned runs of 32, 64, 128… rows."""
    count, dims = x.shape
    order = np.arange(count)
    if count <= LEAF_ROWS:
        return order
    axes = np.arange(dims)
    if dims > MOST_AXES:
        spreads = _spreads(take(x, order[:: max(1, count // 256)])[None])[0]
        axes = np.argsort(-spreads, kind="stable")[:MOST_AXES]
    points = np.concatenate(engine.collect(_columns, count, x, axes, width=dims))
    half = 1 << ((count - 1).bit_length() - 1)
    while half >= LEAF_ROWS:
        whole = count - count % (2 * half)
        if whole:
            _split(points, order[:whole].reshape(-1, 2 * half), half)
        if count - whole > half:
            _split(points, order[None, whole:], half)
        half //= 2
    return order


def _columns(block: slice, x: Rows, axes: Array) -> Array:
    return x[block].take(axes, axis=1)


def _spreads(samples: Array) -> Array:
    """Each axis's spread in each (rows, axes) sample."""
    return np.abs(samples - samples.mean(axis=1, keepdims=True)).sum(axis=1)


def _split(points: Array, nodes: Array, first: int) -> None:
    """Bring to the front of each node its `first` lowest rows along its widest axis."""
    step = max(4, nodes.shape[1] // 32)
    axes = _spreads(points.take(nodes[:, ::step], axis=0)).argmax(axis=1)
    keys = points.take(nodes * points.shape[1] + axes[:, None])
    nodes[:] = np.take_along_axis(nodes, keys.argpartition(first, axis=1), axis=1)
