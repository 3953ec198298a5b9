"""The seeded draws behind `--samples` and `--repeats`."""

import numpy as np

from kde_tasks.blocks import Array
from kde_tasks.blocks.rows import cut

_DRAWS = 0x6D6C6C


def repeat_seed(seed: int, repeat: int) -> int:
    """The first repeat has the seed itself, so that it matches the library's `entropy`."""
    return int(np.random.SeedSequence([seed, repeat]).generate_state(1)[0]) if repeat else seed


def draw_rows(count: int, samples: int, seed: int) -> Array | None:
    """The ascending numbers of `samples` rows out of `count`, or None for all of them.

    Each row gets a random ticket and the lowest win, so a larger draw holds every smaller one.
    """
    if samples >= count:
        return None
    random = np.random.default_rng([seed, _DRAWS])
    rows, tickets = np.empty(0, np.int64), np.empty(0)
    for block in cut(count, max(samples, 2**20)):
        rows = np.concatenate([rows, np.arange(block.start, block.stop)])
        tickets = np.concatenate([tickets, random.random(block.stop - block.start)])
        lowest = np.argpartition(tickets, samples - 1)[:samples]
        rows, tickets = rows[lowest], tickets[lowest]
    return np.sort(rows)
