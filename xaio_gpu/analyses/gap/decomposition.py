"""From the two groups' patterns to a Gap."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...backends.arrays import Codes
from ...common.figures import Figures
from ...common.forking import cached_property
from ...common.stats import Z_95
from ...encoding.codebook import Coding
from ...encoding.target_form import TargetForm
from ...reasons.phrases import value_in_words
from ..moments import Halves
from ..segments import segment_table
from ..segments.confirming import Segment
from ..segments.segment_table import SearchOptions, SearchSpace, as_table
from . import feature_choice
from .gap_result import SEPARATES, Gap, Interval
from .mix import Estimate, Matching, Player
from .pair import GroupPair
from .regression import GroupPatterns
from .remainder_segments import LikeForLike

MAX_PLAYERS = 8  # unless the user named the features; the last takes all the smaller ones
MAX_NAMED_PLAYERS = 10
NEGLIGIBLE = 0.01  # of the gap
MAX_UNMATCHED = 0.5  # of the rows, unless the user named the features
_MIX_TYPES = {"feature": object, "contribution": float, "low": float, "high": float}
_UNMATCHED_TYPES = {"feature": object, "value": object, "group": object, "rows": np.int64}


class _MixFeatures(NamedTuple):
    """The features by which like is matched with like."""

    positions: list[int]  # among the usable ones, in the order of their names, so that no other order matters
    sizes: list[float]  # of their mix, roughly
    matching: Matching
    line_of: np.ndarray  # [pattern]

    def players(self, most: int) -> list[Player]:
        """Places among its own features."""
        largest_first = sorted(range(len(self.positions)), key=lambda j: -self.sizes[j])
        if len(largest_first) <= most:
            return [[j] for j in range(len(largest_first))]
        return [*([j] for j in sorted(largest_first[: most - 1])), largest_first[most - 1 :]]


@dataclass(frozen=True)
class GapDecomposer:
    """Its patterns are of the studied features and the group."""

    pair: GroupPair
    form: TargetForm
    position: int  # of the class
    ground: SearchSpace  # without the group
    finest: list[tuple[Coding, np.ndarray]]  # the same features, some with more bins; and each pattern's codes
    group: np.ndarray  # [pattern]
    halves: Halves
    terms: Sequence[tuple[int, ...]]  # of the features, that have clear effects
    are_named: bool  # by the user, so that the mix is to have them all
    all_rows: np.ndarray  # [group], with those that have no target

    @cached_property
    def _all_lines(self) -> GroupPatterns:
        """A line for each pattern."""
        features = [Codes(codes, coding.labels.size) for coding, codes in self.finest]
        return GroupPatterns(features, self.group, self.halves.whole)

    @cached_property
    def _usable(self) -> list[int]:
        lines = self._all_lines
        return [j for j, codes in enumerate(lines.features) if not feature_choice.separates(lines, codes)]

    @cached_property
    def _lines(self) -> GroupPatterns:
        """The same, with just the usable features."""
        lines = self._all_lines
        return GroupPatterns([lines.features[j] for j in self._usable], lines.group, lines.moments)

    def _name(self, position: int) -> Hashable:
        """Of a usable feature."""
        return self.ground.codings[self._usable[position]].name

    def _matched_by(self, positions: Sequence[int], sizes: Sequence[float]) -> _MixFeatures:
        positions = sorted(positions, key=lambda j: str(self._name(j)))
        lines, line_of = self._lines.only(positions)
        own_sizes = [sizes[j] for j in positions]
        return _MixFeatures(positions, own_sizes, Matching(lines, own_sizes), line_of)

    def _mix(self) -> tuple[_MixFeatures, list[Hashable]]:
        """And the features that were dropped, since beside the others they tell the groups apart."""
        lines = self._lines
        terms = feature_choice.among(self.terms, self._usable)
        sizes = feature_choice.rough_mix(lines, terms)
        if self.are_named:
            return self._matched_by(range(len(sizes)), sizes), []
        positions = feature_choice.for_the_mix(lines, terms, sizes, self.ground.redundancy)
        positions.sort(key=lambda j: lines.overlap(lines.features[j]), reverse=True)
        dropped: list[Hashable] = []
        while (mix := self._matched_by(positions, sizes)).matching.unmatched_shares.mean() > MAX_UNMATCHED:
            dropped.append(self._name(positions.pop()))
        return mix, dropped

    def _interval(self, matching: Matching, estimate: Estimate, *, rests_on_cohorts: bool = True) -> Interval:
        reach = Z_95 * matching.error(estimate, rests_on_cohorts=rests_on_cohorts) * math.sqrt(self.ground.redundancy)
        return self._in_units(estimate.value - reach), self._in_units(estimate.value + reach)

    def _in_units(self, difference: float | np.ndarray) -> float:
        return float(difference) * (self.form.span if self.form.kind == "numeric" else 1)

    def _like_for_like(self, mix: _MixFeatures, wish: SearchOptions) -> LikeForLike:
        lines = self._lines
        cohort = mix.matching.cohorts.values
        adjustment = np.broadcast_to(mix.matching.adjustment, cohort.shape)[mix.line_of]
        others = [j for j in range(len(lines.features)) if j not in mix.positions]
        adjustment = adjustment + sum(lines.effects[j].take(lines.features[j].values) for j in others)
        halves = Halves(*(moments.transformed(1.0, 1.0, -adjustment) for moments in self.halves))
        searched = self._usable[: feature_choice.MAX_SEARCHED]
        codings = [self.ground.codings[j] for j in searched]
        ground = self.ground._replace(codings=codings, codes=self.ground.codes[searched])
        return LikeForLike(ground, halves, self.group, cohort[mix.line_of], wish)

    def _segment_line(self, compared: LikeForLike, segment: Segment, remainder: float) -> dict:
        by_name, where = compared.ground.describe(segment)
        lines = self._lines
        share = float((lines.moments.weight_sum / lines.groups.weight_sum[self.group])[segment.patterns].sum() / 2)
        mean, low, high = map(self._in_units, segment.measured[:3])
        elsewhere = self._in_units(compared.elsewhere(segment.patterns))
        figures = Figures.for_sizes(self.form.units == "probability", mean)
        rows = int(segment.inside.rows)
        about = "about " if not segment.is_beyond_doubt else ""
        description = (
            f"Where {where} ({rows:,} rows), the gap between like and like is "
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
            "is_cautious": not segment.is_beyond_doubt,
            "plain_mean": self._in_units(segment.inside.mean),
            "target": self.form.names[self.position],
            "units": self.form.units,
            "title": self.form.title(self.position),
            "where": where,
            "description": description,
            "contribution": share * mean,
        }

    def _segments(self, compared: LikeForLike, remainder: float, gap: float) -> pd.DataFrame:
        lines = [self._segment_line(compared, segment, remainder) for segment in compared.segments()]
        lines = [line for line in lines if max(abs(line["mean"]), abs(remainder)) >= NEGLIGIBLE * abs(gap)]
        return as_table(lines, segment_table.COLUMN_TYPES | {"contribution": float})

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
            "unmatched_share": matching.unmatched_shares,
            "rows_without_target": self.all_rows - lines.groups.rows.astype(np.int64),
        }
        return pd.DataFrame(table)

    def _unmatched_values(self, mix: _MixFeatures) -> pd.DataFrame:
        found: list[dict] = []
        for j in mix.positions:
            coding, _ = self.finest[self._usable[j]]
            rows = self._lines.by_cohort(self._lines.features[j], self._lines.moments.rows)
            for code in np.flatnonzero(~self._lines.are_matched(self._lines.features[j]) & rows.any(axis=0)).tolist():
                line = {"feature": coding.name, "value": value_in_words(coding, coding.labels[code])}
                found.append(line | {"group": self.pair.names[rows[:, code].argmax()], "rows": rows[:, code].sum()})
        return as_table(sorted(found, key=lambda line: -line["rows"]), _UNMATCHED_TYPES)

    def _mix_table(
        self, mix: _MixFeatures, players: Sequence[Player], contributions: Sequence[Estimate]
    ) -> pd.DataFrame:
        found: list[dict] = []
        for player, estimate in zip(players, contributions, strict=True):
            low, high = self._interval(mix.matching, estimate)
            names = [self._name(mix.positions[j]) for j in player]
            name = names[0] if len(names) == 1 else " + ".join(map(str, names))
            found.append({"feature": name, "contribution": self._in_units(estimate.value), "low": low, "high": high})
        return as_table(sorted(found, key=lambda line: -abs(line["contribution"])), _MIX_TYPES)

    def split(self, wish: SearchOptions, left_out: dict[Hashable, str]) -> Gap:
        """`left_out` are the columns that were not studied, with the reasons."""
        mix, dropped = self._mix()
        matching = mix.matching
        players = mix.players(MAX_NAMED_PLAYERS if self.are_named else MAX_PLAYERS)
        gap, contributions, remainder = matching.split(players)
        unusable = [coding.name for j, coding in enumerate(self.ground.codings) if j not in self._usable]
        if remainder.value < 0:  # Of a segment and the rest, name the one that leans as the whole does.
            wish = replace(wish, signs=wish.signs[::-1])
        return Gap(
            by=self.pair.coding.name,
            between=self.pair.names,
            target=self.form,
            title=self.form.title(self.position),
            gap=self._in_units(gap.value),
            gap_interval=self._interval(matching, gap, rests_on_cohorts=False),
            mix=self._mix_table(mix, players, contributions),
            mix_interval=self._interval(matching, gap.plus(-1, remainder)),
            remainder=self._in_units(remainder.value),
            remainder_interval=self._interval(matching, remainder),
            segments=self._segments(self._like_for_like(mix, wish), *map(self._in_units, (remainder.value, gap.value))),
            groups=self._groups(matching),
            unmatched=self._unmatched_values(mix),
            left_out=left_out | dict.fromkeys([*unusable, *dropped], SEPARATES),
        )
