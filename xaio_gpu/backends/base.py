"""The interface of a back end: its steps over rows, and its solver."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .arrays import Advance, Codes, Entries
from .finishing import Shrinking, finish, shrink
from .game import Game, Prior, Solved
from .row_steps import RowSteps

TERM_ROWS = 2**11  # whose cells in all terms fit a cache
PATTERNS_AT_A_TIME = 2**13  # whose values do


class Backend(RowSteps, ABC):
    """The solver's games and results are in main memory."""

    @abstractmethod
    def sum_coalitions(self, game: Game, advance: Advance) -> np.ndarray:
        """B, as int64 [target, pattern, feature], give or take one constant per target and pattern."""

    def shapley(self, game: Game, sums: np.ndarray) -> np.ndarray:
        """The Shapley values, as float64 [target, pattern, feature], in the memory of what `sum_coalitions` gave."""
        values = sums.view(np.float64)
        for target in range(sums.shape[0]):
            values[target] = game.shapley(target, sums[target], game.own[target])
        return values

    def _in_blocks(self, function: Callable[[slice], object], patterns: int) -> None:
        firsts = range(0, patterns, PATTERNS_AT_A_TIME)
        list(self.map(function, [slice(first, first + PATTERNS_AT_A_TIME) for first in firsts]))

    def shrink(self, game: Game, shrinking: Shrinking) -> tuple[np.ndarray, np.ndarray]:
        """The game's totals with each pattern's mean shrunk toward the prior, and then its V(all)."""
        total = np.empty_like(game.total)
        own = np.empty_like(total)

        def of_block(block: slice) -> None:
            how = shrinking._replace(is_heard=shrinking.is_heard[block])
            total[:, block], own[:, block] = shrink(game.part(block), how, self.sum_terms)

        self._in_blocks(of_block, game.count.size)
        return total, own

    def finish(self, game: Game, values: np.ndarray) -> Solved:
        """With the prior's part, if there is one. The values are changed in place."""
        if game.prior is None:
            return Solved(values, game.own)
        own = np.empty_like(game.own)

        def of_block(block: slice) -> None:
            own[:, block] = finish(game.part(block), values[:, block], self.sum_terms)

        self._in_blocks(of_block, game.count.size)
        return Solved(values, own)

    def values_from(self, game: Game, sums: np.ndarray, first: int = 0) -> Solved:
        """The whole game's results for the patterns from `first` on, in the memory of what `sum_coalitions` gave."""
        wanted = game.part(slice(first, None)) if first else game
        return self.finish(wanted, self.shapley(wanted, sums[:, first:]))

    def solve(self, game: Game, advance: Advance, first: int = 0) -> Solved:
        """Both of those steps."""
        return self.values_from(game, self.sum_coalitions(game, advance), first)

    def locate(self, game: Game, codes: np.ndarray) -> np.ndarray:
        """For each row of int32 codes[feature, row]: its place among a fit's patterns, or −1."""
        return game.lookup.places(codes)

    def _history(self, game: Game) -> Game:
        """A fit's game where this back end computes."""
        return game

    def with_new_rows(self, game: Game, codes: np.ndarray) -> Game:
        """A fit's game, with these codes[feature, row] after its patterns as patterns of no rows. It is to be solved
        for those alone, by this back end."""
        xp = self.xp
        history = self._history(game)
        nothing = xp.zeros((len(game.base), codes.shape[1]), np.int64)
        total = xp.concatenate([history.total, nothing], axis=1)
        return replace(
            game,
            codes=xp.concatenate([history.codes, self.put(codes.astype(game.codes.dtype))], axis=1),
            count=xp.concatenate([history.count, nothing[0]]),
            total=total,
            own=xp.zeros(total.shape, np.int64),
        )

    @abstractmethod
    def _sum_unseen(self, game: Game, rows: np.ndarray, advance: Advance) -> np.ndarray:
        """int64 [target, row, feature + 1]: B, then V(all)."""

    def solve_unseen(self, game: Game, rows: np.ndarray, advance: Advance) -> Solved:
        """What the cohorts add to the prior for codes[row, feature], one row at a time.

        The code −1 is a value never seen. It changes no cohort, so a coalition of only such is worth the base value.
        """
        sums = self._sum_unseen(game, rows, advance)
        values = [game.shapley(target, part[:, :-1], part[:, -1]) for target, part in enumerate(sums)]
        return Solved(np.array(values), sums[:, :, -1])

    def sum_terms(self, prior: Prior, codes: np.ndarray, target: int, values: np.ndarray | None = None) -> np.ndarray:
        """g(all) of codes[feature, row], with −1 for a value never seen. Its Shapley values are added to `values`."""
        summed = np.empty(codes.shape[1], np.int64)
        for first in range(0, summed.size, TERM_ROWS):
            rows = slice(first, first + TERM_ROWS)
            cells = prior.of_rows(codes[:, rows].T, target)
            summed[rows] = cells.sum(axis=1)
            if values is not None:
                values[rows] += cells @ prior.sixths * prior.sixth
        return summed

    def sum_importance(
        self, values: np.ndarray, game: Game, entries: Entries, scale: float
    ) -> list[tuple[np.ndarray, int]]:
        """Add up each feature's importance in fixed point: signed per level, and in size over all entries."""
        features = game.features
        return list(self.map(lambda j: self._sum_one(values[:, j], features[j], entries, scale), range(game.width)))

    def _sum_one(self, values: np.ndarray, codes: Codes, entries: Entries, scale: float) -> tuple[np.ndarray, int]:
        scaled = (values[entries.patterns] + entries.shares) * scale
        weighted = scaled if entries.weights is None else scaled * entries.weights
        terms = np.rint(weighted).astype(np.int64) * entries.counts
        signed = np.zeros(codes.size, np.int64)
        np.add.at(signed, codes.values[entries.patterns], terms)
        return signed, int(np.abs(terms).sum())
