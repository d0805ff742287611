"""`explain_gap`: why two groups or periods differ. It takes a fit's steps as far as the patterns."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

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
from .passes.columns import Setting
from .passes.outcome import Outcome, study_outcome
from .passes.patterns import count_patterns, game_places
from .passes.rows import FittedRows
from .passes.scope import Columns, Scope
from .prepare.features import Feature
from .prepare.roles import Bins, Groups, Names, Roles, assign_roles
from .prepare.spelling import Said
from .prepare.target_form import TARGET_TYPES, TargetForm
from .sources.base import Source, add_up, ask
from .sources.table import EMPTY, AnyTable, Table, is_partitioned

MOST_NAMED_FEATURES = 10


def _without_by(roles: Roles, by: Hashable) -> Roles:
    others = {*roles.targets, roles.count, roles.weight, *roles.named}
    if by in others:
        raise ValueError(f"Column {by!r} names the groups, and has another part too. Give it just the one.")
    roles = replace(roles, features={name: wish for name, wish in roles.features.items() if name != by})
    if not roles.features:
        raise ValueError(f"The table has no column but the target and {by!r}. Give at least one feature.")
    if roles.listed and roles.candidates > MOST_NAMED_FEATURES:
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


def _explain(source: Source, roles: Roles, pair: Pair, outcome: Outcome, place: int, wish: Wish, runner: Runner) -> Gap:
    chooser, candidates, _, _ = find_candidates(source, roles, outcome, runner.host.adder, no_progress, smoothed=True)
    (by,) = chooser.count([Feature(pair.coding)])
    _check_both_groups(pair, by)
    varying = [candidate for candidate in candidates if candidate.varies]
    glances = source.answer(gap_features.glance_at([one.feature for one in varying], by.feature, outcome, place))
    usable = {one.name: glance for one, glance in zip(varying, glances, strict=True) if not glance.separates}
    studied = [one for one in varying if one.name in usable]
    forced = [by.name, *(usable if roles.listed else gap_features.favoured(usable))]
    picked = chooser.pick([by, *studied], 1 + gap_features.MOST_STUDIED, forced)
    assert picked.lesson is not None

    features = [picked.candidates[j].narrowed() for j in picked.selected]
    patterns, _ = source.answer(count_patterns(features, outcome, check=lambda *_: None))
    rows = source.keep(FittedRows(outcome, features, patterns, None))
    codes = patterns.codes[game_places(features)]
    by_place = [feature.name for feature in features].index(by.name)
    others = [j for j in range(len(features)) if j != by_place]
    ground = Ground([features[j].coding for j in others], codes[others], len(studied), picked.lesson.redundancy.rows)
    splitter = Splitter(
        pair=pair,
        form=outcome.form,
        place=place,
        ground=ground,
        group=codes[by_place].astype(np.intp),
        halves=count_parcels(rows, outcome.fixed, place).halves(patterns.size),
        findings=None if roles.listed else [picked.lesson.findings[j] for j in others],
    )
    return splitter.split(wish, [one.name for one in varying if one.name not in usable])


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
        everyone = Scope()
        lines = source.answer(ask(Columns(everyone, [by]), lambda rows: rows.lines, add_up))
        if not lines:
            raise ValueError(EMPTY)
        setting = Setting(everyone, lines, source.travels, True, roles.spelling, frozenset([by]))
        pair = source.answer(find_pair(by, between, setting))
        outcome = study_outcome(source, roles, target_type, False, True, within=pair.coding)
        return _explain(source, roles, pair, outcome, _class_place(outcome.form, target_class), wish, runner)
