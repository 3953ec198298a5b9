"""The density of some of the columns. A kernel's marginal keeps its tail."""

from dataclasses import replace

import numpy as np

from kde_tasks.blocks import Array, Engine
from kde_tasks.derived.kernels import full_widths, on_axes
from kde_tasks.model import KernelSet, Model, Transform


def marginal(model: Model, columns: Array) -> Model:
    model, engine = on_axes(model), Engine()
    sets = tuple(_marginal(kernels, columns, engine) for kernels in model.sets)
    return Model(of_columns(model.transform, columns), sets)


def of_columns(transform: Transform, columns: Array) -> Transform:
    return Transform(transform.offset[columns], transform.scale[columns])


def _marginal(kernels: KernelSet, columns: Array, engine: Engine) -> KernelSet:
    if kernels.shape == "full":
        widths = full_widths(kernels, np.eye(kernels.dims)[:, columns], engine)
        kernels = replace(kernels, widths=widths, scale=1.0)
    elif kernels.shape != "spherical":
        kernels = replace(kernels, widths=kernels.widths[:].take(columns, axis=-1))
    kernels = replace(kernels, centres=kernels.centres[:].take(columns, axis=1))
    return kernels.in_spatial_order(engine)
