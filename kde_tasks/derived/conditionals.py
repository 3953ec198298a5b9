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
from kde_tasks.derived.factors import axis_widths
from kde_tasks.derived.kernels import log_kernel
from kde_tasks.derived.marginals import of_columns, scaling_of
from kde_tasks.errors import InputError
from kde_tasks.model import KernelSet, Model, Shape

UNDERFLOW = -700.0


class _Regression(NamedTuple):
    shape: Shape
    widths: Array
    """Of the other columns."""
    log_volumes: Array
    """(n,), ln det H of the given columns."""
    distances: Array
    """(n, alternatives), squared."""
    shifts: Array
    """(n, alternatives, other columns)."""


def conditional(model: Model, given: Array, alternatives: Array) -> Model:
    """Given that the columns `given` hold one of the rows of `alternatives`."""
    others = np.delete(np.arange(model.dims), given)
    values = scaling_of(model.transform, given).apply(alternatives)
    given_first = (of_columns(k, model.transform, np.r_[given, others]) for k in model.sets)
    with np.errstate(over="ignore", invalid="ignore"):
        sets = [_conditional(kernels, values) for kernels in given_first]
    total = logsumexp(np.concatenate([kernels.log_weights[:] for kernels in sets]))
    if not np.isfinite(total):
        raise InputError("the given values lie too far from every kernel")
    kept = (_normalised(kernels, total) for kernels in sets)
    return Model(
        scaling_of(model.transform, others),
        tuple(kernels.in_spatial_order(Engine()) for kernels in kept if len(kernels)),
    )


def _conditional(kernels: KernelSet, values: Array) -> KernelSet:
    """Given that the first columns hold one of the rows of `values`."""
    centres, tail, count = kernels.centres[:], kernels.tail, values.shape[1]
    regress = _regress_full if kernels.shape == "full" else _regress_low_rank
    offsets = values - centres[:, None, :count]
    shape, widths, log_volumes, distances, shifts = regress(kernels, offsets)
    widths = np.repeat(widths, len(values), axis=0)
    if math.isfinite(tail):
        growth = np.sqrt((tail + distances) / (tail + count))
        widths *= growth.reshape(-1, *[1] * (widths.ndim - 1))
    heights = kernels.log_weights[:] - log_volumes
    return KernelSet(
        shape,
        (centres[:, None, count:] + shifts).reshape(-1, kernels.dims - count),
        widths,
        (heights[:, None] + log_kernel(distances, tail, count)).ravel(),
        np.repeat(kernels.sources[:], len(values)),
        tail + count,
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
    widths, count = axis_widths(kernels), offsets.shape[2]
    axes = widths[:, :1, :count]
    vectors, scaled = widths[:, 1:, :count] / axes, offsets / axes
    core = np.linalg.cholesky(np.eye(vectors.shape[1]) + vectors @ vectors.mT)
    along = np.linalg.solve(core, vectors @ scaled.mT).mT
    rest = widths[:, :, count:].copy()
    rest[:, 1:] = np.linalg.solve(core, rest[:, 1:])
    log_volumes = np.log(axes[:, 0]).sum(axis=1) + np.log(np.diagonal(core, 0, 1, 2)).sum(axis=1)
    distances = np.maximum((scaled**2).sum(axis=2) - (along**2).sum(axis=2), 0)
    if kernels.shape == "low-rank":
        return _Regression("low-rank", rest, log_volumes, distances, along @ rest[:, 1:])
    return _Regression("diagonal", rest[:, 0], log_volumes, distances, along @ rest[:, 1:])


def _normalised(kernels: KernelSet, total: float) -> KernelSet:
    log_weights = kernels.log_weights[:] - total
    kept = log_weights > UNDERFLOW
    return replace(
        kernels,
        centres=kernels.centres[:][kept],
        widths=kernels.widths[:][kept],
        log_weights=log_weights[kept],
        sources=kernels.sources[:][kept],
    )
