"""The engine of a LIDE fit, or of a default fit from a file of format 1 or 2."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from ..backends import NUMPY, Hardware, Runner
from ..backends.game import Game, worth_bits
from ..backends.kept import KeptArray
from ..common.progress import ProgressCallback
from ..counting.coded_rows import CodedRows
from ..shapley.table_sum import TableSum
from .fitted_engine import FittedEngine
from .older_fits import Prior, solve_unseen
from .pattern_results import PatternResults, SolvedResults
from .patterns_as_sample import tables_of_patterns
from .table_results import TableResults

NUMPY_COST_TO_LEARN = 1000  # about how many elements NumPy processes for each pattern and feature


@dataclass(frozen=True, kw_only=True)
class PatternEngine(FittedEngine):
    """An engine that holds every fitted pattern with its Shapley values.

    Under LIDE, a row that equals no fitted pattern gets the values of a `smoothed` surrogate of the patterns. Under an
    older default fit, it gets those of `solve_unseen`.
    """

    game_positions: list[int]  # each feature's position in the game, which sorts them by number of levels
    game: Game
    values: np.ndarray  # [solved target, pattern, feature in the game's order], for a target scaled to 0..1
    support: np.ndarray  # [pattern]: the number of rows. Without weights, these are the game's counts.
    prior: Prior | None = None  # only for an older default fit
    _learnt: list[TableSum] = field(default_factory=list, init=False)  # the result of `_smoothed_tables`, once known

    @property
    def base_values(self) -> np.ndarray:
        base = self.game.base * 2.0 ** -worth_bits(self.game.width)
        return self.target.low + self.target.scale * (np.append(base, 1 - base) if self.target.mirrored else base)

    @property
    def holds_targets(self) -> bool:
        return self.prior is None or self.prior.min_count <= 1

    @property
    def is_exact(self) -> bool:
        return self.prior is None and not self.shares_residual

    @property
    def codes(self) -> np.ndarray:
        """The patterns' codes as [feature, pattern], best feature first."""
        return self.game.codes[self.game_positions]

    def rows_by_code(self, feature: int, *, weighted: bool = False) -> np.ndarray:
        codes = self.game.features[self.game_positions[feature]]
        return NUMPY.tally(codes, self.game.count if weighted else self.support)

    def _deciding_arrays(self) -> Iterable[np.ndarray]:
        return self.game.codes, self.game.count, self.game.full_worth, self.game.base

    def _in_target_units(
        self, codes: np.ndarray, values: np.ndarray, full_worths: np.ndarray, support: np.ndarray, hardware: Hardware
    ) -> PatternResults:
        """Return results for every target and in its units, given values and worths as the game holds them."""
        target = self.target
        all_values = np.empty((len(codes), self.game.width, len(target.names)))
        for solved, part in enumerate(values):
            all_values[:, :, solved] = part.take(self.game_positions, axis=1)
        worths = full_worths.T * 2.0 ** -worth_bits(self.game.width)
        if target.mirrored:
            np.subtract(0.0, all_values[:, :, 0], out=all_values[:, :, 1])  # Negation would turn 0.0 into −0.0.
            worths = np.hstack([worths, 1 - worths])
        if target.scale != 1:
            all_values *= target.scale
        return SolvedResults(codes, all_values, worths * target.scale, target.low, support, hardware)

    def _fitted_patterns(self, hardware: Hardware, which: np.ndarray | slice = slice(None)) -> PatternResults:
        """Return the results of some or all of the fitted patterns."""
        game = self.game
        codes = game.codes[:, which][self.game_positions].T.copy()
        return self._in_target_units(
            codes, self.values[:, which], game.full_worth[:, which], self.support[which], hardware
        )

    def explain_fitted(self, rows: CodedRows, hardware: Hardware) -> tuple[PatternResults, CodedRows]:
        if rows.records >= self.support.size:
            return self._fitted_patterns(hardware), rows
        used, rows = rows.compacted()
        return self._fitted_patterns(hardware, used), rows

    def _smoothed_tables(self, runner: Runner) -> TableSum:
        """Return the solved tables that explain unseen patterns under LIDE. They are learnt when first needed."""
        if not self._learnt:
            algebra = runner.host_for(NUMPY_COST_TO_LEARN * self.game.codes.size).algebra
            tables = tables_of_patterns(
                self.game, self.codebook, self.game_positions, self.support, self.target, algebra
            )
            self._learnt.append(tables)
        return self._learnt[0]

    def explain_new(
        self, codes: KeptArray, inputs: KeptArray, max_work: float, runner: Runner, on_progress: ProgressCallback
    ) -> PatternResults:
        in_game = inputs.host()[np.argsort(self.game_positions)]
        positions = self.game.pattern_index.positions(in_game)
        values = self.values[:, positions]
        full_worths = self.game.full_worth[:, positions]
        unseen = np.flatnonzero(positions < 0)
        support = np.where(positions < 0, 0, self.support[positions])
        if unseen.size and not self.shares_residual:
            rows = in_game[:, unseen].T
            values[:, unseen], full_worths[:, unseen] = solve_unseen(
                self.game, self.prior, rows, max_work, on_progress, sums_to_one=self.target.needs_balancing
            )
        results = self._in_target_units(codes.host().T, values, full_worths, support, runner.hardware)
        if unseen.size and self.shares_residual:
            unseen_inputs = KeptArray(inputs.host().take(unseen, axis=1))
            smoothed = TableResults(self._smoothed_tables(runner), self.target, unseen_inputs, runner.hardware)
            results.values[unseen] = smoothed.values
            results.worths[unseen] = smoothed.worths
            on_progress(1)
        return results
