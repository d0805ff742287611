"""The analysis of one pair of groups, from the table to its `Gap`."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...backends import Runner
from ...backends.arrays import Codes
from ...common.forking import cached_property
from ...common.progress import no_progress
from ...common.stats import best_by_chance, kish_rows
from ...encoding.features import ColumnOptions, Feature
from ...encoding.roles import Roles
from ...engine.surrogate_fit import SurrogateFit
from ...profiling.target_profile import TargetProfile
from ...selection.display_codings import mapping_of
from ...selection.feature_selection import (
    CountedFeature,
    FeatureSelector,
    PickedFeatures,
    coding_context,
    find_candidates,
)
from ...shapley.axis_layout import RECORDS_FOR_MEANS
from ...shapley.table_sum import TableSum
from ...tables.source import PassPlan, Source, changed_between_passes_error
from ...text.periods import DAY
from ..moments import Moments
from ..segments.segment_table import SearchOptions
from ..typed_table import typed_table
from . import adjustment, gap_tables, summary_table
from .adjustment import Cohorts
from .compared_columns import ComparedColumn, has_enough_clusters, with_a_bin_for_each
from .contributions import ColumnEffect, cancelling_families, share_mix
from .episodes import MIN_DAYS, DailySeries, Episode, find_episodes
from .estimates import WEEK, ClusterLayout, DailySwing, Figures, Uncertainty
from .gap_groups import GapGroups
from .gap_result import MAX_STEPS, Gap
from .gap_sentences import SEPARATES_GROUPS
from .gap_sums import GapSums, ResidualSummer, TargetSummer
from .remainder_segments import search_remainder

MAX_SEPARATING = 3
NO_OVERLAP = "No rows of the two groups are alike, so the split rests on what the columns do within each group."


@dataclass(frozen=True)
class GapRequest:
    """An open table, with the checked options of `explain_gap`."""

    source: Source
    roles: Roles
    runner: Runner
    class_position: int
    measure: str
    other_roles: Roles | None = None  # with the columns that the user left out as the features; they may mark clusters

    def daily_moments(self, summer: TargetSummer, by_day: Feature, starts: np.ndarray) -> Moments:
        """Return each day's moments in the target's units, given a feature whose first codes are these days."""
        form = summer.profile.form
        plans: list[PassPlan] = [summer.moments_by(by_day), summer.max_weight()]
        moments, max_weight = self.source.answer_all(plans)
        slope, shift = (form.scale, form.low) if form.kind == "numeric" else (1.0, 0.0)
        return moments.take(np.arange(starts.size)).transformed(max_weight, slope, shift)

    def daily_series(self, summer: TargetSummer, by_day: Feature, starts: np.ndarray) -> DailySeries:
        """Return the figure of each day, given a feature whose first codes are the days that have these starts."""
        moments = self.daily_moments(summer, by_day, starts)
        return DailySeries.of((starts // DAY).astype(np.int64), moments, is_total=self.measure == "total")


class _Clusters(NamedTuple):
    """The sets of rows that each lie in one group, and what their order in time shows."""

    feature: Feature | None = None  # None if the rows are independent
    sampled: Codes | None = None  # the cluster of each record of the sample, if it is known
    layout: ClusterLayout | None = None
    noun: str = ""  # what they are, in the plural
    episodes: Sequence[Episode] = ()
    days: Sequence[int] = ()  # each group's days with rows, if the groups are periods
    series: DailySeries | None = None  # likewise


class _Outcome(NamedTuple):
    """The solved surrogate of the target, without the group and the columns that restate it."""

    tables: TableSum | None
    features: list[Feature]
    sampled_values: np.ndarray  # [feature, first records of the sample]: the scaled Shapley values


class PairAnalysis:
    """The steps that split the gap between two groups. Making one reads the table and learns the surrogate."""

    def __init__(self, request: GapRequest, pair: GapGroups, profile: TargetProfile) -> None:
        self._request = request
        self._pair = pair
        self._profile = profile
        self._summer = TargetSummer(profile, request.class_position, Feature(pair.coding))
        self._host = request.runner.host
        source, roles = request.source, request.roles
        self._kinds: list[Hashable] = []
        if profile.fixed_point.weighting:
            context = coding_context(source, roles, profile, uses_surrogate=True)
            self._kinds = summary_table.find_kind_columns(source, roles, self._summer.by, context)
            roles = replace(roles, features=summary_table.keeping_every_kind(roles, self._kinds))
        selector = FeatureSelector(source, profile, True, self._host, roles.id)
        candidates: list[CountedFeature] = []
        if roles.features:
            selector, candidates, _, _ = find_candidates(
                source, roles, profile, self._host, no_progress, uses_surrogate=True
            )
        (by,) = selector.with_histograms([self._summer.by])
        pair.check_sizes(by.histogram.rows.sum(axis=0), is_weighted=roles.weight is not None)
        # With the group in the surrogate, a column is not credited with the group's own effect.
        # The others are sorted, so that the table's order of columns cannot change the sample.
        offered = [by, *sorted((each for each in candidates if each.varies), key=lambda each: str(each.name))]
        self._picked: PickedFeatures = selector.select(offered, None, [by.name])
        assert self._picked.surrogate_fit is not None
        self._fit: SurrogateFit = self._picked.surrogate_fit
        self._sample = self._fit.surrogate.sample
        self._group, self._all_columns = self._compare([offered[j] for j in self._fit.prepared.positions])
        self._columns = [
            column for column in self._all_columns if column.name in self._kinds or not column.restates_groups
        ]

    def _compare(self, sampled: list[CountedFeature]) -> tuple[np.ndarray, list[ComparedColumn]]:
        """Return each sampled record's group, and every column but the first, which is that of the groups."""
        picked = self._picked
        finest = {counted.name: counted for counted in [*picked.candidates, *picked.in_quantiles]}
        counted = [finest[candidate.name] for candidate in sampled]
        group, *codes = (
            mapping_of(
                fine.feature, fine.histogram.used, first.for_sampling(), self._fit.surrogate, j, self._host
            ).codes
            for j, (first, fine) in enumerate(zip(sampled, counted, strict=True))
        )
        features = [fine.narrowed() for fine in counted[1:]]
        sums = self._request.source.answer(self._summer.by_code(features)) if features else []
        target = self._sample.targets[min(self._request.class_position, len(self._sample.targets) - 1)]
        return group, [
            ComparedColumn(
                counted[j].feature, feature, j, self._sample.candidates[j], codes[j - 1], group, target, *by_code
            )
            for j, (feature, by_code) in enumerate(zip(features, sums, strict=True), 1)
        ]

    def _days(self, by_day: Feature, starts: np.ndarray, sampled: Codes | None) -> _Clusters:
        """Return the days as clusters, with their episodes."""
        request = self._request
        series = request.daily_series(self._summer, by_day, starts)
        episodes, stratum, is_weekly = find_episodes(series)
        ((_, weight_sum, _),) = request.source.answer(self._summer.by_code([by_day]))
        first, second = (np.flatnonzero(by_code[: starts.size]) for by_code in weight_sum)
        are_periods = first.size and second.size and (first[-1] < second[0] or second[-1] < first[0])
        if not are_periods:  # as when the groups take turns from day to day
            episodes, stratum = [], 0 * stratum
        # A change at the start of the later period is no news, unless the table holds the day before it.
        later = max(first[:1], second[:1])
        if are_periods and starts[later] - starts[later - 1] > WEEK * DAY:
            episodes = [episode for episode in episodes if episode.first_day != gap_tables.day_at(starts[later][0])]
        clusters = (
            _Clusters(episodes=episodes, days=(first.size, second.size), series=series) if are_periods else _Clusters()
        )
        if not has_enough_clusters(weight_sum):
            return clusters
        strata, weekday = np.zeros((2, by_day.coding.labels.size), np.intp)
        strata[series.codes], weekday[series.codes] = stratum, series.days % WEEK
        layout = ClusterLayout(strata, weekday if is_weekly else None, are_days=True)
        return clusters._replace(feature=by_day, sampled=sampled, layout=layout, noun="days")

    def _daily_swing(self, days_by_group: Sequence[int]) -> DailySwing:
        """Return how the days around two periods vary, or no swing if there are too few to tell."""
        pair, request = self._pair, self._request
        starts = np.array(pair.days)
        if pair.dates is None or not days_by_group or starts.size < MIN_DAYS:
            return DailySwing()
        summer = replace(self._summer, profile=self._profile.within(request.source, pair.surroundings))
        moments = request.daily_moments(summer, with_a_bin_for_each(Feature(pair.dates), starts), starts)
        moments = moments.take(np.flatnonzero(moments.rows))
        if moments.rows.size < MIN_DAYS:
            return DailySwing()
        means = DailySeries.of(np.arange(moments.rows.size), moments, is_total=False)
        volumes = means._replace(noise=moments.weight_squared)
        of_volume = volumes.swing(moments.weight_sum) / moments.weight_sum.mean() ** 2
        return DailySwing(means.swing(means.values), of_volume, days_by_group)

    def _of_other_columns(self, features: dict[Hashable, ColumnOptions]) -> "PairAnalysis | None":
        """Return the analysis of some columns that the user did not name, or None if one of them cannot be read."""
        request = self._request
        assert request.other_roles is not None
        roles = replace(request.other_roles, features=features)
        try:
            return PairAnalysis(replace(request, roles=roles, other_roles=None), self._pair, self._profile)
        except ValueError:
            return None

    def _clusters_of_other_columns(self) -> _Clusters | None:
        """Return the clusters that a column marks which the user did not name as a feature, or None."""
        if self._request.other_roles is None:
            return None
        features = self._request.other_roles.features
        others = self._of_other_columns(features)
        if others is None:  # The user may have left one out because it cannot be read. The rest still count.
            readable = {name: options for name, options in features.items() if self._of_other_columns({name: options})}
            others = self._of_other_columns(readable)
        found = others.find_clusters() if others else _Clusters()
        return found._replace(sampled=None) if found.layout else None

    def find_clusters(self) -> _Clusters:
        """Return the days, if each lies in one group and they are enough, or else the fewest clusters of any column."""
        found = _Clusters()
        if self._pair.dates is not None:
            starts = self._pair.day_starts
            found = self._days(with_a_bin_for_each(Feature(self._pair.dates), starts), starts, None)
        marking = [column for column in self._all_columns if column.name not in self._kinds and column.clusters]
        for column in sorted(marking, key=lambda column: (column.days is None, column.clusters[1].size)):  # type: ignore[index]
            feature, sampled = column.clusters  # type: ignore[misc]
            if found.layout is None and column.days is not None:
                found = self._days(feature, column.days, sampled)
            elif found.layout is None:
                layout = ClusterLayout(np.zeros(feature.coding.labels.size, np.intp), None)
                found = found._replace(feature=feature, sampled=sampled, layout=layout, noun=f"values of {column.name}")
        return found if found.layout else self._clusters_of_other_columns() or found

    def _solve_outcome(self) -> _Outcome:
        compared = {column.position for column in self._columns}
        others = set(range(len(self._sample.candidates))) - compared
        weights = adjustment.balanced_weights(self._sample, self._group)
        surrogate = adjustment.averaged_over(self._fit.surrogate, others, weights)
        used = {position for term in surrogate.terms for position in term.columns}
        chosen = [k for k, mapping in enumerate(self._fit.mappings) if mapping.column in used]
        if not chosen:
            return _Outcome(None, [], np.zeros((0, 0)))
        form = self._profile.form
        mappings = [self._fit.mappings[k] for k in chosen]
        tables, inputs = adjustment.solve_on_sample(
            surrogate, mappings, form, self._fit.prepared.sample.means, self._host
        )
        solved_class = 0 if form.mirrored else self._request.class_position
        values = tables.solve(inputs, slice(0, inputs.shape[1]), self._host).values[:, solved_class] / form.scale
        features = [self._picked.candidates[self._picked.selected[k]].narrowed() for k in chosen]
        return _Outcome(tables, features, values if solved_class == self._request.class_position else -values)

    def _choose_cohorts(
        self, varying: list[ComparedColumn], with_effect: set[Hashable]
    ) -> tuple[Cohorts, list[ComparedColumn]]:
        """Return the rule for the cohorts, and the columns of the mix: those that have an effect or differ by group.

        `varying` are the columns that the propensity may read.
        """
        if self._profile.form.is_constant:
            return Cohorts(), []
        if self._kinds:
            columns = [column for column in self._columns if column.name in {*self._kinds, *with_effect}]
            kinds = [column.feature for column in columns if column.name in self._kinds]
            if math.prod(feature.coding.labels.size for feature in kinds) < 2**62:
                return Cohorts(kinds, is_exact=True, keeps_strays=True), columns
        propensity, used = adjustment.learn_propensity(self._sample, varying, self._host)
        telling = {*with_effect, *(varying[j].name for j in used)}
        threshold = best_by_chance(max(len(self._columns), 1))
        columns = [
            column
            for column in self._columns
            if self._request.roles.has_feature_list
            or column.name in telling
            or column.is_apart.any()
            or (column in varying and self._shift_scores[column] > threshold)
        ]
        if adjustment.suits_exact_matching(columns):
            return Cohorts([column.feature for column in columns], is_exact=True), columns
        apart = [(column.feature, column.is_apart) for column in columns if column.is_apart.any()]
        return Cohorts([varying[j].feature for j in used], propensity, apart=apart), columns

    @cached_property
    def _shift_scores(self) -> dict[ComparedColumn, float]:
        """How clearly the groups differ in each column, with uneven weights and repeated rows as less evidence."""
        weights, evidence = self._sample.weights, self._sample.evidence
        evenness = 1.0
        if self._profile.fixed_point.weighting:
            evenness = min(kish_rows(weights.sum(), (weights**2 / evidence).sum()) / evidence.sum(), 1)
        return {column: column.shift_score(evenness / self._fit.prepared.redundancy) for column in self._columns}

    def _unexplained_share(self) -> float:
        """Return the share of the sampled targets' variance that the surrogate, with the group in it, misses."""
        sample = self._sample
        missed, whole = (
            float((sample.weights * (sample.targets - fitted) ** 2).sum())
            for fitted in (self._fit.surrogate.predict(sample), sample.means)
        )
        return missed / whole if whole else 1.0

    def _effects(self, columns: list[ComparedColumn], outcome: _Outcome, sums: GapSums) -> list[ColumnEffect]:
        line_of = {feature.name: line for line, feature in enumerate(outcome.features)}
        residuals = dict(zip(self._columns, sums.residuals, strict=True))
        no_effect = np.zeros(sums.values.shape[1:]), np.zeros(min(self._sample.records, RECORDS_FOR_MEANS))
        effects = []
        for column in columns:
            line = line_of.get(column.name)
            values, sampled = no_effect if line is None else (sums.values[line], outcome.sampled_values[line])
            effects.append(ColumnEffect(column, values, sampled, residuals[column]))
        return effects

    def gap(self, search_options: SearchOptions | None) -> Gap:
        """Return the gap. Its segments are looked for only if there are `search_options`."""
        request, summer = self._request, self._summer
        form = self._profile.form
        clusters = self.find_clusters()
        outcome = self._solve_outcome()
        # A trait of the clusters could give each one away, which says nothing of how the groups were formed.
        varying = [
            column for column in self._columns if not (clusters.sampled and column.is_constant_within(clusters.sampled))
        ]
        cohorts, mixed = self._choose_cohorts(varying, {feature.name for feature in outcome.features})
        residual_summer = ResidualSummer(summer, outcome.tables, outcome.features, cohorts, clusters.feature)
        plans: list[PassPlan] = [
            residual_summer.sums([column.feature for column in self._columns]),
            summer.all_rows(),
            summer.max_weight(),
        ]
        sums, all_rows, max_weight = request.source.answer_all(plans)
        cells = sums.cells
        if cells.target.rows.sum() != self._profile.counts.rows:
            raise changed_between_passes_error("The number of rows")
        cohort, is_matched = cohorts.compared(cells.cohort, cells.group, np.array(cells.target[:2]))
        doubts = [] if is_matched.any() else [NO_OVERLAP]
        figures = (
            Figures(cells, cohort, is_matched, form)
            if not doubts
            else Figures(cells, 0 * cohort, np.ones(1, bool), form)
        )
        uncertainty = Uncertainty(
            figures,
            self._fit.prepared.redundancy,
            clusters.layout,
            is_unknown=bool(self._kinds),
            swing=DailySwing() if clusters.layout else self._daily_swing(clusters.days),
            misfit=figures.misfit(self._unexplained_share()) if cohorts.propensity and form.kind == "numeric" else 0.0,
        )
        tables = gap_tables.GapTables(self._pair, uncertainty, max_weight, request.measure, has_mix=bool(mixed))

        shares = half_widths = np.zeros(0)
        if mixed:
            shares, half_widths = share_mix(self._effects(mixed, outcome, sums), self._sample.weights, uncertainty)
        segments = gap_tables.no_segments()
        if search_options and varying and not self._kinds and not doubts:
            residuals = dict(zip(self._columns, sums.residuals, strict=True))
            by_column = {column: residuals[column] for column in varying}
            search = search_remainder(request.source, residual_summer, by_column, self._fit, figures, search_options)
            segments = tables.segments(search, request.class_position) if search else segments
        mix = tables.mix(mixed, shares, half_widths)
        volumes = tables.volumes(self._shift_scores, is_exact=bool(self._kinds))
        clear = mix["feature"][~((mix["low"] <= 0) & (mix["high"] >= 0))]
        return Gap(
            by=self._pair.coding.name,
            between=(self._pair.names[0], self._pair.names[1]),
            target=form,
            title=form.title(request.class_position),
            measure=request.measure,
            per=request.roles.per,
            weight=request.roles.weight,
            **tables.figures(),
            mix=mix,
            cancelling=cancelling_families(mixed, shares, half_widths, self._sample),
            volumes=volumes,
            make_up=tables.make_up(
                self._columns, [*clear[:MAX_STEPS], *volumes["feature"][: int(request.measure == "total")]]
            ),
            days=gap_tables.day_table(clusters.series),
            segments=segments,
            groups=tables.groups(all_rows, clusters.days),
            unmatched=tables.unmatched(mixed),
            separating=[feature.name for feature in cohorts.features[:MAX_SEPARATING]] if cohorts.propensity else [],
            left_out={column.name: SEPARATES_GROUPS for column in self._all_columns if column not in self._columns},
            changes=gap_tables.episode_table(clusters.episodes),
            periods=typed_table([], gap_tables.PERIOD_DTYPES),
            clusters=f"{np.count_nonzero(uncertainty.cluster_weights.sum(axis=0)):,} {clusters.noun}"
            if clusters.layout
            else None,
            doubts=doubts,
        )
