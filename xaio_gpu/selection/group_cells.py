"""The passes that make one feature of several coded columns: a group that the user named, or one-hot columns."""

import math
from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from ..backends.arrays import Codes
from ..counting.histograms import Histogram
from ..encoding import feature_groups
from ..encoding.features import Feature
from ..profiling.scope import KeptRows, Scope, ScopeReader
from ..tables.group_sums import GroupSums
from ..tables.source import PassPlan, add_up, request_pass

# Flags that are never set together count as exclusive only if independent flags would overlap in this many rows.
MIN_EXPECTED_OVERLAP = 7.0


def _count_combinations(members: Sequence[Feature], rows: KeptRows) -> GroupSums:
    return GroupSums.of([rows.codes_of(member) for member in members], [None], rows.counts, rows.backend)


def join_group(name: Hashable, members: Sequence[Feature], scope: Scope) -> PassPlan[Feature]:
    """Return a feature whose values are the combinations of some narrowed features, the most informative first."""
    reader = ScopeReader(scope, [member.name for member in members])
    columns, (rows,) = yield from request_pass(reader, partial(_count_combinations, members), GroupSums.merge)
    combinations = np.stack([column.values for column in columns], axis=1, dtype=np.int64)
    coding = feature_groups.group_coding(name, [member.coding for member in members], combinations, rows)
    return Feature(coding, "grouped", members=members[: len(coding.parts)])


def _count_rows_with_any(families: Sequence[Sequence[Feature]], rows: KeptRows) -> np.ndarray:
    """Return, for each family of flags, the number of rows in which at least one is set."""
    backend = rows.backend
    counts = []
    for family in families:
        any_is_set = backend.xp.zeros(rows.records, np.bool_)
        for flag in family:
            codes = rows.codes_of(flag)
            is_set = backend.apply(np.equal, codes.values, feature_groups.set_flag_code(flag.coding) + codes.offset)
            backend.apply(np.bitwise_or, any_is_set, is_set, out=any_is_set)
        counts.append(int(backend.tally(Codes(any_is_set.view(np.int8), 2), rows.counts)[1]))
    return np.array(counts)


def _is_flag(feature: Feature) -> bool:
    labels = feature.coding.labels.tolist()
    return feature.action == "kept" and len(labels) == 2 and set(map(feature_groups.as_flag, labels)) == {False, True}


def fold_one_hot(
    counted: Sequence[tuple[Feature, Histogram]], scope: Scope, rows: int, taken: Sequence[Hashable]
) -> PassPlan[list[Feature]]:
    """Return one feature for each set of these columns that is a one-hot coding.

    `rows` is the table's number of rows, and `taken` holds the names that a new feature must not have.
    """
    pairs = [(feature, histogram) for feature, histogram in counted if np.count_nonzero(histogram.used) == 2]
    narrowed = [(feature.narrowed(histogram.rows.sum(axis=0)), histogram) for feature, histogram in pairs]
    flags = {feature.name: feature for feature, _ in narrowed if _is_flag(feature)}
    rows_set = {
        feature.name: int(histogram.rows.sum(axis=0)[histogram.used][feature_groups.set_flag_code(feature.coding)])
        for feature, histogram in narrowed
        if feature.name in flags
    }

    def is_plausible(family: list[Hashable]) -> bool:
        counts = [rows_set[name] for name in family]
        expected_overlap = (sum(counts) ** 2 - sum(count**2 for count in counts)) / 2 / rows
        would_overlap = expected_overlap >= min(MIN_EXPECTED_OVERLAP, math.sqrt(rows) / 4)
        return sum(counts) == rows or (sum(counts) < rows and would_overlap)

    by_count = feature_groups.one_hot_sets_by_count(list(flags), list(rows_set.values()), rows)
    families = [*filter(is_plausible, feature_groups.one_hot_sets_by_name(list(flags))), *by_count]
    if not families:
        return []
    members = [[flags[name] for name in family] for family in families]
    reader = ScopeReader(scope, [name for family in families for name in family])
    rows_with_any = yield from request_pass(reader, partial(_count_rows_with_any, members), add_up)

    folded: list[Feature] = []
    for family, features, with_any in zip(families, members, rows_with_any.tolist(), strict=True):
        are_exclusive = with_any == sum(rows_set[name] for name in family)
        if are_exclusive and not any(name in feature.columns for feature in folded for name in family):
            names = [*taken, *(feature.name for feature in folded)]
            coding = feature_groups.one_hot_coding([feature.coding for feature in features], with_any < rows, names)
            folded.append(Feature(coding, "folded", members=features))
    return folded
