"""The shift in one column's values between the fitted rows and new ones: its size, its test and its words.

A column's *cells* are its fitted codes, followed by one for unseen values and one for values out of range.
"""

from typing import NamedTuple

import numpy as np

from ...common.formatting import share_in_words
from ...common.stats import g_statistic, normal_score
from ...encoding.codebook import Coding
from ...encoding.privacy import MIN_ROWS
from ...encoding.value_states import ValueState
from ...reasons.conditions import codes_in_words, is_spread, ordered_codes, widest_difference
from ...results.drift_sums import ColumnSums
from ...tables.exact_sums import ratio
from ..side_by_side import ValueShares, value_shares

STABLE_PSI = 0.1  # By lenders' convention, a lower PSI is not drift.
MIN_EXPECTED_ROWS = 5  # Codes are merged until they can expect so many rows.
DECILE = 0.09  # Neighbouring amounts are merged until they hold this share of the fitted rows.
EMPTY_CELL_ROWS = 0.5  # The rows that the PSI assumes in an empty cell, since 0 has no logarithm.


def _batches(shares: np.ndarray, min_share: float) -> np.ndarray:
    """Number the runs of neighbours that each reach a share. The last run may fall short."""
    batches = np.empty(shares.size, np.intp)
    batch, filled = 0, 0.0
    for position, share in enumerate(shares.tolist()):
        batches[position] = batch
        filled += share
        if filled >= min_share:
            batch, filled = batch + 1, 0.0
    return batches


def merged_codes(coding: Coding, shares: np.ndarray, min_share: float, min_bin_share: float = 0.0) -> np.ndarray:
    """Return each code's number, after merging neighbouring amounts, and small labels, until they reach a share."""
    is_ordered = np.isin(np.arange(shares.size), ordered_codes(coding))
    is_small = ~is_ordered & (shares < min_share)
    numbers = 2 * shares.size + np.arange(shares.size)
    numbers[is_ordered] = _batches(shares[is_ordered], max(min_share, min_bin_share))
    numbers[is_small] = shares.size + _batches(shares[is_small], min_share)
    return np.unique(numbers, return_inverse=True)[1]


class _Shares(NamedTuple):
    """The shares of some cells in the fit (before) and in the new rows (after), and each side's effective rows."""

    before: np.ndarray
    after: np.ndarray
    rows_before: float
    rows_after: float

    @property
    def psi(self) -> float:
        """The population stability index. A cell that is empty on one side counts as at most half a row there."""
        is_used = (self.before > 0) | (self.after > 0)
        before = np.where(self.before > 0, self.before, np.minimum(EMPTY_CELL_ROWS / self.rows_before, self.after))
        after = np.where(self.after > 0, self.after, np.minimum(EMPTY_CELL_ROWS / self.rows_after, self.before))
        before, after = before[is_used], after[is_used]
        return float(((after - before) * np.log(after / before)).sum())

    def g_test(self) -> tuple[float, int]:
        """Return the normal score of a G-test for a shift, and its degrees of freedom."""
        statistic, freedom = g_statistic(np.array([self.before * self.rows_before, self.after * self.rows_after]))
        return float(normal_score(statistic, freedom)), freedom


class ColumnShift:
    """The comparison of one column's fitted and new rows.

    Args:
        before: The fit's weight by code.
        rows_before, rows_after: The effective rows of the fit, and of the new rows.

    Attributes:
        psi: The population stability index, with amounts in about ten bins.
        excess_psi: The same without what sampling noise adds to it.
        z_score: How clearly the column has shifted, by a G-test in those bins or in the finest, whichever is clearer.
        has_enough_rows: Whether the new rows are enough to show any shift among the fitted values.
        only_moves_on: Whether the column holds dates, and the new ones are simply the latest.
        flagged_shares: The shares of the new rows that are `missing`, `unseen` and `out_of_range`.
        unknown_share: The share of the new rows whose value counts as none of the fitted ones.
    """

    def __init__(
        self, coding: Coding, before: np.ndarray, sums: ColumnSums, rows_before: float, rows_after: float
    ) -> None:
        self._coding = coding
        self._before = before / before.sum()
        self._weight = sum(sums.cells)
        self._new_labels = sums.new_labels
        self._rows_before = rows_before
        self._rows_after = rows_after
        cells, states, as_fitted = (ratio(part, self._weight) for part in (sums.cells, sums.states, sums.as_fitted))
        self._after = as_fitted[:-1] if coding.edges is not None else cells[:-2]

        def merged(min_bin_share: float) -> _Shares:
            min_share = MIN_EXPECTED_ROWS / min(rows_before, rows_after)
            numbers = merged_codes(coding, self._before, min_share, min_bin_share)
            before = np.append(np.bincount(numbers, self._before), [0, 0])
            return _Shares(before, np.append(np.bincount(numbers, cells[:-2]), cells[-2:]), rows_before, rows_after)

        finest = merged(0.0)
        deciles = merged(DECILE) if coding.edges is not None else finest
        z_score, freedom = deciles.g_test()
        self.psi = deciles.psi
        self.excess_psi = self.psi - freedom * (1 / rows_before + 1 / rows_after)
        self.z_score = z_score if finest is deciles else max(z_score, finest.g_test()[0])
        self.has_enough_rows = finest.before.size > 3 or before.size == 1
        self.only_moves_on = False
        if coding.unit == "date" and coding.amount_codes.size:
            is_latest = as_fitted[coding.amount_codes[-1]] > 0.95 * self._before[coding.amount_codes].sum()
            self.only_moves_on = bool(is_latest and states[ValueState.BEYOND] < 1 / 2)
        self.unknown_share = float(as_fitted[-1])
        self.flagged_shares = {
            "missing": float(states[ValueState.MISSING]),
            "unseen": float(states[ValueState.UNSEEN]),
            "out_of_range": float(states[ValueState.BEYOND]),
        }

    def shares(self) -> list[ValueShares]:
        """Return a few levels of the column, with their shares before and after. New kinds of value come last."""
        levels = value_shares(self._coding, self._before * self._rows_before + 1e-6, self._before, self._after)
        missing = 0.0 if None in self._coding.labels.tolist() else self.flagged_shares["missing"]
        others = {"missing": missing, "never seen before": 1 - self._after.sum() - missing}
        return levels + [ValueShares(name, 0.0, share) for name, share in others.items() if share > 1e-9]

    def _commonest_new_label(self) -> tuple[str, float]:
        """Return the commonest label that has no code of its own, with its share, unless only a few rows have it."""
        by_weight = sorted((self._new_labels or {}).items(), key=lambda pair: (-pair[1], str(pair[0])))
        label, share = (by_weight[0][0], by_weight[0][1] / self._weight) if by_weight else ("", 0.0)
        return (str(label), share) if share * self._rows_after >= MIN_ROWS - 1e-6 else ("", 0.0)

    def in_words(self) -> str:
        """Return a clause on the largest change, in the column's own values."""
        coding = self._coding
        codes = widest_difference(coding, self._before, self._after)
        before, after = self._before[codes].sum(), self._after[codes].sum()
        # Each choice is its size, what follows "it is", and its shares of the new and of the fitted rows.
        choices = [(abs(after - before) - self.unknown_share * before, codes_in_words(coding, codes), after, before)]
        unseen, missing = self.flagged_shares["unseen"], self.flagged_shares["missing"]
        if None not in coding.labels.tolist():
            choices.append((missing, "missing", missing, 0.0))
        choices.append((unseen, "a value that the fit never saw", unseen, 0.0))
        size, value, after, before = max(reversed(choices), key=lambda choice: round(choice[0], 9))
        label, share = self._commonest_new_label()
        if share >= size / 2 and share:
            newness = "which the fit hardly saw" if coding.is_pooled else "which the fit never saw"
            return f"it is {label}, {newness}, in {share_in_words(share)} of the new rows"
        clause = (
            f"it is {value} in {share_in_words(after)} of the new rows, against {share_in_words(before)} in the fit"
        )
        if size == choices[0][0] and is_spread(self._before, self._after, codes):
            clause = "the shift is spread over many of its values"
        if share and not coding.is_pooled:
            clause += f", and the new value {label} in {share_in_words(share)}"
        if (beyond := self.flagged_shares["out_of_range"]) >= max(MIN_ROWS / self._rows_after, size / 10):
            clause += f", and outside the fit's range in {share_in_words(beyond)}"
        return clause
