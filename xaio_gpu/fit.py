"""The one sequence of a fit, for a table in memory, on a device or on Dask."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .backends import Backend, Hardware, Runner, work
from .backends.arrays import Result
from .backends.game import Game, worth, worth_bits
from .common.progress import Advance, progress
from .counting.coded_rows import CodedRows, PatternRowReader
from .counting.patterns import Patterns, count_patterns, game_positions
from .counting.stratified_sample import sample_rows
from .encoding.fixed_point import FixedPoint, TargetSums
from .encoding.roles import Roles
from .engine.diagnostics import Diagnostics, PatternDiagnostics
from .engine.fitted_engine import FittedEngine
from .engine.pattern_engine import PatternEngine
from .engine.settings import ExplainerOptions, FitSettings
from .engine.summary import ImportanceSummary, summarise, summarise_sample
from .engine.table_engine import TableEngine
from .engine.table_summary import TableSummariser
from .profiling.opening import open_source
from .profiling.outcome import TargetProfile, profile_target
from .profiling.value_ranges import with_spans
from .results.fit_result import Fit, FittedRows
from .results.global_tables import GlobalTables
from .selection.choosing import Selection, choose_features
from .shapley.cell_counts import TableRowReader, count_cells, merge_counts
from .shapley.lide_limits import WorkLimit
from .shapley.solving import RECORDS_FOR_MEANS, UnsolvedTables
from .shapley.target_units import TargetUnits
from .shapley.typical_rows import typical_rows
from .surrogate.links import check_link
from .tables.source import KeptReader, Source, add_up, changed_error
from .tables.table import AnyTable, Table


def _on_the_host(step: Callable[[CodedRows, Backend], Result], hardware: Hardware, rows: CodedRows) -> Result:
    with Runner(hardware) as runner:
        return step(rows, runner.host)


def _lide_game(patterns: Patterns, sums: TargetSums, fixed: FixedPoint) -> Game:
    fraction_bits = 0 if fixed.weighting else fixed.bits  # Weighted totals are in the units of the weights.
    scale = 2.0 ** (worth_bits(len(patterns.features)) - fraction_bits)
    base = np.rint(sums.total.sum(axis=1) * scale / int(sums.weight_sum.sum())).astype(np.int64)
    return Game(
        patterns.codes,
        patterns.levels,
        sums.weight_sum,
        sums.total,
        scale,
        worth(sums.total, sums.weight_sum, scale),
        base,
    )


class _Solution(NamedTuple):
    """What an engine makes of the chosen features."""

    engine: FittedEngine
    summary: ImportanceSummary
    diagnostics: Diagnostics
    fitted_rows: FittedRows


@dataclass(frozen=True)
class _EngineFitter:
    """Explains the rows of a table whose features have been chosen."""

    source: Source
    roles: Roles
    settings: FitSettings
    runner: Runner
    outcome: TargetProfile
    choice: Selection

    def _common_engine(self) -> dict[str, Any]:
        outcome = self.outcome
        codebook = with_spans(self.source, [feature.coding for feature in self.choice.features], outcome.scope)
        spellings = {part.name: part.spelling for coding in codebook for part in coding.members}
        return {
            "codebook": codebook,
            "target": outcome.form,
            "columns": list(dict.fromkeys([*self.source.names, *self.choice.candidates])),
            "id_name": self.roles.id,
            "count_name": self.roles.count,
            "weight_name": self.roles.weight if outcome.fixed.weighting else None,
            "reading": outcome.scope.reading.with_columns(spellings),
        }

    def _sample_of(self, rows: KeptReader[CodedRows]) -> CodedRows | None:
        """Return the rows that are to be explained, unless all are."""
        size = self.settings.sample_size
        if size is None or size >= self.outcome.counts.rows:
            return None
        return sample_rows(rows, size, self.outcome.fixed, all_records_if_few=False)

    def by_patterns(self, advance: Advance) -> _Solution:
        """Solve LIDE's one game."""
        source, outcome, features = self.source, self.outcome, self.choice.features
        fixed = outcome.fixed
        limit = WorkLimit(self.settings.max_work, outcome.form.solved, outcome.counts.records)
        common = self._common_engine()
        patterns, sums = source.answer(count_patterns(features, outcome, limit.check_records))
        positions = game_positions(features)
        limit.check_patterns([patterns.features[position] for position in positions], patterns.size)
        rows = source.keep(PatternRowReader(outcome, features, self.roles.id, patterns))
        game = _lide_game(patterns, sums, fixed)
        worths = work.max_worths(game.levels, patterns.size, outcome.form.solved)
        values = source.solve(game, self.runner, worths, advance)
        engine = PatternEngine(
            **common, shares_residual=True, positions=positions, game=game, values=values, support=sums.rows
        )
        if sample := self._sample_of(rows):
            summary = summarise_sample(engine, fixed, sample, self.runner.host)
        else:
            summary = summarise(engine, fixed, rows, self.runner.host, source.running(self.runner, worths))
        diagnostics = PatternDiagnostics(engine, fixed, rows, self.choice.ranking.varying)
        return _Solution(
            engine, summary, diagnostics, FittedRows(rows, KeptReader.holding(sample) if sample else rows, fixed, 1.0)
        )

    def by_tables(self, advance: Advance) -> _Solution:
        """Count the rows in the cells of the surrogate's tables, and solve each table's game."""
        outcome, learnt = self.outcome, self.choice.learnt
        assert learnt is not None
        fixed, form, host = outcome.fixed, outcome.form, self.runner.host
        hardware = replace(self.runner.hardware, threads=1) if self.source.travels else self.runner.hardware
        common = self._common_engine()
        uncounted = UnsolvedTables(learnt.surrogate, learnt.ties, has_proxies=self.settings.engine_name == "smoothed")
        rows = self.source.keep(TableRowReader(outcome, self.choice.features, self.roles.id, uncounted.layout.inputs))
        counts = rows.run(partial(_on_the_host, partial(count_cells, uncounted.cells, fixed), hardware), merge_counts)
        if counts.all_rows != fixed.rows:
            raise changed_error("The number of rows")
        advance(1 / 2)

        means = (
            counts.totals[:, None] / int(learnt.level_weight_sum[0].sum()) / (1 if fixed.weighting else 2**fixed.bits)
        )
        base = form.low + form.span * (means / means.sum() if form.needs_balancing else means)
        tables = uncounted.solved(counts.rows, counts.weight_sum, TargetUnits.of(learnt.surrogate, form, base), host)
        inputs, weights = (
            uncounted.layout.codes[:, :RECORDS_FOR_MEANS],
            learnt.surrogate.sample.weights[:RECORDS_FOR_MEANS],
        )
        worths = tables.solve(inputs, host).worths
        engine = TableEngine(
            **common,
            tables=tables,
            level_rows=learnt.level_rows,
            level_weight_sum=learnt.level_weight_sum,
            spread=float(np.average(np.abs(worths - base).mean(axis=0), weights=weights)) * bool(tables.games),
            pair_sizes=tables.pair_sizes(inputs, weights, host),
            examples=typical_rows(tables, inputs, worths[0], learnt.level_rows),
            families=learnt.families,
            is_formula=learnt.surrogate.is_exact,
        )
        sample = self._sample_of(rows)
        explained = KeptReader.holding(sample) if sample else rows
        count = int(sample.rows_per_record().sum()) if sample else fixed.rows
        adding = TableSummariser(tables, fixed, [by_code.size for by_code in learnt.level_rows], count)
        summary = adding.summary(explained.run(partial(_on_the_host, adding.sums, hardware), add_up))
        advance(1 / 2)
        fitted_rows = FittedRows(rows, explained, fixed, learnt.prepared.redundancy)
        return _Solution(engine, summary, learnt.diagnostics(tables.is_used), fitted_rows)


def _fit_source(source: Source, roles: Roles, settings: FitSettings, runner: Runner, verbose: bool) -> Fit:
    with progress("Selecting", verbose) as advance:
        outcome = profile_target(source, roles, settings.target_type, settings.keeps_classless(roles), settings.learns)
        check_link(settings.link, outcome.form)
        choice = choose_features(source, roles, settings, outcome, runner.host.algebra, advance)
        if choice.learnt:
            outcome = outcome.within(choice.learnt.prepared.target_range, choice.learnt.prepared.caps.everywhere)

    with progress("Explaining", verbose) as advance:
        solver = _EngineFitter(source, roles, settings, runner, outcome, choice)
        engine, summary, diagnostics, fitted_rows = (
            solver.by_tables(advance) if settings.learns else solver.by_patterns(advance)
        )

    labels = [coding.labels for coding in engine.codebook]
    names = outcome.form.names, outcome.strata.names
    overall = GlobalTables(choice.candidates, choice.selected, labels, *names, choice.ranking, summary)
    return Fit(settings, source.backend_used, choice.lines(outcome), overall, engine, diagnostics, fitted_rows)


def fit_table(df: AnyTable, table: Table, roles: Roles, settings: FitSettings, options: ExplainerOptions) -> Fit:
    """Encode the columns, choose the features, and solve their games.

    Args:
        df: The data, in memory, on a device or on Dask.
        table: The same data as a Table. For Dask, it has the columns and no rows.
    """
    with Runner(options.hardware) as runner:
        source = open_source(df, table, roles, options.hardware, runner)
        return _fit_source(source, roles, settings, runner, options.verbose)
