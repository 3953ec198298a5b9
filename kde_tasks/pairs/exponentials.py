"""exp2 and log2 on `Lanes`: a polynomial, and arithmetic on the exponent's bits."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from kde_tasks.pairs.lanes import emit_call, lanewise

# In float32, exp2 is within a factor of 1 ± 3e-6, and log2 within 6e-8 before rounding.
_EXP2_DEGREE = {32: 4, 64: 11}
_LOG2_DEGREE = {32: 8, 64: 19}


RAISED_BITS = 90


@intrinsic
def exp2(typing: Any, x: Any) -> Any:
    """2ˣ for x ≤ 100, exact at integers. Tiny results stop short of denormals, which are slow."""
    return _exp2(x, 0)


@intrinsic
def raised_exp2(typing: Any, x: Any) -> Any:
    """`exp2` of x + `RAISED_BITS`, at no more cost, which reaches that much further down."""
    return _exp2(x, RAISED_BITS)


def _exp2(x: Any, raised: int) -> Any:
    number = np.finfo(str(x.dtype))

    def emit(builder: Any, x: Any) -> Any:
        least = x.type(0.8 * number.minexp - raised)
        x = builder.select(builder.fcmp_ordered(">", least, x), least, x)
        # Adding this rounds x, and leaves its biased exponent in the lowest bits.
        rounder = x.type(1.5 * 2.0**number.nmant + number.maxexp - 1 + raised)
        rounded = builder.fadd(x, rounder)
        fraction = builder.fsub(x, builder.fsub(rounded, rounder))
        integers = _integers(x, number)
        whole = builder.shl(builder.bitcast(rounded, integers), integers(number.nmant))
        slope = _slope(lambda f: np.expm1(f * math.log(2)), _EXP2_DEGREE[number.bits], -0.5, 0.5001)
        return builder.fmul(
            _horner(builder, [1.0, *slope], fraction),
            builder.bitcast(whole, x.type),
            flags=("contract",),
        )

    return lanewise((x,), emit)


@intrinsic
def log2(typing: Any, x: Any) -> Any:
    """log₂x for normal x > 0. Infinity gives NaN in float32, so that an overflow shows."""
    number = np.finfo(str(x.dtype))
    root_half = int(np.array(math.sqrt(0.5), number.dtype).view(f"int{number.bits}"))

    def emit(builder: Any, x: Any) -> Any:
        integers = _integers(x, number)
        bits = builder.bitcast(x, integers)
        exponent = builder.ashr(builder.sub(bits, integers(root_half)), integers(number.nmant))
        mantissa = builder.sub(bits, builder.shl(exponent, integers(number.nmant)))
        fraction = builder.fsub(builder.bitcast(mantissa, x.type), x.type(1.0))
        slope = _slope(
            lambda f: np.log1p(f) / math.log(2), _LOG2_DEGREE[number.bits], -0.293, 0.4143
        )
        whole = builder.sitofp(exponent, x.type)
        if number.bits == 32:
            whole = emit_call(builder, "fmuladd", x, x.type(0.0), whole)
        return emit_call(builder, "fmuladd", _horner(builder, slope, fraction), fraction, whole)

    return lanewise((x,), emit)


def _integers(x: Any, number: Any) -> Any:
    return ir.VectorType(ir.IntType(number.bits), x.type.count)


def _slope(function: Callable[[Any], Any], degree: int, low: float, high: float) -> list[float]:
    """The coefficients of p, lowest power first, for which x·p(x) is nearly the minimax fit."""
    x = low + (high - low) * (np.polynomial.chebyshev.chebpts1(200) + 1) / 2
    series = np.polynomial.Chebyshev.fit(x, function(x) / x, degree - 1, w=np.abs(x))
    return [float(c) for c in series.convert(kind=np.polynomial.Polynomial).coef]


def _horner(builder: Any, coefficients: list[float], x: Any) -> Any:
    value = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = emit_call(builder, "fmuladd", value, x, x.type(coefficient))
    return value
