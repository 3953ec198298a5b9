"""Bounded columns, by reflection: whatever mass lies beyond a bound is folded back across it.

The mirrors tile space with images of the allowed box, numbered on each axis from 0, the box itself.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, ndtr

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.blocks.rows import cut
from kde_tasks.errors import InputError
from kde_tasks.model import Density, Precision
from kde_tasks.prepare import moments
from kde_tasks.prepare.hashing import uniforms

SOFTNESS = 0.5
"""The width of an edge's slope, in standard deviations of its column."""
PROBES = 2**16
MOST_IMAGES = 2048
BATCH_VALUES = 2**21


@dataclass(frozen=True)
class Bounds:
    low: Array
    high: Array
    """(d,), infinite where a side is open."""

    @property
    def columns(self) -> Array:
        return np.flatnonzero(np.isfinite(self.low) | np.isfinite(self.high))

    def of_columns(self, columns: Array) -> Bounds:
        return Bounds(self.low[columns], self.high[columns])

    def contain(self, x: Array) -> Array:
        return np.asarray(((x >= self.low) & (x <= self.high)).all(axis=-1))

    def image_of(self, x: Array) -> Array:
        length = self.high - self.low
        beyond = np.maximum(self.low - x, x - self.high)
        crossings = 1 + np.floor(np.maximum(beyond, 0) / length)
        return crossings * ((x > self.high).astype(float) - (x < self.low))

    def mirror(self, x: Array, images: Array) -> Array:
        """Points of the box, as they appear in those images."""
        sign, shift = self._maps(images)
        return sign * x + shift

    def fold(self, x: Array) -> Array:
        sign, shift = self._maps(self.image_of(x))
        return np.clip(sign * (x - shift), self.low, self.high)

    def _maps(self, images: Array) -> tuple[Array, Array]:
        length = np.nan_to_num(self.high - self.low, posinf=0)
        odd = images % 2 == 1
        edge = np.where(odd, np.where(images > 0, self.high, self.low), 0)
        return np.where(odd, -1.0, 1.0), 2 * edge + (images - odd * np.sign(images)) * length


def soften_edges(x: Rows, bounds: Bounds, seed: int, engine: Engine) -> Rows:
    """Mirror a random share of the rows across the bounds: half at an edge, and fewer further in.

    That turns the density's cliff into a slope, which any method can fit, and which folds back
    into exactly the density that was there.
    """
    spread = np.sqrt(moments(x, engine, full=False).variance)
    softness = np.maximum(SOFTNESS * spread, np.finfo(float).tiny)
    return engine.map(_soften, x.shape[0], x, bounds, softness, seed, width=12 * x.shape[1])[0]


@dataclass(frozen=True)
class Folded:
    """A density whose mass outside the bounds is reflected into them."""

    unfolded: Density
    bounds: Bounds
    images: Array
    """(m, d): those that hold the mass."""

    @classmethod
    def of(cls, unfolded: Density, bounds: Bounds) -> Folded:
        """Draws find the images that matter, out of exponentially or infinitely many."""
        columns = bounds.columns
        bounded = bounds.of_columns(columns)
        hit = bounded.image_of(unfolded.sample(PROBES, np.random.default_rng(0))[:, columns])
        own = np.eye(len(columns))
        neighbours = [-own[np.isfinite(bounded.low)], own[np.isfinite(bounded.high)], 0 * own[:1]]
        found = np.unique(np.concatenate([hit[hit.any(axis=1)], *neighbours]) + 0.0, axis=0)
        if len(found) > MOST_IMAGES:
            raise InputError(
                f"these bounds need {len(found):,} mirror images of every query, and the limit is "
                f"{MOST_IMAGES:,}; bound fewer columns, or take logs or logits of some"
            )
        images = np.zeros((len(found), unfolded.dims))
        images[:, columns] = found
        return cls(unfolded, bounds, images)

    @property
    def dims(self) -> int:
        return self.unfolded.dims

    def log_density(self, x: Rows, engine: Engine, precision: Precision = "single") -> Array:
        logs = np.full(x.shape[0], -np.inf)
        for batch in cut(x.shape[0], max(1, BATCH_VALUES // self.images.size)):
            rows = x[batch]
            inside = self.bounds.contain(rows)
            seen = self.bounds.mirror(rows[inside], self.images[:, None]).reshape(-1, self.dims)
            parts = self.unfolded.log_density(engine.put(seen), engine, precision)
            logs[batch][inside] = logsumexp(parts.reshape(len(self.images), -1), axis=0)
        return logs

    def sample(self, count: int, random: np.random.Generator) -> Array:
        return self.bounds.fold(self.unfolded.sample(count, random))


def _soften(block: slice, x: Rows, bounds: Bounds, softness: Array, seed: int) -> Array:
    rows = x[block]
    # Other keys than the noise of rounded columns has.
    chance = uniforms(seed + 1, np.arange(block.start, block.stop), rows.shape[1])
    with np.errstate(over="ignore"):
        down = chance < ndtr((bounds.low - rows) / softness)
        up = chance > ndtr((bounds.high - rows) / softness)
    return bounds.mirror(rows, up.astype(float) - down)
