"""Kernels as the coefficients that the distance loops read, with bounds for each run.

With x measured from its run's origin, a kernel's squared distance is a sum of squared linear
forms z = b + a·x. Its coefficients are:

- diagonal: (b, a) for each axis
- full: for each row of H⁻¹, b and then the row up to its diagonal
- low rank: for each strip of axes, the diagonal's, which give y; and then that strip of the dense
  forms (0, a…) in y whose squares are subtracted from |y|²

Where a run is so much wider than its kernels that b would cancel, it is anchored: x is measured
from each kernel's own centre, which is slower, and b is zero.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import DTypeLike

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.blocks.rows import cut
from kde_tasks.pairs.compiling import compiled, read_only
from kde_tasks.pairs.runs import ORIGIN, RUN, boxes_of, in_runs, rows_of, run_count

DIAGONAL, FULL, LOW_RANK = range(3)
FORMS = {"spherical": DIAGONAL, "diagonal": DIAGONAL, "full": FULL, "low-rank": LOW_RANK}

STEEPNESS, SHARPNESS, SKEW = 3, 4, 5
"""More rows for each box, which hold for every kernel of the run. With these as g, s and k:
q ≥ Σ g·Δ²; along an axis, q's second derivative is at most 2s; and at most 2k·q / Σ g·Δ²."""

STRIP = 64
"""The most axes of a low-rank kernel that are worked together, so that they stay in the cache."""

PEAK, MASS, REACH, STRAIN, SIZE, ANCHORED = range(6)
"""A run's traits: log₂ of its tallest kernel (rounded up) and of all its heights together; how
far rounding can move z, per unit roundoff, at a centre and per unit of z; and its kernels,
rounded up to an even number with one of no height."""

_LONGEST_REACH = {"float32": 80, "float64": 3000}


@register_jitable
def strips(dims: int) -> tuple[int, int]:
    """How many strips cover the axes, and the axes in each."""
    count = -(-dims // STRIP)
    return count, -(-dims // count)


class Packed(NamedTuple):
    form: int
    centres: Rows
    coefficients: Rows
    """(runs, RUN, coefficients)."""
    heights: Rows
    """(runs, RUN): log₂(weight / det H), less the run's peak."""
    boxes: Rows
    traits: Rows


def pack(
    shape: str, centres: Rows, widths: Rows, log_weights: Rows, dtype: DTypeLike, engine: Engine
) -> Packed:
    count, dims = centres.shape
    values = math.prod(widths.shape[1:]) + 2 * dims
    arrays = engine.map(
        _pack,
        run_count(count),
        FORMS[shape],
        centres,
        widths,
        log_weights,
        np.dtype(dtype).name,
        width=4 * values,
        cost=values * (dims + 40),
        unit=RUN,
    )
    return Packed(FORMS[shape], centres, *arrays)


def _pack(
    runs: slice, form: int, centres: Rows, widths: Rows, log_weights: Rows, dtype: str
) -> tuple[Array, ...]:
    rows = rows_of(runs)
    points = in_runs(centres[rows])
    boxes = boxes_of(points)
    own_widths = widths[rows].astype(np.float64)
    offsets = (points - boxes[:, None, ORIGIN]).reshape(-1, points.shape[2])[: len(own_widths)]
    with np.errstate(over="ignore", under="ignore", divide="ignore"):
        forms = (_diagonal_forms, _full_forms, _low_rank_forms)[form](offsets, own_widths)
        coefficients = in_runs(forms.coefficients.astype(dtype).reshape(len(offsets), -1))
        bends = _bends(in_runs(forms.extents) ** -2, in_runs(forms.curvatures))
        # Beyond float32's range the coefficients themselves are lost.
        lost = ((forms.extents < 1e-30) | (forms.extents > 1e30)).max(axis=1)

    weights = log_weights[rows]
    heights = np.full(len(boxes) * RUN, -np.inf)
    heights[: len(weights)] = weights / math.log(2) - forms.log_volumes
    heights = in_runs(heights)
    traits = np.empty((len(boxes), 6))
    traits[:, PEAK] = np.ceil(np.nan_to_num(heights.max(axis=1), neginf=0))
    heights -= traits[:, PEAK, None]
    traits[:, MASS] = traits[:, PEAK] + np.log2(np.exp2(heights).sum(axis=1) + 1e-300)
    reaches = in_runs(forms.reaches).max(axis=1)
    traits[:, ANCHORED] = anchored = ~(reaches <= _LONGEST_REACH[dtype])
    coefficients[np.flatnonzero(anchored)[:, None], :, forms.shifts] = reaches[anchored] = 0
    traits[:, REACH] = np.where(in_runs(lost).any(axis=1), np.inf, reaches)
    traits[:, STRAIN] = in_runs(forms.strains).max(axis=1)
    traits[:, SIZE] = np.minimum(RUN, len(weights) + len(weights) % 2 - RUN * np.arange(len(boxes)))
    return coefficients, heights.astype(dtype), np.concatenate([boxes, bends], axis=1), traits


def _bends(floors: Array, curvatures: Array) -> Array:
    """Each run's steepness, sharpness and skew, from each kernel's own g and s."""
    steepness = floors.min(axis=1)
    with np.errstate(invalid="ignore"):
        skews = curvatures / (floors / steepness[:, None]).min(axis=2, keepdims=True)
    return np.stack([steepness, curvatures.max(axis=1), skews.max(axis=1)], axis=1)


class _Forms(NamedTuple):
    coefficients: Array
    shifts: Array
    """Where the b's stand among a kernel's coefficients."""
    log_volumes: Array
    """log₂ det H."""
    extents: Array
    """Widths of an axis-aligned kernel that contains this one."""
    curvatures: Array
    """The diagonal of (HHᵀ)⁻¹, or more."""
    reaches: Array
    strains: Array


def _summing_strain(dims: int) -> float:
    return 1 + math.sqrt(dims) / 4


def _diagonal_forms(offsets: Array, widths: Array) -> _Forms:
    count, dims = offsets.shape
    coefficients = np.empty((count, dims, 2))
    coefficients[:, :, 0] = shifts = -offsets / widths
    coefficients[:, :, 1] = 1 / widths
    return _Forms(
        coefficients,
        2 * np.arange(dims),
        np.log2(widths).sum(axis=1) * (dims / widths.shape[1]),
        np.broadcast_to(widths, offsets.shape),
        np.broadcast_to(widths**-2, offsets.shape),
        np.abs(shifts).max(axis=1),
        np.full(count, _summing_strain(dims)),
    )


def _full_forms(offsets: Array, widths: Array) -> _Forms:
    count, dims = offsets.shape
    coefficients = np.empty((count, widths.shape[1] + dims))
    (extents, curvatures), (reaches, strains) = np.zeros((2, count, dims)), np.empty((2, count))
    found = coefficients, extents, curvatures, reaches, strains
    _invert(read_only(offsets), read_only(widths), np.empty((dims + 2, dims)), *found)
    diagonal = np.cumsum(np.arange(1, dims + 1)) - 1
    log_volumes = np.log2(np.abs(widths[:, diagonal])).sum(axis=1)
    strains += _summing_strain(dims)
    return _Forms(coefficients, diagonal, log_volumes, extents, curvatures, reaches, strains)


@compiled
def _invert(
    offsets: Array,
    lower: Array,
    scratch: Array,
    coefficients: Array,
    extents: Array,
    curvatures: Array,
    reaches: Array,
    strains: Array,
) -> None:
    count, dims = offsets.shape
    inverse, deviations, column_sums = scratch[:dims], scratch[dims], scratch[dims + 1]
    for kernel in range(count):
        reach = strain = 0.0
        for row in range(dims):
            start = row * (row + 1) // 2
            target = inverse[row]
            variance = 0.0
            for column in range(dims):
                target[column] = 0.0
            for earlier in range(row):
                entry, source = lower[kernel, start + earlier], inverse[earlier]
                variance += entry * entry
                for column in range(earlier + 1):
                    target[column] -= entry * source[column]
            pivot = lower[kernel, start + row]
            deviations[row] = math.sqrt(variance + pivot * pivot)
            target[row] = 1.0
            column_sums[row] = shift = row_reach = row_strain = 0.0
            for column in range(row + 1):
                value = target[column] = target[column] * (1 / pivot)
                coefficients[kernel, start + row + 1 + column] = value
                curvatures[kernel, column] += value * value
                shift -= value * offsets[kernel, column]
                row_reach += (value * offsets[kernel, column]) ** 2
                row_strain += (value * deviations[column]) ** 2
                column_sums[column] += abs(lower[kernel, start + column]) * (1 / deviations[row])
            coefficients[kernel, start + row] = shift
            reach, strain = max(reach, row_reach, shift * shift), max(strain, row_strain)
        reaches[kernel], strains[kernel] = math.sqrt(reach), math.sqrt(strain)
        # Gershgorin's bound on the largest eigenvalue of the correlation matrix.
        stretch = 0.0
        for row in range(dims):
            total = 0.0
            for column in range(row + 1):
                total += abs(lower[kernel, row * (row + 1) // 2 + column]) * column_sums[column]
            stretch = max(stretch, total / deviations[row])
        for row in range(dims):
            extents[kernel, row] = deviations[row] * math.sqrt(min(stretch, dims))


def _low_rank_forms(offsets: Array, widths: Array) -> _Forms:
    """Woodbury's identity: with y = Δ/w and G = F/w, q = |y|² − |L⁻¹Gy|², where LLᵀ = I + GGᵀ."""
    count, dims = offsets.shape
    axes, rank = widths[:, :1], widths.shape[1] - 1
    diagonal = _diagonal_forms(offsets, axes[:, 0])
    loadings = widths[:, 1:] / axes
    capacitance = loadings @ loadings.transpose(0, 2, 1) + np.eye(rank)
    lower = np.linalg.cholesky(capacitance)
    pieces, length = strips(dims)
    # The distance loop takes forms four at a time.
    coefficients = np.zeros((count, pieces, 2 * length + (rank + -rank % 4) * (1 + length)))
    dense = coefficients[:, :, 2 * length :].reshape(count, pieces, -1, 1 + length)
    unmixing = np.linalg.inv(lower)
    for piece, strip in enumerate(cut(dims, length)):
        size = strip.stop - strip.start
        coefficients[:, piece, : 2 * size] = diagonal.coefficients[:, strip].reshape(count, -1)
        np.matmul(unmixing, loadings[:, :, strip], out=dense[:, piece, :rank, 1 : 1 + size])
    stretch = np.abs(capacitance).sum(axis=2).max(axis=1, initial=1)
    return diagonal._replace(
        coefficients=coefficients,
        shifts=(coefficients.shape[2] * np.arange(pieces)[:, None] + 2 * np.arange(length)).ravel(),
        log_volumes=diagonal.log_volumes + np.log2(lower.diagonal(axis1=1, axis2=2)).sum(axis=1),
        extents=diagonal.extents * np.sqrt(stretch)[:, None],
        strains=np.full(count, _summing_strain(length)),
    )
