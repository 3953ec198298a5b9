"""Hashes of rows and of positions, which no choice of blocks can change."""

import numpy as np

from kde_tasks.blocks import Array
from kde_tasks.blocks.rows import cut

CACHED_VALUES = 2**15


def row_hashes(x: Array) -> Array:
    """A 64-bit hash of each float64 row."""
    keys = _keys(0, x.shape[1])
    hashes = np.empty(len(x), np.uint64)
    for run in cut(len(x), 1 + CACHED_VALUES // x.shape[1]):
        # Adding zero makes −0.0 and 0.0 one value.
        hashes[run] = _scramble((x[run] + 0.0).view(np.uint64) + keys).sum(axis=1)
    return hashes


def uniforms(seed: int, rows: Array, columns: int) -> Array:
    """(len(rows), columns) values in [0, 1), each decided by the seed, its row and its column."""
    keys = _keys(seed, columns)
    values = np.empty((len(rows), columns))
    for run in cut(len(rows), 1 + CACHED_VALUES // columns):
        bits = _scramble(_scramble(rows[run].astype(np.uint64))[:, None] + keys)
        values[run] = (bits >> np.uint64(11)).view(np.int64) * 2.0**-53
    return values


def _keys(seed: int, count: int) -> Array:
    return np.random.PCG64(seed).random_raw(count)


def _scramble(bits: Array) -> Array:
    """The output function of SplitMix64, in place."""
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits
