"""The profile of the target: all that later passes need to know of it. It is made before any feature is read."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..backends.arrays import Codes, to_host
from ..encoding import bins
from ..encoding.codebook import Coding
from ..encoding.features import DEFAULT_BINS
from ..encoding.fixed_point import FixedPoint, Range
from ..encoding.roles import Roles
from ..encoding.target_form import TargetForm
from ..tables.order_statistics import KnownValues, OrderStatistics, query_order_statistics
from ..tables.partition import Partition
from ..tables.source import CachingPass, PassPlan, Source, add_up, request_pass
from ..text.spelling import Reading, Spelling
from . import target_totals
from .decimal_marks import MarkFinder
from .scope import KeptRows, Scope
from .target_totals import RowCounts, TargetExtent
from .target_type import draft_target

MIN_SAMPLE_CAPACITY = 2**13  # The learning sample may hold this many records, however many columns there are.


@dataclass(frozen=True)
class Strata:
    """The groups of rows that feature selection and sampling go by.

    They are the winning classes. If one class wins in every row, or the target is an amount, they are the bins of one
    target.
    """

    names: list[Hashable]
    binned_target: int = 0  # the position of the target that is binned
    thresholds: np.ndarray | None = None

    def of(self, rows: KeptRows) -> Codes:
        """Return each record's stratum."""
        targets = rows.targets
        assert targets is not None
        if self.thresholds is None:
            return targets.winner
        thresholds = self.thresholds
        values = _target_values(rows, self.binned_target).values
        return rows.partition.cached(rows.scope, "strata", lambda: rows.backend.digitize(values, thresholds))


@dataclass(frozen=True)
class RareTargets:
    """The kinds of target that the learning sample must cover even if they are rare: classes, or an amount's tails."""

    rows: np.ndarray  # [kind]: the table's rows
    thresholds: np.ndarray | None = None  # of the first target

    def of(self, rows: KeptRows) -> Codes:
        """Return each record's kind of target."""
        assert rows.targets is not None
        if self.thresholds is None:
            return rows.targets.winner
        return rows.backend.digitize(_target_values(rows, 0).values, self.thresholds)

    def count(self, rows: KeptRows) -> np.ndarray:
        """Return a partition's number of rows for each kind of target."""
        return to_host(rows.backend.tally(self.of(rows), rows.counts))


@dataclass(frozen=True)
class TargetProfile:
    """The target's form, the rows that have a target, and the fixed point in which it is added up."""

    form: TargetForm
    assumption: str  # a remark on how it was read, for the `preparation` table
    scope: Scope
    counts: RowCounts
    strata: Strata
    rarity: RareTargets
    fixed_point: FixedPoint
    target_range: Range  # of an amount; for classes, from 0 to the greatest probability
    skipped_positions: Sequence[int]  # the positions of the table's rows that are not data

    def within(self, source: Source, coding: Coding) -> "TargetProfile":
        """Return the profile, for learning, of just the rows that have one of a coding's labels."""
        return _profile_rows(source, replace(self.scope, within=coding), self.assumption, learns=True)

    def with_ranges(self, target_range: Range, winsorising_range: Range | None) -> "TargetProfile":
        """Return the profile with new bounds for a numeric target, and with outliers clipped to the second range."""
        form = self.form
        if form.kind == "numeric":
            form = replace(form, low=target_range[0], high=target_range[1])
        form = replace(form, is_capped=winsorising_range is not None)
        return replace(
            self, form=form, fixed_point=replace(self.fixed_point, form=form, winsorising_range=winsorising_range)
        )


def _target_values(rows: KeptRows, class_position: int) -> KnownValues:
    """Return one column of a partition's target as float64, with the records' counts."""
    assert rows.targets is not None
    column = rows.targets.columns[class_position]
    floats = column if column.dtype == np.float64 else rows.backend.convert(column, np.float64)
    return KnownValues(floats, rows.counts, rows.backend)


@dataclass(frozen=True)
class _TargetColumnReader:
    """A reader of one column of the target, for finding its quantiles."""

    scope: Scope
    class_position: int

    @property
    def columns(self) -> list[Hashable]:
        return self.scope.columns

    def read(self, partition: Partition) -> KnownValues | None:
        rows = self.scope.read(partition)
        return partition.cached(self, "known", partial(_target_values, rows, self.class_position)) if rows else None


def _tail_thresholds(ordered: OrderStatistics) -> np.ndarray:
    """Return thresholds at the 1st and 99th percentiles, and beyond each by twice the distance between them."""
    last = ordered.size - 1
    low = ordered.value_at(-(-last // 100))
    high = ordered.value_at(last * 99 // 100)
    margin = 2 * (high - low)
    return np.unique([low - margin, low, np.nextafter(high, np.inf), np.nextafter(high + margin, np.inf)])


def _edges_and_tails(
    class_position: int,
    scope: Scope,
    counts: RowCounts,
    extent: TargetExtent,
    is_distributed: bool,
    *,
    edges: bool,
    tails: bool,
) -> PassPlan[tuple[list[bins.Edge], np.ndarray | None]]:
    """Return one target column's bin edges, if `edges` is set, and the thresholds of its tails, if `tails` is."""

    def from_quantiles(ordered: OrderStatistics) -> tuple[list[bins.Edge], np.ndarray | None]:
        return (
            bins.quantile_edges(ordered, DEFAULT_BINS, "number") if edges else [],
            _tail_thresholds(ordered) if tails else None,
        )

    if not edges and not tails:
        return [], None
    reader = _TargetColumnReader(scope, class_position)
    sample = extent.samples[class_position]
    answer = yield from query_order_statistics(
        reader, from_quantiles, records=counts.records, sample=sample, is_distributed=is_distributed
    )
    yield CachingPass(scope, lambda rows: rows.partition.evict(reader), add_up)
    return answer


def initial_reading(roles: Roles) -> Reading:
    """Return how text is read before any column has been seen, which is as the user said.

    Unless the user gave a decimal mark, a count or a weight has a point until `MarkFinder` finds otherwise.
    """
    spelling = roles.spelling
    reading = Reading(spelling.missing, spelling.keep_case, [spelling.decimal] if spelling.decimal else ())
    count_and_weight = [name for name in (roles.count, roles.weight, roles.per) if name is not None]
    return reading.with_columns(dict.fromkeys(count_and_weight, Spelling(spelling.decimal or ".")))


def profile_target(
    source: Source,
    roles: Roles,
    target_type: str,
    keeps_classless: bool,
    learns: bool,
    within: Coding | None = None,
    is_summed: bool = False,
) -> TargetProfile:
    """Decide what the target is and count its rows. Raise ValueError for an unusable target, count or weight.

    Args:
        target_type: The user's option, one of TARGET_TYPES.
        keeps_classless: Whether to keep the rows in which every class's column is 0.
        learns: Whether a surrogate will be learnt, so that its sample needs the target's tails.
        within: If given, only the rows that have one of this coding's labels take part.
        is_summed: Whether the target's total is wanted. A number that is the same in every row is then a target too.
    """
    reading = initial_reading(roles)
    scope = Scope(roles.count, roles.weight, reading=reading, within=within, per_name=roles.per, is_summed=is_summed)
    mark_finder = MarkFinder(source, roles.text_columns, roles.spelling)
    class_columns = roles.targets if len(roles.targets) > 1 else []
    scope = mark_finder.with_marks(scope, [roles.count, roles.weight, roles.per, *class_columns])
    draft = draft_target(source, roles.targets, target_type, keeps_classless, scope, mark_finder)
    reading = scope.reading.with_columns({roles.targets[0]: draft.spelling})
    return _profile_rows(source, replace(scope, target=draft.form, reading=reading), draft.assumption, learns)


def _profile_rows(source: Source, scope: Scope, assumption: str, learns: bool) -> TargetProfile:
    """Return the profile of the rows in a scope, which holds the draft of the target's form."""
    assert scope.target is not None
    counts, extent = source.answer(target_totals.count_rows(scope))
    form = target_totals.complete_form(scope.target, counts, extent)
    varying = [position for position, extremes in enumerate(extent.targets) if extremes.varies]
    if not varying and not (scope.is_summed and form.kind == "numeric"):
        ratio = "" if scope.per_name is None else f" per {scope.per_name!r}"
        raise ValueError(f"Target {form.columns[0]!r}{ratio} is the same in every row, so there is nothing to explain.")
    if scope.per_name is not None:
        form = replace(form, low=extent.targets[0].low, high=extent.targets[0].high)

    binned = None
    if varying and np.count_nonzero(extent.rows_by_winner) == 1:  # As with an amount, or a rare event's probability.
        binned = varying[0]
    has_tails = learns and form.solved_classes == 1 and not extent.is_binary and counts.rows > MIN_SAMPLE_CAPACITY
    plan_for = partial(
        _edges_and_tails, scope=scope, counts=counts, extent=extent, is_distributed=source.is_distributed
    )
    plans = [
        plan_for(position, edges=position == binned, tails=has_tails and position == 0)
        for position in range(len(form.names))
    ]
    edges, tails = zip(*source.answer_all(plans), strict=True)

    strata = Strata(form.names)
    if binned is not None:
        labels = [*bins.bin_labels(edges[binned], "number"), None]
        names: list[Hashable] = [f"{form.names[binned]} {label}" for label in labels]
        strata = Strata(names, binned, bins.thresholds(edges[binned], np.float64))
    rarity = RareTargets(extent.rows_by_winner, tails[0])
    if has_tails:
        rarity = replace(rarity, rows=source.answer(request_pass(scope, rarity.count, add_up)))
    fixed_point = FixedPoint(form, counts.rows, extent.is_binary, target_totals.choose_weighting(extent))
    highest = max(extremes.high for extremes in extent.targets[: form.solved_classes])
    return TargetProfile(
        form, assumption, scope, counts, strata, rarity, fixed_point, (form.low, highest), source.skipped
    )
