"""Units, the sets of rows that must never validate each other, and folds made of them."""

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.prepare.hashing import row_hashes

DISCRETE_SHARE = 0.01
SMALL_UNIT = 0.01
"""Units up to this share of the rows need no care to keep folds even."""


def hash_rows(x: Rows, engine: Engine) -> Array:
    return np.concatenate(engine.collect(_hash_rows, x.shape[0], x, width=2 * x.shape[1]))


def units_of(hashes: Array, groups: Array | None) -> Array | None:
    """Each row's unit, numbered by first appearance, or None if every row is its own.

    A unit is a group, or a row and its repeats; units that share a row are one.
    """
    copies, originals = _repeats(hashes)
    if groups is None:
        if not len(copies):
            return None
        is_original = np.ones(len(hashes), bool)
        is_original[copies] = False
        units = np.cumsum(is_original, dtype=np.int32) - 1
        units[copies] = units[originals]
        return units
    units = _by_first_appearance(groups)
    apart = units[copies] != units[originals]
    return _joined(units, units[copies[apart]], units[originals[apart]]) if apart.any() else units


def assign_folds(count: int, units: Array | None, seed: int, folds: int = 5) -> Array:
    """Each row's fold. Folds are near in size, and fewer than `folds` only if the units are.

    Folds are ranges of random keys, so a row added at the end leaves nearly all others in theirs.
    """
    sizes = None if units is None else np.bincount(units)
    random = np.random.default_rng([seed, folds])
    keys = random.random(count if sizes is None else len(sizes), np.float32)
    if units is None or sizes is None:
        return _ranges(keys, folds)
    if sizes.max() <= SMALL_UNIT * count:
        return _ranges(keys[units], folds)
    order = np.lexsort((keys, -sizes))
    # Largest first, dealt there and back, so that no fold always gets the larger unit.
    there_and_back = np.r_[0:folds, folds - 1 : -1 : -1]
    dealt = np.empty(len(sizes), np.int8)
    dealt[order] = np.resize(there_and_back.astype(np.int8), len(sizes))
    return dealt[units]


def _ranges(keys: Array, folds: int) -> Array:
    firsts = np.unique(np.arange(folds) * len(keys) // folds)[1:]
    numbers = np.zeros(len(keys), np.int8)
    for edge in np.partition(keys, firsts)[firsts]:
        numbers += keys >= edge
    return numbers


def _hash_rows(block: slice, x: Rows) -> Array:
    return row_hashes(x[block])


def _repeats(hashes: Array) -> tuple[Array, Array]:
    """The rows that repeat an earlier one, and the first row that each repeats."""
    ascending = np.sort(hashes)
    repeated = ascending[1:][ascending[1:] == ascending[:-1]]
    del ascending
    values, extra = np.unique(repeated, return_counts=True)
    # A common row is a discrete value, which new data will hold too.
    values = values[(extra < 2) | (extra + 1 <= DISCRETE_SHARE * len(hashes))]
    if not len(values):
        return np.empty(0, int), np.empty(0, int)
    rows = np.flatnonzero(values.take(np.searchsorted(values, hashes), mode="clip") == hashes)
    _, first, which = np.unique(hashes[rows], return_index=True, return_inverse=True)
    originals = rows[first[which]]
    return rows[rows != originals], originals[rows != originals]


def _by_first_appearance(labels: Array) -> Array:
    # Groups come in runs, and there are far fewer runs to sort than rows.
    starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    _, first, which = np.unique(labels[starts], return_index=True, return_inverse=True)
    ranks = np.argsort(np.argsort(first)).astype(np.int32)
    return np.repeat(ranks[which], np.diff(starts, append=len(labels)))


def _joined(groups: Array, these: Array, those: Array) -> Array:
    count = groups.max() + 1
    links = coo_array((np.ones(len(these)), (these, those)), shape=(count, count))
    _, joined = connected_components(links, directed=False)
    sizes = np.bincount(joined, np.bincount(groups))
    # Rows that recur by chance can chain most groups together, leaving nothing to train on.
    chained = sizes.max() > len(groups) / 2 and np.count_nonzero(joined == sizes.argmax()) > 2
    return groups if chained else _by_first_appearance(joined)[groups]
