"""The first choice of a gap's features: which columns are *studied*, that is, counted into patterns.

Each column is screened by itself. Those that seem to matter to the gap are then forced into a surrogate, which adds
others that predict the target. `mix_features.py` makes the second choice.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends import Runner
from ...common.progress import no_progress
from ...common.stats import best_by_chance, nonzero_divisor, normal_score, pearson_chi_square
from ...encoding.bins import Edge
from ...encoding.features import Feature, columns_of, rebinned
from ...encoding.roles import Roles
from ...profiling.scope import KeptRows, ScopeReader
from ...profiling.target_profile import TargetProfile
from ...selection.feature_selection import find_candidates
from ...surrogate.sample import Candidate
from ...surrogate.surrogate import LearnerOptions
from ...tables.group_sums import merge_sums
from ...tables.source import PassPlan, Source, request_pass
from .gap_result import NO_ROOM, SEPARATES_GROUPS
from .group_patterns import MIN_MATCHED_SHARE
from .mix_features import restrict_terms
from .pair import GroupPair

MAX_FORCED = 20  # At most this many columns are studied because the user named them or screening favoured them.
MIN_FREE_PLACES = 3  # So many more places are left to the surrogate, for effects that screening cannot see.
MAX_SEGMENT_FEATURES = 10  # The search for segments covers the first so many studied features.
FAVOURED_BY_MIX = 6  # The columns with the largest mix are always studied.
FAVOURED_BY_HETEROGENEITY = 2  # So are those over whose values the gap varies most.
MIN_EDGES_TO_REFINE = 2  # A feature with fewer learnt edges has a step at most, and no slope.
MAX_FINE_BINS = 128
MIN_ROWS_PER_FINE_BIN = 100


class StudiedFeatures(NamedTuple):
    """The features that are counted into a gap's patterns."""

    by: Feature  # the column of the groups
    features: list[Feature]  # first those in which segments are looked for
    refined: list[Feature]  # some of the features again, with finer bins
    terms: list[tuple[int, ...]]  # the surrogate's terms, by position in `features`
    are_named: bool  # whether the user listed the features
    column_count: int  # the number of columns from which they were chosen
    redundancy: float  # the number of rows that hold one row's evidence
    left_out: dict[Hashable, str]  # the columns that may matter but are not studied, with the reasons


class MarginalGap(NamedTuple):
    """What one column shows about the gap by itself."""

    separates_groups: bool  # whether it leaves too few rows with a counterpart in the other group
    mix: float  # the size of the mix, if this column were the only feature
    heterogeneity: float  # the weighted mean square by which the gap varies over the column's values
    is_shifted: bool  # whether its distribution differs between the groups by more than chance

    @classmethod
    def of(cls, sums: np.ndarray, group_rows: np.ndarray, column_count: int) -> "MarginalGap":
        """Return the figures from sums [weight and target total, group, code], for one of `column_count` columns."""
        weight_sum, total = sums.astype(np.float64)
        shares = weight_sum / nonzero_divisor(weight_sum.sum(axis=1, keepdims=True))
        is_matched = weight_sum.all(axis=0)
        if shares[:, is_matched].sum(axis=1).min() < MIN_MATCHED_SHARE:
            return cls(separates_groups=True, mix=0.0, heterogeneity=0.0, is_shifted=True)
        shift_score = normal_score(*pearson_chi_square(shares * group_rows[:, None]), 1)
        gap = np.diff(total.sum(axis=1) / weight_sum.sum(axis=1))[0]
        weight_sum, total, shares = (by_code[:, is_matched] for by_code in (weight_sum, total, shares))
        differences = np.diff(total / weight_sum, axis=0)[0]
        remainder = np.average(differences, weights=shares.sum(axis=0))
        precision = weight_sum.prod(axis=0) / weight_sum.sum(axis=0)
        scatter = (precision * (differences - np.average(differences, weights=precision)) ** 2).sum()
        return cls(
            separates_groups=False,
            mix=float(abs(gap - remainder)),
            heterogeneity=float(scatter / max(differences.size - 1, 1)),
            is_shifted=bool(shift_score > best_by_chance(column_count)),
        )


def _marginal_sums(
    features: Sequence[Feature], by: Feature, profile: TargetProfile, class_position: int, rows: KeptRows
) -> list[np.ndarray]:
    """Return each feature's sums in one partition, as [weight and target total, group, code]."""
    assert rows.targets is not None
    target = rows.targets.columns[class_position]
    group = rows.codes_of(by)._replace(size=2)
    by_feature = []
    for feature in features:
        keys = [group, rows.codes_of(feature)._replace(size=feature.coding.labels.size)]
        sums = profile.fixed_point.add_up(keys, [target], rows.counts, rows.weights, rows.backend)
        by_feature.append(np.array([sums.weight_sum, sums.target_sum[0]]))
    return by_feature


def _marginal_gaps(
    features: Sequence[Feature], by: Feature, group_rows: np.ndarray, profile: TargetProfile, class_position: int
) -> PassPlan[dict[Hashable, MarginalGap]]:
    """Return what each feature shows by itself, by name, from one pass."""
    reader = ScopeReader(profile.scope, columns_of(features))
    sum_partition = partial(_marginal_sums, features, by, profile, class_position)
    by_feature = yield from request_pass(reader, sum_partition, merge_sums)
    return {
        feature.name: MarginalGap.of(sums, group_rows, len(features))
        for feature, sums in zip(features, by_feature, strict=True)
    }


def _favoured_columns(gaps: dict[Hashable, MarginalGap]) -> list[Hashable]:
    """Return the columns that must be studied, however little they add to a prediction."""
    by_mix = sorted(gaps, key=lambda name: -gaps[name].mix)[:FAVOURED_BY_MIX]
    by_heterogeneity = sorted(gaps, key=lambda name: -gaps[name].heterogeneity)[:FAVOURED_BY_HETEROGENEITY]
    return list(dict.fromkeys([*by_mix, *by_heterogeneity]))


def _shifted_columns(gaps: dict[Hashable, MarginalGap]) -> list[Hashable]:
    """Return the columns whose distribution differs between the groups, the largest mix first."""
    return sorted((name for name in gaps if gaps[name].is_shifted), key=lambda name: -gaps[name].mix)


def _with_finer_bins(feature: Feature, sampled: Candidate, row_count: int) -> Feature | None:
    """Return a binned feature with the sample's quantiles as further edges, or None if it needs none.

    Where the target follows an amount on a slope, the groups' make-up matters within a coarse bin too.
    """
    edges = feature.coding.edges
    amounts = sampled.amounts
    if amounts is None or amounts.is_listed or edges is None or len(edges) < MIN_EDGES_TO_REFINE:
        return None
    values = np.sort(amounts.values[np.isfinite(amounts.values)])
    bin_count = min(row_count // MIN_ROWS_PER_FINE_BIN, MAX_FINE_BINS)
    quantiles = values[np.arange(1, bin_count) * values.size // max(bin_count, 1)].tolist()
    finer_edges = sorted({*edges, *map(Edge, quantiles)})
    return rebinned(feature, finer_edges) if len(finer_edges) > len(edges) else None


def _check_group_sizes(pair: GroupPair, group_rows: np.ndarray, roles: Roles) -> None:
    """Raise ValueError unless each group has at least 2 usable rows."""
    needs = "a target" if roles.weight is None else "a target and a weight"
    for name, count in zip(pair.names, group_rows, strict=True):
        if count < 2:
            raise ValueError(
                f"Column {pair.coding.name!r} is {name!r} in {count} row(s) with {needs}. "
                "Name two groups that have at least 2 such rows each."
            )


def choose_studied_features(
    source: Source, roles: Roles, pair: GroupPair, profile: TargetProfile, class_position: int, runner: Runner
) -> StudiedFeatures:
    """Screen the columns, learn a surrogate of the target, and return the features to study.

    The column of the groups is in the surrogate too, so that a feature counts even if it matters in only one group.
    """
    selector, candidates, _, _ = find_candidates(source, roles, profile, runner.host, no_progress, uses_surrogate=True)
    (by,) = selector.with_histograms([Feature(pair.coding)])
    group_rows = by.histogram.rows.sum(axis=0)
    _check_group_sizes(pair, group_rows, roles)

    varying = [candidate for candidate in candidates if candidate.varies]
    features = [candidate.feature for candidate in varying]
    gaps = source.answer(_marginal_gaps(features, by.feature, group_rows, profile, class_position))
    usable = {name: gap for name, gap in gaps.items() if not gap.separates_groups}
    favoured = _favoured_columns(usable)
    shifted = _shifted_columns(usable)
    forced = list(usable if roles.has_feature_list else dict.fromkeys([*favoured, *shifted]))[:MAX_FORCED]

    max_features = max(len(forced) + MIN_FREE_PLACES, MAX_SEGMENT_FEATURES)
    selector = replace(selector, learner_options=LearnerOptions(has_trees=False))
    offered = [by, *(candidate for candidate in varying if candidate.name in usable)]
    picked = selector.select(offered, 1 + max_features, [by.name, *forced])
    surrogate_fit = picked.surrogate_fit
    assert surrogate_fit is not None
    surrogate = surrogate_fit.surrogate
    selected = [picked.candidates[position] for position in picked.selected]
    names = [candidate.name for candidate in selected]
    feature_of = {mapping.column: j for j, mapping in enumerate(surrogate_fit.mappings)}
    terms = sorted({tuple(sorted(feature_of[column] for column in term.columns)) for term in surrogate.terms})

    # Segments are most likely in the features that interact with the group, then in the favoured ones, and then in
    # those that the surrogate took unforced.
    interacting = {j for term in terms if names.index(by.name) in term for j in term}
    order = [j for j, name in enumerate(names) if name != by.name]
    order.sort(key=lambda j: (j not in interacting, names[j] not in favoured, names[j] in forced))
    refined = []
    for j in order:
        sampled = surrogate.sample.candidates[surrogate_fit.mappings[j].column]
        if finer := _with_finer_bins(selected[j].feature, sampled, profile.counts.rows):
            refined.append(finer)
    left_out = {name: SEPARATES_GROUPS for name in gaps if name not in usable}
    left_out |= {name: NO_ROOM for name in shifted if name not in names}
    return StudiedFeatures(
        by=by.narrowed(),
        features=[selected[j].narrowed() for j in order],
        refined=[counted.narrowed() for counted in selector.with_histograms(refined)],
        terms=restrict_terms(terms, order),
        are_named=roles.has_feature_list,
        column_count=len(usable),
        redundancy=surrogate_fit.prepared.redundancy,
        left_out=left_out,
    )
