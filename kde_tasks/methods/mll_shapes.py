"""What MLL's solvers need to know about a shape of bandwidth, for a batch of rows."""

from typing import Protocol

import numpy as np

from kde_tasks.blocks import Array
from kde_tasks.model import pack_triangles


class Bandwidths(Protocol):
    def of_moments(self, moments: Array, floors: Array) -> tuple[Array, Array]:
        """The H whose HHᵀ is nearest these moments above the floor, and which rows it holds up."""

    def metric(self, widths: Array) -> Array:
        """H⁻¹, as `weighted_moments` takes it."""

    def log_volume(self, widths: Array) -> Array: ...

    def gradient(self, widths: Array, target: Array) -> Array:
        """Of the log-likelihood against the log of a stretch of H, as far as the floor allows.

        `target` is the H of the weighted moments, from `of_moments`.
        """

    def stretched(self, widths: Array, logs: Array) -> Array:
        """The moments of H after a stretch with these logs."""

    def change(self, old: Array, new: Array) -> Array:
        """The largest relative change of a width, in any direction."""

    def stored(self, widths: Array) -> Array: ...


class Diagonal:
    """H is (rows, d), and so are moments."""

    def of_moments(self, moments: Array, floors: Array) -> tuple[Array, Array]:
        widths = np.sqrt(moments)
        return np.maximum(widths, floors), (widths <= floors).max(axis=1)

    def metric(self, widths: Array) -> Array:
        return 1 / widths

    def log_volume(self, widths: Array) -> Array:
        return np.log(widths).sum(axis=1)

    def gradient(self, widths: Array, target: Array) -> Array:
        return (target / widths) ** 2 - 1

    def stretched(self, widths: Array, logs: Array) -> Array:
        return (widths * np.exp(logs)) ** 2

    def change(self, old: Array, new: Array) -> Array:
        return np.abs(new / old - 1).max(axis=1)

    def stored(self, widths: Array) -> Array:
        return widths


class Spherical(Diagonal):
    """A diagonal H that is the same on every axis."""

    def of_moments(self, moments: Array, floors: Array) -> tuple[Array, Array]:
        evened = np.broadcast_to(moments.mean(axis=1, keepdims=True), moments.shape)
        return super().of_moments(evened, floors)

    def stored(self, widths: Array) -> Array:
        return widths[:, :1].copy()


class Full:
    """H is lower-triangular (rows, d, d), and moments are symmetric."""

    _LEAST_ROUNDNESS = 1e-6
    """Below this ratio of its narrowest width to its widest, rounding decides a kernel's shape."""

    def of_moments(self, moments: Array, floors: Array) -> tuple[Array, Array]:
        variances, axes = np.linalg.eigh(moments)
        least = np.maximum(floors**2, self._LEAST_ROUNDNESS**2 * variances[:, -1:])
        raised = _from_axes(axes, np.maximum(variances, least))
        return np.linalg.cholesky(raised), (variances <= least).any(axis=1)

    def metric(self, widths: Array) -> Array:
        return np.tril(np.linalg.inv(widths))

    def log_volume(self, widths: Array) -> Array:
        return np.log(widths.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def gradient(self, widths: Array, target: Array) -> Array:
        ratio = np.linalg.solve(widths, target)
        return ratio @ ratio.mT - np.eye(widths.shape[1])

    def stretched(self, widths: Array, logs: Array) -> Array:
        values, axes = np.linalg.eigh(logs)
        return _from_axes(widths @ axes, np.exp(2 * values))

    def change(self, old: Array, new: Array) -> Array:
        stretches = np.sqrt(np.abs(1 + np.linalg.eigvalsh(self.gradient(old, new))))
        return np.abs(stretches - 1).max(axis=1)

    def stored(self, widths: Array) -> Array:
        return pack_triangles(widths)


SHAPES: dict[str, Bandwidths] = {"spherical": Spherical(), "diagonal": Diagonal(), "full": Full()}


def _from_axes(axes: Array, variances: Array) -> Array:
    return (axes * variances[:, None]) @ axes.mT
