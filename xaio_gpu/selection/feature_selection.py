"""The choice of the columns that are explained, and of their codings.

The target is known by the time that this runs, so any choice that looks at the target belongs here.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..common.progress import ProgressCallback
from ..counting.histograms import Histogram, count_histograms
from ..counting.learning_sample import SampledColumn, draw_sample
from ..encoding import features
from ..encoding.features import ColumnOptions, Feature, Identifier
from ..encoding.roles import Roles
from ..encoding.score_bands import band_coding
from ..encoding.value_states import ValueRange
from ..encoding.watched import WatchedColumn
from ..engine.settings import FitSettings
from ..engine.surrogate_fit import SurrogateFit
from ..profiling.decimal_marks import MarkFinder
from ..profiling.feature_coding import CodingContext, decide_column
from ..profiling.target_profile import TargetProfile
from ..surrogate.omissions import Omission, find_omissions
from ..surrogate.sample_preparation import PreparedSample, prepare_sample
from ..surrogate.surrogate import LearnerOptions, Surrogate, learn
from ..tables.source import Source
from ..text import identifiers
from ..text.labels import MAX_FEW_LEVELS
from . import group_scores, jensen_shannon, preparation
from .display_codings import mapping_of, with_display_bins
from .fine_codings import find_traits, sampled_range, with_quantile_bins
from .group_cells import fold_one_hot, join_group
from .jensen_shannon import Ranking
from .preparation import ColumnFate, OmittedColumn

MAX_MEMBERS = 16  # the most columns from which a group's values are made
MAX_REDRAWS = 2  # the most times that the sample is drawn again to settle cut-offs
MAX_LISTED = 100  # Columns that add nothing are explained too, with values of 0, up to this many features in all.


class CountedFeature(NamedTuple):
    """A candidate feature with its histogram."""

    feature: Feature
    histogram: Histogram

    @property
    def name(self) -> Hashable:
        return self.feature.name

    @property
    def varies(self) -> bool:
        """Whether the feature's rows have more than one code."""
        return int(np.count_nonzero(self.histogram.used)) > 1

    def narrowed(self) -> Feature:
        """Return the feature without the labels that no row has."""
        return self.feature.narrowed(self.histogram.rows.sum(axis=0))

    def watched(self, value_range: ValueRange | None) -> WatchedColumn:
        """Return the narrowed feature's coding with the range of its amounts, and its rows and its weight by code."""
        rows, weight_sum = (sums.sum(axis=0)[self.histogram.used] for sums in self.histogram)
        coding = self.narrowed().coding
        baseline = coding.baseline and coding.baseline._replace(value_range=value_range)
        return WatchedColumn(replace(coding, baseline=baseline) if value_range else coding, rows, weight_sum)

    def for_sampling(self) -> SampledColumn:
        """Return how the feature is read for the learner's sample."""
        coding = self.feature.coding
        as_amounts = self.feature.may_bin and coding.edges is not None
        ranks = coding.ranks(self.histogram.used)
        return SampledColumn(self.feature, ranks, self.histogram.rows.sum(axis=0), as_amounts)


class PickedFeatures(NamedTuple):
    """An engine's ranking of some candidates, and those that it selected."""

    candidates: list[CountedFeature]  # with the engine's bins, and without columns that only number the rows
    ranking: Ranking
    selected: list[int]  # positions in `candidates`, best first
    omitted: dict[int, Omission]  # by position, why a candidate has no effect in the surrogate
    surrogate_fit: SurrogateFit | None = None  # None under LIDE
    in_quantiles: Sequence[CountedFeature] = ()  # the candidates of many amounts again, with `with_quantile_bins`
    traits: Sequence[Hashable] = ()  # the names of the candidates that `find_traits` finds
    ranges: Mapping[Hashable, ValueRange | None] = MappingProxyType({})  # the `sampled_range` of those `in_quantiles`

    @property
    def further_columns(self) -> list[CountedFeature]:
        """The watched columns that the selected features do not already give: other candidates, and finer bins."""
        unselected = [counted for j, counted in enumerate(self.candidates) if j not in self.selected]
        return list({counted.name: counted for counted in [*unselected, *self.in_quantiles]}.values())


@dataclass(frozen=True)
class FeatureSelector:
    """The selection of features among the candidates of one table."""

    source: Source
    profile: TargetProfile
    uses_surrogate: bool  # whether it selects by learning a surrogate, or else by LIDE's distances
    host: Backend  # for the work on the sample
    unit_name: Hashable | None = None  # the column of ids whose repeated rows are not independent
    # `select` fills in `max_columns` and `forced`.
    learner_options: LearnerOptions = field(default_factory=LearnerOptions)

    def with_histograms(self, coded: Sequence[Feature], *, merges: bool = False) -> list[CountedFeature]:
        """Return each feature with its histogram, all from one pass. `merges` is that of `count_histograms`."""
        histograms = self.source.answer(count_histograms(coded, self.profile, merges=merges)) if coded else []
        return list(map(CountedFeature, coded, histograms))

    def select(
        self, candidates: list[CountedFeature], max_features: int | None, forced: Sequence[Hashable]
    ) -> PickedFeatures:
        """Rank the candidates, and select at most `max_features`, including those that `forced` names."""
        names = [candidate.name for candidate in candidates]
        jensen_shannon.check_varying(names, [candidate.name for candidate in candidates if candidate.varies], forced)
        if self.uses_surrogate:
            return self._select_by_surrogate(candidates, max_features, forced)
        assert max_features is not None
        ranking = jensen_shannon.rank_features([candidate.histogram.weight_sum for candidate in candidates])
        return PickedFeatures(candidates, ranking, jensen_shannon.select(names, ranking, forced, max_features), {})

    def _learn(
        self,
        columns: list[SampledColumn],
        max_features: int | None,
        forced: Sequence[Hashable],
        redraws: int = MAX_REDRAWS,
    ) -> tuple[PreparedSample, LearnerOptions, Surrogate]:
        """Draw a sample, and learn a surrogate from it.

        If more rows could move a sharp cut-off, the sample is drawn again with more of the rows near that cut-off.
        """
        drawn, chances = self.source.answer(draw_sample(columns, self.profile, self.unit_name))
        prepared = prepare_sample(columns, drawn, chances, self.profile, self.host.algebra)
        if prepared is None:
            raise features.no_feature_error([column.feature.name for column in columns])
        positions = prepared.positions
        forced_columns = [j for j, position in enumerate(positions) if columns[position].feature.name in forced]
        options = self.learner_options._replace(max_columns=max_features, forced=forced_columns)
        if prepared.caps.for_learning and options.link == "auto":
            options = options._replace(link="identity")  # Only on this scale can the intercept absorb what was capped.
        surrogate = learn(prepared.sample, options, is_whole=prepared.is_whole)
        is_settled = all(columns[positions[j]].cut_offs for j, _, _ in surrogate.uncertain_cut_offs)
        if prepared.is_whole or is_settled or not redraws:
            return prepared, options, surrogate
        focused = list(columns)
        for j, low, high in surrogate.uncertain_cut_offs:
            column = focused[positions[j]]
            focused[positions[j]] = replace(column, cut_offs=[*column.cut_offs, (low, high)])
        return self._learn(focused, max_features, forced, redraws - 1)

    def _select_by_surrogate(
        self, candidates: list[CountedFeature], max_features: int | None, forced: Sequence[Hashable]
    ) -> PickedFeatures:
        """Select the surrogate's columns and the forced ones, and fill any room that is left with the others."""
        varying = [candidate for candidate in candidates if candidate.varies]
        columns = [candidate.for_sampling() for candidate in varying]
        prepared, options, surrogate = self._learn(columns, max_features, forced)

        # From here on, j is a column's position in the surrogate's sample.
        sampled = [varying[position] for position in prepared.positions]
        omissions = find_omissions(surrogate)
        order = [*surrogate.ranked_positions, *omissions]
        needed = {*surrogate.effect_tests, *options.forced}
        spare = max((max_features or MAX_LISTED) - len(needed), 0)
        listed = needed.union([j for j in order if j not in needed][:spare])
        chosen = [j for j in order if j in listed]

        shown = {j: with_display_bins(sampled[j].feature, surrogate, j) for j in chosen}
        rebinned = [j for j in chosen if shown[j] is not sampled[j].feature]
        coarse = [shown.get(j, candidate.feature) for j, candidate in enumerate(sampled)]
        finest = [with_quantile_bins(feature, surrogate, j) for j, feature in enumerate(coarse)]
        finer = [j for j, feature in enumerate(coarse) if finest[j] is not feature]
        counted = self.with_histograms([*(shown[j] for j in rebinned), *(finest[j] for j in finer)])
        for j, with_new_bins in zip(rebinned, counted, strict=False):
            sampled[j] = with_new_bins
        histograms = [sampled[j].histogram for j in chosen]
        mappings = [
            mapping_of(shown[j], sampled[j].histogram.used, columns[prepared.positions[j]], surrogate, j, self.host)
            for j in chosen
        ]
        level_rows = [histogram.rows.sum(axis=0)[histogram.used] for histogram in histograms]
        level_weight_sum = [histogram.weight_sum.sum(axis=0)[histogram.used] for histogram in histograms]
        surrogate_fit = SurrogateFit(prepared, options, surrogate, mappings, level_rows, level_weight_sum)
        picked = _among_candidates(candidates, sampled, chosen, omissions, surrogate_fit)
        traits = [sampled[j].name for j in find_traits(surrogate)]
        ranges = {sampled[j].name: sampled_range(surrogate.sample.candidates[j], self.host) for j in finer}
        return picked._replace(in_quantiles=counted[len(rebinned) :], traits=traits, ranges=ranges)

    def join(self, name: Hashable, members: list[CountedFeature]) -> Feature:
        """Return one feature for a group of columns.

        The members are selected as features are, so that the most informative come first, each with its own bins.
        """
        if not any(member.varies for member in members):
            raise ValueError(
                f"Every column of the group {name!r} is constant, or has only rare values. Remove the group."
            )
        picked = self.select(members, MAX_MEMBERS, ())
        best_first = [picked.candidates[j].narrowed() for j in picked.selected]
        if picked.surrogate_fit is None:
            return self.source.answer(join_group(name, best_first, self.profile.scope))
        surrogate, mappings = picked.surrogate_fit.surrogate, picked.surrogate_fit.mappings
        combined = group_scores.members_to_combine(surrogate, mappings)
        if combined is None:
            informative = best_first[: len(surrogate.effect_tests)]
            tables, thresholds = group_scores.score_and_bands(surrogate, mappings)
            coding = band_coding(name, [member.coding for member in informative], tables, thresholds)
            group = Feature(coding, "grouped", "its bands follow the target", members=informative)
        else:
            group = self.source.answer(join_group(name, [best_first[j] for j in combined], self.profile.scope))
        return replace(group, log_search_size=group_scores.ln_search(surrogate, combined))


def _among_candidates(
    candidates: list[CountedFeature],
    sampled: list[CountedFeature],
    chosen: list[int],
    omissions: dict[int, Omission],
    surrogate_fit: SurrogateFit,
) -> PickedFeatures:
    """Translate a surrogate's selection from positions in `sampled` to positions among the candidates.

    A candidate that varies but is not in the sample only numbers the rows, and is dropped.
    """
    by_name = {candidate.name: candidate for candidate in candidates if not candidate.varies}
    by_name |= {candidate.name: candidate for candidate in sampled}
    kept = [by_name[candidate.name] for candidate in candidates if candidate.name in by_name]
    position_of = {candidate.name: position for position, candidate in enumerate(kept)}
    positions = [position_of[candidate.name] for candidate in sampled]
    selected = [positions[j] for j in chosen]
    omitted = {
        positions[j]: omission._replace(carrier=None if omission.carrier is None else positions[omission.carrier])
        for j, omission in omissions.items()
    }
    if surrogate_fit.surrogate.is_formula:
        weight_sums = [candidate.histogram.weight_sum for candidate in kept]
    else:
        weight_sums = [jensen_shannon.without_rare(*candidate.histogram) for candidate in kept]
    best_first = list(dict.fromkeys([*selected, *omitted, *range(len(kept))]))  # Constant columns come last.
    ranking = replace(jensen_shannon.rank_features(weight_sums), order=best_first, varying=len(sampled))
    return PickedFeatures(kept, ranking, selected, omitted, surrogate_fit)


def _join_groups(
    selector: FeatureSelector, candidates: list[CountedFeature], roles: Roles
) -> tuple[list[CountedFeature], dict[Hashable, Hashable]]:
    """Return the candidates with each group in the place of its first column, and each such column's group.

    Except under LIDE, sets of one-hot columns are joined too, unless one of their columns is forced or kept as it is.
    """
    by_name = {candidate.name: candidate for candidate in candidates}
    group_of = {column: name for name, columns in roles.groups.items() for column in columns}
    joined = [selector.join(name, [by_name[column] for column in columns]) for name, columns in roles.groups.items()]
    if selector.uses_surrogate:
        named = {name for name, options in roles.features.items() if options.keeps_all_values}
        named.update(roles.always_included)
        ungrouped = [candidate for candidate in candidates if candidate.name not in group_of]
        taken_names = [*selector.source.names, *roles.groups]
        profile = selector.profile
        folded = selector.source.answer(fold_one_hot(ungrouped, profile.scope, profile.counts.rows, taken_names))
        folded = [feature for feature in folded if named.isdisjoint(feature.columns)]
        group_of |= {column: feature.name for feature in folded for column in feature.columns}
        joined += folded
    by_name |= {counted.name: counted for counted in selector.with_histograms(joined)}
    names = dict.fromkeys(group_of.get(candidate.name, candidate.name) for candidate in candidates)
    return [by_name[name] for name in names], group_of


def _identifies_people(counted: CountedFeature, roles: Roles) -> bool:
    """Return whether a column is one such as `patient_id`, and the user did not ask to have it explained."""
    feature = counted.feature
    is_asked_for = feature.name in roles.named or roles.features[feature.name] != ColumnOptions()
    if is_asked_for or not identifiers.is_person_name(feature.name):
        return False
    labels = [label for label in feature.coding.labels[counted.histogram.used] if label is not None]
    has_many_values = feature.action != "kept" or len(labels) > MAX_FEW_LEVELS
    return has_many_values or identifiers.identifies_people(feature.name, labels)


def _unit_name(roles: Roles, candidates: Sequence[CountedFeature], left_out: Sequence[Identifier]) -> Hashable | None:
    """Return the id column or, without one, the first that is named like ids and has too many values to explain."""
    mostly_rare = [
        counted.name
        for counted in candidates
        if counted.feature.action == "pooled" and 2 * counted.histogram.rows[:, -1].sum() > counted.histogram.rows.sum()
    ]
    names = [*(identifier.name for identifier in left_out), *mostly_rare]
    return roles.id if roles.id is not None else next(filter(identifiers.is_id_name, names), None)


class Candidates(NamedTuple):
    """A table's candidate features, before any is selected."""

    selector: FeatureSelector
    counted: list[CountedFeature]
    left_out: list[Identifier]
    group_of: dict[Hashable, Hashable]  # the name of each grouped column's group


def coding_context(source: Source, roles: Roles, profile: TargetProfile, *, uses_surrogate: bool) -> CodingContext:
    """Return the context in which the features of a table with this target are coded."""
    return CodingContext(
        profile.scope,
        profile.counts.rows,
        source.is_distributed,
        uses_surrogate,
        roles.spelling,
        frozenset(roles.named),
        MarkFinder(source, roles.text_columns, roles.spelling),
        profile.strata,
    )


def find_candidates(
    source: Source,
    roles: Roles,
    profile: TargetProfile,
    host: Backend,
    on_progress: ProgressCallback,
    *,
    uses_surrogate: bool,
) -> Candidates:
    """Code and count each column, set the identifiers aside, and join groups and one-hot columns."""
    context = coding_context(source, roles, profile, uses_surrogate=uses_surrogate)
    plans = [decide_column(name, options, context) for name, options in roles.features.items()]
    decided = source.answer_all(plans, on_progress)
    coded, left_out = features.split_off_identifiers(decided, roles.named)

    selector = FeatureSelector(source, profile, uses_surrogate, host)
    columns = selector.with_histograms(coded, merges=uses_surrogate and not source.is_distributed)
    people = [counted.name for counted in columns if uses_surrogate and _identifies_people(counted, roles)]
    if len(people) < len(columns):
        left_out += [Identifier(name, "it names people, whose rows are no new evidence") for name in people]
        columns = [counted for counted in columns if counted.name not in people]
    selector = replace(selector, unit_name=_unit_name(roles, columns, left_out))
    candidates, group_of = _join_groups(selector, columns, roles)
    return Candidates(selector, candidates, left_out, group_of)


def _fate_of(picked: PickedFeatures, position: int, names: Sequence[Hashable]) -> ColumnFate:
    """Return what happened to the candidate at this position. `names` are those of all the candidates."""
    feature, histogram = picked.candidates[position]
    is_selected = position in picked.selected
    if position in picked.omitted:
        omitted = OmittedColumn.from_omission(picked.omitted[position], names)
        fate = preparation.feature_fate(feature, histogram.rows, is_selected, preparation.why_omitted(omitted))
        return fate._replace(omitted=omitted)
    fate = preparation.feature_fate(feature, histogram.rows, is_selected, None)
    if fate.role == "candidate":
        return fate._replace(omitted=OmittedColumn.from_counts(histogram.rows, len(names)))
    return fate


class Selection(NamedTuple):
    """The features that a fit explains, with their codings and the ranking of all candidates."""

    candidates: list[Hashable]  # their names
    ranking: Ranking
    selected: list[int]  # positions in `candidates`, best first
    features: list[Feature]  # the selected features, best first
    describe_columns: Callable[[TargetProfile], list[ColumnFate]]  # returns `preparation`, given the final target
    surrogate_fit: SurrogateFit | None  # None under LIDE
    further_features: list[Feature]  # the `further_columns` of `PickedFeatures`
    further_columns: list[WatchedColumn]  # the same, with their rows by code
    traits: Sequence[Hashable]  # as in `PickedFeatures`


def choose_features(
    source: Source,
    roles: Roles,
    settings: FitSettings,
    profile: TargetProfile,
    host: Backend,
    on_progress: ProgressCallback,
) -> Selection:
    """Code a table's columns, and select the features to explain.

    LIDE takes quantile bins, and the features with the greatest Jensen-Shannon distances. The other engines take the
    bins and the features of a surrogate that they learn.
    """
    selector, candidates, left_out, group_of = find_candidates(
        source, roles, profile, host, on_progress, uses_surrogate=settings.uses_surrogate
    )
    selector = replace(selector, learner_options=LearnerOptions(settings.link))
    picked = selector.select(candidates, settings.number_of_features, roles.always_included)

    names = [candidate.name for candidate in picked.candidates]
    dropped = [candidate for candidate in candidates if candidate.name not in names]
    row_counters = [Identifier(candidate.name, candidate.feature.identifier_reason) for candidate in dropped]
    features.refuse_named_identifiers(row_counters, roles.named)
    fates = [_fate_of(picked, position, names) for position in range(len(names))]
    used = {column for candidate in picked.candidates for column in candidate.feature.columns}
    fates = preparation.fates_by_column(fates, group_of, used)
    return Selection(
        candidates=names,
        ranking=picked.ranking,
        selected=picked.selected,
        features=[picked.candidates[position].narrowed() for position in picked.selected],
        describe_columns=partial(preparation.all_fates, source.names, roles, [*left_out, *row_counters], fates),
        surrogate_fit=picked.surrogate_fit,
        further_features=[counted.narrowed() for counted in picked.further_columns],
        further_columns=[counted.watched(picked.ranges.get(counted.name)) for counted in picked.further_columns],
        traits=picked.traits,
    )
