"""`Explainer.drift`: the counting of a feed, its division into groups or periods, and the table."""

import datetime
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from ...backends import Hardware, Runner
from ...common.errors import Option, OptionError
from ...common.options import check_choice
from ...results import drift_counts, drift_sums
from ...results.drift_sums import DriftCounts, DriftSums
from ...results.feed_groups import check_group_count
from ...results.fit_result import Fit
from ...tables.dask_frames import is_partitioned
from ...tables.frames import AnyTable
from ...tables.table import EMPTY_TABLE_MESSAGE, Table
from ...text import periods
from ...text.labels import natural_key
from ..target_class import find_class
from ..typed_table import typed_table
from .drift_result import COLUMN_DTYPES, TOTAL_DTYPES, Drift, DriftContext
from .drift_table import GroupDrift, worth_shifts


class DriftOptions(NamedTuple):
    """The options of `Explainer.drift`."""

    target: Hashable | None = None
    by: Hashable | None = None
    period: str | None = None

    def checked(self, fit: Fit) -> "DriftOptions":
        """Return the options with the period in lower case. Raise ValueError for an unknown class or period."""
        find_class(fit.engine.target, self.target)
        if self.period is None:
            return self
        if self.by is None:
            raise OptionError(Option("period"), " needs a column of dates. Name it in ", Option("by"), ".")
        return self._replace(period=check_choice("period", self.period, periods.LENGTHS))


def _in_periods(groups: dict[Hashable, DriftSums], options: DriftOptions) -> dict[Hashable, DriftSums]:
    """Return the groups in order, with the days merged into periods."""
    check_group_count(options.by, list(groups))
    days = sorted(name for name in groups if isinstance(name, datetime.date))
    if options.period and not days:
        raise OptionError(f"Column {options.by!r} holds no dates. Leave out ", Option("period"), ".")
    length = options.period or periods.usual_length(days)
    merged: dict[Hashable, DriftSums] = {}
    for day in days:
        name = periods.period_of(day, length).name
        merged[name] = drift_sums.added(merged.get(name), groups[day])
    others = sorted(set(groups).difference(days), key=lambda name: (name is None, natural_key(name)))
    return merged | {name: groups[name] for name in others}


def drift_of(fit: Fit, counts: DriftCounts | None, options: DriftOptions) -> Drift:
    """Return the table of `Explainer.drift`.

    With three classes or more and no `target`, it is of the class whose expected chance has moved most.
    """
    if counts is None or not counts.groups:
        raise ValueError(EMPTY_TABLE_MESSAGE)
    form = fit.engine.target
    is_weighted = bool(counts.is_weighted)
    groups = _in_periods(counts.groups, options)
    class_position = find_class(form, options.target)
    if options.target is None and len(form.names) > 2:
        moves = [worth_shifts(fit, sums, is_weighted=is_weighted).sum(axis=0) for sums in groups.values()]
        class_position = int(np.abs(moves).max(axis=0).argmax())
    by_group = {
        name: GroupDrift(fit, sums, class_position, options.by, is_weighted=is_weighted)
        for name, sums in groups.items()
    }
    rows = [{"group": name, **row} for name, group in by_group.items() for row in group.rows()]
    group_dtype = {} if options.by is None else {"group": object}
    drift = Drift(typed_table(rows, group_dtype | COLUMN_DTYPES | TOTAL_DTYPES))
    finest = max(by_group.values(), key=lambda group: group.number_format.decimals)
    drift.context = DriftContext(
        subject=finest.subject,
        number_format=finest.number_format,
        usual_distance=finest.usual_distance,
        by=options.by,
        are_periods=any(isinstance(name, datetime.date) for name in counts.groups),
        columns={(name, column): found for name, group in by_group.items() for column, found in group.findings.items()},
        fit_id=fit.engine.fit_info.fit_id,
    )
    return drift


def count_part(fit: Fit, part: AnyTable, by: Hashable | None, hardware: Hardware) -> DriftCounts | None:
    """Return the counts of one table of new rows, in memory or on a GPU."""
    with Runner(hardware) as runner:
        return drift_counts.count_for_drift(Table.from_new_rows(part), fit.engine, by, runner)


def measure_drift(current_fit: Callable[[], Fit], df: AnyTable, options: DriftOptions, hardware: Hardware) -> Drift:
    """Return the drift table of some new rows: one table, a Dask DataFrame, or an iterator of tables.

    `current_fit` returns the fit. It is called again for each table of an iterator, since the reader of a file may
    learn how that file spells its values as it goes.
    """
    fit = current_fit()
    options = options.checked(fit)
    if is_partitioned(df):
        from ...explanation.lazy import count_partitions_for_drift

        return drift_of(fit, count_partitions_for_drift(df, fit.engine, options.by, hardware), options)
    counts = None
    for part in df if isinstance(df, Iterator) else [df]:
        counts = drift_sums.merge([counts, count_part(current_fit(), part, options.by, hardware)])
    return drift_of(fit, counts, options)
