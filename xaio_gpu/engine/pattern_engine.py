"""The history of a LIDE fit, or of a default fit in a file of format 1 or 2: every pattern, solved."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..backends import PLAIN, Backend, Runner
from ..backends.game import Game, worth_bits
from ..common.forking import cached_property
from ..common.progress import Advance
from ..counting.coded_rows import CodedRows
from ..shapley.table_sum import TableSum
from .fitted_engine import FittedEngine, PatternResults
from .older_fits import Prior, solve_unseen
from .patterns_as_sample import tables_of_patterns
from .table_engine import look_up


@dataclass(frozen=True, kw_only=True)
class PatternEngine(FittedEngine):
    """A row with a pattern that it lacks gets the `smoothed` engine's values, or those of the older default engine."""

    positions: list[int]  # each feature's place in the game
    game: Game
    values: np.ndarray  # [solved target, pattern, the game's feature], with the target scaled to lie between 0 and 1
    support: np.ndarray  # [pattern]: its rows. Without weights, these are the game's counts.
    prior: Prior | None = None  # of an older default fit

    @property
    def base_values(self) -> np.ndarray:
        base = self.game.base * 2.0 ** -worth_bits(self.game.width)
        return self.target.low + self.target.span * (np.append(base, 1 - base) if self.target.mirrored else base)

    @property
    def holds_targets(self) -> bool:
        return self.prior is None or self.prior.least <= 1

    @property
    def is_exact(self) -> bool:
        return self.prior is None and not self.shares_residual

    @property
    def codes(self) -> np.ndarray:
        """[feature, pattern], in selection order."""
        return self.game.codes[self.positions]

    def rows_by_code(self, feature: int, *, weighted: bool = False) -> np.ndarray:
        return PLAIN.tally(self.game.features[self.positions[feature]], self.game.count if weighted else self.support)

    def _deciding_arrays(self) -> Iterable[np.ndarray]:
        return self.game.codes, self.game.count, self.game.own, self.game.base

    def _in_units(self, codes: np.ndarray, values: np.ndarray, own: np.ndarray, support: np.ndarray) -> PatternResults:
        target = self.target
        full = np.empty((len(codes), self.game.width, len(target.names)))
        for solved, part in enumerate(values):
            full[:, :, solved] = part.take(self.positions, axis=1)
        worths = own.T * 2.0 ** -worth_bits(self.game.width)
        if target.mirrored:
            np.subtract(0.0, full[:, :, 0], out=full[:, :, 1])  # Negation would turn 0.0 into −0.0.
            worths = np.hstack([worths, 1 - worths])
        if target.span != 1:
            full *= target.span
        return PatternResults(codes, full, worths * target.span, target.low, support)

    def fitted_patterns(self, which: np.ndarray | slice = slice(None)) -> PatternResults:
        """Return the results of some or all of the history's own patterns."""
        game = self.game
        codes = game.codes[:, which][self.positions].T.copy()
        return self._in_units(codes, self.values[:, which], game.own[:, which], self.support[which])

    def explain_fitted(self, rows: CodedRows, backend: Backend) -> tuple[PatternResults, CodedRows]:
        if rows.records >= self.support.size:
            return self.fitted_patterns(), rows
        used, rows = rows.compacted()
        return self.fitted_patterns(used), rows

    @cached_property
    def _tables(self) -> TableSum:
        return tables_of_patterns(self.game, self.codebook, self.positions, self.support, self.target)

    def explain_new(
        self, codes: np.ndarray, inputs: np.ndarray, max_work: float, runner: Runner, advance: Advance
    ) -> PatternResults:
        in_game = inputs[np.argsort(self.positions)]
        positions = self.game.lookup.positions(in_game)
        values = self.values[:, positions]
        own = self.game.own[:, positions]
        unseen = np.flatnonzero(positions < 0)
        support = np.where(positions < 0, 0, self.support[positions])
        if unseen.size and not self.shares_residual:
            rows = in_game[:, unseen].T
            solved = solve_unseen(self.game, self.prior, rows, max_work, advance, adds_up=self.target.needs_balancing)
            values[:, unseen], own[:, unseen] = solved
        found = self._in_units(codes, values, own, support)
        if unseen.size and self.shares_residual:
            backend = runner.host_for(steps=10 * unseen.size * len(self._tables.games))
            smoothed = look_up(self._tables, self.target, inputs[:, unseen], backend, advance)
            found.values[unseen] = smoothed.values
            found.worths[unseen] = smoothed.worths
        return found
