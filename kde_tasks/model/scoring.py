"""Sums over a set of kernels, in float32 wherever that keeps the promised precision."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
lazy from scipy.special import betaln

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.model.kernel_set import KernelSet
from kde_tasks.pairs import spatial_order
from kde_tasks.pairs.packing import Packed
from kde_tasks.pairs.profiles import GAUSSIAN_RATE
from kde_tasks.pairs.pruning import block_sums, plan

Precision = Literal["single", "double", "rough"]


class _Tolerance(NamedTuple):
    skipping: float
    """The share of a sum that skipped kernels may come to."""
    absolute: float
    relative: float
    """Rounding may move a log-sum by absolute + relative·|value|."""


_TOLERANCES = {
    "double": _Tolerance(2e-11, 0, 0),
    "single": _Tolerance(3e-5, 6e-5, 1e-5),
    "rough": _Tolerance(3e-3, 3e-2, 1e-3),
}
_LN2 = math.log(2)
_NONE_DROPPED = np.empty(0, np.int64)


def log_sums(
    kernels: KernelSet,
    queries: Rows,
    engine: Engine,
    candidates: Sequence[tuple[float, float]] | None = None,
    leave_out: Array | None = None,
    precision: Precision = "single",
) -> Array:
    """(queries, candidates): ln Σ weight·kernel, with each (scale, tail) in place of the set's.

    `leave_out` gives each query's training row, whose kernel it then doesn't see.
    """
    return add_log_sums(kernels, queries, engine, candidates, leave_out, precision)


def add_log_sums(
    kernels: KernelSet,
    queries: Rows,
    engine: Engine,
    candidates: Sequence[tuple[float, float]] | None,
    leave_out: Array | None,
    precision: Precision,
    known: Array | None = None,
    shift: float = 0.0,
    sharers: int = 1,
) -> Array:
    """`log_sums` plus `shift`, added to the sums whose logs are `known`.

    Precision is judged on that total, to which `sharers` sets contribute.
    """
    count = queries.shape[0]
    candidates = candidates or [(kernels.scale, kernels.tail)]
    if count == 0:
        return np.empty((0, len(candidates)))
    tolerance = _TOLERANCES[precision]
    table = np.array([_profile(scale, tail, kernels.dims) for scale, tail in candidates])
    profiles, constants = table[:, :3], table[:, 3] + shift
    dropped = None if leave_out is None else kernels.positions(leave_out)

    packed = kernels.packed(np.float64 if precision == "double" else np.float32, engine)
    orders, descends = plan(packed, count, profiles)
    job = _Job(profiles, constants, tolerance, sharers, descends)
    order = spatial_order(queries, engine) if orders else None
    sums, doubtful = _sums_at(order, queries, packed, dropped, known, job, engine)
    if precision != "double" and doubtful.any():
        again = np.flatnonzero(doubtful) if order is None else order[doubtful[order]]
        sums[again] = -np.inf
        for first, exact in kernels.packed_exactly(engine):
            own = None if dropped is None else dropped - first
            more = _sums_at(again, queries, exact, own, None if first else known, job, engine)[0]
            sums[again] = np.logaddexp(sums[again], more[again])
    return sums


class _Job(NamedTuple):
    profiles: Array
    constants: Array
    """What turns each profile's sum into a log-density."""
    tolerance: _Tolerance
    sharers: int
    descends: bool


def _profile(scale: float, tail: float, dims: int) -> tuple[float, float, float, float]:
    """A kernel's rate, power and steepest slope, and the log of its normalising constant."""
    if math.isinf(tail):
        return GAUSSIAN_RATE / scale, 0, scale**-0.5, -dims / 2 * math.log(2 * math.pi * scale)
    power = (tail + dims) / 2
    constant = _log_gamma_ratio(tail / 2, dims) - dims / 2 * math.log(math.pi * tail * scale)
    return 1 / (tail * scale), power, math.sqrt(2 * power / (tail * scale)), constant


@lru_cache
def _log_gamma_ratio(a: float, dims: int) -> float:
    """ln Γ(a + d/2) − ln Γ(a), which for large a would cancel if taken as written."""
    return math.lgamma(dims / 2) - float(betaln(a, dims / 2))


def _sums_at(
    index: Array | None,
    queries: Rows,
    packed: Packed,
    dropped: Array | None,
    known: Array | None,
    job: _Job,
    engine: Engine,
) -> tuple[Array, Array]:
    """Sums and doubts for the queries at `index`, worked in that order and put back in place."""
    count, dims = queries.shape
    chosen = slice(None) if index is None else index
    if index is not None:
        queries = engine.select(queries, index)
    sums, doubtful = engine.map(
        _log_sums,
        queries.shape[0],
        queries,
        packed,
        None if dropped is None else engine.put(dropped[chosen]),
        None if known is None else engine.put(known[chosen]),
        job,
        width=dims + 8 * len(job.profiles),
        cost=math.prod(packed.heights.shape)
        * (packed.coefficients.shape[2] + 20 * len(job.profiles))
        / 4,
        least=min(2**16, queries.shape[0] // 4) if job.descends else 0,
    )
    if index is None:
        return np.require(sums[:], requirements="W"), doubtful[:]
    placed = np.empty((count, len(job.profiles))), np.zeros(count, bool)
    placed[0][index], placed[1][index] = sums[:], doubtful[:]
    return placed


def _log_sums(
    block: slice, queries: Rows, packed: Packed, dropped: Rows | None, known: Rows | None, job: _Job
) -> tuple[Array, Array]:
    x = queries[block]
    rest = np.full(len(x), -np.inf) if known is None else known[block]
    with np.errstate(all="ignore"):
        sums, errors = block_sums(
            x,
            packed,
            job.profiles,
            _NONE_DROPPED if dropped is None else dropped[block],
            # Each set spends a share of its own sum and its part of the rest: `skipping` in all.
            (rest[:, None] - job.constants - math.log(job.sharers)) / _LN2,
            job.tolerance.skipping / (2 - 1 / job.sharers),
            job.descends,
        )
        empty = ~np.isfinite(sums)
        totals = np.where(empty, -np.inf, sums * _LN2 + job.constants)
        if known is not None:
            totals = np.logaddexp(totals, rest[:, None])
        allowed = job.tolerance.absolute + job.tolerance.relative * np.abs(totals)
        sure = np.exp(errors * _LN2 + job.constants - totals) <= allowed
        # A set that was skipped whole is empty too, but then the rest is far above float32's floor.
        sure &= ~empty | (rest[:, None] > -1e20) & ~np.isnan(sums)
    return totals, ~sure.all(axis=1)
