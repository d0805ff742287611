"""The recognition of a *summary table*: one with a line for each kind of row and each group, weighted by its volume.

A fit would pool such kinds as rare, since each has just two lines. Here they are the very cohorts to compare.
"""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from ...backends import NUMPY
from ...counting.learning_sample import MAX_RECORDS
from ...encoding.features import ColumnOptions, Feature, columns_of
from ...encoding.roles import Roles
from ...profiling.feature_coding import CodingContext, code_every_value
from ...profiling.scope import KeptRows, ScopeReader
from ...tables.group_sums import GroupSums
from ...tables.source import Source, request_pass


def _count_lines(features: Sequence[Feature], rows: KeptRows) -> GroupSums:
    return GroupSums.of(list(map(rows.codes_of, features)), [None], rows.counts, rows.backend)


def _paired_share(group: np.ndarray, kinds: np.ndarray) -> float:
    """Return the share of some lines whose kind occurs in both groups."""
    return float(np.isin(kinds, np.intersect1d(kinds[group == 0], kinds[group == 1])).mean())


def find_kind_columns(source: Source, roles: Roles, by: Feature, context: CodingContext) -> list[Hashable]:
    """Return the columns that name the kinds of a weighted summary table, or none if it is not such a table.

    It is one if no two rows of a group are of one kind, and most have their kind in the other group.
    """
    if context.rows > MAX_RECORDS:
        return []
    grouped = {column for columns in roles.groups.values() for column in columns}
    names = [name for name, options in roles.features.items() if not options.must_bin and name not in grouped]
    coded = source.answer_all([code_every_value(name, context, context.rows * 3 // 4) for name in names])
    features = [by, *(feature for feature in coded if isinstance(feature, Feature))]
    reader = ScopeReader(context.scope, columns_of(features))
    (group, *columns), (rows,) = source.answer(request_pass(reader, partial(_count_lines, features), GroupSums.merge))
    shared = {
        feature.name: codes
        for feature, codes in zip(features[1:], columns, strict=True)
        if np.ptp(codes.values) and _paired_share(group.values, codes.values) > 1 / 2
    }
    if rows.max() > 1 or not shared:
        return []
    kinds, _ = NUMPY.factorize(NUMPY.pack(list(shared.values())))
    is_summary = (
        NUMPY.tally_combinations([group, kinds]).max() == 1 and _paired_share(group.values, kinds.values) > 1 / 2
    )
    return list(shared) if is_summary else []


def keeping_every_kind(roles: Roles, kind_columns: Sequence[Hashable]) -> dict[Hashable, ColumnOptions]:
    """Return the options of the features, with no value of these columns pooled or binned."""
    return roles.features | dict.fromkeys(kind_columns, ColumnOptions(keeps_all_values=True))
