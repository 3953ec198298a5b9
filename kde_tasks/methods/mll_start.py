"""The bandwidths from which MLL sets out."""

from typing import Any, NamedTuple

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows, take
from kde_tasks.errors import InputError
from kde_tasks.methods import find_method
from kde_tasks.methods.hall import hall_widths
from kde_tasks.methods.training import Training
from kde_tasks.model import KernelSet, Product, Transform, pack_triangles


class Start(NamedTuple):
    kernels: KernelSet
    positions: Rows
    """Which of the kernels each row starts from."""
    transform: Transform

    def moments(self, block: slice, full: bool) -> Array:
        """HHᵀ for a block of rows, or only its diagonal."""
        kernels, index = self.kernels, self.positions[block]
        if self.transform.matrix is None and kernels.shape in ("spherical", "diagonal"):
            variances = (take(kernels.widths, index) * self.transform.scale) ** 2 * kernels.scale
            return variances[:, :, None] * np.eye(kernels.dims) if full else variances
        factors = self.transform.back.T @ kernels.factors(index)
        return factors @ factors.mT if full else (factors**2).sum(axis=2)


def find_start(start: Any, rows: Training, engine: Engine, seed: int) -> Start:
    """`start` is a method's name, or widths: one, one per axis, or one H per row."""
    if not isinstance(start, str):
        return _given(np.asarray(start, np.float64), rows, engine)
    if start == "hall":
        return _given(hall_widths(rows, engine), rows, engine)
    density = find_method(start).fit(rows, engine, seed)
    model = density.factors[0] if isinstance(density, Product) else density
    kernels = max(model.sets, key=lambda each: (len(each), each.log_weights[:].mean()))
    positions = np.maximum(kernels.positions(rows.sources), 0)
    return Start(kernels, engine.put(positions), model.transform)


def _given(widths: Array, rows: Training, engine: Engine) -> Start:
    dims = rows.dims
    if widths.shape in ((), (dims,)):
        widths, positions = np.broadcast_to(widths, (1, dims)), np.zeros(len(rows), np.int64)
    elif len(widths) > rows.sources.max() and widths.shape[1:] in ((), (dims,), (dims, dims)):
        widths, positions = widths[:, None] if widths.ndim == 1 else widths, rows.sources
    else:
        raise InputError(
            f"mll's start has shape {widths.shape}; give a method's name, one width, one for each "
            f"of the {dims} axes, or for each row a width, {dims} widths or a triangular factor"
        )
    full = widths.ndim == 3
    positive = widths.diagonal(axis1=1, axis2=2) if full else widths
    if not (np.isfinite(widths).all() and (positive > 0).all()):
        raise InputError("mll's start must have finite, positive widths")
    unused = np.broadcast_to(0.0, (len(widths), dims))
    stored = engine.put(pack_triangles(widths) if full else widths)
    kernels = KernelSet("full" if full else "diagonal", unused, stored, unused, unused)
    return Start(kernels, engine.put(positions), Transform.identity(dims))
