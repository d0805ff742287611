"""`explain_gap`: why two groups or periods differ. It takes a fit's steps as far as the patterns."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends import Runner
from ...common.errors import Option, OptionError
from ...common.options import one_of
from ...common.progress import no_progress
from ...counting.coded_rows import PatternRowReader
from ...counting.patterns import count_patterns, game_positions
from ...encoding.features import Feature
from ...encoding.roles import Bins, Groups, Names, Roles, assign_roles
from ...encoding.target_form import TARGET_TYPES, TargetForm
from ...parameters import Parameters
from ...profiling.opening import open_source
from ...profiling.outcome import TargetProfile, profile_target
from ...profiling.scope import KeptRows
from ...selection.choosing import find_candidates
from ...surrogate.surrogate import LearnerOptions
from ...tables.group_sums import group_sums
from ...tables.source import Source, add_up, ask
from ...tables.table import AnyTable, Table, is_partitioned
from ...text.spelling import SpellingOption
from ..moments import count_parcels
from ..segments.segment_table import SearchOptions, SearchSpace, class_position
from . import feature_choice
from .decomposition import GapDecomposer
from .gap_result import NO_ROOM, SEPARATES, Gap
from .pair import GroupPair, check_between, find_pair


class _GapFeatures(NamedTuple):
    """The features that were picked."""

    by: Feature
    features: list[Feature]  # first those in which segments are looked for
    finer: dict[Hashable, Feature]  # some of those, with more bins
    terms: list[tuple[int, ...]]  # of those, that have clear effects
    are_named: bool  # by the user
    columns: int  # from which they were picked
    redundancy: float
    left_out: dict[Hashable, str]


def _without_by(roles: Roles, by: Hashable) -> Roles:
    others = {*roles.targets, roles.count, roles.weight, *roles.named}
    if by in others:
        raise ValueError(f"Column {by!r} names the groups, and has another part too. Give it just the one.")
    roles = replace(roles, features={name: wish for name, wish in roles.features.items() if name != by})
    if not roles.features:
        raise ValueError(f"The table has no column but the target and {by!r}. Give at least one feature.")
    if roles.listed and roles.candidates > feature_choice.MAX_STUDIED:
        return replace(roles, listed=False)
    return roles


def _class_position(form: TargetForm, name: Hashable | None) -> int:
    if name is None and len(form.names) > 2:
        classes = ", ".join(map(repr, form.names[:12]))
        raise OptionError(
            f"The target has {len(form.names)} classes: {classes}. Name one in ", Option("target_class"), "."
        )
    return class_position(form, name)


def _check_both_groups(pair: GroupPair, rows: np.ndarray, roles: Roles) -> None:
    needs = "a target" if roles.weight is None else "a target and a weight"
    for name, count in zip(pair.names, rows, strict=True):
        if count < 2:
            raise ValueError(
                f"Column {pair.coding.name!r} is {name!r} in {count} row(s) with {needs}. "
                "Name two groups that have rows."
            )


def _pick(
    source: Source, roles: Roles, pair: GroupPair, outcome: TargetProfile, position: int, runner: Runner
) -> _GapFeatures:
    """The column of the groups is picked too, so that a feature counts if it matters in just one of them."""
    chooser, candidates, _, _ = find_candidates(source, roles, outcome, runner.host.algebra, no_progress, learns=True)
    (by,) = chooser.count([Feature(pair.coding)])
    rows = by.histogram.rows.sum(axis=0)
    _check_both_groups(pair, rows, roles)
    varying = [candidate for candidate in candidates if candidate.varies]
    glances = source.answer(
        feature_choice.marginal_gaps([one.feature for one in varying], by.feature, rows, outcome, position)
    )
    usable = {one.name: glance for one, glance in zip(varying, glances, strict=True) if not glance.separates}
    favoured = feature_choice.favoured(usable)
    shifted = feature_choice.shifted(usable)
    forced = list(usable if roles.listed else dict.fromkeys([*favoured, *shifted]))[: feature_choice.MAX_STUDIED]
    room = max(len(forced) + feature_choice.MIN_LEARNT, feature_choice.MAX_SEARCHED)
    chooser = replace(chooser, wishes=LearnerOptions(has_trees=False))
    picked = chooser.pick([by, *(one for one in varying if one.name in usable)], 1 + room, [by.name, *forced])
    learnt = picked.learnt
    assert learnt is not None

    names = [picked.candidates[chosen].name for chosen in picked.selected]
    feature_of = {tie.column: j for j, tie in enumerate(learnt.ties)}
    terms = sorted({tuple(sorted(feature_of[one] for one in term.columns)) for term in learnt.surrogate.terms})
    beside_by = {j for term in terms if names.index(by.name) in term for j in term}
    positions = [j for j, name in enumerate(names) if name != by.name]
    positions.sort(key=lambda j: (j not in beside_by, names[j] not in favoured, names[j] in forced))
    studied = [picked.candidates[picked.selected[j]] for j in positions]
    samples = [learnt.surrogate.sample.candidates[learnt.ties[j].column] for j in positions]
    finer = (
        feature_choice.with_finer_bins(one.feature, sample, outcome.counts.rows)
        for one, sample in zip(studied, samples, strict=True)
    )
    left_out = {one.name: SEPARATES for one in varying if one.name not in usable}
    return _GapFeatures(
        by=by.narrowed(),
        features=[one.narrowed() for one in studied],
        finer={one.name: one.narrowed() for one in chooser.count(list(filter(None, finer)))},
        terms=feature_choice.among(terms, positions),
        are_named=roles.listed,
        columns=len(usable),
        redundancy=learnt.prepared.redundancy,
        left_out=left_out | {name: NO_ROOM for name in shifted if name not in names},
    )


def _rows_of_groups(by: Feature, rows: KeptRows) -> np.ndarray:
    (counted,) = group_sums([rows.coded(by)._replace(size=2)], [None], rows.counts, rows.backend)
    rows.forget_codes()
    return counted


def _rows_with_any_target(source: Source, pair: GroupPair, outcome: TargetProfile) -> np.ndarray:
    """[group]: with or without one."""
    scope = replace(outcome.scope, target=None)
    return source.answer(ask(scope, partial(_rows_of_groups, Feature(pair.coding)), add_up))


def _count(
    source: Source, study: _GapFeatures, pair: GroupPair, outcome: TargetProfile, position: int
) -> GapDecomposer:
    features = [study.by, *study.features, *study.finer.values()]
    patterns, _ = source.answer(count_patterns(features, outcome, check=lambda *_: None))
    rows = source.keep(PatternRowReader(outcome, features, None, patterns))
    group, *codes = patterns.codes[game_positions(features)].astype(np.intp)
    codings = [feature.coding for feature in study.features]
    finest = {one.name: (one.coding, column) for one, column in zip(features[1:], codes, strict=True)}
    return GapDecomposer(
        pair=pair,
        form=outcome.form,
        position=position,
        ground=SearchSpace(
            codings, np.reshape(codes[: len(codings)], (-1, patterns.size)), study.columns, study.redundancy
        ),
        finest=list(finest.values()),
        group=group,
        halves=count_parcels(rows, outcome.fixed, position).halves(patterns.size),
        terms=study.terms,
        are_named=study.are_named,
        all_rows=_rows_with_any_target(source, pair, outcome),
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
    """Split the second group's mean less the first's into mix, by feature, and a remainder between like and like.

    The options that are not listed here are as in `Explainer`, its `fit` and its `segments`.

    Args:
        df: Any table that `Explainer.fit` takes. It is not changed.
        target: The column whose mean differs.
        by: The column that names the groups.
        between: Two of its values or, if it holds dates, two periods such as "2024-05". By default, its only two.
        feature_cols: The features to split the mix by; of more than 20, or by default, those that matter are chosen.
        target_class: The class whose rate is compared. By default, the "yes" of two.
    """
    hardware = Parameters(backend=backend, threads=threads)._checked().hardware
    wish = SearchOptions.of("both", max_conditions, min_rows, top, feature_choice.MAX_SEARCHED)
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
        outcome = profile_target(source, roles, target_type, False, True, within=pair.coding)
        position = _class_position(outcome.form, target_class)
        study = _pick(source, roles, pair, outcome, position, runner)
        splitter = _count(source, study, pair, outcome, position)
    return splitter.split(wish, study.left_out)
