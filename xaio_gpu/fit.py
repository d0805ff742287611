"""The one sequence of a fit, for a table in memory, on a device or on Dask."""

from functools import partial

import numpy as np

from .backends import Runner
from .backends.arrays import Advance
from .engine.history import History
from .engine.limits import WorkLimit
from .engine.rules import Rules
from .engine.selection import rank_features, select
from .engine.smoothing import Smoother, natural_ranks
from .engine.summary import summarise, summarise_sample
from .passes.columns import Setting, decide_column
from .passes.histograms import count_values
from .passes.outcome import Outcome, study_outcome
from .passes.patterns import Patterns, count_patterns, game_places
from .passes.rows import FittedRows
from .passes.sample import sample_rows
from .prepare.features import Feature, sort_out
from .prepare.roles import Roles
from .progress import progress
from .results import preparation
from .results.fitted import Choice, Fit, Population, Settings
from .results.global_tables import GlobalTables
from .sources.base import Lasting, Source


def fit(source: Source, roles: Roles, settings: Settings, runner: Runner, verbose: bool) -> Fit:
    """Explain the table."""
    with progress("Selecting", verbose) as advance:
        outcome = study_outcome(source, roles, settings.target_type, settings.keeps_classless(roles), settings.smoothed)
        choice = choose_features(source, roles, settings, outcome, advance)
        features = choice.features
        limit = WorkLimit(settings.max_work, outcome.form.solved, outcome.counts.lines)
        patterns, sums = source.answer(count_patterns(features, outcome, limit.check))
        rows = explained = source.keep(FittedRows(outcome, features, patterns, roles.id))

    with progress("Explaining", verbose) as advance:
        rules = _rules(features, patterns, outcome, settings)
        game = rules.game(sums, runner.host)
        values = source.solve(game, runner, advance)
        codebook = [feature.coding for feature in features]
        places = game_places(features)
        weight = roles.weight if outcome.fixed.weighting else None
        history = History(codebook, places, outcome.form, game, values, sums.rows, roles.id, roles.count, weight)

        if settings.sample_size is None or settings.sample_size >= outcome.counts.rows:
            summary = summarise(history, outcome.fixed, rows, runner.host)
        else:
            sample = sample_rows(rows, settings.sample_size, outcome.fixed, all_lines_if_few=False)
            summary = summarise_sample(history, outcome.fixed, sample, runner.host)
            explained = Lasting.holding(sample)

    labels = [coding.labels for coding in codebook]
    names = outcome.form.names, outcome.strata.names
    overall = GlobalTables(choice.candidates, choice.selected, labels, *names, choice.ranking, summary)
    return Fit(settings, source.backend_used, choice.lines, overall, history, Population(rows, explained, rules))


def choose_features(source: Source, roles: Roles, settings: Settings, outcome: Outcome, advance: Advance) -> Choice:
    """Each column's coding, and the columns to explain. The target is known by now, so either choice may look at it."""
    deciding = partial(decide_column, setting=Setting(outcome.scope, outcome.counts.rows, source.travels))
    decided = source.answer_all([deciding(name, wish) for name, wish in roles.features.items()], advance)
    candidates, identifiers = sort_out(decided, roles.named)
    names = [feature.name for feature in candidates]

    histograms = source.answer(count_values(candidates, outcome))
    ranking = rank_features([histogram.mass for histogram in histograms])
    selected = select(names, ranking, roles.forced, settings.number_of_features)

    features = [candidates[j].narrowed(histograms[j].used, histograms[j].pools_other_spellings) for j in selected]
    coded = [preparation.feature_line(candidates[j], histograms[j].rows, j in selected) for j in range(len(names))]
    lines = preparation.all_lines(source.names, roles, outcome, identifiers, coded)
    return Choice(names, ranking, selected, features, lines)


def _rules(features: list[Feature], patterns: Patterns, outcome: Outcome, settings: Settings) -> Rules:
    ranks = [natural_ranks(features[place].coding.labels) for place in np.argsort(game_places(features))]
    return Rules(patterns, outcome.fixed, Smoother(patterns, ranks, outcome.fixed) if settings.smoothed else None)
