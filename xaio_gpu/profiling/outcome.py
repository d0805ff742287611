"""All that the later passes need to know of the target. It is settled before any feature is looked at."""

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
from ..tables.order_statistics import KnownValues, OrderStatistics, answer_in_order
from ..tables.partition import Partition
from ..tables.source import CachingPass, PassPlan, Source, add_up, ask
from ..text.spelling import Reading, Spelling
from . import target_totals
from .scope import KeptRows, Scope
from .target_totals import RowCounts, TargetExtent
from .target_type import draft_target

ALWAYS_WHOLE = 2**13  # rows; a sample takes all of so few, however many columns they have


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
class RareTargets:
    """Kinds of target of which a sample must not miss the rare ones: the classes, or the tails of an amount."""

    rows: np.ndarray  # [kind]
    thresholds: np.ndarray | None = None  # of the first target

    def of(self, rows: KeptRows) -> Codes:
        """Each row's kind."""
        assert rows.targets is not None
        if self.thresholds is None:
            return rows.targets.winner
        return rows.backend.digitize(_as_known(rows, 0).values, self.thresholds)

    def count(self, rows: KeptRows) -> np.ndarray:
        """The rows of each kind."""
        return to_host(rows.backend.tally(self.of(rows), rows.counts))


@dataclass(frozen=True)
class TargetProfile:
    """The target, the rows that have one, and how they are added up."""

    form: TargetForm
    assumption: str
    scope: Scope
    counts: RowCounts
    strata: Strata
    rarity: RareTargets
    fixed: FixedPoint
    target_range: Range  # of an amount; for classes, from 0 to the greatest share
    skipped: Sequence[int]  # the places of the rows that are not data

    def within(self, target_range: Range, winsorising_range: Range | None) -> "TargetProfile":
        """With the first as an amount's range, and wild values cut to the second."""
        form = self.form
        if form.kind == "numeric":
            form = replace(form, low=target_range[0], high=target_range[1])
        form = replace(form, is_capped=winsorising_range is not None)
        return replace(self, form=form, fixed=replace(self.fixed, form=form, winsorising_range=winsorising_range))


def _as_known(rows: KeptRows, target: int) -> KnownValues:
    assert rows.targets is not None
    column = rows.targets.columns[target]
    floats = column if column.dtype == np.float64 else rows.backend.convert(column, np.float64)
    return KnownValues(floats, rows.counts, rows.backend)


@dataclass(frozen=True)
class _KnownTarget:
    """Reads one target's column."""

    scope: Scope
    target: int

    @property
    def columns(self) -> list[Hashable]:
        return self.scope.columns

    def read(self, partition: Partition) -> KnownValues | None:
        rows = self.scope.read(partition)
        return partition.hold(self, "known", partial(_as_known, rows, self.target)) if rows else None


def _tail_thresholds(ordered: OrderStatistics) -> np.ndarray:
    """They set apart the outer hundredths, and beyond those whatever lies far out."""
    last = ordered.size - 1
    low = ordered.at(-(-last // 100))
    high = ordered.at(last * 99 // 100)
    reach = 2 * (high - low)
    return np.unique([low - reach, low, np.nextafter(high, np.inf), np.nextafter(high + reach, np.inf)])


def _quantiles_of(
    target: int, scope: Scope, counts: RowCounts, extent: TargetExtent, travels: bool, *, edges: bool, tails: bool
) -> PassPlan[tuple[list[bins.Edge], np.ndarray | None]]:
    """One target's bin edges and the thresholds of its tails, as far as they are wanted."""

    def question(ordered: OrderStatistics) -> tuple[list[bins.Edge], np.ndarray | None]:
        return (
            bins.quantile_edges(ordered, DEFAULT_BINS, "number") if edges else [],
            _tail_thresholds(ordered) if tails else None,
        )

    if not edges and not tails:
        return [], None
    reader = _KnownTarget(scope, target)
    sample = extent.samples[target]
    answer = yield from answer_in_order(reader, question, records=counts.records, sample=sample, travels=travels)
    yield CachingPass(scope, lambda rows: rows.partition.forget(reader), add_up)
    return answer


def first_reading(roles: Roles) -> Reading:
    """What the user said. Failing that, a count or a weight of 1,234 is a thousand, as in a comma-separated file."""
    said = roles.spelling
    reading = Reading(said.missing, said.keep_case, [said.decimal] if said.decimal else ())
    factors = [name for name in (roles.count, roles.weight) if name is not None]
    return reading.with_columns(dict.fromkeys(factors, Spelling(said.decimal or ".")))


def profile_target(
    source: Source, roles: Roles, target_type: str, keeps_classless: bool, smoothed: bool, within: Coding | None = None
) -> TargetProfile:
    """Raises ValueError for a target, counts or weights that cannot be fitted."""
    scope = Scope(roles.count, roles.weight, reading=first_reading(roles), within=within)
    draft = source.answer(draft_target(roles.targets, target_type, keeps_classless, scope))
    scope = replace(scope, target=draft.form, reading=scope.reading.with_columns({roles.targets[0]: draft.spelling}))
    counts, extent = source.answer(target_totals.count_rows(scope))
    form = target_totals.completed(draft.form, counts, extent)

    binned = None
    if np.count_nonzero(extent.winners) == 1:  # As with an amount, or a rare event's probability.
        binned = next(target for target, span in enumerate(extent.targets) if span.varies)
    has_tails = smoothed and form.solved == 1 and not extent.binary and counts.rows > ALWAYS_WHOLE
    asking = partial(_quantiles_of, scope=scope, counts=counts, extent=extent, travels=source.travels)
    plans = [asking(t, edges=t == binned, tails=has_tails and t == 0) for t in range(len(form.names))]
    edges, tails = zip(*source.answer_all(plans), strict=True)

    strata = Strata(form.names)
    if binned is not None:
        labels = [*bins.labels(edges[binned], "number"), None]
        names: list[Hashable] = [f"{form.names[binned]} {label}" for label in labels]
        strata = Strata(names, binned, bins.thresholds(edges[binned], np.float64))
    rarity = RareTargets(extent.winners, tails[0])
    if has_tails:
        rarity = replace(rarity, rows=source.answer(ask(scope, rarity.count, add_up)))
    fixed = FixedPoint(form, counts.rows, extent.binary, target_totals.weighting(extent))
    highest = max(span.high for span in extent.targets[: form.solved])
    return TargetProfile(
        form, draft.assumption, scope, counts, strata, rarity, fixed, (form.low, highest), source.skipped
    )
