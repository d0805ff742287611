"""Vectors of eight 64-bit numbers for Numba. Each element of a vector is a *lane*.

The solver's loops are two to six steps long, too short for the auto-vectoriser, so they are written on explicit
vectors. LLVM maps each operation to what the processor has: one AVX-512 instruction, two AVX2, or four NEON.
`kernels/walk.py` uses the lanes to settle eight groups at a time.

The docstring of each intrinsic describes what it does when a kernel calls it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.datamodel import DataModelManager
    from numba.core.typing import Context as TypingContext
    from numba.core.typing import Signature

    # An intrinsic is called with the *types* of its arguments. It returns a signature, and a function that emits code.
    Intrinsic = tuple[Signature, Callable[..., ir.Value | None]]

LANES = 8
COMPARED_CODES = 32  # how many codes `equal_bits` compares at once

_I32 = ir.IntType(32)
_I64 = ir.IntType(64)


class Lanes(types.Type):
    """The Numba type of a vector of int64 or float64."""

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _address(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    array: ir.Value,
    index: ir.Value,
    count: int = LANES,
) -> ir.Value:
    """Emit a pointer to array[index : index + count], as one vector."""
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), count)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _broadcast(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(empty, value, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, LANES), None))


@intrinsic
def load(_: TypingContext, array: types.Array, index: types.Type) -> Intrinsic:
    """Return array[index : index + 8] as a vector."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        return builder.load(_address(context, builder, array, *args), align=8)

    return Lanes(array.dtype)(array, types.int64), build


@intrinsic
def store(_: TypingContext, array: types.Array, index: types.Type, vector: Lanes) -> Intrinsic:
    """Write a vector to array[index : index + 8]."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=8)

    return types.void(array, types.int64, Lanes(array.dtype)), build


@intrinsic
def add_four(_: TypingContext, out: types.Array, at: types.Type, values: types.Array, start: types.Type) -> Intrinsic:
    """Add the floats values[start : start + 4] to out[at : at + 4]. The positions are those in the flattened arrays."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
        sums = _address(context, builder, out, args[0], args[1], 4)
        added = builder.load(_address(context, builder, values, args[2], args[3], 4), align=8)
        builder.store(builder.fadd(builder.load(sums, align=8), added), sums, align=8)

    return types.void(out, types.int64, values, types.int64), build


@intrinsic
def add_square(
    _: TypingContext, out: types.Array, starts: types.Type, table: types.Array, entries: types.Array, first: types.Type
) -> Intrinsic:
    """Add the integer table[entries[first + i], j] to the flattened out[starts[j] + first + i], for i, j < 4."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
        def mix(one: ir.Value, other: ir.Value, *lanes: int) -> ir.Value:
            return builder.shuffle_vector(one, other, ir.Constant(ir.VectorType(_I32, 4), lanes))

        numbers = context.make_array(entries)(context, builder, args[3]).data
        looked_up = []
        for i in range(4):
            entry = builder.zext(builder.load(builder.gep(numbers, [builder.add(args[4], _I64(i))])), _I64)
            address = _address(context, builder, table, args[2], builder.shl(entry, _I64(2)), 4)
            looked_up.append(builder.load(address, align=8))
        evens = [mix(*looked_up[i : i + 2], 0, 4, 2, 6) for i in (0, 2)]
        odds = [mix(*looked_up[i : i + 2], 1, 5, 3, 7) for i in (0, 2)]
        transposed = [mix(*pair, *lanes) for lanes in ((0, 1, 4, 5), (2, 3, 6, 7)) for pair in (evens, odds)]
        for j, added in enumerate(transposed):
            sums = _address(context, builder, out, args[0], builder.add(builder.extract_value(args[1], j), args[4]), 4)
            builder.store(builder.add(builder.load(sums, align=8), added), sums, align=8)

    return types.void(out, types.UniTuple(types.int64, 4), table, entries, types.int64), build


@intrinsic
def broadcast(_: TypingContext, value: types.Type) -> Intrinsic:
    """Return a vector that has the value in every lane."""
    dtype = types.float64 if isinstance(value, types.Float) else types.int64
    return Lanes(dtype)(dtype), lambda context, builder, signature, args: _broadcast(builder, args[0])


def _has_bit(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    """Emit a vector of truths: lane i says whether bit i of an integer is set."""
    integers = ir.VectorType(_I64, LANES)
    chosen = builder.and_(_broadcast(builder, bits), ir.Constant(integers, [1 << i for i in range(LANES)]))
    return builder.icmp_unsigned("!=", chosen, ir.Constant(integers, None))


@intrinsic
def choose(_: TypingContext, bits: types.Type, if_set: types.Type, if_clear: types.Type) -> Intrinsic:
    """Return a vector that has the float `if_set` in lane i if bit i of `bits` is set, and otherwise `if_clear`."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        return builder.select(_has_bit(builder, args[0]), _broadcast(builder, args[1]), _broadcast(builder, args[2]))

    return Lanes(types.float64)(types.int64, types.float64, types.float64), build


@intrinsic
def where_bit(_: TypingContext, bits: types.Type, value: types.Type) -> Intrinsic:
    """Return a vector that has the integer `value` in lane i if bit i of `bits` is set, and otherwise 0."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        zero = ir.Constant(ir.VectorType(_I64, LANES), None)
        return builder.select(_has_bit(builder, args[0]), _broadcast(builder, args[1]), zero)

    return Lanes(types.int64)(types.int64, types.int64), build


@intrinsic
def round_to_int(_: TypingContext, vector: Lanes) -> Intrinsic:
    """Round a vector of floats in [0, 2^51] to integers, half to even. Adding 2^52 leaves each in its mantissa."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        shift = _broadcast(builder, ir.DoubleType()(2.0**52))
        integers = ir.VectorType(_I64, LANES)
        return builder.sub(builder.bitcast(builder.fadd(args[0], shift), integers), builder.bitcast(shift, integers))

    return Lanes(types.int64)(Lanes(types.float64)), build


@intrinsic
def equal_bits(_: TypingContext, array: types.Array, first: types.Type, second: types.Type) -> Intrinsic:
    """Return a mask whose bit i is set if array[first + i] == array[second + i], for i < 32."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        left = builder.load(_address(context, builder, array, args[0], args[1], COMPARED_CODES), align=1)
        right = builder.load(_address(context, builder, array, args[0], args[2], COMPARED_CODES), align=1)
        equal = builder.icmp_unsigned("==", left, right)
        return builder.zext(builder.bitcast(equal, ir.IntType(COMPARED_CODES)), _I64)

    return types.int64(array, types.int64, types.int64), build


@intrinsic
def bit_count(_: TypingContext, bits: types.Type) -> Intrinsic:
    """Return the number of bits that are set in an integer."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: TypingContext, bits: types.Type) -> Intrinsic:
    """Return the position of the lowest bit that is set in an integer other than 0."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        return builder.cttz(args[0], ir.IntType(1)(True))

    return types.int64(types.int64), build


def _define_operator(function: Callable[..., object], on_integers: str, on_floats: str) -> None:
    """Overload an operator for two vectors, given the names of its LLVM instructions for integers and floats."""

    @intrinsic
    def apply(_: TypingContext, left: Lanes, right: Lanes) -> Intrinsic:
        instruction = on_floats if left.dtype == types.float64 else on_integers
        return left(left, left), lambda context, builder, signature, args: getattr(builder, instruction)(*args)

    @overload(function, jit_options={"forceinline": True})
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba wants the lambda's signature, annotations included
        return (lambda left, right: apply(left, right)) if isinstance(left, Lanes) else None


_define_operator(operator.add, "add", "fadd")
_define_operator(operator.mul, "mul", "fmul")
_define_operator(operator.truediv, "sdiv", "fdiv")
