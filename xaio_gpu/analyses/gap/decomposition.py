"""The assembly of a `Gap` from the sums of the two groups' patterns.

The *usable* features are the studied ones that leave enough rows matched. The mix is shared among some of those.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...backends.arrays import Codes
from ...common.forking import cached_property
from ...common.formatting import NumberFormat
from ...common.stats import Z_95
from ...encoding.codebook import Coding
from ...encoding.target_form import TargetForm
from ...reasons.phrases import value_in_words
from ..moments import Halves
from ..segments.confirming import Segment
from ..segments.segment_table import SEGMENT_DTYPES, SearchOptions, SearchSpace
from ..typed_table import typed_table
from .gap_result import SEPARATES_GROUPS, Gap, Interval
from .group_patterns import GroupPatterns
from .mix import Estimate, Matching, Player
from .mix_features import choose_mix_features, restrict_terms, rough_mix_sizes
from .pair import GroupPair
from .remainder_segments import RemainderSearch
from .studied_features import MAX_SEGMENT_FEATURES

MAX_PLAYERS = 8  # The time doubles with each player, so beyond this the smallest features share the last one.
MAX_NAMED_PLAYERS = 10  # The limit on players if the user named the features.
MAX_UNMATCHED_SHARE = 0.5  # Features that the user did not name are dropped until no more of the rows are unmatched.
NEGLIGIBLE_SHARE = 0.01  # A segment is dropped if its remainder and the whole one are both below this share of the gap.
_MIX_DTYPES = {"feature": object, "contribution": float, "low": float, "high": float}
_UNMATCHED_DTYPES = {"feature": object, "value": object, "group": object, "rows": np.int64}


class _MixFeatures(NamedTuple):
    """The features that share the mix, and the matching of the groups on them."""

    features: list[int]  # positions among the usable ones, sorted by name so that the columns' order does not matter
    mix_sizes: list[float]  # roughly the size of each one's mix
    matching: Matching
    merged_pattern: np.ndarray  # [pattern]: its position among the matching's coarser patterns

    def players(self, max_players: int) -> list[Player]:
        """Return the players, by position in `features`. If there are too many, the smallest form one player."""
        if len(self.features) <= max_players:
            return [[j] for j in range(len(self.features))]
        largest_first = sorted(range(len(self.features)), key=lambda j: -self.mix_sizes[j])
        return [*([j] for j in sorted(largest_first[: max_players - 1])), largest_first[max_players - 1 :]]


@dataclass(frozen=True)
class GapDecomposer:
    """The sums of the patterns of the group and the studied features, from which `decompose` makes a `Gap`."""

    pair: GroupPair
    form: TargetForm
    class_position: int
    space: SearchSpace  # the studied features, without the group
    finest: list[tuple[Coding, np.ndarray]]  # each studied feature's finest coding, with each pattern's code
    group: np.ndarray  # [pattern]: 0 or 1
    halves: Halves
    terms: Sequence[tuple[int, ...]]  # the surrogate's terms, by position among the studied features
    are_named: bool  # whether the user listed the features, so that all usable ones share the mix
    all_rows: np.ndarray  # [group]: its rows, including those that have no target

    @cached_property
    def _studied_patterns(self) -> GroupPatterns:
        features = [Codes(codes, coding.labels.size) for coding, codes in self.finest]
        return GroupPatterns(features, self.group, self.halves.whole)

    @cached_property
    def _usable(self) -> list[int]:
        """The positions of the usable features among the studied ones."""
        patterns = self._studied_patterns
        return [j for j, codes in enumerate(patterns.features) if not patterns.separates_groups(codes)]

    @cached_property
    def _patterns(self) -> GroupPatterns:
        """All the patterns, with the codes of just the usable features."""
        patterns = self._studied_patterns
        return GroupPatterns([patterns.features[j] for j in self._usable], patterns.group, patterns.moments)

    def _usable_name(self, feature: int) -> Hashable:
        return self.space.codings[self._usable[feature]].name

    def _match_on(self, features: Sequence[int], all_mix_sizes: Sequence[float]) -> _MixFeatures:
        features = sorted(features, key=lambda j: str(self._usable_name(j)))
        patterns, merged_pattern = self._patterns.merged_on(features)
        mix_sizes = [all_mix_sizes[j] for j in features]
        return _MixFeatures(features, mix_sizes, Matching(patterns, mix_sizes), merged_pattern)

    def _choose_mix(self) -> tuple[_MixFeatures, list[Hashable]]:
        """Return the features of the mix, and the names of any that were dropped to leave enough rows matched."""
        patterns = self._patterns
        terms = restrict_terms(self.terms, self._usable)
        mix_sizes = rough_mix_sizes(patterns, terms)
        if self.are_named:
            return self._match_on(range(len(mix_sizes)), mix_sizes), []
        features = choose_mix_features(patterns, terms, mix_sizes, self.space.redundancy)
        features.sort(key=lambda j: patterns.overlap(patterns.features[j]), reverse=True)
        dropped: list[Hashable] = []
        while (mix := self._match_on(features, mix_sizes)).matching.unmatched_shares.mean() > MAX_UNMATCHED_SHARE:
            dropped.append(self._usable_name(features.pop()))
        return mix, dropped

    def _in_units(self, difference: float | np.ndarray) -> float:
        """Return a difference of scaled targets in the target's own units."""
        return float(difference) * (self.form.scale if self.form.kind == "numeric" else 1)

    def _interval(self, matching: Matching, estimate: Estimate, *, uses_cohorts: bool = True) -> Interval:
        error = matching.standard_error(estimate, uses_cohorts=uses_cohorts)
        half_width = Z_95 * error * math.sqrt(self.space.redundancy)
        return self._in_units(estimate.value - half_width), self._in_units(estimate.value + half_width)

    def _mix_table(
        self, mix: _MixFeatures, players: Sequence[Player], contributions: Sequence[Estimate]
    ) -> pd.DataFrame:
        rows: list[dict] = []
        for player, estimate in zip(players, contributions, strict=True):
            low, high = self._interval(mix.matching, estimate)
            names = [self._usable_name(mix.features[j]) for j in player]
            name = names[0] if len(names) == 1 else " + ".join(map(str, names))
            rows.append({"feature": name, "contribution": self._in_units(estimate.value), "low": low, "high": high})
        return typed_table(sorted(rows, key=lambda row: -abs(row["contribution"])), _MIX_DTYPES)

    def _remainder_search(self, mix: _MixFeatures, options: SearchOptions) -> RemainderSearch:
        """Return the search for segments within the mix's cohorts, with the other features' effects taken out."""
        patterns = self._patterns
        cohort = mix.matching.cohorts().values
        others = [j for j in range(len(patterns.features)) if j not in mix.features]
        adjustment = np.broadcast_to(mix.matching.adjustment, cohort.shape)[mix.merged_pattern]
        adjustment = adjustment + sum(patterns.effects[j].take(patterns.features[j].values) for j in others)
        halves = Halves(*(moments.transformed(1.0, 1.0, -adjustment) for moments in self.halves))
        searched = self._usable[:MAX_SEGMENT_FEATURES]
        codings = [self.space.codings[j] for j in searched]
        space = self.space._replace(codings=codings, codes=self.space.codes[searched])
        return RemainderSearch(space, halves, self.group, cohort[mix.merged_pattern], options)

    def _segment_row(self, search: RemainderSearch, segment: Segment, remainder: float) -> dict:
        row = search.space.segment_row(segment, self.form, self.class_position, self._in_units)
        patterns = self._patterns
        shares_of_group = patterns.moments.weight_sum / patterns.by_group.weight_sum[self.group]
        share = float(shares_of_group[segment.patterns].sum() / 2)
        mean = row["mean"]
        elsewhere = self._in_units(search.gap_outside(segment.patterns))
        number_format = NumberFormat.for_sizes(self.form.units == "probability", mean)
        about = "" if segment.is_beyond_doubt else "about "
        description = (
            f"Where {row['where']} ({row['rows']:,} rows), the gap between like and like is "
            f"{about}{number_format.change(mean)}, against {number_format.number(elsewhere, '+')} elsewhere."
        )
        return row | {
            "share": share,
            "lift": mean / remainder if remainder else math.nan,
            "overall": remainder,
            "description": description,
            "contribution": share * mean,
        }

    def _segment_table(self, mix: _MixFeatures, options: SearchOptions, gap: float, remainder: float) -> pd.DataFrame:
        """Return `Gap.segments`. The gap and the remainder are in the target's units."""
        search = self._remainder_search(mix, options)
        rows = [self._segment_row(search, segment, remainder) for segment in search.segments()]
        rows = [row for row in rows if max(abs(row["mean"]), abs(remainder)) >= NEGLIGIBLE_SHARE * abs(gap)]
        return typed_table(rows, SEGMENT_DTYPES | {"contribution": float})

    def _group_table(self, matching: Matching) -> pd.DataFrame:
        patterns = matching.patterns
        cohort = matching.cohorts()
        cohort_rows = patterns.sum_by_cohort(cohort, patterns.moments.rows)
        group_rows = patterns.by_group.rows.astype(np.int64)
        means = patterns.by_group.mean
        columns = {
            "group": pd.Series(self.pair.names, dtype=object),
            "rows": group_rows,
            "mean": self.form.low + self.form.scale * means if self.form.kind == "numeric" else means,
            "unmatched_rows": cohort_rows[:, ~patterns.are_matched(cohort)].sum(axis=1).astype(np.int64),
            "unmatched_share": matching.unmatched_shares,
            "rows_without_target": self.all_rows - group_rows,
        }
        return pd.DataFrame(columns)

    def _unmatched_table(self, mix: _MixFeatures) -> pd.DataFrame:
        patterns = self._patterns
        rows: list[dict] = []
        for j in mix.features:
            coding, _ = self.finest[self._usable[j]]
            codes = patterns.features[j]
            counts = patterns.sum_by_cohort(codes, patterns.moments.rows)  # [group, code]
            for code in np.flatnonzero(~patterns.are_matched(codes) & counts.any(axis=0)).tolist():
                value = value_in_words(coding, coding.labels[code])
                group = self.pair.names[counts[:, code].argmax()]
                rows.append({"feature": coding.name, "value": value, "group": group, "rows": counts[:, code].sum()})
        return typed_table(sorted(rows, key=lambda row: -row["rows"]), _UNMATCHED_DTYPES)

    def decompose(self, options: SearchOptions, left_out: dict[Hashable, str]) -> Gap:
        """Return the `Gap`. `left_out` holds the columns that were not studied, with the reasons."""
        mix, dropped = self._choose_mix()
        matching = mix.matching
        players = mix.players(MAX_NAMED_PLAYERS if self.are_named else MAX_PLAYERS)
        gap, contributions, remainder = matching.split(players)
        unusable = [coding.name for j, coding in enumerate(self.space.codings) if j not in self._usable]
        if remainder.value < 0:  # A segment ties with its complement. Report the one with the remainder's sign.
            options = replace(options, signs=options.signs[::-1])
        return Gap(
            by=self.pair.coding.name,
            between=self.pair.names,
            target=self.form,
            title=self.form.title(self.class_position),
            gap=self._in_units(gap.value),
            gap_interval=self._interval(matching, gap, uses_cohorts=False),
            mix=self._mix_table(mix, players, contributions),
            mix_interval=self._interval(matching, gap.plus(-1, remainder)),
            remainder=self._in_units(remainder.value),
            remainder_interval=self._interval(matching, remainder),
            segments=self._segment_table(mix, options, self._in_units(gap.value), self._in_units(remainder.value)),
            groups=self._group_table(matching),
            unmatched=self._unmatched_table(mix),
            left_out=left_out | dict.fromkeys([*unusable, *dropped], SEPARATES_GROUPS),
        )
