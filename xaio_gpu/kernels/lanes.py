"""Vectors of eight 64-bit numbers for Numba.

The solver's loops are two to six steps long, too short for the auto-vectoriser, so they are written on explicit
vectors. LLVM maps each operation to what the processor has: one AVX-512 instruction, two AVX2, or four NEON.

Numba's cache does not notice an edit to this file: touch its callers too.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
COMPARED = 32  # `equal_bits` reads this many codes

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):
    """The Numba type of a vector of int64 or float64."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int = LANES) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), count)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _repeat(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(empty, value, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, LANES), None))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """array[index : index + 8]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return Lanes(array.dtype)(array, types.int64), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """array[index : index + 8] = vector."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=8)

    return types.void(array, types.int64, Lanes(array.dtype)), build


@intrinsic
def repeat(_: Any, value: Any) -> Any:
    """The value in every lane."""
    dtype = types.float64 if isinstance(value, types.Float) else types.int64
    return Lanes(dtype)(dtype), lambda context, builder, signature, args: _repeat(builder, args[0])


@intrinsic
def where_bit(_: Any, bits: Any, value: Any) -> Any:
    """The value in lane i if bit i is set, else 0."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(_I64, LANES)
        zero = ir.Constant(integers, None)
        chosen = builder.and_(_repeat(builder, args[0]), ir.Constant(integers, [1 << i for i in range(LANES)]))
        return builder.select(builder.icmp_unsigned("!=", chosen, zero), _repeat(builder, args[1]), zero)

    return Lanes(types.int64)(types.int64, types.int64), build


@intrinsic
def nearest(_: Any, vector: Any) -> Any:
    """Round floats in [0, 2^51] half to even: adding 2^52 leaves the integer in the mantissa."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shift = _repeat(builder, ir.DoubleType()(2.0**52))
        integers = ir.VectorType(_I64, LANES)
        return builder.sub(builder.bitcast(builder.fadd(args[0], shift), integers), builder.bitcast(shift, integers))

    return Lanes(types.int64)(Lanes(types.float64)), build


@intrinsic
def clip(_: Any, vector: Any, top: Any) -> Any:
    """Floats limited to [0, top]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero, high = ir.Constant(args[0].type, None), _repeat(builder, args[1])
        above = builder.select(builder.fcmp_ordered(">", args[0], zero), args[0], zero)
        return builder.select(builder.fcmp_ordered("<", above, high), above, high)

    return Lanes(types.float64)(Lanes(types.float64), types.float64), build


@intrinsic
def equal_bits(_: Any, array: Any, first: Any, second: Any) -> Any:
    """A mask whose bit i says that array[first + i] == array[second + i], for i < 32."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = (builder.load(_address(context, builder, array, args[0], i, COMPARED), align=1) for i in args[1:])
        return builder.zext(builder.bitcast(builder.icmp_unsigned("==", left, right), ir.IntType(COMPARED)), _I64)

    return types.int64(array, types.int64, types.int64), build


@intrinsic
def bit_count(_: Any, bits: Any) -> Any:
    """The number of set bits."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


def _define(function: Any, on_integers: str, on_floats: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        instruction = on_floats if left.dtype == types.float64 else on_integers
        return left(left, left), lambda context, builder, signature, args: getattr(builder, instruction)(*args)

    @overload(function, jit_options={"forceinline": True})
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba wants the lambda's signature, annotations included
        return (lambda left, right: apply(left, right)) if isinstance(left, Lanes) else None


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")
