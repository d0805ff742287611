"""The interface of a back end, and its plain version in array operations that NumPy and CuPy share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from .arrays import Advance, Array, Codes, Entries, code_type, to_host
from .game import Game

Item = TypeVar("Item")
Result = TypeVar("Result")


class Backend(ABC):
    """One fit's access to the hardware. Use it in a `with` block."""

    name: str
    xp: Any = np

    def __init__(self, memory_budget: int) -> None:
        self.memory_budget = memory_budget

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:  # noqa: B027
        """Release threads."""

    def put(self, array: Array) -> Array:
        """The array, contiguous and where this back end computes. It may share the caller's memory."""
        return np.ascontiguousarray(to_host(array))

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterable[Result]:
        """Apply the function to every item, side by side if the back end has threads."""
        return map(function, items)

    def digitize(self, values: Array, thresholds: Array) -> Codes:
        """Code each number by how many of the ascending thresholds it reaches, and NaN by the code after the last."""
        xp, size = self.xp, thresholds.size + 2
        reached = xp.searchsorted(thresholds, values, "right") if thresholds.size else 0
        return Codes(xp.where(values == values, reached, size - 1).astype(code_type(size)), size)

    def take(self, table: Array, places: Array) -> Array:
        """table[places]."""
        return table[places]

    def recode(self, codes: Codes, new: np.ndarray) -> Codes:
        """Replace each code c by new[c]."""
        size = int(new.max()) + 1
        places = self.pack([codes]).values if codes.offset else codes.values
        return Codes(self.take(self.put(new.astype(code_type(size))), places), size)

    def pack(self, columns: Sequence[Codes]) -> Codes:
        """One key per row, in the rows' lexicographic order. Keys are renumbered densely before they would overflow."""
        digits: list[Codes] = []
        size = 1
        for column in columns:
            if size * column.size >= 2**62:
                digits = [self.number(self.pack(digits))[0]]
                size = digits[0].size
            digits.append(column)
            size *= column.size
        keys = self.xp.zeros(digits[0].values.size, np.int32 if size < 2**31 else np.int64)
        self._add_digits(keys, digits)
        return Codes(keys, size)

    def _add_digits(self, keys: Array, digits: Sequence[Codes]) -> None:
        for values, size, offset in digits:
            keys *= size
            keys += values.astype(np.int64) - offset

    def tally(self, keys: Codes, weights: Array | None = None) -> Array:
        """Per key, the number of rows or the sum of their integer weights, as int64. The keys have no offset."""
        out = np.zeros(keys.size, np.int64)
        np.add.at(out, keys.values, 1 if weights is None else weights.astype(np.int64, copy=False))
        return out

    def sort(self, keys: Array) -> tuple[Array, Array, Array]:
        """Return the rows in order of key, each one's rank among the distinct keys, and where each key starts."""
        xp = self.xp
        order = xp.argsort(keys)
        ordered = keys[order]
        first = xp.ones(keys.size, bool)
        first[1:] = ordered[1:] != ordered[:-1]
        return order, xp.cumsum(first, dtype=np.int32) - 1, xp.flatnonzero(first)

    def number(self, keys: Codes) -> tuple[Codes, Array]:
        """Number the distinct keys in ascending order. Return each row's number, and one row for each number."""
        xp, rows = self.xp, keys.values.size
        if keys.size <= 4 * rows:
            examples = self._find_examples(keys)
            used = examples >= 0
            index, examples = self.take(xp.cumsum(used, dtype=np.int32) - 1, keys.values), examples[used]
        else:
            order, rank, starts = self.sort(keys.values)
            index, examples = xp.empty(rows, np.int32), order[starts].astype(np.int32)
            index[order] = rank
        return Codes(index, examples.size), examples

    def _find_examples(self, keys: Codes) -> Array:
        examples = self.xp.full(keys.size, -1, np.int32)
        examples[keys.values] = self.xp.arange(keys.values.size, dtype=np.int32)
        return examples

    @abstractmethod
    def sum_coalitions(self, game: Game, advance: Advance) -> Array:
        """B, as int64 [target, pattern, feature], give or take one constant per target and pattern."""

    def solve(self, game: Game, advance: Advance) -> Array:
        """The Shapley values, as float64 [target, pattern, feature]."""
        sums = self.sum_coalitions(game, advance)
        values = sums.view(np.float64)
        for target in range(sums.shape[0]):
            values[target] = game.shapley(target, sums[target], game.own[target])
        return values

    @abstractmethod
    def _sum_nearest(self, game: Game, rows: np.ndarray, advance: Advance) -> np.ndarray:
        """int64 [target, row, feature + 1]: B, then V(all). The game is in main memory."""

    def solve_nearest(self, game: Game, rows: np.ndarray, advance: Advance) -> tuple[np.ndarray, np.ndarray]:
        """The Shapley values and V(all) of rows of codes, with −1 for a value never seen.

        A row's cohort for a coalition is the patterns that agree with it on the most of those features. A coalition of
        values never seen is worth the base value.
        """
        sums = self._sum_nearest(game, rows, advance)
        values = [game.shapley(target, part[:, :-1], part[:, -1]) for target, part in enumerate(sums)]
        return np.array(values), sums[:, :, -1]

    def sum_importance(self, values: Array, codes: Codes, entries: Entries, scale: float) -> tuple[np.ndarray, int]:
        """Add up one feature's importance in fixed point: signed per level, and in size over all entries."""
        xp = self.xp
        terms = xp.rint((values[entries.patterns] + entries.shares) * scale).astype(np.int64) * entries.weights
        signed = self.tally(Codes(codes.values[entries.patterns], codes.size), terms)
        return to_host(signed), int(xp.abs(terms).sum())
