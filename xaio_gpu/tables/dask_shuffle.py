"""A pass by value on Dask: each value's rows are added up on one worker, whichever partitions they lie in."""

import numbers
import unicodedata
from collections.abc import Hashable

import dask
import numpy as np
import pandas as pd

from ..backends import Hardware
from .columns import NUMERAL, DistinctValues, objects
from .dask_frames import DaskFrame
from .dask_workers import TaskResult, Workers, on_partition
from .frames import AnyTable
from .source import Pass, PassByValue, Summary

MAX_GATHERED = 200  # values; more are shuffled, and never reach the client


def _combined(values: np.ndarray, rows: np.ndarray) -> DistinctValues:
    codes, distinct = pd.factorize(values)
    totals = np.zeros(distinct.size, np.int64)
    np.add.at(totals, codes, rows)
    return DistinctValues(distinct, np.arange(distinct.size), totals)


def _if_few(levels: DistinctValues) -> list[DistinctValues]:
    """A list of one, or an empty one for too many."""
    return [_combined(objects(levels.values()), levels.rows)] if levels.rows.size <= MAX_GATHERED else []


def _merge_if_few(summaries: list[list[DistinctValues]]) -> list[DistinctValues]:
    if not all(summaries):
        return []
    values = np.concatenate([levels.distinct for (levels,) in summaries])
    rows = np.concatenate([levels.rows for (levels,) in summaries])
    return _if_few(_combined(values, rows))


def gathering(wanted: PassByValue) -> Pass[DistinctValues, list[DistinctValues]]:
    """A plain pass that fetches all the column's values if they are few, which spares a shuffle."""
    return Pass(wanted.reader, _if_few, _merge_if_few)


def _routing_text(value: Hashable) -> str:
    """The same for values that are equal, such as 1, 1.0 and True, or may be spellings of one."""
    is_number = isinstance(value, numbers.Number) or NUMERAL.fullmatch(str(value).strip())
    written = repr(float(value) + 0.0) if is_number else str(value)  # type: ignore[arg-type]
    return unicodedata.normalize("NFKC", written).strip().casefold().rstrip(".")


def _as_frame(levels: DistinctValues | None) -> pd.DataFrame:
    values = levels.values() if levels else []
    hashes = pd.util.hash_array(objects([_routing_text(value) for value in values]))
    return pd.DataFrame(
        {
            "value": pd.Series(objects(values), dtype=object),
            "rows": levels.rows if levels else np.zeros(0, np.int64),
            "hash": hashes.view(np.int64),
        }
    )


def _count_partition(df: AnyTable, hardware: Hardware, wanted: PassByValue) -> pd.DataFrame:
    return on_partition(df, hardware, lambda partition: _as_frame(wanted.reader.read(partition))).result


def _summarise_share(counts: pd.DataFrame, wanted: PassByValue) -> TaskResult:
    if counts.empty:
        return TaskResult(None)
    return TaskResult(wanted.summarise(_combined(counts["value"].to_numpy(), counts["rows"].to_numpy())))


def shuffled(df: DaskFrame, wanted: PassByValue[Summary], workers: Workers) -> Summary:
    """The pass's summary. `df` has the columns that it reads."""
    with dask.config.set({"dataframe.convert-string": False}):
        counts = df.map_partitions(
            _count_partition, workers.hardware, wanted, meta=_as_frame(None), enforce_metadata=False
        )
        # Tasks, unlike the default peer-to-peer shuffle, carry values of any type.
        shares = counts.shuffle("hash", shuffle_method="tasks").to_delayed()
    wanted_node = workers.shared(wanted)
    return workers.merged([dask.delayed(_summarise_share)(share, wanted_node) for share in shares], wanted.merge)
