"""Vectors of eight float32 values, for loops along one row's axes, where `Lanes` is too wide."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from kde_tasks.pairs.lanes import Lanes


class Eight(Lanes):
    def __init__(self) -> None:
        self.dtype, self.count = types.float32, 8
        types.Type.__init__(self, "Eight")


_VECTOR = ir.VectorType(ir.FloatType(), 8)


@register_model(Eight)
class _EightModel(models.PrimitiveModel):
    def __init__(self, manager: Any, eight: Eight) -> None:
        super().__init__(manager, eight, _VECTOR)


def in_eights(count: int) -> int:
    return count + -count % 8


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]], inbounds=True), _VECTOR.as_pointer())


@intrinsic
def zeros8(typing: Any) -> Any:
    return Eight()(), lambda *_: _VECTOR(None)


@intrinsic
def load8(typing: Any, array: Any, at: Any) -> Any:
    """The eight values from flat position `at` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return Eight()(array, types.intp), generate


@intrinsic
def store8(typing: Any, array: Any, at: Any, eight: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, eight), generate


@intrinsic
def sum8(typing: Any, eight: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        for apart in (4, 2, 1):
            swapped = ir.VectorType(cgutils.int32_t, 8)([lane ^ apart for lane in range(8)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, swapped))
        return builder.extract_element(vector, cgutils.int32_t(0))

    return types.float32(eight), generate
