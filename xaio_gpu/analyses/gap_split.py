"""From the two groups' patterns to a Gap."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..backends.arrays import Codes
from ..prepare.codebook import Coding
from ..prepare.target_form import TargetForm
from ..results.phrases import value_in_words
from . import gap_features, segments
from .confirming import Segment
from .figures import Figures, share_in_words
from .gap_result import Gap, Interval
from .gap_segments import LikeForLike
from .lines import Lines
from .mix import Estimate, Matching
from .moments import Z_95, Halves
from .pair import Pair
from .segments import Ground, Wish, as_table

SEPARATES = "it tells the groups apart, so few rows have a like in it"
_MIX_TYPES = {"feature": object, "contribution": float, "low": float, "high": float}
_UNMATCHED_TYPES = {"feature": object, "value": object, "group": object, "rows": np.int64}


@dataclass(frozen=True)
class Splitter:
    """Its patterns are of the studied features and the group."""

    pair: Pair
    form: TargetForm
    place: int  # of the class
    ground: Ground  # without the group
    finest: list[tuple[Coding, np.ndarray]]  # the same features, some with more bins; and each pattern's codes
    group: np.ndarray  # [pattern]
    halves: Halves
    are_clear: Sequence[bool] | None  # the features' effects; None if the mix is to have them all

    @cached_property
    def _all_lines(self) -> Lines:
        """A line for each pattern."""
        features = [Codes(codes, coding.labels.size) for coding, codes in self.finest]
        return Lines(features, self.group, self.halves.whole)

    @cached_property
    def _usable(self) -> list[int]:
        lines = self._all_lines
        return [j for j, codes in enumerate(lines.features) if not gap_features.separates(lines, codes)]

    @cached_property
    def _lines(self) -> Lines:
        """The same, with just the usable features."""
        lines = self._all_lines
        return Lines([lines.features[j] for j in self._usable], lines.group, lines.moments)

    @cached_property
    def _in_mix(self) -> list[int]:
        """Places among the usable features, in the order of their names, so that no other order matters."""
        places = list(range(len(self._usable)))
        if self.are_clear is not None:
            are_clear = [self.are_clear[j] for j in self._usable]
            places = gap_features.for_the_mix(self._lines, are_clear, self.ground.redundancy)
        return sorted(places, key=lambda j: str(self.ground.codings[self._usable[j]].name))

    def _interval(self, matching: Matching, estimate: Estimate, *, rests_on_cohorts: bool = True) -> Interval:
        reach = Z_95 * matching.error(estimate, rests_on_cohorts=rests_on_cohorts) * math.sqrt(self.ground.redundancy)
        return self._in_units(estimate.value - reach), self._in_units(estimate.value + reach)

    def _in_units(self, difference: float | np.ndarray) -> float:
        return float(difference) * (self.form.span if self.form.kind == "numeric" else 1)

    def _like_for_like(self, matching: Matching, line_of: np.ndarray, wish: Wish) -> LikeForLike:
        lines = self._lines
        cohort = matching.cohorts.values
        adjustment = np.broadcast_to(matching.adjustment, cohort.shape)[line_of]
        others = [j for j in range(len(lines.features)) if j not in self._in_mix]
        adjustment = adjustment + sum(lines.effects[j].take(lines.features[j].values) for j in others)
        halves = Halves(*(moments.transformed(1.0, 1.0, -adjustment) for moments in self.halves))
        codings = [self.ground.codings[j] for j in self._usable]
        ground = self.ground._replace(codings=codings, codes=self.ground.codes[self._usable])
        return LikeForLike(ground, halves, self.group, cohort[line_of], wish)

    def _segment_line(self, compared: LikeForLike, segment: Segment, remainder: float) -> dict:
        by_name, where = compared.ground.describe(segment)
        lines = self._lines
        share = float((lines.moments.mass / lines.groups.mass[self.group])[segment.patterns].sum() / 2)
        mean, low, high = map(self._in_units, segment.measured[:3])
        elsewhere = self._in_units(compared.elsewhere(segment.patterns))
        figures = Figures.for_sizes(self.form.units == "probability", mean)
        rows = int(segment.inside.rows)
        about = "about " * (not segment.is_beyond_doubt)
        description = (
            f"Where {where} ({rows:,} rows, {share_in_words(share)}), the gap between like and like is "
            f"{about}{figures.change(mean)}, against {figures.number(elsewhere, '+')} elsewhere."
        )
        return {
            "conditions": by_name,
            "rows": rows,
            "share": share,
            "mean": mean,
            "lift": mean / remainder if remainder else math.nan,
            "low": low,
            "high": high,
            "overall": remainder,
            "measured_rows": segment.measured.rows,
            "target": self.form.names[self.place],
            "title": self.form.title(self.place),
            "where": where,
            "description": description,
            "contribution": share * mean,
        }

    def _segments(self, compared: LikeForLike, remainder: float) -> pd.DataFrame:
        lines = [self._segment_line(compared, segment, remainder) for segment in compared.segments()]
        return as_table(lines, segments.COLUMN_TYPES | {"contribution": float})

    def _groups(self, matching: Matching) -> pd.DataFrame:
        lines = matching.lines
        cohorts = matching.cohorts
        rows = lines.by_cohort(cohorts, lines.moments.rows)
        means = lines.groups.mean
        table = {
            "group": pd.Series(self.pair.names, dtype=object),
            "rows": lines.groups.rows.astype(np.int64),
            "mean": self.form.low + self.form.span * means if self.form.kind == "numeric" else means,
            "unmatched_rows": rows[:, ~lines.are_matched(cohorts)].sum(axis=1).astype(np.int64),
            "unmatched_share": lines.unmatched_shares(cohorts),
        }
        return pd.DataFrame(table)

    def _unmatched_values(self) -> pd.DataFrame:
        found: list[dict] = []
        for j in self._in_mix:
            coding, _ = self.finest[self._usable[j]]
            rows = self._lines.by_cohort(self._lines.features[j], self._lines.moments.rows)
            for code in np.flatnonzero(~self._lines.are_matched(self._lines.features[j]) & rows.any(axis=0)).tolist():
                line = {"feature": coding.name, "value": value_in_words(coding, coding.labels[code])}
                found.append(line | {"group": self.pair.names[rows[:, code].argmax()], "rows": rows[:, code].sum()})
        return as_table(sorted(found, key=lambda line: -line["rows"]), _UNMATCHED_TYPES)

    def _mix_table(self, matching: Matching, contributions: Sequence[Estimate]) -> pd.DataFrame:
        found: list[dict] = []
        for j, estimate in zip(self._in_mix, contributions, strict=True):
            low, high = self._interval(matching, estimate)
            name = self.ground.codings[self._usable[j]].name
            found.append({"feature": name, "contribution": self._in_units(estimate.value), "low": low, "high": high})
        return as_table(sorted(found, key=lambda line: -abs(line["contribution"])), _MIX_TYPES)

    def split(self, wish: Wish, left_out: Sequence[Hashable]) -> Gap:
        """`left_out` are the columns that were seen to tell the groups apart before any was studied."""
        lines, line_of = self._lines.only(self._in_mix)
        matching = Matching(lines, gap_features.rough_mix(lines))
        gap, contributions, remainder = matching.split()
        unusable = [coding.name for j, coding in enumerate(self.ground.codings) if j not in self._usable]
        return Gap(
            by=self.pair.coding.name,
            between=self.pair.names,
            target=self.form,
            title=self.form.title(self.place),
            gap=self._in_units(gap.value),
            gap_interval=self._interval(matching, gap, rests_on_cohorts=False),
            mix=self._mix_table(matching, contributions),
            mix_interval=self._interval(matching, gap.plus(-1, remainder)),
            remainder=self._in_units(remainder.value),
            remainder_interval=self._interval(matching, remainder),
            segments=self._segments(self._like_for_like(matching, line_of, wish), self._in_units(remainder.value)),
            groups=self._groups(matching),
            unmatched=self._unmatched_values(),
            left_out=dict.fromkeys([*left_out, *unusable], SEPARATES),
        )
