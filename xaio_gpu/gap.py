"""`explain_gap`: why two groups or periods differ. It takes a fit's steps as far as the patterns."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .analyses import gap_features
from .analyses.gap_result import Gap
from .analyses.gap_split import Splitter
from .analyses.moments import count_parcels
from .analyses.pair import Pair, check_between, find_pair
from .analyses.segments import Ground, Wish, class_place
from .backends import Runner
from .backends.arrays import no_progress
from .choosing import Counted, find_candidates
from .fit import open_source
from .options import one_of
from .parameters import Parameters
from .passes.outcome import Outcome, study_outcome
from .passes.patterns import count_patterns, game_places
from .passes.rows import FittedRows
from .prepare.features import Feature
from .prepare.roles import Bins, Groups, Names, Roles, assign_roles
from .prepare.spelling import Said
from .prepare.target_form import TARGET_TYPES, TargetForm
from .sources.base import Source
from .sources.table import AnyTable, Table, is_partitioned


class _Study(NamedTuple):
    """The features that were picked."""

    by: Feature
    features: list[Feature]
    finer: dict[Hashable, Feature]  # some of those, with more bins
    are_clear: list[bool] | None  # their effects; None if the user named the features
    columns: int  # from which they were picked
    redundancy: float
    left_out: list[Hashable]  # since they tell the groups apart


def _without_by(roles: Roles, by: Hashable) -> Roles:
    others = {*roles.targets, roles.count, roles.weight, *roles.named}
    if by in others:
        raise ValueError(f"Column {by!r} names the groups, and has another part too. Give it just the one.")
    roles = replace(roles, features={name: wish for name, wish in roles.features.items() if name != by})
    if not roles.features:
        raise ValueError(f"The table has no column but the target and {by!r}. Give at least one feature.")
    if roles.listed and roles.candidates > gap_features.MOST_STUDIED:
        return replace(roles, listed=False)
    return roles


def _class_place(form: TargetForm, name: Hashable | None) -> int:
    if name is None and len(form.names) > 2:
        classes = ", ".join(map(repr, form.names[:12]))
        raise ValueError(f"The target has {len(form.names)} classes: {classes}. Name one in target_class.")
    return class_place(form, name)


def _check_both_groups(pair: Pair, by: Counted) -> None:
    for name, rows in zip(pair.names, by.histogram.rows.sum(axis=0), strict=True):
        if rows < 2:
            raise ValueError(
                f"Column {by.name!r} is {name!r} in {rows} row(s) with a target. Name two groups that have rows."
            )


def _pick(source: Source, roles: Roles, pair: Pair, outcome: Outcome, place: int, runner: Runner) -> _Study:
    """The column of the groups is picked too, so that a feature counts if it matters in just one of them."""
    chooser, candidates, _, _ = find_candidates(source, roles, outcome, runner.host.adder, no_progress, smoothed=True)
    (by,) = chooser.count([Feature(pair.coding)])
    _check_both_groups(pair, by)
    varying = [candidate for candidate in candidates if candidate.varies]
    glances = source.answer(gap_features.glance_at([one.feature for one in varying], by.feature, outcome, place))
    usable = {one.name: glance for one, glance in zip(varying, glances, strict=True) if not glance.separates}
    forced = [by.name, *(usable if roles.listed else gap_features.favoured(usable))]
    chooser = replace(chooser, ranked=False)
    picked = chooser.pick([by, *(one for one in varying if one.name in usable)], 1 + gap_features.MOST_STUDIED, forced)
    lesson = picked.lesson
    assert lesson is not None

    places = [j for j, chosen in enumerate(picked.selected) if picked.candidates[chosen].name != by.name]
    with_effects = {j for term in lesson.design.model.terms for j in term.features}
    studied = [picked.candidates[picked.selected[j]] for j in places]
    samples = [lesson.sample.candidates[lesson.design.selection.selected[j]] for j in places]
    finer = (
        gap_features.with_finer_bins(one.feature, sample, outcome.counts.rows)
        for one, sample in zip(studied, samples, strict=True)
    )
    return _Study(
        by=by.narrowed(),
        features=[one.narrowed() for one in studied],
        finer={one.name: one.narrowed() for one in chooser.count(list(filter(None, finer)))},
        are_clear=None if roles.listed else [j in with_effects for j in places],
        columns=len(usable),
        redundancy=lesson.redundancy.rows,
        left_out=[one.name for one in varying if one.name not in usable],
    )


def _count(source: Source, study: _Study, pair: Pair, outcome: Outcome, place: int) -> Splitter:
    features = [study.by, *study.features, *study.finer.values()]
    patterns, _ = source.answer(count_patterns(features, outcome, check=lambda *_: None))
    rows = source.keep(FittedRows(outcome, features, patterns, None))
    group, *codes = patterns.codes[game_places(features)].astype(np.intp)
    codings = [feature.coding for feature in study.features]
    finest = {one.name: (one.coding, column) for one, column in zip(features[1:], codes, strict=True)}
    return Splitter(
        pair=pair,
        form=outcome.form,
        place=place,
        ground=Ground(codings, np.reshape(codes[: len(codings)], (-1, patterns.size)), study.columns, study.redundancy),
        finest=list(finest.values()),
        group=group,
        halves=count_parcels(rows, outcome.fixed, place).halves(patterns.size),
        are_clear=study.are_clear,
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
    spelling: Said = None,
    max_conditions: int = 3,
    min_rows: int = 20,
    top: int = 10,
    backend: str = "auto",
    threads: int | None = None,
) -> Gap:
    """Split the second group's mean less the first's into mix, by feature, and a remainder between like and like.

    The options that are not listed here are as in `Explainer`, its `fit` and its `segments`.

    Args:
        df: Any table that `Explainer.fit` takes. It is not changed.
        target: The column whose mean differs.
        by: The column that names the groups.
        between: Two of its values or, if it holds dates, two periods such as "2024-05". By default, its only two.
        feature_cols: The features to split the mix by; of more than 10, or by default, those that matter are chosen.
        target_class: The class whose rate is compared. By default, the "yes" of two.
    """
    hardware = Parameters(backend=backend, threads=threads)._checked().hardware
    wish = Wish.of("both", max_conditions, min_rows, top, gap_features.MOST_STUDIED)
    target_type = one_of("target_type", target_type, TARGET_TYPES)
    check_between(between)
    table = Table.of(df)
    if not is_partitioned(df):
        table.check_rows()
    table.check([by], "by")
    columns = {"id_col": id_col, "count_col": count_col, "weight_col": weight_col}
    roles = assign_roles(table, feature_cols, [target], **columns, bins=bins, groups=groups, spelling=spelling)
    roles = _without_by(roles, by)
    with Runner(hardware) as runner:
        source = open_source(df, table, roles, hardware, runner)
        pair = source.answer(find_pair(by, between, roles.spelling, travels=source.travels))
        outcome = study_outcome(source, roles, target_type, False, True, within=pair.coding)
        place = _class_place(outcome.form, target_class)
        study = _pick(source, roles, pair, outcome, place, runner)
        splitter = _count(source, study, pair, outcome, place)
    return splitter.split(wish, study.left_out)
