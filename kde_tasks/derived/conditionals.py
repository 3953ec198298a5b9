"""The density of the other columns, given the values of some.

Each kernel is reweighted by its marginal density at those values, and regressed on them. Given g
values at squared distance q, a Student-t's tail becomes ν + g and its scale matrix grows by
(ν + q)/(ν + g).
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from kde_tasks.blocks import Array, Engine
from kde_tasks.derived.factors import as_low_rank
from kde_tasks.derived.kernels import log_kernel
from kde_tasks.errors import InputError
from kde_tasks.model import KernelSet, Model, Shape, Transform

UNDERFLOW = -700.0


class _Regression(NamedTuple):
    shape: Shape
    widths: Array
    """Of the other columns. Like the rest, it takes the set's scale to be 1."""
    log_volumes: Array
    """(n,), ln det H of the given columns."""
    distances: Array
    """(n, alternatives), squared."""
    shifts: Array
    """(n, alternatives, other columns)."""


def conditional(model: Model, alternatives: Array) -> Model:
    """Of a `marginal`, given that its first columns hold one of the rows of `alternatives`."""
    count, old = alternatives.shape[1], model.transform
    rows = np.tile(old.offset, (len(alternatives), 1))
    rows[:, :count] = alternatives
    with np.errstate(over="ignore", invalid="ignore"):
        sets = [_conditional(kernels, old.apply(rows), count) for kernels in model.sets]
    total = logsumexp(np.concatenate([kernels.log_weights[:] for kernels in sets]))
    if not np.isfinite(total):
        raise InputError("the given values lie too far from every kernel")
    kept = (_normalised(kernels, total) for kernels in sets)
    matrix = None if old.matrix is None else old.matrix[count:, count:].copy()
    return Model(
        Transform(old.offset[count:], old.scale[count:], matrix),
        tuple(kernels.in_spatial_order(Engine()) for kernels in kept if len(kernels)),
    )


def _conditional(kernels: KernelSet, origins: Array, count: int) -> KernelSet:
    """Each of the `origins` has the `count` given coordinates, and then the others' new zero."""
    centres, tail = kernels.centres[:][:, None] - origins, kernels.tail
    regress = _regress_full if kernels.shape == "full" else _regress_low_rank
    shape, widths, log_volumes, distances, shifts = regress(kernels, -centres[:, :, :count])
    distances = distances / kernels.scale
    log_volumes = log_volumes + count / 2 * math.log(kernels.scale)
    if len(origins) > 1:
        widths = np.repeat(widths, len(origins), axis=0)
    if math.isfinite(tail):
        growth = np.sqrt((tail + distances) / (tail + count))
        widths *= growth.reshape(-1, *[1] * (widths.ndim - 1))
    heights = kernels.log_weights[:] - log_volumes
    return KernelSet(
        shape,
        (centres[:, :, count:] + shifts).reshape(-1, kernels.dims - count),
        widths,
        (heights[:, None] + log_kernel(distances, tail, count)).ravel(),
        np.repeat(kernels.sources[:], len(origins)),
        tail + count,
        kernels.scale,
    )


def _regress_full(kernels: KernelSet, offsets: Array) -> _Regression:
    """With the given columns first, a triangular factor holds the whole regression."""
    count, dims, packed = offsets.shape[2], kernels.dims, kernels.widths[:]
    starts = np.cumsum(np.arange(dims))
    diagonal = packed[:, starts[:count] + np.arange(count)]
    whitened = np.empty_like(offsets)
    for j in range(count):
        known = np.einsum("nk,nak->na", packed[:, starts[j] : starts[j] + j], whitened[:, :, :j])
        whitened[:, :, j] = (offsets[:, :, j] - known) / diagonal[:, j, None]
    slopes = packed[:, starts[count:] + np.arange(count)[:, None]]
    widths = packed.compress(np.tril_indices(dims)[1] >= count, axis=1)
    distances = (whitened**2).sum(axis=2)
    return _Regression("full", widths, np.log(diagonal).sum(axis=1), distances, whitened @ slopes)


def _regress_low_rank(kernels: KernelSet, offsets: Array) -> _Regression:
    """By Woodbury's identity, which keeps the rank. Kernels along the axes have rank 0."""
    widths, count = as_low_rank(kernels, kernels.widths[:]), offsets.shape[2]
    axes = widths[:, :1, :count].astype(np.float64)
    vectors, scaled = widths[:, 1:, :count] / axes, offsets / axes
    core = np.linalg.cholesky(np.eye(vectors.shape[1]) + vectors @ vectors.mT)
    unmixing = np.linalg.inv(core)
    along = (unmixing @ (vectors @ scaled.mT)).mT
    rest = widths[:, :, count:].copy()
    np.matmul(unmixing.astype(rest.dtype), widths[:, 1:, count:], out=rest[:, 1:])
    log_volumes = np.log(axes[:, 0]).sum(axis=1) + np.log(np.diagonal(core, 0, 1, 2)).sum(axis=1)
    distances = np.maximum((scaled**2).sum(axis=2) - (along**2).sum(axis=2), 0)
    shifts = along.astype(rest.dtype) @ rest[:, 1:]
    if kernels.shape == "low-rank":
        return _Regression("low-rank", rest, log_volumes, distances, shifts)
    return _Regression("diagonal", rest[:, 0], log_volumes, distances, shifts)


def _normalised(kernels: KernelSet, total: float) -> KernelSet:
    log_weights = kernels.log_weights[:] - total
    kept = log_weights > UNDERFLOW
    if kept.all():
        return replace(kernels, log_weights=log_weights)
    return replace(
        kernels,
        centres=kernels.centres[:][kept],
        widths=kernels.widths[:][kept],
        log_weights=log_weights[kept],
        sources=kernels.sources[:][kept],
    )
