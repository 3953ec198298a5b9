"""Find the step to which each column was rounded."""

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows

FIRST_ROWS = 1024
WITNESSES = 64
ROUNDS = 12
# Decimals, float32 and printed fractions all lie a little off their grid.
SLACK = 0.1
# A step under a thousandth of every gap is too fine for its noise to matter.
DIVISORS = np.arange(1.0, 1001.0)
TRIAL_GAPS = 12
COINCIDENCE = 1e-6


def find_steps(x: Rows, engine: Engine) -> Array:
    """For each column, the largest step of which all gaps between values are multiples, or 0.

    The first rows suggest a grid. All rows are then checked against it, and those that miss it
    join the next guess, so continuous columns cost no pass at all.
    """
    count, columns = x.shape
    witnesses = dict(enumerate(np.unique(column) for column in x[:FIRST_ROWS].T))
    steps = np.zeros(columns)
    for _ in range(ROUNDS):
        for column, values in witnesses.items():
            steps[column] = _step(values)
        pending = [j for j, values in witnesses.items() if steps[j] or len(values) == 1]
        if not pending or count <= FIRST_ROWS:
            return steps
        origins = np.array([witnesses[j][0] for j in pending])
        found = engine.collect(
            _off_grid, count, x, pending, origins, steps[pending], width=3 * columns
        )
        misses = {
            j: _lowest(np.concatenate(parts)) for j, *parts in zip(pending, *found, strict=True)
        }
        witnesses = {j: np.union1d(witnesses[j], new) for j, new in misses.items() if len(new)}
    steps[list(witnesses)] = 0
    return steps


def _off_grid(
    block: slice, x: Rows, columns: list[int], origins: Array, steps: Array
) -> list[Array]:
    values = x[block].take(columns, axis=1)
    off = _misses(values - origins, steps)
    found = [np.empty(0)] * len(columns)
    for j in np.flatnonzero(off.any(axis=0)):
        found[j] = _lowest(values[off[:, j], j])
    return found


def _lowest(values: Array) -> Array:
    return np.unique(values)[:WITNESSES]


def _misses(offsets: Array, steps: Array | float) -> Array:
    """Which offsets lie off the grid. With no step, the grid is the origin alone."""
    nearest = np.rint(offsets / np.where(steps, steps, np.inf))
    nearest *= steps
    nearest -= offsets
    return np.abs(nearest, out=nearest) > SLACK * steps


def _step(values: Array) -> float:
    """The step of ascending, distinct values."""
    gaps = np.sort(np.diff(values))
    # 0.1 + 0.2 and 0.3 are one value.
    rounding = 1e-12 * (values[-1] - values[0]) + 4 * np.spacing(np.abs(values).max())
    gaps = gaps[gaps > rounding]
    if len(gaps) < 2:
        return float(gaps.sum())
    multiples = np.outer(gaps[1:TRIAL_GAPS] / gaps[0], DIVISORS)
    error = np.abs(multiples - np.rint(multiples)).max(axis=0)
    # Any few numbers nearly fit some fine grid, so the fit must be too good to be chance.
    chance = (2 * error) ** len(multiples) * DIVISORS**2
    for divisor in DIVISORS[(chance < COINCIDENCE) & (error < 2 * SLACK)]:
        step = _refined(gaps[0] / divisor, gaps)
        if step > rounding and not _misses(values - values[0], step).any():
            return step
    return 0.0


def _refined(step: float, gaps: Array) -> float:
    """Sharpen a step on ever longer gaps, each time enough to count the steps in the next."""
    used = 0
    while used < len(gaps):
        used = int(np.searchsorted(gaps, 4 * gaps[used]))
        step = gaps[:used].sum() / np.rint(gaps[:used] / step).sum()
    return float(step)
