"""The density of some of the columns. A kernel's marginal keeps its tail."""

from dataclasses import replace

import numpy as np

from kde_tasks.blocks import Array, Engine
from kde_tasks.blocks.executor import one_blas_thread
from kde_tasks.derived.factors import as_low_rank, full_widths
from kde_tasks.model import KernelSet, Model, Transform


def marginal(model: Model, columns: Array) -> Model:
    """Over these columns in this order. Each coordinate depends on no later column than its own."""
    offset, scale = model.transform.offset[columns], model.transform.scale[columns]
    with one_blas_thread():
        if model.transform.matrix is None:
            matrix, sets = None, (_selected(kernels, columns) for kernels in model.sets)
        else:
            axes, upper = np.linalg.qr(np.linalg.inv(model.transform.matrix)[:, columns])
            matrix, sets = np.linalg.inv(upper), (_turned(kernels, axes) for kernels in model.sets)
        ordered = tuple(kernels.in_spatial_order(Engine()) for kernels in sets)
    return Model(Transform(offset, scale, matrix), ordered)


def _selected(kernels: KernelSet, columns: Array) -> KernelSet:
    if kernels.shape == "full" or _is_crowded(kernels, len(columns)):
        return _as_full(kernels, np.eye(kernels.dims)[:, columns])
    if kernels.shape != "spherical":
        kernels = replace(kernels, widths=kernels.widths[:].take(columns, axis=-1))
    return replace(kernels, centres=kernels.centres[:].take(columns, axis=1))


def _turned(kernels: KernelSet, axes: Array) -> KernelSet:
    """Along these orthonormal axes. A round kernel stays round, so a low rank stays low."""
    count = axes.shape[1]
    if kernels.shape == "full" or _is_crowded(kernels, count):
        return _as_full(kernels, axes)
    widths = as_low_rank(kernels, kernels.widths[:])
    if np.ptp(widths[:, 0], axis=1).any():
        return _as_full(kernels, axes)
    if kernels.shape != "low-rank":
        return replace(
            kernels, shape="spherical", centres=kernels.centres[:] @ axes, widths=widths[:, 0, :1]
        )
    turned = (widths.reshape(-1, kernels.dims) @ axes.astype(widths.dtype)).reshape(
        len(kernels), -1, count
    )
    turned[:, 0] = widths[:, 0, :1]
    return replace(kernels, centres=kernels.centres[:] @ axes, widths=turned)


def _is_crowded(kernels: KernelSet, columns: int) -> bool:
    """Over few columns, a triangle is smaller than a low-rank kernel's vectors."""
    return kernels.shape == "low-rank" and columns <= kernels.widths.shape[1]


def _as_full(kernels: KernelSet, back: Array) -> KernelSet:
    centres, widths = kernels.centres[:] @ back, full_widths(kernels, back)
    return replace(kernels, shape="full", centres=centres, widths=widths, scale=1.0)
