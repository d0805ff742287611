"""Each row's strongest reasons as columns of integers and floats, with no text but that of dictionaries."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..backends import Backend, Runner
from ..backends.arrays import Array, Codes, to_host
from ..backends.reason_operations import NO_CLASS, CitedReasons
from ..backends.text_joining import in_utf8
from ..results.explained import ExplainedRows, NamedArrays
from ..text.labels import label_text
from .cases import Cases
from .citing import ReasonOptions, ranking_of
from .explained_class import classes_to_explain
from .flags import blank_rows

OUTPUTS = ("arrow", "numpy", "cupy")


class _ValueDictionary(NamedTuple):
    """The distinct texts of all features' labels."""

    texts: list[str]
    starts: np.ndarray  # [1 + feature]: where the feature's code 0 is in `positions`
    positions: np.ndarray  # int32: each label's position in `texts`, after a −1 for no reason

    @classmethod
    def of(cls, labels: Sequence[np.ndarray]) -> "_ValueDictionary":
        position_of: dict[str, int] = {}
        positions = [position_of.setdefault(label_text(label), len(position_of)) for known in labels for label in known]
        starts = 1 + np.cumsum([0, 0, *map(len, labels[:-1])])
        return cls(list(position_of), starts.astype(np.int32), np.array([-1, *positions], np.int32))

    def find(self, features: Array, codes: Array, backend: Backend) -> Array:
        """Return the position in `texts` of each feature's code, or −1 where both are −1."""
        levels = backend.look_up(self.starts, Codes(features, self.starts.size, -1))
        backend.apply(np.add, levels, codes, out=levels)
        return backend.look_up(self.positions, Codes(levels, self.positions.size))


def _find_columns(
    explained: ExplainedRows, options: ReasonOptions, dictionary: _ValueDictionary | None, backend: Backend
) -> NamedArrays:
    """Return the columns on a back end. A value is its code, or its position in the `dictionary` if there is one."""
    ranking = ranking_of(explained, options)
    classes = classes_to_explain(explained, options.target, backend)
    if (is_blank := blank_rows(explained, backend)) is not None:
        classes = backend.where(is_blank, NO_CLASS, classes)
    cases = Cases(explained, classes, (), backend)
    cited = CitedReasons.empty(ranking, options.max_listed, cases.size, backend.xp)

    def rank_block(block: slice) -> None:
        backend.rank_values(*cases.solve(block), ranking, cited, block.start)

    backend.for_blocks(rank_block, cases.size, explained.patterns.cells_per_pattern)
    columns = {"target": cases.classes, "worth": cases.worths}
    for rank, (features, codes, pushes) in enumerate(zip(*cited, strict=True), 1):
        if dictionary:
            codes[:] = dictionary.find(features, codes, backend)
        columns |= {f"reason_{rank}_feature": features, f"reason_{rank}_value": codes, f"reason_{rank}_push": pushes}
    return {name: cases.by_row(by_case) for name, by_case in columns.items()}


def _on_host(
    explained: ExplainedRows, options: ReasonOptions, dictionary: _ValueDictionary | None = None
) -> NamedArrays:
    """Return the columns in main memory. They are computed where the rows are."""

    def step(backend: Backend) -> NamedArrays:
        return {name: to_host(array) for name, array in _find_columns(explained, options, dictionary, backend).items()}

    cost = explained.patterns.numpy_cost() + 10 * explained.rows.records * len(explained.codebook)
    with Runner(explained.patterns.hardware) as runner:
        return (
            runner.run(step, gpu_pays=True, numpy_cost=cost) if explained.is_on_device else step(runner.host_for(cost))
        )


def _arrow_texts(values: Iterable[Hashable]) -> pa.Array:
    return pa.array(in_utf8([*map(str, values)]), pa.string())


def _arrow_column(cells: np.ndarray, texts: Sequence[Hashable] | None) -> pa.Array:
    """Return floats with null for NaN, or else positions among some texts with null for −1. Nothing is copied."""
    is_valid = cells == cells if texts is None else cells >= 0
    buffers = [None if is_valid.all() else pa.py_buffer(np.packbits(is_valid, bitorder="little")), pa.py_buffer(cells)]
    array = pa.Array.from_buffers(pa.from_numpy_dtype(cells.dtype), cells.size, buffers)
    if texts is None:
        return array
    return pa.DictionaryArray.from_arrays(array, _arrow_texts(texts), safe=False)


def _arrow_ids(ids: pd.Index) -> pa.Array:
    """Return a copy of the ids in Arrow, as text if no other type holds them all."""
    try:
        return pa.array(ids.copy(deep=True))
    except (pa.ArrowException, OverflowError, UnicodeError):
        return _arrow_texts(ids)


def _as_arrow(explained: ExplainedRows, options: ReasonOptions) -> pa.Table:
    ids = _arrow_ids(explained.ids)
    dictionary = _ValueDictionary.of(explained.labels)
    texts: dict[str, Sequence[Hashable]] = {
        "target": explained.target.names,
        "feature": explained.feature_names,
        "value": dictionary.texts,
    }
    columns = _on_host(explained, options, dictionary)
    arrays = {name: _arrow_column(cells, texts.get(name.rpartition("_")[2])) for name, cells in columns.items()}
    return pa.table({"id": ids, **arrays})


def top_reasons(explained: ExplainedRows, options: ReasonOptions, output: str) -> pa.Table | NamedArrays:
    """Return the result of `Explanation.top_reasons`, in one of OUTPUTS."""
    if output == "arrow":
        return _as_arrow(explained, options)
    if output == "numpy":
        return _on_host(explained, options)
    on_host = partial(_on_host, explained, options)
    return explained.on_device(partial(_find_columns, explained, options, None), on_host, "pass output='arrow'")
