"""The one sequence of a fit, for a table in memory, on a device or on Dask."""

from dataclasses import replace
from functools import partial

import numpy as np

from .backends import Hardware, Runner, work
from .choosing import choose_features
from .engine import rules
from .engine.history import History
from .engine.limits import WorkLimit
from .engine.summary import summarise, summarise_sample
from .engine.trust import PatternTrust
from .passes.outcome import study_outcome
from .passes.patterns import count_patterns, game_places
from .passes.rows import FittedRows, Rows, heaviest_rows
from .passes.sample import sample_rows
from .passes.skipping import rows_to_skip
from .passes.spans import with_spans
from .passes.sums import FixedPoint
from .prepare.roles import Roles
from .progress import progress
from .results.fitted import Fit, Population, Settings
from .results.global_tables import GlobalTables
from .sources.base import Lasting, Source
from .sources.memory import MemorySource
from .sources.table import AnyTable, Table, is_partitioned


def open_source(df: AnyTable, table: Table, roles: Roles, hardware: Hardware, runner: Runner) -> Source:
    """Its rows of data. `table` is that of `df`: for Dask, without rows."""
    source: Source
    if is_partitioned(df):
        from .sources.dask import DaskSource

        source = DaskSource(df, hardware)
    else:
        source = MemorySource(table, [*roles.features, *roles.targets], runner)
    if skipped := rows_to_skip(table, roles, hardware, source.partitions):
        source.skip(skipped)
    return source


def _rows_that_hide_each_other(
    support: np.ndarray, mass: np.ndarray, rows: Lasting[Rows], fixed: FixedPoint
) -> np.ndarray:
    """[pattern]: its rows; or 1, if one of them has most of its weight."""
    if fixed.weighting is None:
        return support
    heaviest = rows.run(partial(heaviest_rows, support.size, fixed.weighting), np.maximum.reduce)
    return np.where(2 * heaviest > mass, 1, support)


def fit(source: Source, roles: Roles, settings: Settings, runner: Runner, verbose: bool) -> Fit:
    """Explain the table."""
    with progress("Selecting", verbose) as advance:
        outcome = study_outcome(source, roles, settings.target_type, settings.keeps_classless(roles), settings.smoothed)
        choice = choose_features(source, roles, settings, outcome, runner.host.adder, advance)
        features = choice.features
        lesson = choice.lesson
        if lesson:
            outcome = outcome.within(lesson.target_range, lesson.tame_range)
        smooths = lesson is not None and not lesson.is_population
        least_cohort = lesson.strengths.least_cohort if lesson and smooths else None
        limit = WorkLimit(settings.max_work, outcome.form.solved, outcome.counts.lines, least_cohort)
        codebook = with_spans(source, [feature.coding for feature in features], outcome.scope)
        patterns, sums = source.answer(count_patterns(features, outcome, limit.check_lines))
        places = game_places(features)
        limit.check_patterns([patterns.features[place] for place in places], sums.rows)
        rows = explained = source.keep(FittedRows(outcome, features, patterns, roles.id))

    with progress("Explaining", verbose) as advance:
        game = rules.plain_game(patterns, sums, outcome.fixed)
        support = sums.rows
        del sums  # With many classes, its totals are worth freeing.
        prior = rules.learnt_prior(lesson, choice.lesson_codes, places, outcome.form) if lesson and smooths else None
        worths = work.worths_of(replace(game, prior=prior))
        run = source.running(runner, worths)
        if lesson and prior:
            hiding = _rows_that_hide_each_other(support, game.count, rows, outcome.fixed)
            game = run(partial(rules.smoothed_game, game, prior, hiding, lesson))
        values, own = source.solve(game, runner, worths, advance)
        spellings = {part.name: part.spelling for coding in codebook for part in coding.members}
        history = History(
            codebook=codebook,
            places=places,
            target=outcome.form,
            game=replace(game, own=own, base=game.whole_base),
            values=values,
            support=support,
            shares_residual=not settings.smoothed,
            columns=list(dict.fromkeys([*source.names, *choice.candidates])),
            id_name=roles.id,
            count_name=roles.count,
            weight_name=roles.weight if outcome.fixed.weighting else None,
            reading=outcome.scope.reading.with_columns(spellings),
        )
        if settings.sample_size is None or settings.sample_size >= outcome.counts.rows:
            summary = summarise(history, outcome.fixed, rows, runner.host, run)
        else:
            sample = sample_rows(rows, settings.sample_size, outcome.fixed, all_lines_if_few=False)
            summary = summarise_sample(history, outcome.fixed, sample, runner.host)
            explained = Lasting.holding(sample)

    labels = [coding.labels for coding in history.codebook]
    names = outcome.form.names, outcome.strata.names
    overall = GlobalTables(choice.candidates, choice.selected, labels, *names, choice.ranking, summary)
    trust = lesson or PatternTrust(history, outcome.fixed, rows, choice.ranking.varying)
    population = Population(rows, explained, outcome.fixed, lesson.redundancy.rows if lesson else 1.0)
    return Fit(settings, source.backend_used, choice.lines(outcome), overall, history, trust, population)
