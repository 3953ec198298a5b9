"""Between a model's sets and plain arrays of kernels in the user's units."""

import math
from typing import Any

import numpy as np
from scipy.special import betaln

from kde_tasks.blocks import Array, Engine
from kde_tasks.derived.factors import as_low_rank, full_widths, full_widths_at
from kde_tasks.errors import InputError
from kde_tasks.model import KernelSet, Model, Shape, Transform, pack_triangles, unpack_triangles

MOST_BANDWIDTH_BYTES = 2**32


def model_of(centres: Array, bandwidths: Any, weights: Array, tail: Any, engine: Engine) -> Model:
    """Kernels as a user gives them, with one set for each tail. Weights of 0 are dropped."""
    count, dims = centres.shape
    shape, widths = _checked_widths(np.asarray(bandwidths, np.float64), count, dims)
    tails = np.asarray(tail, np.float64)
    if tails.shape not in ((), (count,)) or not (tails > 0).all():
        raise InputError("tail must be positive: one number, or one for each kernel")
    sets = []
    for value in np.unique(tails):
        rows = np.flatnonzero((tails == value) & (weights > 0))
        if len(rows):
            log_weights = np.log(weights[rows]) - math.log(weights.sum())
            kernels = KernelSet(shape, centres[rows], widths[rows], log_weights, rows, float(value))
            sets.append(kernels.in_spatial_order(engine))
    return Model(Transform.identity(dims), tuple(sets))


def log_kernel(distances: Array, tail: float, dims: int) -> Array:
    """The log-density of a kernel of unit width, at these squared distances."""
    if math.isinf(tail):
        return -(distances + dims * math.log(2 * math.pi)) / 2
    peak = math.lgamma(dims / 2) - betaln(tail / 2, dims / 2) - dims / 2 * math.log(math.pi * tail)
    return peak - (tail + dims) / 2 * np.log1p(distances / tail)


def lower_factors(kernels: KernelSet, index: Array, back: Array) -> Array:
    """Lower-triangular H of the kernels at `index`, in units whose steps are Δy @ back."""
    return unpack_triangles(full_widths_at(kernels, index, back), back.shape[1])


class KernelTable:
    """A model's kernels as arrays in the user's units: by training row, and set after set."""

    def __init__(self, model: Model) -> None:
        self._model = model
        sizes = [len(kernels) for kernels in model.sets]
        sets = np.repeat(np.arange(len(sizes)), sizes)
        sources = np.concatenate([kernels.sources[:] for kernels in model.sets])
        one_for_each_row = len(np.unique(sources)) == len(sources) and sources.min() >= 0
        self._order = np.lexsort((sources,) if one_for_each_row else (sources, sets))
        self.sources: Array = sources[self._order]
        self.tails: Array = np.array([kernels.tail for kernels in model.sets])[sets[self._order]]

    @property
    def centres(self) -> Array:
        centres = self._joined([kernels.centres[:] for kernels in self._model.sets])
        return self._model.transform.invert(centres)

    @property
    def weights(self) -> Array:
        return np.exp(self._joined([kernels.log_weights[:] for kernels in self._model.sets]))

    @property
    def bandwidths(self) -> Array:
        """(n, d) widths if every kernel lies along the axes, or else (n, d, d) lower factors."""
        model, count = self._model, len(self._order)
        shapes = {kernels.shape for kernels in model.sets}
        if model.transform.matrix is None and shapes <= {"spherical", "diagonal"}:
            parts = [as_low_rank(k, k.widths[:])[:, 0] * np.sqrt(k.scale) for k in model.sets]
            return self._joined(parts) * model.transform.scale
        if 8 * count * model.dims**2 > MOST_BANDWIDTH_BYTES:
            raise InputError(
                f"{count:,} matrices of {model.dims} × {model.dims} pass the limit of 4 GiB; "
                "read their compact form in density_.sets"
            )
        packed = [full_widths(kernels, model.transform.back) for kernels in model.sets]
        return unpack_triangles(self._joined(packed), model.dims)

    def _joined(self, parts: list[Array]) -> Array:
        return np.concatenate(parts)[self._order]


def _checked_widths(bandwidths: Array, count: int, dims: int) -> tuple[Shape, Array]:
    if not np.isfinite(bandwidths).all():
        raise InputError("bandwidths must be finite")
    if bandwidths.shape == (count, dims, dims):
        if np.triu(bandwidths, 1).any() or (np.diagonal(bandwidths, 0, 1, 2) <= 0).any():
            raise InputError(
                "matrix bandwidths must be lower-triangular with a positive diagonal; "
                "for covariances, pass numpy.linalg.cholesky of them"
            )
        return "full", pack_triangles(bandwidths)
    if bandwidths.shape not in ((), (count,), (count, 1), (count, dims)):
        raise InputError(
            f"bandwidths has shape {bandwidths.shape}; for these centres give one number, or "
            f"shape ({count},), ({count}, {dims}) or ({count}, {dims}, {dims})"
        )
    if (bandwidths <= 0).any():
        raise InputError("bandwidths must be positive")
    if bandwidths.shape == (count, dims):
        return "diagonal", bandwidths
    return "spherical", np.broadcast_to(bandwidths.reshape(-1, 1), (count, 1))
