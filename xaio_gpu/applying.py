"""Explains new rows by a fit's history."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .backends import Backend, Runner, work
from .backends.arrays import Advance, Array, no_progress, to_host
from .engine.history import History
from .passes.patterns import distinct_rows
from .passes.rows import Rows
from .prepare.roles import find_column, find_id
from .prepare.targets import read_targets
from .prepare.weights import read_counts, read_weights
from .results.explained import Explained
from .sources.columns import read_column
from .sources.table import Table


@dataclass(frozen=True)
class Layout:
    """The names that a fit's columns have in a table of new rows. All but the features may be absent."""

    features: dict[Hashable, Hashable]  # by the name in the fit
    targets: list[Hashable]
    id: Hashable | None
    count: Hashable | None
    weight: Hashable | None

    @classmethod
    def of(cls, table: Table, history: History) -> "Layout":
        """Raises ValueError if the table lacks a feature, or has only some of the target's columns."""

        def optional(name: Hashable | None) -> Hashable | None:
            return None if name is None else find_column(name, table.names)

        def required(name: Hashable) -> Hashable:
            found = optional(name)
            return name if found is None else found

        needed = [
            part for coding in history.codebook for part in coding.sources(lambda name: optional(name) is not None)
        ]
        features = {part.name: required(part.name) for part in needed}
        table.check(list(features.values()), "feature")
        has_target = any(optional(name) is not None for name in history.target.columns)
        targets = [required(name) for name in history.target.columns] if has_target else []
        table.check(targets, "target")
        count = optional(history.count_name)
        weight = optional(history.weight_name)
        id_name = find_id(table.names, history.id_name, taken=[*targets, count, weight])
        for role, name in (("id", id_name), ("count", count), ("weight", weight)):
            table.check([] if name is None else [name], role)
        return cls(features, targets, id_name, count, weight)

    @property
    def names(self) -> list[Hashable]:
        """All those that are there."""
        others = [name for name in (self.id, self.count, self.weight) if name is not None]
        return [*self.features.values(), *self.targets, *others]


def _spread(values: Array, kept: Array | None, missing: float) -> np.ndarray:
    """The values of the rows that have a target, among all rows."""
    if kept is None:
        return to_host(values)
    everywhere = np.full(kept.size, missing)
    everywhere[to_host(kept)] = to_host(values)
    return everywhere


def _unless_all_zero(factors: Array) -> np.ndarray | None:
    """New rows need no count or weight. If none has one, they count alike."""
    on_host = to_host(factors)
    return on_host if on_host.any() else None


def _no_rows(table: Table, layout: Layout, history: History) -> Explained:
    targets = [np.zeros(0) for _ in history.target.names] if layout.targets else None
    winner = np.zeros(0, np.int8) if layout.targets else None
    return Explained.of_fitted(history, Rows(np.zeros(0, np.int32), table.ids(layout.id), targets, winner))


class _CodedRows(NamedTuple):
    rows: Rows
    codes: np.ndarray  # [pattern, feature]
    as_fitted: np.ndarray  # the same, with the fitted code that each counts as, or −1
    labels: list[np.ndarray]  # per feature, with those of values never seen


def _code_rows(table: Table, layout: Layout, history: History, backend: Backend) -> _CodedRows:
    table = table.for_backend(backend)
    columns = {name: partial(read_column, name, table[name], backend) for name in layout.names}
    targets = winner = counts = weights = None
    if layout.targets:
        found = read_targets([columns[name]() for name in layout.targets], history.target, backend, history.reading)
        targets = [_spread(column, found.kept, np.nan) for column in found.columns]
        winner = _spread(found.winner.values, found.kept, -1)
    if layout.count is not None:
        counts = _unless_all_zero(read_counts(layout.count, columns[layout.count](), backend, may_be_missing=True))
    if layout.weight is not None:
        weights = _unless_all_zero(read_weights(layout.weight, columns[layout.weight](), backend, may_be_missing=True))

    features = {name: columns[found] for name, found in layout.features.items()}
    coded = [coding.apply_to(features, backend, history.reading) for coding in history.codebook]
    index, per_pattern = distinct_rows([feature.codes for feature in coded], backend)
    rows = Rows(to_host(index.values), table.ids(layout.id), targets, winner, counts=counts, weights=weights)
    codes = np.stack([column.values for column in per_pattern], axis=1, dtype=np.int64)
    as_fitted = np.stack([feature.stand_ins[column] for feature, column in zip(coded, codes.T, strict=True)], axis=1)
    return _CodedRows(rows, codes, as_fitted, [feature.labels for feature in coded])


def explain_rows(
    table: Table, history: History, max_work: float, runner: Runner, advance: Advance = no_progress
) -> Explained:
    """Code the rows as the fit did, look up the patterns that it knows, and solve the others."""
    layout = Layout.of(table, history)
    if not table.rows:
        return _no_rows(table, layout, history)
    gpu_pays = table.rows >= work.GPU_FROM_NEW_ROWS and table.has_on_device(list(layout.features.values()))
    coding = partial(_code_rows, table, layout, history)
    rows, codes, as_fitted, labels = runner.run(coding, gpu_pays=gpu_pays, steps=4 * table.rows * len(layout.features))
    patterns = history.new_patterns(codes, as_fitted, max_work, runner, advance, on_device=gpu_pays)
    return Explained.of(history, patterns, rows, labels)
