"""The tables of a `Gap`, from its figures."""

import datetime
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...common.forking import cached_property
from ...common.formatting import NumberFormat
from ...common.stats import best_by_chance, nonzero_divisor
from ...encoding.privacy import MIN_ROWS
from ...reasons.conditions import codes_in_words, is_spread, widest_difference
from ...text.periods import DAY, day_of
from ..segments.confirming import Segment
from ..segments.segment_table import SEGMENT_DTYPES
from ..side_by_side import value_shares
from ..typed_table import typed_table
from .compared_columns import ComparedColumn
from .episodes import DailySeries, Episode
from .estimates import Estimate, Figures, Uncertainty
from .gap_groups import GapGroups
from .gap_sentences import accounts_for_change
from .remainder_segments import RemainderSearch

SURROGATE_ERROR = 0.05  # Within a segment, the surrogate may be off by this share of the spread of what it expects.
_MIX_DTYPES = {
    "feature": object,
    "contribution": float,
    "low": float,
    "high": float,
    "value": object,
    "first_share": float,
    "second_share": float,
}
_MAKE_UP_DTYPES = {"feature": object, "value": object, "first_share": float, "second_share": float}
_VOLUME_DTYPES = {"feature": object, "value": object, "first": float, "second": float, "contribution": float}
_UNMATCHED_DTYPES = {"feature": object, "value": object, "group": object, "rows": np.int64}
_EPISODE_DTYPES = {"first_day": object, "last_day": object, "is_lasting": bool, "inside": float, "outside": float}
STEP_FIGURES = ("gap", "low", "high", "volume", "mix", "remainder")
PERIOD_DTYPES = {
    "period": object,
    "rows": np.int64,
    "value": float,
    **dict.fromkeys(STEP_FIGURES, float),
    "step": object,
}


def day_at(seconds: float) -> datetime.date:
    """Return the day in which a moment lies."""
    return day_of(seconds // DAY)


def episode_table(episodes: Sequence[Episode]) -> pd.DataFrame:
    """Return `Gap.changes`."""
    return typed_table([episode._asdict() for episode in episodes], _EPISODE_DTYPES)


def day_table(series: DailySeries | None) -> pd.DataFrame:
    """Return `Gap.days`."""
    days = zip(series.days, series.rows, series.values, strict=True) if series else ()
    rows = [{"day": day_of(day), "rows": count, "value": value} for day, count, value in days]
    return typed_table(rows, {"day": object, "rows": np.int64, "value": float})


def no_segments() -> pd.DataFrame:
    """Return `Gap.segments` with no rows."""
    return typed_table([], SEGMENT_DTYPES | {"contribution": float})


@dataclass(frozen=True)
class GapTables:
    """The builder of one gap's figures and tables.

    A total is a volume times a mean. So its gap is the change in volume at the mean of the two means, plus the gap of
    the means at the mean of the two volumes.
    """

    pair: GapGroups
    uncertainty: Uncertainty
    max_weight: float
    measure: str
    has_mix: bool  # whether any column takes part in the mix

    @cached_property
    def _figures(self) -> Figures:
        return self.uncertainty.figures

    @cached_property
    def _volumes(self) -> list[Estimate]:
        return [self._figures.volume(group, self.max_weight) for group in (0, 1)]

    @property
    def _mean_of_means(self) -> Estimate:
        return (self._figures.mean(0) + self._figures.mean(1)) * 0.5

    @cached_property
    def _factor(self) -> Estimate:
        """What a gap of the means is multiplied by: the mean volume for a total, and otherwise 1."""
        mean_volume = (self._volumes[0] + self._volumes[1]) * 0.5
        return mean_volume if self.measure == "total" else mean_volume * 0.0 + 1.0

    def figures(self) -> dict[str, Any]:
        """Return the gap and its parts, with their intervals, by their names in `Gap`."""
        of_means = self._figures.gap
        remainder = self._figures.remainder if self.has_mix else of_means
        volume = (self._volumes[1] - self._volumes[0]) * self._mean_of_means * float(self.measure == "total")
        parts = {"gap": volume + of_means * self._factor, "volume": volume, "remainder": remainder * self._factor}
        intervals = {f"{name}_interval": self.uncertainty.interval(part) for name, part in parts.items()}
        intervals["mix_interval"] = self.uncertainty.interval((of_means - remainder) * self._factor)
        return {name: part.value + 0.0 for name, part in parts.items()} | intervals

    def mix(self, columns: Sequence[ComparedColumn], shares: np.ndarray, half_widths: np.ndarray) -> pd.DataFrame:
        """Return `Gap.mix`, given each column's share of the mix in the means."""
        rows: list[dict] = []
        factor = self._factor.value
        for column, share, half_width in zip(columns, shares * factor, half_widths * factor, strict=True):
            # Among labels, the one to name is that whose change in share matters most to the target.
            means = column.total.sum(axis=0) / nonzero_divisor(column.weight_sum.sum(axis=0))
            changes = np.abs(np.diff(column.shares, axis=0)[0])
            importance = np.abs(means - (means * changes).sum() / nonzero_divisor(changes.sum()))
            importance = None if column.ordered.size > 1 or not importance.any() else importance / importance.max()
            codes = widest_difference(column.feature.coding, column.shares[0], column.shares[1], importance)
            first_share, second_share = column.shares[:, codes].sum(axis=1)
            row = {"feature": column.name, "contribution": share, "low": share - half_width, "high": share + half_width}
            if is_spread(column.shares[0], column.shares[1], codes):
                rows.append(row | {"value": None, "first_share": math.nan, "second_share": math.nan})
            else:
                value = codes_in_words(column.feature.coding, codes)
                rows.append(row | {"value": value, "first_share": first_share, "second_share": second_share})
        rows.sort(key=lambda row: (-abs(row["contribution"]), str(row["feature"])))
        return typed_table(rows, _MIX_DTYPES)

    def _volume_rows(self, column: ComparedColumn) -> list[dict]:
        """Return a row of `Gap.volumes` for each of a column's labels, and for each side of a cut in its amounts."""
        coding = column.feature.coding
        codes = np.arange(coding.labels.size)
        sets = list(codes[:, None])
        if column.ordered.size > 1 and coding.edges is not None:
            side = np.intersect1d(widest_difference(coding, *column.shares), column.ordered)
            sets = [side, np.setdiff1d(column.ordered, side), *np.setdiff1d(codes, column.ordered)[:, None]]
        rows = []
        for members in filter(len, sets):
            first, second = column.weight_sum[:, members].sum(axis=1) * self.max_weight
            row = {"feature": column.name, "value": codes_in_words(coding, members), "first": first, "second": second}
            rows.append(row | {"contribution": (second - first) * self._mean_of_means.value})
        return rows

    def volumes(self, shift_scores: Mapping[ComparedColumn, float], *, is_exact: bool) -> pd.DataFrame:
        """Return `Gap.volumes`, given each column's score for a shift. It is empty if the volume changed evenly."""
        threshold = -math.inf if is_exact else best_by_chance(max(len(shift_scores), 1))
        first, second = (volume.value for volume in self._volumes)
        sign = 1 if second >= first else -1

        def excess(row: dict) -> float:
            """Return how far a value changed beyond its share of the whole change."""
            return round(sign * (row["second"] / second - row["first"] / first), 9)

        def telling(rows: list[dict]) -> tuple[bool, float, int]:
            top = rows[0]
            return accounts_for_change(top["second"] - top["first"], second - first), excess(top), -len(rows)

        shifted = (column for column, score in shift_scores.items() if score > threshold)
        by_column = [sorted(self._volume_rows(column), key=excess, reverse=True) for column in shifted]
        best = max((rows for rows in by_column if excess(rows[0]) > 0), key=telling, default=[])
        return typed_table(best, _VOLUME_DTYPES)

    def make_up(self, columns: Sequence[ComparedColumn], names: Sequence[Hashable]) -> pd.DataFrame:
        """Return `Gap.make_up` for the columns with these names. A summary table describes no one, so it hides none."""
        by_name = {column.name: column for column in columns}
        rows = []
        for column in (by_name[name] for name in dict.fromkeys(names)):
            counts = column.rows.sum(axis=0) * (MIN_ROWS if self.uncertainty.is_unknown else 1)
            levels = value_shares(column.feature.coding, counts, column.shares[0], column.shares[1])
            rows += [{"feature": column.name, **level._asdict()} for level in levels]
        return typed_table(rows, _MAKE_UP_DTYPES)

    def groups(self, all_rows: np.ndarray, days: Sequence[int]) -> pd.DataFrame:
        """Return `Gap.groups`, given each group's rows with or without a target, and its days if it is a period."""
        rows = self._figures.by_group.rows.astype(np.int64)
        means = np.array([self._figures.mean(group).value for group in (0, 1)])
        volumes = np.array([volume.value for volume in self._volumes])
        unmatched_rows, unmatched_shares = self._figures.unmatched
        columns = {
            "group": pd.Series(self.pair.names, dtype=object),
            "rows": rows,
            "mean": means,
            "unmatched_rows": unmatched_rows.astype(np.int64),
            "unmatched_share": unmatched_shares,
            "rows_without_target": all_rows - rows,
            "volume": volumes,
            "total": volumes * means,
        }
        return pd.DataFrame(columns | ({"days": np.array(days)} if days else {}))

    def unmatched(self, columns: Sequence[ComparedColumn]) -> pd.DataFrame:
        """Return `Gap.unmatched`."""
        rows: list[dict] = []
        for column in columns if self._figures.unmatched[0].any() else ():
            is_absent = ~column.rows.all(axis=0) & self.uncertainty.is_unknown
            for cell in np.unique(column.cell_of[column.is_apart | is_absent]):
                codes = np.flatnonzero(column.cell_of == cell)
                counts = column.rows[:, codes].sum(axis=1)
                value = codes_in_words(column.feature.coding, codes)
                group = self.pair.names[counts.argmax()]
                rows.append({"feature": column.name, "value": value, "group": group, "rows": counts.sum()})
        return typed_table(sorted(rows, key=lambda row: -row["rows"]), _UNMATCHED_DTYPES)

    def _segment_row(self, search: RemainderSearch, segment: Segment, class_position: int) -> dict:
        figures = self._figures
        form = figures.form
        row = search.space.segment_row(segment, form, class_position, lambda scaled: float(scaled) * figures.scale)
        own = search.gap_within(segment.patterns)
        mean, remainder = row["mean"], figures.remainder.value
        # The luck of the clusters moves the gap in a segment as it moves the whole gap.
        by_rows = self.uncertainty.by_rows(figures.remainder)
        of_clusters = max(self.uncertainty.half_width(figures.remainder) ** 2 - by_rows**2, 0)
        low, high = (
            mean + side * math.sqrt((row[end] - mean) ** 2 + of_clusters) for side, end in ((-1, "low"), (1, "high"))
        )
        elsewhere = search.gap_outside(segment.patterns).value * figures.scale
        number_format = NumberFormat.for_sizes(form.units == "probability", mean, elsewhere)
        rows = int(own.rows.sum())
        size = f"the {rows:,} of {row['rows']:,} rows that have a counterpart"
        if rows == row["rows"]:
            size = f"{rows:,} rows"
        about = "" if segment.is_beyond_doubt else "about "
        figure = f"{about}{number_format.change(mean)}{' on average' if self.measure == 'total' else ''}"
        description = (
            f"Where {row['where']} ({size}), the gap between like and like is {figure}, "
            f"against {number_format.number(elsewhere, '+')} elsewhere."
        )
        share = own.share / figures.like_for_like.weights(figures.by_group.weight_sum).sum()
        return row | {
            "rows": rows,
            "share": share,
            "low": low,
            "high": high,
            "plain_mean": own.value * figures.scale,
            "lift": mean / remainder if remainder else math.nan,
            "overall": remainder,
            "description": description,
            "contribution": share * mean * self._factor.value,
        }

    def segments(self, search: RemainderSearch, class_position: int) -> pd.DataFrame:
        """Return `Gap.segments`.

        Where the groups differ and are not matched exactly, a gap that the surrogate's own error could give is none.
        """
        figures = self._figures
        segments = search.segments()
        if self.uncertainty.misfit:  # A gap that the targets themselves do not show is the adjustment's own making.
            segments = [one for one in segments if search.plain_gap(one.patterns) / (one.measured.mean or 1) > 1 / 2]
        if search.cohorts.propensity:
            error = SURROGATE_ERROR * math.sqrt(figures.cells.expected.summed().variance)
            error += 2 * self.uncertainty.misfit / figures.scale
            segments = [
                one for one in segments if abs(one.measured.mean - search.gap_outside(one.patterns).value) > error
            ]
        rows = [self._segment_row(search, segment, class_position) for segment in segments]
        return typed_table(rows, SEGMENT_DTYPES | {"contribution": float})
