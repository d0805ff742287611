"""Runs a `PassByValue` on Dask: each value's rows are added up in one place, whichever partitions hold them."""

import numbers
import unicodedata
from collections.abc import Hashable

import dask
import numpy as np
import pandas as pd

from ..backends import Hardware
from .column_forms import PLAIN_NUMERAL, DistinctValues, object_array
from .dask_frames import DaskFrame
from .dask_workers import TaskResult, Workers, on_partition, takes_graph_nodes
from .frames import AnyTable
from .source import Pass, PassByValue, Summary

MAX_GATHERED_VALUES = 200  # More distinct values are shuffled among the workers, and never reach the client.


def _sum_by_value(values: np.ndarray, rows: np.ndarray) -> DistinctValues:
    """Return the distinct values, each with the sum of its row counts."""
    codes, distinct = pd.factorize(values)
    totals = np.zeros(distinct.size, np.int64)
    np.add.at(totals, codes, rows)
    return DistinctValues(distinct, np.arange(distinct.size), totals)


def _gather_if_few(counted: DistinctValues) -> list[DistinctValues]:
    """Return the values in a list of one, or an empty list if there are too many to send.

    None would not do for too many, since it stands for a partition with no rows.
    """
    if counted.row_counts.size > MAX_GATHERED_VALUES:
        return []
    return [_sum_by_value(object_array(counted.values()), counted.row_counts)]


def _merge_if_few(summaries: list[list[DistinctValues]]) -> list[DistinctValues]:
    if not all(summaries):
        return []
    values = np.concatenate([part.distinct for (part,) in summaries])
    rows = np.concatenate([part.row_counts for (part,) in summaries])
    return _gather_if_few(_sum_by_value(values, rows))


def gathering_pass(pass_: PassByValue) -> Pass[DistinctValues, list[DistinctValues]]:
    """Return an ordinary pass that fetches the column's values if they are few, which spares a shuffle."""
    return Pass(pass_.reader, _gather_if_few, _merge_if_few)


def _routing_text(value: Hashable) -> str:
    """Return the text whose hash sends a value to a worker.

    Values that are equal, such as 1, 1.0 and True, or that may be spellings of one value, get the same text.
    """
    is_number = isinstance(value, numbers.Number) or PLAIN_NUMERAL.fullmatch(str(value).strip())
    text = repr(float(value) + 0.0) if is_number else str(value)  # type: ignore[arg-type]
    return unicodedata.normalize("NFKC", text).strip().casefold().rstrip(".")


def _counts_frame(counted: DistinctValues | None) -> pd.DataFrame:
    """Return one partition's distinct values, their row counts, and the hashes to shuffle them by."""
    values = counted.values() if counted else []
    hashes = pd.util.hash_array(object_array([_routing_text(value) for value in values]))
    return pd.DataFrame(
        {
            "value": pd.Series(object_array(values), dtype=object),
            "rows": counted.row_counts if counted else np.zeros(0, np.int64),
            "hash": hashes.view(np.int64),
        }
    )


def _count_partition(df: AnyTable, hardware: Hardware, pass_: PassByValue) -> pd.DataFrame:
    return on_partition(df, hardware, lambda partition: _counts_frame(pass_.reader.read(partition))).result


@takes_graph_nodes
def _summarise_share(counts: pd.DataFrame, pass_: PassByValue) -> TaskResult:
    """Summarise the values that the shuffle brought together. None of them is in another share."""
    if counts.empty:
        return TaskResult(None)
    return TaskResult(pass_.summarise(_sum_by_value(counts["value"].to_numpy(), counts["rows"].to_numpy())))


def run_with_shuffle(df: DaskFrame, pass_: PassByValue[Summary], workers: Workers) -> Summary:
    """Run the pass, and return its merged summary. `df` has the columns that it reads."""
    with dask.config.set({"dataframe.convert-string": False}):
        counts = df.map_partitions(
            _count_partition, workers.hardware, pass_, meta=_counts_frame(None), enforce_metadata=False
        )
        # Tasks, unlike the default peer-to-peer shuffle, carry values of any type.
        shares = counts.shuffle("hash", shuffle_method="tasks").to_delayed()
    pass_node = workers.graph_node(pass_)
    return workers.merged([dask.delayed(_summarise_share)(share, pass_node) for share in shares], pass_.merge)
