"""`explain_gap`: why a mean, a ratio or a total differs between groups or periods."""

import math
from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from ...backends import Runner
from ...common.errors import Option, OptionError
from ...common.options import check_choice
from ...encoding.features import ColumnOptions, Feature
from ...encoding.roles import Bins, Groups, Names, Roles, assign_roles
from ...encoding.target_form import TARGET_TYPES, TargetForm
from ...parameters import Parameters
from ...profiling.opening import open_source
from ...profiling.target_profile import TargetProfile, profile_target
from ...tables.batched_table import open_table
from ...tables.frames import AnyTable
from ...tables.separate_target import check_rows_if_known
from ...tables.source import Source
from ...tables.table import Table
from ...text.spelling import SpellingOption
from ..segments.segment_table import SearchOptions
from ..target_class import find_class
from ..typed_table import typed_table
from .compared_columns import with_a_bin_for_each
from .episodes import find_episodes
from .gap_groups import Between, GapGroups, check_between, find_groups
from .gap_result import Gap
from .gap_sums import TargetSummer
from .gap_tables import PERIOD_DTYPES, STEP_FIGURES, day_table, episode_table
from .pair_analysis import GapRequest, PairAnalysis

MEASURES = ("mean", "total")


def _roles_of_gap(roles: Roles, table: Table, by: Hashable, per: Hashable | None) -> Roles:
    """Return the roles with `by` and `per` in theirs, and not among the features."""
    taken = {*roles.targets, roles.count, roles.weight, *roles.named}
    for name, role, others in ((by, "names the groups", taken), (per, "divides the target", {*taken, by})):
        if name is not None and name in others:
            raise ValueError(
                f"Column {name!r} {role}, so it cannot also be the target, the count, the weight or a feature. "
                "Give it just one role."
            )
    features = {name: options for name, options in roles.features.items() if name not in (by, per)}
    if per is not None and table.holds_text(per):
        roles = replace(roles, text_columns={*roles.text_columns, per})
    return replace(roles, features=features, per=per)


def _with_only(roles: Roles, features: dict[Hashable, ColumnOptions], table: Table) -> Roles:
    """Return the roles with other features, none of which the user has named."""
    text_columns = {*roles.text_columns, *filter(table.holds_text, features)}
    return replace(roles, features=features, named=set(), groups={}, always_included=[], text_columns=text_columns)


def _profile(
    source: Source, roles: Roles, groups: GapGroups, target_type: str, target_class: Hashable | None, measure: str
) -> TargetProfile:
    """Return the profile of the groups' target. A few whole numbers, such as a rating, are taken for an amount."""
    is_total = measure == "total"
    if roles.per is not None:
        if target_type not in ("auto", "numeric") or target_class is not None:
            raise OptionError("With ", Option("per"), ", the target is an amount. Give it no other type, and no class.")
        target_type = "numeric"
    profile_as = partial(
        profile_target, source, roles, keeps_classless=False, learns=True, within=groups.coding, is_summed=is_total
    )
    profile = profile_as(target_type)
    names = profile.form.names
    is_rating = all(type(name) is int for name in names) and (len(names) > 2 or (is_total and names != [0, 1]))
    if target_type == "auto" and target_class is None and profile.form.has_label_column and is_rating:
        return profile_as("numeric")
    return profile


def _compared_class(form: TargetForm, name: Hashable | None) -> int:
    """Return the position of the class whose rate is compared. Of three classes or more, it must be named."""
    if name is None and len(form.names) > 2:
        classes = ", ".join(map(repr, form.names[:12]))
        raise OptionError(
            f"The target has {len(form.names)} classes: {classes}. Name one in ", Option("target_class"), "."
        )
    return find_class(form, name)


def _step_figures(step: Gap | None) -> dict[str, object]:
    if step is None:
        return {**dict.fromkeys(STEP_FIGURES, math.nan), "step": None}
    figures = step.gap, *step.gap_interval, step.volume, step.mix["contribution"].sum(), step.remainder
    return {**dict(zip(STEP_FIGURES, figures, strict=True)), "step": step}


def _over_periods(request: GapRequest, groups: GapGroups, profile: TargetProfile, options: SearchOptions) -> Gap:
    """Return the gap from the first of many periods to the last, with each step between them."""
    source, form = request.source, profile.form
    summer = TargetSummer(profile, request.class_position, Feature(groups.coding))
    moments = source.answer(summer.moments_by(summer.by))
    last = len(groups.names) - 1
    groups.pair(0, last).check_sizes(moments.rows[[0, last]], is_weighted=request.roles.weight is not None)

    def between(first: int, second: int, search_options: SearchOptions | None) -> Gap:
        pair = groups.pair(first, second)
        return PairAnalysis(request, pair, profile.within(source, pair.coding)).gap(search_options)

    values = form.low + form.scale * moments.mean if form.kind == "numeric" else moments.mean
    if request.measure == "total":
        values = values * moments.weight_sum * source.answer(summer.max_weight())
    gap = between(0, last, options)
    rows: list[dict] = []
    for position, name in enumerate(groups.names):
        ends = moments.take(np.array([position - 1, position]))
        can_differ = ends.summed().variance > 0 or (request.measure == "total" and form.kind == "numeric")
        can_split = position > 0 and ends.rows.min() >= 2 and can_differ
        step = between(position - 1, position, None) if can_split else None
        value = values[position] if moments.rows[position] else math.nan
        row = {"period": name, "rows": moments.rows[position], "value": value, **_step_figures(step)}
        rows.append(row if step or not position else row | {"gap": value - rows[-1]["value"]})
    changes, days = gap.changes, gap.days
    if groups.dates is not None:
        starts = groups.day_starts
        series = request.daily_series(summer, with_a_bin_for_each(Feature(groups.dates), starts), starts)
        changes, days = episode_table(find_episodes(series)[0]), day_table(series)
    return replace(gap, periods=typed_table(rows, PERIOD_DTYPES), changes=changes, days=days)


def explain_gap(
    df: AnyTable,
    target: Hashable,
    by: Hashable,
    between: Between = None,
    *,
    measure: str = "mean",
    per: Hashable | None = None,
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
    """Explain why the mean, the ratio or the total of a target differs between two groups or periods.

    The gap is the second group's figure minus the first's (Kitagawa's decomposition). The *mix* comes from the groups'
    different make-up, and is shared among the features by their Shapley values. The *remainder* is the gap between rows
    with the same feature values, which the output calls "between like and like". A total also changes with its
    *volume*.

    The split describes association, not cause. A feature that the group itself affects still counts as make-up, so
    leave it out if you do not want it to account for the gap.

    Args:
        df: Any table that `Explainer.fit` takes. It is not changed.
        target: The column whose mean or rate is compared.
        by: The column that holds the groups.
        between: The first and the second group: two values of `by` or, if it holds dates, two periods such as
            "2024-05", "2024-W19", "2024Q3" or ("2024-05-01", "2024-05-14"). With more than two, the result also has
            each step from one to the next. For dates, "day", "week", "month", "quarter" or "year" stands for all such
            periods. You can omit it if the column has just two values, or holds dates.
        measure: "mean" compares the target's mean or rate, and "total" its sum. To compare the numbers of rows, take
            the total of a column of ones.
        per: A column by whose sum the target's sum is divided, as orders are by visits. It is then the volume.
        feature_cols: The features to compare on. By default, all other columns. One that only tells the groups apart is
            always left out.
        target_class: The class whose rate is compared. Of two classes, the default is the "yes". Of more, it is
            required, unless they are numbers such as ratings, whose mean is then compared.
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
    search_options = SearchOptions.of("both", max_conditions, min_rows, top)
    measure = check_choice("measure", measure, MEASURES)
    target_type = check_choice("target_type", target_type, TARGET_TYPES)
    check_between(between)
    df = open_table(df, hardware)
    table = Table.of(df)
    check_rows_if_known(df, table)
    table.check_columns([by], "by")
    table.check_columns([] if per is None else [per], "per")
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
    roles = _roles_of_gap(roles, table, by, per)
    taken = {*roles.targets, *roles.features, *roles.auxiliary_columns, by, per}
    others = {name: ColumnOptions() for name in table.names if name not in taken} if roles.has_feature_list else {}
    with Runner(hardware) as runner:
        source = open_source(df, table, roles, hardware, runner, [by, *others])
        compared = find_groups(source, by, between, roles)
        profile = _profile(source, roles, compared, target_type, target_class, measure)
        other_roles = _with_only(roles, others, table) if others else None
        request = GapRequest(source, roles, runner, _compared_class(profile.form, target_class), measure, other_roles)
        if len(compared.names) > 2:
            gap = _over_periods(request, compared, profile, search_options)
        else:
            gap = PairAnalysis(request, compared, profile).gap(search_options)
    notes = [f"{name} is left out, since the table holds only a part of it." for name in compared.incomplete]
    return replace(gap, doubts=[*gap.doubts, *notes])
