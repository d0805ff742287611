"""The fit of LIDE, which solves one game for all the distinct rows of a table."""

import numpy as np

from ..backends import work
from ..backends.game import Game, worth, worth_bits
from ..common.progress import ProgressCallback
from ..counting.coded_rows import PatternRowReader
from ..counting.patterns import Patterns, count_patterns, game_positions
from ..encoding.fixed_point import FixedPoint, TargetSums
from ..shapley.lide_limits import WorkLimit
from ..tables.source import KeptReader
from .diagnostics import PatternDiagnostics
from .engine_fit import EngineFit, EngineInputs
from .pattern_engine import PatternEngine
from .summary import summarise, summarise_sample


def fit_pattern_engine(inputs: EngineInputs, candidates: int, on_progress: ProgressCallback) -> EngineFit:
    """Merge the rows into patterns, solve their game, and add up the global importance.

    `candidates` is the number of columns that the features were selected from, for which the chance level corrects.
    """
    source, runner, profile, features = inputs.source, inputs.runner, inputs.profile, inputs.features
    fixed_point = profile.fixed_point
    limit = WorkLimit(inputs.settings.max_work, profile.form.solved_classes, profile.counts.records)
    shared = inputs.shared_fields()

    patterns, sums = source.answer(count_patterns(features, profile, limit.check_records))
    positions = game_positions(features)
    limit.check_patterns([patterns.features[position] for position in positions], patterns.size)
    rows, watched_rows = inputs.keep_rows(PatternRowReader(profile, features, inputs.roles.id, patterns))

    game = _game_of(patterns, sums, fixed_point)
    max_worths = work.max_worths(game.levels, patterns.size, profile.form.solved_classes)
    values = source.solve(game, runner, max_worths, on_progress)
    engine = PatternEngine(
        **shared, shares_residual=True, game_positions=positions, game=game, values=values, support=sums.rows
    )

    if sample := inputs.sample_to_explain(rows):
        explained_rows = KeptReader.in_memory(sample)
        summary = summarise_sample(engine, fixed_point, sample, runner.host)
    else:
        explained_rows = rows
        summary = summarise(engine, fixed_point, rows, runner.host, source.step_runner(runner, max_worths))
    diagnostics = PatternDiagnostics(engine, fixed_point, rows, candidates, runner.host.algebra)
    return EngineFit(engine, summary, diagnostics, rows, explained_rows, watched_rows, redundancy=1.0)


def _game_of(patterns: Patterns, sums: TargetSums, fixed_point: FixedPoint) -> Game:
    """Return the game of some patterns, with worths in the integer units of `backends/game.py`."""
    # Weighted totals are in the units of the weights.
    fraction_bits = 0 if fixed_point.weighting else fixed_point.fraction_bits
    scale = 2.0 ** (worth_bits(len(patterns.features)) - fraction_bits)
    base = np.rint(sums.target_sum.sum(axis=1) * scale / int(sums.weight_sum.sum())).astype(np.int64)
    full_worths = worth(sums.target_sum, sums.weight_sum, scale)
    return Game(patterns.codes, patterns.levels, sums.weight_sum, sums.target_sum, scale, full_worths, base)
