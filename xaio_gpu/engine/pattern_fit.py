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


def fit_pattern_engine(inputs: EngineInputs, candidates: int, advance: ProgressCallback) -> EngineFit:
    """Merge the rows into patterns, solve their game, and add up the global importance.

    `candidates` is the number of columns that the features were selected from, for which the chance level corrects.
    """
    source, runner, outcome, features = inputs.source, inputs.runner, inputs.outcome, inputs.features
    fixed = outcome.fixed_point
    limit = WorkLimit(inputs.settings.max_work, outcome.form.solved_classes, outcome.counts.records)
    shared = inputs.shared_fields()

    patterns, sums = source.answer(count_patterns(features, outcome, limit.check_records))
    positions = game_positions(features)
    limit.check_patterns([patterns.features[position] for position in positions], patterns.size)
    rows = source.keep(PatternRowReader(outcome, features, inputs.roles.id, patterns))

    game = _game_of(patterns, sums, fixed)
    max_worths = work.max_worths(game.levels, patterns.size, outcome.form.solved_classes)
    values = source.solve(game, runner, max_worths, advance)
    engine = PatternEngine(
        **shared, shares_residual=True, game_positions=positions, game=game, values=values, support=sums.rows
    )

    if sample := inputs.sample_to_explain(rows):
        explained_rows = KeptReader.in_memory(sample)
        summary = summarise_sample(engine, fixed, sample, runner.host)
    else:
        explained_rows = rows
        summary = summarise(engine, fixed, rows, runner.host, source.step_runner(runner, max_worths))
    diagnostics = PatternDiagnostics(engine, fixed, rows, candidates)
    return EngineFit(engine, summary, diagnostics, rows, explained_rows, redundancy=1.0)


def _game_of(patterns: Patterns, sums: TargetSums, fixed: FixedPoint) -> Game:
    """Return the game of some patterns, with worths in the integer units of `backends/game.py`."""
    fraction_bits = 0 if fixed.weighting else fixed.fraction_bits  # Weighted totals are in the units of the weights.
    scale = 2.0 ** (worth_bits(len(patterns.features)) - fraction_bits)
    base = np.rint(sums.target_sum.sum(axis=1) * scale / int(sums.weight_sum.sum())).astype(np.int64)
    full_worths = worth(sums.target_sum, sums.weight_sum, scale)
    return Game(patterns.codes, patterns.levels, sums.weight_sum, sums.target_sum, scale, full_worths, base)
