"""`explain_gap`: why the mean target differs between two groups or periods.

It takes a fit's steps as far as the patterns, on the rows of the two groups, and then decomposes their sums.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...backends import Runner
from ...common.errors import Option, OptionError
from ...common.options import check_choice
from ...counting.coded_rows import PatternRowReader
from ...counting.patterns import Patterns, game_positions, patterns_of
from ...encoding.features import Feature, columns_of
from ...encoding.roles import Bins, Groups, Names, Roles, assign_roles
from ...encoding.target_form import TARGET_TYPES, TargetForm
from ...parameters import Parameters
from ...profiling.opening import open_source
from ...profiling.scope import KeptRows, ScopeReader
from ...profiling.target_profile import TargetProfile, profile_target
from ...tables.batched_table import open_table
from ...tables.frames import AnyTable
from ...tables.group_sums import group_sums
from ...tables.separate_target import check_rows_if_known
from ...tables.source import Source, add_up, changed_between_passes_error, request_pass
from ...tables.table import Table
from ...text.spelling import SpellingOption
from ..moments import sum_buckets
from ..segments.segment_table import SearchOptions, SearchSpace
from ..target_class import find_class
from .decomposition import GapDecomposer
from .gap_result import Gap
from .pair import GroupPair, check_between, find_pair
from .studied_features import MAX_FORCED, MAX_SEGMENT_FEATURES, StudiedFeatures, choose_studied_features


def _roles_without_by(roles: Roles, by: Hashable) -> Roles:
    """Return the roles without `by` as a feature. If the user listed too many features, they become mere candidates."""
    if by in {*roles.targets, roles.count, roles.weight, *roles.named}:
        raise ValueError(
            f"Column {by!r} names the groups, so it cannot also be the target, the count, the weight or a feature. "
            "Give it just one role."
        )
    roles = replace(roles, features={name: options for name, options in roles.features.items() if name != by})
    if not roles.features:
        raise ValueError(f"The table has no column but the target and {by!r}. Give at least one feature.")
    if roles.has_feature_list and roles.candidate_count > MAX_FORCED:
        return replace(roles, has_feature_list=False)
    return roles


def _compared_class(form: TargetForm, name: Hashable | None) -> int:
    """Return the position of the class whose rate is compared. Of three classes or more, it must be named."""
    if name is None and len(form.names) > 2:
        classes = ", ".join(map(repr, form.names[:12]))
        raise OptionError(
            f"The target has {len(form.names)} classes: {classes}. Name one in ", Option("target_class"), "."
        )
    return find_class(form, name)


def _count_group_rows(by: Feature, rows: KeptRows) -> np.ndarray:
    (counts,) = group_sums([rows.codes_of(by)._replace(size=2)], [None], rows.counts, rows.backend)
    rows.forget_codes()
    return counts


def _all_group_rows(source: Source, pair: GroupPair, profile: TargetProfile) -> np.ndarray:
    """Return the number of rows in each group, including those that have no target."""
    scope = replace(profile.scope, target=None)
    return source.answer(request_pass(scope, partial(_count_group_rows, Feature(pair.coding)), add_up))


def _distinct_patterns(features: Sequence[Feature], rows: KeptRows) -> Patterns:
    return patterns_of(rows, features)[1]


def _build_decomposer(
    source: Source,
    studied: StudiedFeatures,
    pair: GroupPair,
    profile: TargetProfile,
    class_position: int,
    runner: Runner,
) -> GapDecomposer:
    """Count the patterns of the group and the studied features. The result needs no further pass over the rows."""
    features = [studied.by, *studied.features, *studied.refined]
    reader = ScopeReader(profile.scope, columns_of(features))
    patterns = source.answer(request_pass(reader, partial(_distinct_patterns, features), Patterns.merge))
    rows = source.keep(PatternRowReader(profile, features, None, patterns))
    buckets = sum_buckets(rows, patterns.size, profile.fixed_point, class_position, runner)
    if buckets.moments.rows.sum() != profile.counts.rows:
        raise changed_between_passes_error("The number of rows")
    group, *codes = patterns.codes[game_positions(features)].astype(np.intp)
    codings = [feature.coding for feature in studied.features]
    coarse_codes = np.reshape(codes[: len(codings)], (-1, patterns.size))
    # A refined feature comes later, so it replaces the coarse one of the same name.
    finest = {feature.name: (feature.coding, column) for feature, column in zip(features[1:], codes, strict=True)}
    return GapDecomposer(
        pair=pair,
        form=profile.form,
        class_position=class_position,
        space=SearchSpace(codings, coarse_codes, studied.column_count, studied.redundancy),
        finest=list(finest.values()),
        group=group,
        halves=buckets.halves(patterns.size),
        terms=studied.terms,
        are_named=studied.are_named,
        all_rows=_all_group_rows(source, pair, profile),
    )


def explain_gap(
    df: AnyTable,
    target: Hashable,
    by: Hashable,
    between: Sequence[Hashable] | None = None,
    *,
    feature_cols: Names | None = None,
    target_class: Hashable | None = None,
    id_col: Hashable | None = None,
    count_col: Hashable | None = None,
    weight_col: Hashable | None = None,
    target_type: str = "auto",
    bins: Bins = None,
    groups: Groups = None,
    spelling: SpellingOption = None,
    max_conditions: int = 3,
    min_rows: int = 20,
    top: int = 10,
    backend: str = "auto",
    threads: int | None = None,
) -> Gap:
    """Explain why the mean of a target differs between two groups or periods.

    The gap is the second group's mean minus the first's, and is split in two (Kitagawa's decomposition). The *mix*
    comes from the groups' different make-up, and is shared among the features by their Shapley values. The *remainder*
    is the gap between rows with the same feature values, which the output calls "between like and like".

    The split describes association, not cause. A feature that the group itself affects still counts as make-up, so
    leave it out if you do not want it to account for the gap.

    Args:
        df: Any table that `Explainer.fit` takes. It is not changed.
        target: The column whose mean or rate is compared.
        by: The column that holds the groups.
        between: The first and the second group: two values of `by` or, if it holds dates, two periods such as
            "2024-05" and "2024Q3". You can omit it if the column has just two values.
        feature_cols: The features to compare on. If you name up to 20, the mix uses them all. Otherwise it uses those
            that affect the target and differ between the groups. A column that does little but tell the groups apart
            is always left out.
        target_class: The class whose rate is compared. Of two classes, the default is the "yes". Of more, it is
            required.
        id_col: The column that identifies the rows. Rows that share an id count as less evidence.
        count_col: In an aggregated table, the column that says how many rows each record stands for.
        weight_col: The column of weights, by which every mean and share is weighted.
        target_type: How to read the target, as in `Explainer.fit`.
        bins: How to bin the features, as in `Explainer.fit`.
        groups: Sets of columns that each count as one feature, as in `Explainer.fit`. These are not the two groups.
        spelling: How the table writes numbers, dates and missing values, as in `Explainer.fit`.
        max_conditions: The most features in one of the result's `segments`.
        min_rows: The fewest rows inside a segment, and outside it.
        top: The most segments to return.
        backend: Where the rows are counted, as in `Explainer`.
        threads: The most CPU threads to use, as in `Explainer`.

    Returns:
        A `Gap` with the figures, their 95% intervals, and the whole result in words as its `sentence`.

    Raises:
        ValueError: If the two groups cannot be found, either has fewer than 2 rows, or an option does not suit the
            table.
    """
    hardware = Parameters(backend=backend, threads=threads)._checked_options().hardware
    search_options = SearchOptions.of("both", max_conditions, min_rows, top, MAX_SEGMENT_FEATURES)
    target_type = check_choice("target_type", target_type, TARGET_TYPES)
    check_between(between)
    df = open_table(df, hardware)
    table = Table.of(df)
    check_rows_if_known(df, table)
    table.check_columns([by], "by")
    roles = assign_roles(
        table,
        feature_cols,
        [target],
        id_col=id_col,
        count_col=count_col,
        weight_col=weight_col,
        bins=bins,
        groups=groups,
        spelling=spelling,
    )
    roles = _roles_without_by(roles, by)
    with Runner(hardware) as runner:
        source = open_source(df, table, roles, hardware, runner, [by])
        pair = find_pair(source, by, between, roles)
        profile = profile_target(source, roles, target_type, False, True, within=pair.coding)
        class_position = _compared_class(profile.form, target_class)
        studied = choose_studied_features(source, roles, pair, profile, class_position, runner)
        decomposer = _build_decomposer(source, studied, pair, profile, class_position, runner)
    return decomposer.decompose(search_options, studied.left_out)
