"""Which columns are explained, and how they are coded. The target is known by now, so each choice may look at it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends.algebra import Algebra
from ..common.progress import Advance
from ..counting.histograms import Histogram, count_histograms
from ..counting.learning_sample import SampledColumn, draw_sample
from ..encoding import features
from ..encoding.features import ColumnOptions, Feature, Identifier
from ..encoding.roles import Roles
from ..encoding.score_bands import banded
from ..engine.settings import FitSettings
from ..profiling.feature_coding import CodingContext, decide_columns
from ..profiling.outcome import TargetProfile
from ..surrogate.omissions import Omission, omissions
from ..surrogate.sample_preparation import PreparedSample, take_in
from ..surrogate.surrogate import LearnerOptions, Surrogate, learn
from ..tables.source import Source
from ..text import identifiers
from ..text.labels import FEW_LEVELS
from . import group_scores, jensen_shannon, preparation
from .display_codings import as_shown, tie_of
from .group_cells import fold_one_hot, join_group
from .jensen_shannon import Ranking
from .learnt_features import LearntFeatures
from .preparation import ColumnFate

MAX_MEMBERS = 16  # of a group, that its values are made of
MAX_REDRAWS = 2  # of the sample, to settle cut-offs
MAX_LISTED = 100  # features, up to which columns that add nothing are listed too


class CountedFeature(NamedTuple):
    """A candidate with its rows."""

    feature: Feature
    histogram: Histogram

    @property
    def name(self) -> Hashable:
        """The feature's."""
        return self.feature.name

    @property
    def varies(self) -> bool:
        """Whether its rows have more than one code."""
        return int(np.count_nonzero(self.histogram.used)) > 1

    def narrowed(self) -> Feature:
        """Without the labels that no row has."""
        return self.feature.narrowed(self.histogram.rows.sum(axis=0))

    def probe(self) -> SampledColumn:
        """How the sample reads it."""
        coding = self.feature.coding
        as_amounts = self.feature.may_bin and coding.edges is not None
        return SampledColumn(
            self.feature, coding.ranks(self.histogram.used), self.histogram.rows.sum(axis=0), as_amounts
        )


class PickedFeatures(NamedTuple):
    """What an engine made of some candidates."""

    candidates: list[CountedFeature]  # with the edges that it chose, and without the counters
    ranking: jensen_shannon.Ranking
    selected: list[int]  # places among those, best first
    omitted: dict[int, Omission]
    learnt: LearntFeatures | None = None


@dataclass(frozen=True)
class FeatureSelector:
    """Picks among the candidates of one table."""

    source: Source
    outcome: TargetProfile
    learns: bool  # or else it picks as LIDE does
    algebra: Algebra
    unit_name: Hashable | None = None
    wishes: LearnerOptions = field(default_factory=LearnerOptions)  # but for the room and the forced columns

    def count(self, coded: Sequence[Feature]) -> list[CountedFeature]:
        histograms = self.source.answer(count_histograms(coded, self.outcome)) if coded else []
        return list(map(CountedFeature, coded, histograms))

    def pick(self, candidates: list[CountedFeature], room: int | None, forced: Sequence[Hashable]) -> PickedFeatures:
        names = [candidate.name for candidate in candidates]
        jensen_shannon.check_varying(names, [candidate.name for candidate in candidates if candidate.varies], forced)
        if self.learns:
            return self._by_learning(candidates, room, forced)
        assert room is not None
        ranking = jensen_shannon.rank_features([candidate.histogram.weight_sum for candidate in candidates])
        return PickedFeatures(candidates, ranking, jensen_shannon.select(names, ranking, forced, room), {})

    def _learn(
        self, probes: list[SampledColumn], room: int | None, forced: Sequence[Hashable], redraws: int = MAX_REDRAWS
    ) -> tuple[PreparedSample, LearnerOptions, Surrogate]:
        """Learn from a sample. If more rows could move a sharp cut-off, draw again with more of those near it."""
        drawn, chances = self.source.answer(draw_sample(probes, self.outcome, self.unit_name))
        prepared = take_in(probes, drawn, chances, self.outcome, self.algebra)
        if prepared is None:
            raise features.no_feature_error([probe.feature.name for probe in probes])
        positions = [j for j, position in enumerate(prepared.positions) if probes[position].feature.name in forced]
        wishes = self.wishes._replace(room=room, forced=positions)
        if prepared.caps.for_learning and wishes.link == "auto":  # Only there can the intercept take what was capped.
            wishes = wishes._replace(link="identity")
        surrogate = learn(prepared.sample, wishes, is_whole=prepared.is_whole)
        is_settled = all(probes[prepared.positions[column]].cut_offs for column, _, _ in surrogate.loose_edges)
        if prepared.is_whole or is_settled or not redraws:
            return prepared, wishes, surrogate
        closer = list(probes)
        for column, low, high in surrogate.loose_edges:
            probe = closer[prepared.positions[column]]
            closer[prepared.positions[column]] = replace(probe, cut_offs=[*probe.cut_offs, (low, high)])
        return self._learn(closer, room, forced, redraws - 1)

    def _by_learning(
        self, candidates: list[CountedFeature], room: int | None, forced: Sequence[Hashable]
    ) -> PickedFeatures:
        varying = [candidate for candidate in candidates if candidate.varies]
        probes = [candidate.probe() for candidate in varying]
        prepared, wishes, surrogate = self._learn(probes, room, forced)
        studied = [varying[j] for j in prepared.positions]
        left_out = omissions(surrogate)
        order = [*surrogate.ranked, *left_out]
        needed = {*surrogate.effect_tests, *wishes.forced}
        listed = {*needed, *[j for j in order if j not in needed][: max((room or MAX_LISTED) - len(needed), 0)]}
        chosen = [j for j in order if j in listed]

        shown = {j: as_shown(studied[j].feature, surrogate, j) for j in chosen}
        rebinned = [j for j in chosen if shown[j] is not studied[j].feature]
        for j, counted in zip(rebinned, self.count([shown[j] for j in rebinned]), strict=True):
            studied[j] = counted
        histograms = [studied[j].histogram for j in chosen]
        learnt = LearntFeatures(
            prepared=prepared,
            wishes=wishes,
            surrogate=surrogate,
            ties=[
                tie_of(shown[j], studied[j].histogram.used, probes[prepared.positions[j]], surrogate, j) for j in chosen
            ],
            level_rows=[histogram.rows.sum(axis=0)[histogram.used] for histogram in histograms],
            level_weight_sum=[histogram.weight_sum.sum(axis=0)[histogram.used] for histogram in histograms],
        )

        by_name = {counted.name: counted for counted in [*(one for one in candidates if not one.varies), *studied]}
        kept = [by_name[candidate.name] for candidate in candidates if candidate.name in by_name]
        position_of = {counted.name: position for position, counted in enumerate(kept)}
        positions = [position_of[counted.name] for counted in studied]
        omitted = {
            positions[j]: omission._replace(carrier=None if omission.carrier is None else positions[omission.carrier])
            for j, omission in left_out.items()
        }
        selected = [positions[j] for j in chosen]
        constant = [
            position for position, counted in enumerate(kept) if position not in omitted and position not in selected
        ]
        weight_sums = [
            one.histogram.weight_sum if surrogate.is_exact else jensen_shannon.without_rare(*one.histogram)
            for one in kept
        ]
        best_first = list(dict.fromkeys([*selected, *omitted, *constant]))
        ranking = replace(jensen_shannon.rank_features(weight_sums), order=best_first, varying=len(studied))
        return PickedFeatures(kept, ranking, selected, omitted, learnt)

    def join(self, name: Hashable, members: list[CountedFeature]) -> Feature:
        """The members are picked as features are, so that the most telling lead, with edges of their own."""
        if not any(member.varies for member in members):
            raise ValueError(
                f"Every column of the group {name!r} is constant, or has only rare values. Remove the group."
            )
        picked = self.pick(members, MAX_MEMBERS, ())
        best_first = [picked.candidates[j].narrowed() for j in picked.selected]
        if picked.learnt is None:
            return self.source.answer(join_group(name, best_first, self.outcome.scope))
        surrogate, ties = picked.learnt.surrogate, picked.learnt.ties
        combined = group_scores.members_to_combine(surrogate, ties)
        if combined is None:
            telling = best_first[: len(surrogate.effect_tests)]
            coding = banded(name, [member.coding for member in telling], *group_scores.score_and_bands(surrogate, ties))
            group = Feature(coding, "grouped", "its bands follow the target", members=telling)
        else:
            group = self.source.answer(join_group(name, [best_first[j] for j in combined], self.outcome.scope))
        return replace(group, ln_search=group_scores.ln_search(surrogate, combined))


def _with_groups(
    chooser: FeatureSelector, candidates: list[CountedFeature], roles: Roles
) -> tuple[list[CountedFeature], dict[Hashable, Hashable]]:
    """The candidates with each group in the place of its first column, and the group that each such column is in."""
    by_name = {candidate.name: candidate for candidate in candidates}
    group_of = {column: name for name, columns in roles.groups.items() for column in columns}
    joined = [chooser.join(name, [by_name[column] for column in columns]) for name, columns in roles.groups.items()]
    if chooser.learns:
        named = {*roles.forced, *(name for name, wish in roles.features.items() if wish.untouched)}
        free = [candidate for candidate in candidates if candidate.name not in group_of]
        taken = [*chooser.source.names, *roles.groups]
        outcome = chooser.outcome
        folded = chooser.source.answer(fold_one_hot(free, outcome.scope, outcome.counts.rows, taken))
        folded = [feature for feature in folded if named.isdisjoint(feature.columns)]
        group_of |= {column: feature.name for feature in folded for column in feature.columns}
        joined += folded
    by_name |= {counted.name: counted for counted in chooser.count(joined)}
    names = dict.fromkeys(group_of.get(candidate.name, candidate.name) for candidate in candidates)
    return [by_name[name] for name in names], group_of


def _names_people(counted: CountedFeature, roles: Roles) -> bool:
    """Whether it is a column such as `patient_id`, which the user did not ask to have explained."""
    feature = counted.feature
    is_asked_for = feature.name in roles.named or roles.features[feature.name] != ColumnOptions()
    if is_asked_for or not identifiers.names_people(feature.name):
        return False
    labels = [label for label in feature.coding.labels[counted.histogram.used] if label is not None]
    return feature.action != "kept" or len(labels) > FEW_LEVELS or identifiers.holds_people(feature.name, labels)


def _unit_name(roles: Roles, candidates: Sequence[CountedFeature], left_out: Sequence[Identifier]) -> Hashable | None:
    """The column of ids or, without one, the first that is named like ids and has too many values to explain by."""
    mostly_rare = [
        counted.name
        for counted in candidates
        if counted.feature.action == "pooled" and 2 * counted.histogram.rows[:, -1].sum() > counted.histogram.rows.sum()
    ]
    names = [*(identifier.name for identifier in left_out), *mostly_rare]
    return roles.id if roles.id is not None else next(filter(identifiers.names_ids, names), None)


class Candidates(NamedTuple):
    """A table's features, before any is selected."""

    chooser: FeatureSelector
    counted: list[CountedFeature]
    left_out: list[Identifier]
    group_of: dict[Hashable, Hashable]  # by column


def find_candidates(
    source: Source, roles: Roles, outcome: TargetProfile, algebra: Algebra, advance: Advance, *, learns: bool
) -> Candidates:
    """Each column as it is first coded, with groups and one-hot columns joined."""
    named = frozenset(roles.named)
    setting = CodingContext(
        outcome.scope, outcome.counts.rows, source.travels, learns, roles.spelling, named, strata=outcome.strata
    )
    decided = decide_columns(source, roles.features, setting, advance)
    coded, left_out = features.sort_out(decided, roles.named)

    chooser = FeatureSelector(source, outcome, learns, algebra)
    columns = chooser.count(coded)
    people = [counted.name for counted in columns if learns and _names_people(counted, roles)]
    if len(people) < len(columns):
        left_out += [Identifier(name, "it names people, whose rows are no new evidence") for name in people]
        columns = [counted for counted in columns if counted.name not in people]
    chooser = replace(chooser, unit_name=_unit_name(roles, columns, left_out))
    candidates, group_of = _with_groups(chooser, columns, roles)
    return Candidates(chooser, candidates, left_out, group_of)


def _line_of(picked: PickedFeatures, position: int, names: Sequence[Hashable]) -> preparation.ColumnFate:
    feature, histogram = picked.candidates[position]
    if position in picked.omitted:
        omitted = preparation.OmittedColumn.by_learning(picked.omitted[position], names)
        line = preparation.feature_line(
            feature, histogram.rows, position in picked.selected, preparation.why_omitted(omitted)
        )
        return line._replace(omitted=omitted)
    line = preparation.feature_line(feature, histogram.rows, position in picked.selected, None)
    is_omitted = line.role == "candidate"
    return (
        line._replace(omitted=preparation.OmittedColumn.by_counts(histogram.rows, len(names))) if is_omitted else line
    )


class Selection(NamedTuple):
    """Which columns are explained, and how they are coded."""

    candidates: list[Hashable]
    ranking: Ranking
    selected: list[int]  # places among the candidates, best first
    features: list[Feature]  # those
    lines: Callable[[TargetProfile], list[ColumnFate]]  # for every column of the table
    learnt: LearntFeatures | None  # the default engines'


def choose_features(
    source: Source, roles: Roles, settings: FitSettings, outcome: TargetProfile, algebra: Algebra, advance: Advance
) -> Selection:
    """LIDE takes quantile bins and the greatest distances. The default engine learns its edges and its features."""
    found = find_candidates(source, roles, outcome, algebra, advance, learns=settings.learns)
    chooser, candidates, left_out, group_of = found
    picked = replace(chooser, wishes=LearnerOptions(settings.link)).pick(
        candidates, settings.number_of_features, roles.forced
    )

    names = [candidate.name for candidate in picked.candidates]
    counters = [Identifier(one.name, one.feature.suspicion) for one in candidates if one.name not in names]
    features.refuse_named(counters, roles.named)
    lines = [_line_of(picked, position, names) for position in range(len(names))]
    used = {column for counted in picked.candidates for column in counted.feature.columns}
    lines = preparation.of_columns(lines, group_of, used)
    return Selection(
        candidates=names,
        ranking=picked.ranking,
        selected=picked.selected,
        features=[picked.candidates[j].narrowed() for j in picked.selected],
        lines=partial(preparation.all_lines, source.names, roles, [*left_out, *counters], lines),
        learnt=picked.learnt,
    )
