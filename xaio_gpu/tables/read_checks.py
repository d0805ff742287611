"""Checksums that show whether a table gives the same rows each time that it is read, and in the same order.

A file may be replaced, and a query may sample its rows or return them as its threads finish. The checksums are meant to
notice such accidents at little cost. They are no defence against a change that is made to escape them.
"""

from collections import Counter
from collections.abc import Generator, Hashable, Iterable

import numpy as np
import pyarrow as pa

from ..backends.arrays import HASH_MIXERS
from .arrow import text_bytes

VALUES_AT_A_TIME = 2**15  # of text, whose bytes then stay in the cache
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)  # masks, by their number of bytes
_MIXER = np.uint64(HASH_MIXERS[0])


def _digests_of_bytes(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return a checksum of all the bytes of each value, given where each starts and the last ends."""
    word_at: np.ndarray = np.ndarray(data.size + 1, "<u8", np.append(data, np.zeros(8, np.uint8)), strides=(1,))
    digests = np.zeros(offsets.size - 1, np.uint64)
    unfinished = np.arange(digests.size)
    starts, lengths = offsets[:-1], np.diff(offsets)
    while unfinished.size:  # Each round mixes in the next 8 bytes of the values that have more.
        words = digests[unfinished] + (word_at[starts] & _FIRST_BYTES.take(lengths, mode="clip"))
        digests[unfinished] = (words ^ words >> np.uint64(32)) * _MIXER
        longer = np.flatnonzero(lengths > 8)
        unfinished, starts, lengths = unfinished[longer], starts[longer] + 8, lengths[longer] - 8
    return digests


def _digests(array: pa.Array) -> np.ndarray:
    """Return an unsigned integer for each value, which is equal for equal values, and 0 for a missing one."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _digests(array.storage)
    if pa.types.is_dictionary(kind):
        return np.append(_digests(array.dictionary), np.uint8(0))[array.indices.cast(pa.int32()).fill_null(-1)]
    if pa.types.is_nested(kind) or pa.types.is_null(kind):
        return np.zeros(len(array), np.uint8)
    if pa.types.is_boolean(kind):
        return _digests(array.cast(pa.uint8()))
    if pa.types.is_primitive(kind) and kind.byte_width <= 8:
        return array.view(pa.from_numpy_dtype(f"u{kind.byte_width}")).fill_null(0).to_numpy()
    is_fixed = pa.types.is_primitive(kind) or pa.types.is_decimal(kind)
    values = array.view(pa.binary(kind.byte_width)) if is_fixed else array
    pieces = (values[start : start + VALUES_AT_A_TIME] for start in range(0, len(values) or 1, VALUES_AT_A_TIME))
    return np.concatenate([_digests_of_bytes(*text_bytes(piece)) for piece in pieces])


class ReadChecks:
    """The checksums of a table's reads so far. `kind` is what messages call the table."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._known: dict[Hashable, int] = {}

    def _agree(self, checksums: dict[Hashable, int]) -> bool:
        """Record the checksums that are new, and return whether the others are as before."""
        differences = [self._known.setdefault(key, checksum) != checksum for key, checksum in checksums.items()]
        return not any(differences)

    def checked(self, batches: Iterable[pa.Table], *, in_order: bool) -> Generator[pa.Table, None, None]:
        """Yield one read's batches, which must be cut as in every other read.

        Raise ValueError after the last if they hold other rows than before. With `in_order`, raise it in place of the
        first that has other rows than it had before, or has them in another order.
        """
        totals: Counter[Hashable] = Counter()
        for number, batch in enumerate(batches):
            weights = np.arange(1, 2 * len(batch), 2, dtype=np.uint64) * _MIXER
            by_row = np.zeros(len(batch), np.uint64)
            in_this_order: dict[Hashable, int] = {}
            for name, column in zip(batch.column_names, batch.columns, strict=True):
                array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
                digests = _digests(array).astype(np.uint64, copy=False)
                in_this_order["order", name, number] = int(digests @ weights)
                totals["values", name] += int(digests.sum()) + column.null_count
                by_row += digests
            by_row ^= by_row >> np.uint64(32)
            totals["pairing", frozenset(batch.column_names)] += int(by_row @ by_row)
            totals["rows"] += len(batch)
            if not self._agree(in_this_order) and in_order:
                raise ValueError(
                    f"The {self._kind} gave other rows, or gave them in another order, when it was read again, and "
                    "here rows go by their positions. Sort it by a unique key, or save it as Parquet. If only the "
                    "rows' ids are positions, it is enough to name a column in id_col."
                )
            yield batch
        if not self._agree({key: total % 2**64 for key, total in totals.items()}):
            raise ValueError(
                f"The {self._kind} gave other rows when it was read again. It must not change while it is in use, nor "
                "depend on chance or the clock. Save it as Parquet, or load it into memory."
            )
