"""A back end's operations on rows, as launches of the kernels in `kernels/rows.cu`.

CuPy compiles a module for each of its operations and each dtype that it meets, at a fifth of a second apiece. So the
operations on rows have kernels of their own, which take the type as an argument and compile together. CuPy ships
`min`, `max`, `sum` of 64-bit numbers and the method `sort` compiled, and needs no kernel for `zeros` or a slice.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..arrays import HASH_CONSTANTS, MAX_SAMPLED_VALUES, Array, Codes, code_type, on_device, to_host
from ..row_operations import HASH_SLOT_BITS, RowOperations
from .device import Device

SPAN = 32  # as in rows.cu

# The numbers that stand for NumPy's functions in rows.cu. `apply` leaves any other function to CuPy.
_SHARED_OPERATIONS: dict[np.ufunc, int] = {
    np.less: 1,
    np.equal: 2,
    np.less_equal: 1 | 2,
    np.greater: 4,
    np.greater_equal: 4 | 2,
    np.not_equal: 1 | 4 | 8,
    np.minimum: 128,
    np.maximum: 256,
}
_ARITHMETIC: dict[np.ufunc, int] = {np.add: 16, np.subtract: 32, np.multiply: 64}
_BITWISE: dict[np.ufunc, int] = {np.bitwise_and: 4096, np.bitwise_or: 8192}
_OPERATIONS_BY_KIND: dict[str, dict[np.ufunc, int]] = {
    "f": _SHARED_OPERATIONS | _ARITHMETIC | {np.divide: 512, np.rint: 1024, np.floor: 2048},
    "i": _SHARED_OPERATIONS | _ARITHMETIC | _BITWISE | {np.right_shift: 16384, np.remainder: 32768},
    "b": _SHARED_OPERATIONS | _BITWISE,
}


def _kernel_type(dtype: np.dtype) -> int | None:
    """Return the number that stands for a dtype in common.cuh, or None if the kernels cannot read that dtype."""
    if dtype.kind in "bi":
        return dtype.itemsize
    return -dtype.itemsize if dtype in (np.float32, np.float64) else None


def _typed(values: Array) -> tuple[Array, int | None, int]:
    """Return an array, its type and its size, as many kernels take them."""
    return values, _kernel_type(values.dtype), values.size


def _widest(values: Array) -> type:
    """Return the 64-bit type in which the kernels compare these values."""
    return np.float64 if values.dtype.kind == "f" else np.int64


def _stand_ins(operands: Sequence[Array | float]) -> list[np.ndarray | float]:
    """Return the operands with an empty NumPy array for each array, from which NumPy can tell a result's type."""
    return [operand if np.isscalar(operand) else np.empty(0, operand.dtype) for operand in operands]  # type: ignore[union-attr, misc]


class CudaRowOperations(RowOperations):
    """Kernels for the operations on rows that CuPy would do in several passes, or compile for each dtype."""

    device: Device

    def put(self, array: Array) -> Array:
        if not on_device(array):
            array = self.device.upload(np.asarray(array))
        is_strided = array.ndim == 1 and not array.flags.c_contiguous and array.strides[0] % array.itemsize == 0
        if is_strided and array.dtype.kind in "biuf" and array.itemsize <= 8:  # such as a column of a matrix
            out = self.xp.empty(array.size, array.dtype)
            step = array.strides[0] // array.itemsize
            self.device.launch("take_strided", out.size, out, array[:1], out.itemsize, step, out.size)
            return out
        return self.xp.ascontiguousarray(array)

    def apply(self, function: np.ufunc, *operands: Array | float, out: Array | None = None) -> Array:
        arrays: list[Array] = [operand for operand in operands if not np.isscalar(operand)]
        stand_ins = _stand_ins(operands)
        dtype = function(*stand_ins).dtype
        working_type = dtype if dtype.kind == "f" else np.result_type(*stand_ins)
        operation = _OPERATIONS_BY_KIND.get(working_type.kind, {}).get(function)
        if operation is None or not all(map(_kernel_type, [working_type, *(array.dtype for array in arrays)])):
            return super().apply(function, *operands, out=out)
        out = self.xp.empty(arrays[0].size, dtype) if out is None else out
        are_floats = working_type.kind == "f"

        def arguments(operand: Array) -> tuple[Array, int | None, float]:
            if np.isscalar(operand):  # Its type is 0, and any array stands in.
                return out, 0, float(working_type.type(operand)) if are_floats else int(operand)  # type: ignore[arg-type]
            return operand, _kernel_type(operand.dtype), 0.0 if are_floats else 0

        kernel = "apply_to_floats" if are_floats else "apply_to_integers"
        both = (*arguments(operands[0]), *arguments(operands[-1]))
        self.device.launch(kernel, out.size, out, _kernel_type(out.dtype), operation, *both, out.size)
        return out

    def where(self, mask: Array, chosen: Array | float, other: Array | float) -> Array:
        out = self.xp.empty(mask.size, np.result_type(*_stand_ins([chosen, other])))

        def arguments(operand: Array) -> tuple[Array, int, int]:
            if np.isscalar(operand):
                return out, 0, int(np.array(operand, out.dtype).view(f"i{out.itemsize}"))
            return operand if operand.dtype == out.dtype else self.convert(operand, out.dtype), out.itemsize, 0

        self.device.launch("choose", out.size, out, out.itemsize, mask, *arguments(chosen), *arguments(other), out.size)
        return out

    def convert(self, values: Array, dtype: type) -> Array:
        if values.dtype.kind == "u" and values.itemsize < 8:  # The kernel would extend the highest bit as a sign.
            wide = self.convert(values.view(f"i{values.itemsize}"), code_type(256**values.itemsize))
            values = self.apply(np.bitwise_and, wide, 256**values.itemsize - 1, out=wide)
        if _kernel_type(values.dtype) is None:
            return super().convert(values, dtype)
        out = self.xp.empty(values.size, dtype)
        out_type = _kernel_type(out.dtype)
        self.device.launch("convert", out.size, out, out_type, *_typed(values))
        return out

    def any(self, mask: Array) -> bool:
        # CuPy ships `min` and `max` compiled, but takes seconds to compile `any` and `all`.
        return mask.size > 0 and bool(mask.view(np.int8).max())

    def all(self, mask: Array) -> bool:
        return mask.size == 0 or bool(mask.view(np.int8).min())

    def count(self, mask: Array) -> int:
        return int(self.tally(Codes(mask.view(np.int8), 2))[1])

    def _sums_before(self, values: Array, addend: int = 0) -> Array:
        """Return int32 [position]: `addend` plus the sum of the integers before each position, and before the end."""
        starts = self.xp.zeros(1, np.int32) if values.size < SPAN else self._sums_before_spans(values)
        out = self.xp.empty(values.size + 1, np.int32)
        self.device.launch("scan_spans", starts.size, out, values, values.itemsize, starts, addend, values.size)
        return out

    def _sums_before_spans(self, values: Array) -> Array:
        """Return int32 [span]: the sum of the integers before each span of `SPAN`, and last the sum of all."""
        sums = self.xp.empty(values.size // SPAN + 1, np.int32)
        self.device.launch("sum_spans", sums.size, sums, values, values.itemsize, values.size)
        return self._sums_before(sums)

    def ranks(self, mask: Array) -> Array:
        return self._sums_before(mask, addend=-1)[1:]

    def positions(self, mask: Array) -> Array:
        starts = self._sums_before_spans(mask)
        out = self.xp.empty(int(starts[-1]), np.int64)
        self.device.launch("list_places", starts.size, out, mask, starts, mask.size)
        return out

    def take(self, table: Array, positions: Array) -> Array:
        return self._take(table, Codes(positions, table.size))

    def look_up(self, table: np.ndarray, codes: Codes) -> Array:
        return self._take(self.put(table), codes)

    def _take(self, table: Array, codes: Codes) -> Array:
        positions, _, offset = codes
        out = self.xp.empty(positions.size, table.dtype)
        self.device.launch(
            "take", out.size, out, table, table.itemsize, positions, positions.itemsize, offset, out.size
        )
        return out

    def fetch_codes(self, codes: Codes, rows: Array) -> Codes:
        return Codes(to_host(self._pack_digits([self.take_codes(codes, rows)], code_type(codes.size))), codes.size)

    def compress(self, values: Array, mask: Array) -> Array:
        return self.take(values, self.positions(mask))

    def sample(self, values: Array) -> np.ndarray:
        return to_host(self.put(values[:: 1 + values.size // MAX_SAMPLED_VALUES]))

    def mark_runs(self, values: Array) -> Array:
        values = values.view(np.int64) if values.dtype == np.uint64 else values
        starts = self.xp.empty(values.size + 1, np.bool_)
        self.device.launch("mark_runs", starts.size, starts, *_typed(values))
        return starts

    def digitize(self, values: Array, thresholds: np.ndarray) -> Codes:
        if _kernel_type(values.dtype) is None:
            return super().digitize(values, thresholds)
        size = thresholds.size + 2
        wide_thresholds = self.put(thresholds.astype(_widest(values)))
        return Codes(self._count_reached(values, wide_thresholds, code_type(size)), size)

    def _count_reached(self, values: Array, thresholds: Array, dtype: type) -> Array:
        """Return the codes of `digitize`, for thresholds on the device that have the values' `_widest` type."""
        out = self.xp.empty(values.size, dtype)
        self.device.launch("digitize", out.size, out, out.itemsize, *_typed(values), thresholds, thresholds.size)
        return out

    def cut_evenly(self, values: Array, low: float, high: float, size: int) -> Codes:
        out = self.xp.empty(values.size, np.int16)
        self.device.launch("cut_evenly", out.size, out, *_typed(values), low, high, (size - 1) / (high - low))
        return Codes(out, size)

    def hash_into_slots(self, values: Array) -> Codes:
        out = self.xp.empty(values.size, np.int16)
        factor = HASH_CONSTANTS.view(np.int64)[1]
        self.device.launch("hash_into_slots", out.size, out, *_typed(values), factor, 64 - HASH_SLOT_BITS)
        return Codes(out, 2**HASH_SLOT_BITS)

    def _factorize_by_sorting(self, values: Array) -> tuple[Array, Array]:
        if _kernel_type(values.dtype) is None:
            return super()._factorize_by_sorting(values)
        # A binary search for each value needs less memory than `argsort`, and no module.
        distinct = self.convert(self.distinct(values), _widest(values))
        numbers = self._count_reached(values, distinct[1:], np.int32)
        return numbers, self._find_examples(Codes(numbers, distinct.size))

    def _key_arguments(self, digits: Sequence[Codes]) -> tuple[Array | int, ...]:
        """Return the columns as the arguments of `read_key` in rows.cu, with the number of rows last."""
        (first, _, first_offset), *others = digits
        table = [(self.device.address(values), values.itemsize, offset, size) for values, size, offset in others]
        further = self.put(np.array(table, np.int64)) if others else self.xp.empty(1, np.int64)
        return first, first.itemsize, first_offset, further, len(others), first.size

    def _pack_digits(self, digits: Sequence[Codes], dtype: type) -> Array:
        keys = self.xp.empty(digits[0].values.size, dtype)
        self.device.launch("pack", keys.size, keys, keys.itemsize, *self._key_arguments(digits))
        return keys

    def mix(self, hashes: Array, values: Array) -> None:
        values = values if _kernel_type(values.dtype) else self.convert(values, np.float64)
        constants = HASH_CONSTANTS.view(np.int64).tolist()
        self.device.launch("mix", hashes.size, hashes, *_typed(values), *constants)

    def tally(self, keys: Codes, weights: Array | None = None) -> Array:
        return self.tally_combinations([keys], weights)

    def tally_combinations(self, columns: Sequence[Codes], weights: Array | None = None) -> Array:
        values = columns[0].values
        out = self.xp.zeros(math.prod(column.size for column in columns), np.int64)
        # The kernel takes an array and its item size. Without weights, that size is 0 and any array stands in.
        weight_arguments = (values, 0) if weights is None else (weights, weights.itemsize)
        self.device.launch("tally", values.size, out, out.size, *weight_arguments, *self._key_arguments(columns))
        return out

    def _find_examples(self, keys: Codes) -> Array:
        values = keys.values
        examples = self.apply(np.subtract, self.xp.zeros(keys.size, np.int32), 1)
        self.device.launch("find_examples", values.size, examples, values, values.itemsize, values.size)
        return examples
