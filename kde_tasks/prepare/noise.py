"""Uniform noise one step wide, which gives rounded values a differential entropy."""

from kde_tasks.blocks import Array
from kde_tasks.prepare.hashing import uniforms


def with_noise(x: Array, numbers: Array, steps: Array, seed: int) -> Array:
    """The rows `x`, each with the noise that belongs to its row number."""
    noisy = uniforms(seed, numbers, len(steps))
    noisy -= 0.5
    noisy *= steps
    noisy += x
    return noisy
