"""Whether a fit still holds in new rows that have a target: whether any large set of them misses what it expects."""

from typing import NamedTuple

import numpy as np

from ...common.formatting import NumberFormat
from ...common.stats import bonferroni_threshold, nonzero_divisor
from ...engine.fitted_engine import FittedEngine
from ...reasons.conditions import codes_in_words, ordered_codes
from ...results.drift_sums import ResidualSums
from ...tables.exact_sums import ratio
from .column_shift import merged_codes

FALSE_ALARM_RISK = 0.001  # The chance that each kind of test flags a fresh sample of the fitted population.
MIN_TESTED_ROWS = 30  # of any set whose mean target is compared with the expected one


class _Miss(NamedTuple):
    """How far the sets of one partition of the new rows miss their expected target, for one class."""

    size: float  # the mean distance over all rows, in the target's units, counting only the sets that clearly miss
    place: str  # the set that misses most, in words that can follow a figure
    actual: float  # its mean target
    expected: float


class FitCheck:
    """The comparison of some new rows' targets with the expected ones.

    Args:
        evidence_share: The share of the new rows that count as evidence, which is below 1 if their weights differ.
    """

    def __init__(self, engine: FittedEngine, sums: ResidualSums, evidence_share: float, fitted_rows: float) -> None:
        self._engine = engine
        self._sums = sums
        self._weight = sum(sums.by_side[0, 0])
        self._rows = sums.rows * evidence_share
        self._fitted_rows = fitted_rows
        self._set_count = 2 + sum(by_code.shape[-1] for by_code in sums.by_code.values())

    def _miss(self, solved_class: int, sums: np.ndarray, places: list[str]) -> _Miss:
        """Return the miss of some sets, from their shares of the four sums of `ResidualSums`."""
        form = self._engine.target
        shares, *totals = sums
        worths, residuals, squares = totals / nonzero_divisor(shares)
        expected = self._engine.base_values[solved_class] + form.scale * worths
        variances = np.maximum(squares, totals[2].sum())
        if form.kind == "classes":  # A set in which a rare class did not occur has next to no variance of its own.
            variances = np.maximum(squares, expected * (1 - expected))
        errors = np.sqrt(variances / nonzero_divisor(shares) * (1 / self._rows + 1 / self._fitted_rows))
        tests = (1 if len(places) == 1 else self._set_count) * len(self._sums.by_side)
        threshold = bonferroni_threshold(FALSE_ALARM_RISK / 2, tests)
        is_clear = (np.abs(residuals) > threshold * errors) & (shares * self._rows >= MIN_TESTED_ROWS - 1e-6)
        sizes = np.abs(residuals) * shares * is_clear * form.scale
        worst = int(np.argmax(np.abs(residuals) * np.sqrt(shares) * is_clear))
        return _Miss(sizes.sum(), places[worst], expected[worst] + form.scale * residuals[worst], expected[worst])

    def _misses(self, solved_class: int) -> tuple[_Miss, _Miss]:
        """Return the miss of all the rows together, and the largest of any partition by one column or by the worth."""
        by_side = ratio(self._sums.by_side[solved_class], self._weight)
        whole = self._miss(solved_class, by_side.sum(axis=1, keepdims=True), ["in the new rows"])
        misses = []
        for coding, _, _ in self._engine.watched:
            if coding.name in self._sums.by_code:
                by_code = ratio(self._sums.by_code[coding.name][solved_class], self._weight)
                numbers = merged_codes(coding, by_code[0, :-1], MIN_TESTED_ROWS / self._rows)
                sets = [np.flatnonzero(numbers == number) for number in range(numbers.max() + 1)]
                ordered = ordered_codes(coding)
                values = [
                    codes_in_words(coding, codes) if codes.size == 1 or codes[0] in ordered else "rare"
                    for codes in sets
                ]
                merged = np.array([*(by_code[:, codes].sum(axis=1) for codes in sets), by_code[:, -1]]).T
                places = [f"where {coding.name} is {value}" for value in (*values, "new")]
                misses.append(self._miss(solved_class, merged, places))
        sides = ["where it expects less than usual", "where it expects more than usual"]
        misses.append(self._miss(solved_class, by_side, sides[::-1] if self._is_shown_mirrored else sides))
        return whole, max(misses, key=lambda miss: miss.size)

    @property
    def _is_shown_mirrored(self) -> bool:
        form = self._engine.target
        return form.mirrored and form.class_position(None) == 1

    def verdict(self, min_sizes: np.ndarray) -> tuple[bool | None, str]:
        """Return whether the fit holds, or None if the rows are too few to tell, and a passage that says so.

        `min_sizes` is the least mean miss that matters, for each solved class.
        """
        if self._rows < MIN_TESTED_ROWS:
            return None, "The new rows with a target are too few to tell whether the fit still holds."
        form = self._engine.target
        by_class = [self._misses(position) for position in range(form.solved_classes)]
        excess = [max(whole.size, part.size) - least for (whole, part), least in zip(by_class, min_sizes, strict=False)]
        worst = int(np.argmax(excess))
        whole, part = by_class[worst]
        is_mirrored = self._is_shown_mirrored
        number_format = NumberFormat.for_sizes(form.units == "probability", whole.actual, whole.expected)

        def figures(miss: _Miss) -> str:
            actual, expected = (1 - mean if is_mirrored else mean for mean in (miss.actual, miss.expected))
            return f"{number_format.mean(actual)} {miss.place}, against an expected {number_format.mean(expected)}"

        subject = f"the {'rate' if number_format.is_chance else 'mean'} of {form.title(worst + is_mirrored)}"
        if excess[worst] <= 0 and abs(whole.actual - whole.expected) > min_sizes[worst]:
            return True, f"The fit may still hold: {subject} is {figures(whole)}, which may be chance."
        if excess[worst] <= 0:
            return True, f"The fit still holds on average: {subject} is {figures(whole)}."
        if whole.size > max(min_sizes[worst], part.size / 2):
            return False, f"The fit no longer holds: {subject} is {figures(whole)}."
        return False, f"The fit no longer holds: {subject} is {figures(part)}."
