"""All that the later passes need to know of the target. It is settled before any feature is looked at."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..backends.arrays import Codes
from ..prepare import bins
from ..prepare.features import DEFAULT_BINS
from ..prepare.roles import Roles
from ..prepare.target_form import TargetForm
from ..sources.base import Inquiry, Rehearsal, Source, add_up
from ..sources.partition import Partition
from . import totals
from .order import Known, Ordered, answer_in_order
from .scope import KeptRows, Scope
from .sums import FixedPoint, Range
from .target import draft_target
from .totals import Extent, RowCounts, Span


@dataclass(frozen=True)
class Strata:
    """What selection tells apart: the winning class or, if the same one wins every row, the bins of one target."""

    names: list[Hashable]
    binned_target: int = 0
    thresholds: np.ndarray | None = None

    def of(self, rows: KeptRows) -> Codes:
        """Each row's stratum."""
        targets = rows.targets
        assert targets is not None
        if self.thresholds is None:
            return targets.winner
        thresholds = self.thresholds
        values = _as_known(rows, self.binned_target).values
        return rows.partition.hold(rows.scope, "strata", lambda: rows.backend.digitize(values, thresholds))


@dataclass(frozen=True)
class Outcome:
    """The target, the rows that have one, and how they are added up."""

    form: TargetForm
    assumption: str
    scope: Scope
    counts: RowCounts
    strata: Strata
    fixed: FixedPoint


def _as_known(rows: KeptRows, target: int) -> Known:
    assert rows.targets is not None
    column = rows.targets.columns[target]
    floats = column if column.dtype == np.float64 else rows.backend.convert(column, np.float64)
    return Known(floats, rows.counts, rows.backend)


@dataclass(frozen=True)
class _KnownTarget:
    """Reads one target's column."""

    scope: Scope
    target: int

    @property
    def columns(self) -> list[Hashable]:
        return self.scope.columns

    def read(self, partition: Partition) -> Known | None:
        rows = self.scope.read(partition)
        return partition.hold(self, "known", partial(_as_known, rows, self.target)) if rows else None


def _ordinary_range(ordered: Ordered, span: Span) -> Range:
    """A column's range without wild outliers, one of which would hide every effect in its variance."""
    last = ordered.size - 1
    low = ordered.at(-(-last // 100))
    high = ordered.at(last * 99 // 100)
    reach = 10 * (high - low) if high > low else np.inf
    return max(span.low, low - reach), min(span.high, high + reach)


def _quantiles_of(
    target: int, scope: Scope, counts: RowCounts, extent: Extent, travels: bool, *, edges: bool, ordinary: bool
) -> Inquiry[tuple[list[bins.Edge], Range | None]]:
    """One target's bin edges and its ordinary range, as far as they are wanted."""

    def question(ordered: Ordered) -> tuple[list[bins.Edge], Range | None]:
        return (
            bins.quantile_edges(ordered, DEFAULT_BINS, "number") if edges else [],
            _ordinary_range(ordered, extent.targets[target]) if ordinary else None,
        )

    if not edges and not ordinary:
        return [], None
    reader = _KnownTarget(scope, target)
    sample = extent.samples[target]
    answer = yield from answer_in_order(reader, question, lines=counts.lines, sample=sample, travels=travels)
    yield Rehearsal(scope, lambda rows: rows.partition.forget(reader), add_up)
    return answer


def study_outcome(source: Source, roles: Roles, target_type: str, keeps_classless: bool, smoothed: bool) -> Outcome:
    """Raises ValueError for a target, counts or weights that cannot be fitted."""
    scope = Scope(roles.count, roles.weight)
    draft = source.answer(draft_target(roles.targets, target_type, keeps_classless, scope))
    scope = replace(scope, target=draft.form)
    counts, extent = source.answer(totals.count_rows(scope))
    form = totals.completed(draft.form, counts, extent)

    binned = None
    if not extent.winners.varies:  # As with an amount, or a rare event's probability.
        binned = next(target for target, span in enumerate(extent.targets) if span.varies)
    with_range = range(form.solved if smoothed and not extent.binary else 0)
    asking = partial(_quantiles_of, scope=scope, counts=counts, extent=extent, travels=source.travels)
    inquiries = [asking(t, edges=t == binned, ordinary=t in with_range) for t in range(len(form.names))]
    edges, ranges = zip(*source.answer_all(inquiries), strict=True)

    strata = Strata(form.names)
    if binned is not None:
        labels = [*bins.labels(edges[binned], "number"), None]
        names: list[Hashable] = [f"{form.names[binned]} {label}" for label in labels]
        strata = Strata(names, binned, bins.thresholds(edges[binned], np.float64))
    fixed = FixedPoint(form, counts.rows, extent.binary, list(ranges[: len(with_range)]), totals.weighting(extent))
    return Outcome(form, draft.assumption, scope, counts, strata, fixed)
