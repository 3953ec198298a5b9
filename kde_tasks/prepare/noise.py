"""Uniform noise one step wide, which gives rounded values a differential entropy."""

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.prepare.hashing import uniforms


def add_noise(x: Rows, steps: Array, seed: int, engine: Engine) -> Rows:
    if not steps.any():
        return x
    return engine.map(_add_noise, x.shape[0], x, steps, seed, width=3 * x.shape[1])[0]


def with_noise(x: Array, numbers: Array, steps: Array, seed: int) -> Array:
    """The rows `x`, each with the noise that belongs to its row number."""
    noisy = uniforms(seed, numbers, len(steps))
    noisy -= 0.5
    noisy *= steps
    noisy += x
    return noisy


def _add_noise(block: slice, x: Rows, steps: Array, seed: int) -> Array:
    return with_noise(x[block], np.arange(block.start, block.stop), steps, seed)
