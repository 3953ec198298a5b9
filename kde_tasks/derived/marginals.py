"""The density of some of the columns. A kernel's marginal keeps its tail."""

from dataclasses import replace

import numpy as np

from kde_tasks.blocks import Array, Engine
from kde_tasks.blocks.executor import one_blas_thread
from kde_tasks.derived.factors import full_widths
from kde_tasks.model import KernelSet, Model, Transform


def marginal(model: Model, columns: Array) -> Model:
    sets = (of_columns(kernels, model.transform, columns) for kernels in model.sets)
    ordered = tuple(kernels.in_spatial_order(Engine()) for kernels in sets)
    return Model(scaling_of(model.transform, columns), ordered)


def scaling_of(transform: Transform, columns: Array) -> Transform:
    """What the transform does to these columns before it mixes them."""
    return Transform(transform.offset[columns], transform.scale[columns])


def of_columns(kernels: KernelSet, transform: Transform, columns: Array) -> KernelSet:
    """The kernels over these columns in this order, in the coordinates of `scaling_of`."""
    if transform.matrix is None:
        back = np.eye(kernels.dims)[:, columns]
        centres = kernels.centres[:].take(columns, axis=1)
    else:
        with one_blas_thread():
            back = np.linalg.inv(transform.matrix)[:, columns]
            centres = kernels.centres[:] @ back
    widths = kernels.widths
    # Over few columns, a triangle is smaller than a low-rank kernel's vectors.
    few = kernels.shape == "low-rank" and len(columns) <= widths.shape[1]
    if kernels.shape == "full" or transform.matrix is not None or few:
        widths = full_widths(kernels, back)
        return replace(kernels, shape="full", centres=centres, widths=widths, scale=1.0)
    if kernels.shape != "spherical":
        widths = widths[:].take(columns, axis=-1)
    return replace(kernels, centres=centres, widths=widths)
