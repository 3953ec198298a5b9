"""Explicit vectors for Numba, whose auto-vectoriser gives up as dimensions grow.

A `Lanes` value fills four of the host's vector registers, which is enough independent work to
hide the latency of a fused multiply-add. It has +, −, * and /, and scalars mix in freely. Arrays
are seen as flat: `load` and `store` count whole vectors, and `spread` counts single values.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

from kde_tasks.blocks import Array

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
LANES_BYTES = 4 * _REGISTER_BYTES
MANY_REGISTERS = "+avx512f" in _FEATURES or "+neon" in _FEATURES
"""Whether there are 32 vector registers, and so room for four accumulators of `Lanes`."""


def lane_count(dtype: DTypeLike) -> int:
    return LANES_BYTES // np.dtype(dtype).itemsize


def vectors(count: int, dtype: DTypeLike) -> Array:
    """An uninitialised (count, lanes) array whose rows never straddle a cache line."""
    raw = np.empty(count * LANES_BYTES + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + count * LANES_BYTES].view(dtype).reshape(count, -1)


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = LANES_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Lanes({dtype} x {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _broadcast(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, count)(None))


def _address(context: Any, builder: Any, array_type: Any, array: Any, unit: Any, at: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, unit.as_pointer()), [at], inbounds=True)


def emit_call(builder: Any, name: str, *operands: Any) -> Any:
    vector = operands[0].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(vector, [vector] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, operands)


def lanewise(operands: tuple[Any, ...], emit: Callable[..., Any], result: Any = None) -> Any:
    """An intrinsic's signature and code, with its scalar operands broadcast."""
    lanes = next(operand for operand in operands if isinstance(operand, Lanes))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(
            builder,
            *(
                value
                if kind == lanes
                else _broadcast(
                    builder, context.cast(builder, value, kind, lanes.dtype), lanes.count
                )
                for kind, value in zip(signature.args, values, strict=True)
            ),
        )

    return (result or lanes)(*operands), generate


@intrinsic
def width(typing: Any, array: Any) -> Any:
    """The number of lanes for this array's type, as a constant."""
    count = Lanes(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(typing: Any, array: Any, slot: Any) -> Any:
    lanes = Lanes(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(lanes)
        return builder.load(
            _address(context, builder, array, values[0], vector, values[1]), align=4
        )

    return lanes(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, slot: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, at, vector = values
        builder.store(vector, _address(context, builder, array, target, vector.type, at), align=4)

    return types.void(array, types.intp, Lanes(array.dtype)), generate


@intrinsic
def spread(typing: Any, array: Any, at: Any) -> Any:
    """One value of the array, in every lane."""
    lanes = Lanes(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_value_type(array.dtype)
        scalar = builder.load(_address(context, builder, array, values[0], element, values[1]))
        return _broadcast(builder, scalar, lanes.count)

    return lanes(array, types.intp), generate


@intrinsic
def filled(typing: Any, like: Any, value: Any) -> Any:
    """A number in every lane, in the type of the array `like`."""
    lanes = Lanes(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(builder, context.cast(builder, values[1], value, like.dtype), lanes.count)

    return lanes(like, value), generate


@intrinsic
def load_offset(typing: Any, doubles: Any, slot: Any, origin: Any, like: Any) -> Any:
    """Float64 values less an origin, and only then rounded to the type of the array `like`."""
    lanes = Lanes(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.VectorType(ir.DoubleType(), lanes.count)
        exact = builder.load(
            _address(context, builder, doubles, values[0], wide, values[1]), align=8
        )
        offset = builder.fsub(exact, _broadcast(builder, values[2], lanes.count))
        return builder.fptrunc(offset, context.get_value_type(lanes))

    return lanes(doubles, types.intp, types.float64, like), generate


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused where the host can."""
    return lanewise((a, b, c), lambda builder, *abc: emit_call(builder, "fmuladd", *abc))


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """The larger in each lane; `b` where either is NaN."""
    return lanewise((a, b), lambda build, a, b: build.select(build.fcmp_ordered(">", a, b), a, b))


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """The smaller in each lane; `b` where either is NaN."""
    return lanewise((a, b), lambda build, a, b: build.select(build.fcmp_ordered("<", a, b), a, b))


@intrinsic
def ceiling(typing: Any, a: Any) -> Any:
    return lanewise((a,), lambda builder, a: emit_call(builder, "ceil", a))


@intrinsic
def square_root(typing: Any, a: Any) -> Any:
    return lanewise((a,), lambda builder, a: emit_call(builder, "sqrt", a))


@intrinsic
def at_most(typing: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which a ≤ b, or either is NaN."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("<=", a, b), ir.IntType(a.type.count))
        return builder.zext(bits, ir.IntType(64))

    return lanewise((a, b), emit, types.int64)


@intrinsic
def if_at_most(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in each lane in which a ≤ b."""

    def emit(builder: Any, a: Any, b: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", a, b), *choices)

    return lanewise((a, b, then, otherwise), emit)


def _define_operator(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return lanewise(
            (a, b), lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))
        )

    @overload(symbol, jit_options={"forceinline": True}, strict=False)
    def implement(a: Any, b: Any) -> Any:
        if isinstance(a, Lanes) or isinstance(b, Lanes):
            return lambda a, b: apply(a, b)
        return None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
