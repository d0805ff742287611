"""Runs a `PassByValue` in bounded memory, for a table in batches.

A column such as a customer's number may have more distinct values than memory can hold. They are then divided into
*shares* by a hash, and each share is counted in a read of its own.
"""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute

from .arrow import text_bytes
from .column_forms import DistinctValues
from .source import Pass, PassByValue, PassPlan, Summary

HASHES = 2**32


def _byte_weights() -> np.ndarray:
    """Return what each byte adds to a text's hash. Capitals count as small letters, and spaces or marks as nothing."""
    weights = pd.util.hash_array(np.frombuffer(bytes(range(256)).lower(), np.uint8)).astype(np.uint32)
    return weights * np.array([byte >= 128 or chr(byte).isalnum() for byte in range(256)])


def _as_folded_text(values: pd.Index) -> pa.Array | pa.ChunkedArray:
    """Return the values as text, in which a label's spellings differ only in ASCII's capitals, spaces and marks."""
    if (
        values.dtype.type is str
        and pyarrow.compute.all(pyarrow.compute.string_is_ascii(texts := pa.array(values))).as_py()
    ):
        return texts
    folded = [unicodedata.normalize("NFKC", str(value)).casefold().strip() for value in values]
    return pa.array(folded, pa.large_string())


def _hashes(values: pd.Index) -> np.ndarray:
    """Return a hash below HASHES for each value. Spellings of one label, such as "Yes" and "yes.", have the same."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        return pd.util.hash_array(values.to_numpy(np.float64) + 0.0).astype(np.uint32)
    data, offsets = text_bytes(_as_folded_text(values))
    running = np.zeros(data.size + 1, np.uint32)
    np.cumsum(_byte_weights().take(data), out=running[1:])
    return np.diff(running[offsets])


def _sum_by_value(rows: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(rows.index)
    totals = np.zeros(distinct.size, np.int64)
    np.add.at(totals, codes, rows.to_numpy())
    return pd.Series(totals, distinct)


@dataclass
class _Share:
    """The values whose hashes lie in a range, which is halved whenever they outgrow their room.

    Its summaries are Series of row counts, indexed by value. A value may occur in one more than once.
    """

    start: int
    width: int
    max_bytes: float

    def _inside(self, rows: pd.Series) -> pd.Series:
        if self.width == HASHES:
            return rows
        return rows[(_hashes(rows.index).astype(np.int64) - self.start) // self.width == 0]

    def summarise(self, counted: DistinctValues) -> pd.Series:
        values = counted.distinct.take(counted.positions)
        return self._inside(pd.Series(counted.row_counts, pd.Index(values, values.dtype, tupleize_cols=False)))

    def merge(self, parts: list[pd.Series]) -> pd.Series:
        rows = pd.concat([part for part in parts if part.size] or parts[:1])
        if rows.memory_usage(deep=True) > self.max_bytes:
            rows = _sum_by_value(self._inside(rows))
            while rows.memory_usage(deep=True) > self.max_bytes * 3 / 4 and self.width > 1:
                self.width //= 2
                rows = self._inside(rows)
        return rows

    def values(self, merged: pd.Series) -> DistinctValues:
        """Return the share's values, given the summary of the whole table."""
        rows = _sum_by_value(self._inside(merged))
        return DistinctValues(rows.index, np.arange(rows.size), rows.to_numpy())


def plan_in_shares(pass_: PassByValue[Summary], max_bytes: float) -> PassPlan[Summary | None]:
    """Return the pass's summary, holding about `max_bytes` of the column's distinct values at a time."""
    share = _Share(0, HASHES, max_bytes)
    summaries = []
    while share.start < HASHES:
        merged = yield Pass(pass_.reader, share.summarise, share.merge)
        if merged is None:
            return None
        values = share.values(merged)
        if values.row_counts.size or share.width == HASHES:
            summaries.append(pass_.summarise(values))
        del merged, values
        share = _Share(share.start + share.width, share.width, max_bytes)
    return pass_.merge(summaries)
