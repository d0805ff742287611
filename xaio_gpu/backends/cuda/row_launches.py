"""A back end's operations on rows, as launches of the kernels in `kernels/rows.cu`.

CuPy compiles a module for each of its operations and each dtype that it meets, at a fifth of a second apiece. So the
operations that meet many dtypes have kernels of their own, which take the type as an argument and compile together.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..arrays import HASH_CONSTANTS, MAX_SAMPLED_VALUES, Array, Codes, code_type, on_device, to_host
from ..row_operations import RowOperations
from .device import Device


def _kernel_type(dtype: np.dtype) -> int | None:
    """Return the number that stands for a dtype in common.cuh, or None if the kernels cannot read that dtype."""
    if dtype.kind in "bi":
        return dtype.itemsize
    return -dtype.itemsize if dtype in (np.float32, np.float64) else None


class CudaRowOperations(RowOperations):
    """Kernels for the operations on rows that CuPy would do in several passes, or compile for each dtype."""

    device: Device

    def put(self, array: Array) -> Array:
        return self.xp.ascontiguousarray(array if on_device(array) else self.device.upload(np.asarray(array)))

    def convert(self, values: Array, dtype: type) -> Array:
        if _kernel_type(values.dtype) is None:
            return super().convert(values, dtype)
        out = self.xp.empty(values.size, dtype)
        out_type = _kernel_type(out.dtype)
        self.device.launch("convert", out.size, out, out_type, values, _kernel_type(values.dtype), out.size)
        return out

    def any(self, mask: Array) -> bool:
        # CuPy ships `min` and `max` compiled, but takes seconds to compile `any` and `all`.
        return mask.size > 0 and bool(mask.view(np.int8).max())

    def all(self, mask: Array) -> bool:
        return mask.size == 0 or bool(mask.view(np.int8).min())

    def count(self, mask: Array) -> int:
        return int(self.tally(Codes(mask.view(np.int8), 2))[1])

    def positions(self, mask: Array) -> Array:
        ranks = self.ranks(mask)
        out = self.xp.empty(int(ranks[-1]) + 1 if mask.size else 0, np.int64)
        self.device.launch("list_places", mask.size, out, mask, ranks, mask.size)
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
        taken = codes._replace(values=self.take(codes.values, rows))
        return Codes(to_host(self._pack_digits([taken], code_type(codes.size))), codes.size)

    def compress(self, values: Array, mask: Array) -> Array:
        return self.take(values, self.positions(mask))

    def sample(self, values: Array) -> np.ndarray:
        positions = np.arange(0, values.size, 1 + values.size // MAX_SAMPLED_VALUES)
        return to_host(self.take(values, self.put(positions)))

    def mark_runs(self, values: Array) -> Array:
        values = values.view(np.int64) if values.dtype == np.uint64 else values
        starts = self.xp.empty(values.size + 1, np.bool_)
        self.device.launch("mark_runs", starts.size, starts, values, _kernel_type(values.dtype), values.size)
        return starts

    def digitize(self, values: Array, thresholds: np.ndarray) -> Codes:
        if _kernel_type(values.dtype) is None:
            return super().digitize(values, thresholds)
        size = thresholds.size + 2
        out = self.xp.empty(values.size, code_type(size))
        wide_thresholds = self.put(thresholds.astype(np.float64 if values.dtype.kind == "f" else np.int64))
        value_arguments = (values, _kernel_type(values.dtype), values.size)
        self.device.launch(
            "digitize", out.size, out, out.itemsize, *value_arguments, wide_thresholds, wide_thresholds.size
        )
        return Codes(out, size)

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
        values = values if _kernel_type(values.dtype) else values.astype(np.float64)
        constants = HASH_CONSTANTS.view(np.int64).tolist()
        self.device.launch("mix", hashes.size, hashes, values, _kernel_type(values.dtype), hashes.size, *constants)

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
        examples = self.xp.full(keys.size, -1, np.int32)
        self.device.launch("find_examples", values.size, examples, values, values.itemsize, values.size)
        return examples
