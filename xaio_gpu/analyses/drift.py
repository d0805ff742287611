"""Drift: how each feature's values in new rows differ from those in the fit.

A feature's *cells* are its fitted codes, followed by one for unseen values and one for values out of range. The counts
by cell add up exactly over the parts of a feed.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backends import Hardware, Runner
from ..common.formatting import NumberFormat, list_in_words, share_in_words
from ..common.stats import bonferroni_threshold, g_statistic, kish_rows, normal_score
from ..encoding.codebook import Coding
from ..encoding.target_form import TargetForm
from ..encoding.value_states import ValueState
from ..explanation.explanation import Explanation, explained_of
from ..reasons.phrases import feature_value_in_words
from ..results import drift_counts
from ..results.drift_counts import UNIT_BITS, DriftCounts
from ..results.fit_result import Fit
from ..results.new_rows import NewRows
from ..tables.dask_frames import is_partitioned
from ..tables.frames import AnyTable
from ..tables.table import EMPTY_TABLE_MESSAGE, Table
from .target_class import find_class
from .typed_table import typed_table

STABLE_PSI = 0.1  # By lenders' convention, a lower PSI is not drift.
FALSE_ALARM_RISK = 0.001  # The chance that the G-test flags any feature in a fresh sample of the fitted population.
MIN_EXPECTED_ROWS = 5  # Cells that are expected to have fewer rows are pooled.
MIN_GROWTH = 3  # A small cell is not pooled if it has this many times its expected rows, plus `MIN_EXPECTED_ROWS`.
MAX_POOLED_SHARE = 0.75  # If the pool holds more of the fitted rows, the new rows are too few to judge.
MAX_UNKNOWN_SHARE = 0.25  # If more of the new rows count as no fitted value, the shift in worth means little.
EMPTY_CELL_ROWS = 0.5  # The rows that the PSI assumes in an empty cell, since 0 has no logarithm.
TOO_FEW_ROWS = "the new rows are too few to tell whether it has drifted"
_DTYPES = {
    "feature": object,
    "psi": float,
    "worth_shift": float,
    "missing": float,
    "unseen": float,
    "out_of_range": float,
    "drifted": bool,
    "rows": np.int64,
    "target": object,
    "description": object,
}


class _ShareComparison(NamedTuple):
    """One feature's shares by cell in the fit (before) and in the new rows (after), and each side's effective rows."""

    before: np.ndarray
    after: np.ndarray
    rows_before: float
    rows_after: float

    def pooled(self) -> "_ShareComparison":
        """Return the comparison with the small cells merged into a first cell, which may be empty.

        A cell that has grown a lot stays apart, and so do the cells for unseen values and values out of range.
        """
        rows = min(self.rows_before, self.rows_after)
        has_grown = self.after * rows >= MIN_GROWTH * self.before * rows + MIN_EXPECTED_ROWS
        is_small = (self.before * rows < MIN_EXPECTED_ROWS) & ~has_grown
        is_small[-2:] = False
        before, after = (np.append(shares[is_small].sum(), shares[~is_small]) for shares in (self.before, self.after))
        return self._replace(before=before, after=after)

    @property
    def psi(self) -> float:
        """The population stability index. A cell that is empty on one side counts as at most half a row there."""
        is_used = (self.before > 0) | (self.after > 0)
        before = np.where(self.before > 0, self.before, np.minimum(EMPTY_CELL_ROWS / self.rows_before, self.after))
        after = np.where(self.after > 0, self.after, np.minimum(EMPTY_CELL_ROWS / self.rows_after, self.before))
        before, after = before[is_used], after[is_used]
        return float(((after - before) * np.log(after / before)).sum())

    def is_drift(self, feature_count: int) -> bool:
        """Return whether the PSI is high even without what sampling noise adds, and a G-test finds a real shift.

        The test has a Bonferroni correction for `feature_count` features.
        """
        counts = np.array([self.before * self.rows_before, self.after * self.rows_after])
        statistic, freedom = g_statistic(counts)
        psi_of_noise = freedom * (1 / self.rows_before + 1 / self.rows_after)
        is_significant = normal_score(statistic, freedom) > bonferroni_threshold(FALSE_ALARM_RISK, feature_count)
        return bool(is_significant and self.psi - psi_of_noise >= STABLE_PSI)


class _DriftMeasures:
    """The figures of drift for any feature, from a fit and the counts of all the new rows."""

    def __init__(self, fit: Fit, counts: DriftCounts) -> None:
        engine = fit.engine
        self._fit = fit
        self._counts = counts
        self._total_weight = sum(counts.cells[0])
        self._rows_after = kish_rows(self._total_weight, counts.squared_weight_sum << UNIT_BITS)
        # A saved fit does not hold its squared weights, so they are taken to be as uneven as the new rows'.
        self._rows_before = engine.rows * (self._rows_after / counts.rows if engine.weight_name else 1)

    def _shares(self, weight_sums: np.ndarray) -> np.ndarray:
        """Return sums of weights, which are Python integers of any size, as float shares of all the new rows."""
        return np.array([weight_sum / self._total_weight for weight_sum in weight_sums])

    def comparison(self, feature: int) -> _ShareComparison:
        before = np.append(self._fit.engine.rows_by_code(feature, weighted=self._counts.is_weighted), [0, 0])
        after = self._shares(self._counts.cells[feature])
        return _ShareComparison(before / before.sum(), after, self._rows_before, self._rows_after)

    def worth_shifts(self, feature: int, before: np.ndarray) -> np.ndarray:
        """Return, for each class, the sum over the levels of their change in share times their mean Shapley value.

        `before` holds the fit's shares by cell.
        """
        change = self._shares(self._counts.as_fitted[feature][:-1]) - before[:-2]
        return (self._fit.global_tables.summary.mean_by_level[feature] * change).sum(axis=1)

    def unknown_share(self, feature: int) -> float:
        """Return the share of the new rows whose value counts as none of the fitted ones."""
        return self._counts.as_fitted[feature][-1] / self._total_weight

    def flagged_shares(self, feature: int) -> dict[str, float]:
        """Return the shares of the new rows whose value is missing, unseen or out of range, by their column names."""
        shares = self._shares(self._counts.states[feature])
        return {
            "missing": shares[ValueState.MISSING],
            "unseen": shares[ValueState.UNSEEN],
            "out_of_range": shares[ValueState.BEYOND],
        }


def _describe_largest_rise(coding: Coding, comparison: _ShareComparison, missing_share: float) -> str:
    """Return a clause on the cell whose share has risen most."""
    before, after = comparison.before, comparison.after
    cell = int(np.argmax(after - before))
    unseen_cell = coding.labels.size
    if cell < unseen_cell:
        what = feature_value_in_words(coding, coding.labels[cell])
    elif cell > unseen_cell:
        what = "it is out of range"
    elif missing_share > after[cell] / 2 and None not in coding.labels.tolist():
        what = feature_value_in_words(coding, None)
    else:
        what = "it has a value that the fit never saw"
    return f"{what} in {share_in_words(after[cell])} of the new rows, against {share_in_words(before[cell])} in the fit"


def _describe_worth_shift(shift: float, unknown_share: float, form: TargetForm, class_position: int) -> str:
    """Return a sentence on how far a feature's drift moves the expected target."""
    title = form.title(class_position)
    if unknown_share > MAX_UNKNOWN_SHARE:
        return f"For {share_in_words(unknown_share)} of the new rows, it can no longer help to explain {title}."
    is_chance = form.units == "probability"
    subject = f"the chance of {title}" if is_chance else f"the expected {title}"
    negligible = 5e-4 * (1 if is_chance else (form.high - form.low) / 10)
    if abs(shift) < negligible:
        return f"On average, its shift hardly moves {subject}."
    change = NumberFormat(is_chance, int(is_chance)).with_digits_for(shift).change(abs(shift), "")
    return f"On average, its shift {'raises' if shift > 0 else 'lowers'} {subject} by {change}."


def _drift_table(fit: Fit, counts: DriftCounts | None, target: Hashable | None) -> pd.DataFrame:
    """Return the table of `Explainer.drift`: the drifted features first, and then by falling PSI.

    With three classes or more and no `target`, each feature is reported for the class that it moved most.
    """
    if counts is None or not sum(counts.cells[0]):
        raise ValueError(EMPTY_TABLE_MESSAGE)
    codebook = fit.engine.codebook
    form = fit.engine.target
    measures = _DriftMeasures(fit, counts)
    rows: list[dict] = []
    for feature, coding in enumerate(codebook):
        if coding.name in counts.absent:
            continue
        comparison = measures.comparison(feature)
        pooled = comparison.pooled()
        flagged_shares = measures.flagged_shares(feature)
        shifts = measures.worth_shifts(feature, comparison.before)
        picks_class = target is None and shifts.size > 2
        class_position = int(np.abs(shifts).argmax()) if picks_class else find_class(form, target)
        shift = shifts[class_position]
        drifted = pooled.is_drift(len(codebook))
        if drifted:
            rise = _describe_largest_rise(coding, comparison, flagged_shares["missing"])
            effect = _describe_worth_shift(shift, measures.unknown_share(feature), form, class_position)
            description = f"{coding.name} has drifted (PSI {pooled.psi:.2f}): {rise}. {effect}"
        elif pooled.before[0] > MAX_POOLED_SHARE:
            description = f"{coding.name}: {TOO_FEW_ROWS}."
        elif pooled.psi >= STABLE_PSI:
            description = f"{coding.name} has a PSI of {pooled.psi:.2f}, which chance could give in so few rows."
        else:
            description = f"{coding.name} has not drifted (PSI {pooled.psi:.2f})."
        rows.append(
            {
                "feature": coding.name,
                "psi": pooled.psi,
                "worth_shift": shift,
                **flagged_shares,
                "drifted": drifted,
                "rows": counts.rows,
                "target": form.names[class_position],
                "description": description,
            }
        )
    return typed_table(sorted(rows, key=lambda row: (not row["drifted"], -row["psi"])), _DTYPES)


def drift_in_words(table: pd.DataFrame) -> list[str]:
    """Return a sentence for each drifted feature of a drift table or, if there is none, one that says so."""
    if table["drifted"].any():
        return table["description"][table["drifted"]].tolist()
    # The table's columns are public, and only the description says that a feature could not be judged.
    checked = table["feature"][~table["description"].str.endswith(f"{TOO_FEW_ROWS}.")]
    if checked.empty:
        return ["The new rows are too few to tell."]
    return [f"No explained feature has drifted. Checked: {list_in_words(checked, 24)}."]


def measure_drift(
    current_fit: Callable[[], Fit], df: AnyTable, target: Hashable | None, hardware: Hardware
) -> pd.DataFrame:
    """Return the drift table of some new rows: one table, a Dask DataFrame, or an iterator of tables.

    Args:
        current_fit: Returns the fit. It is called again for each table of an iterator, since the reader of a file
            may learn how that file spells its values as it goes.
        target: The class whose shift in worth is reported, as in `Explainer.drift`.
    """
    fit = current_fit()
    find_class(fit.engine.target, target)  # Refuse an unknown class before any row is read.
    if is_partitioned(df):
        from ..explanation.lazy import count_partitions_for_drift

        return _drift_table(fit, count_partitions_for_drift(df, fit.engine, hardware), target)
    parts = df if isinstance(df, Iterator) else [df]
    counts = None
    with Runner(hardware) as runner:
        for part in parts:
            new_rows = NewRows.of(Table.from_new_rows(part), current_fit().engine, id_choice=False)
            counts = drift_counts.merge([counts, new_rows.count_for_drift(runner)])
    return _drift_table(fit, counts, target)


class DriftMonitor:
    """A running measure of drift over explanations of new rows. It reuses their codes, so it costs little."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._counts: DriftCounts | None = None

    def add(self, explanation: Explanation) -> None:
        explained = explained_of(explanation)
        with Runner(explained.patterns.hardware) as runner:
            counts = drift_counts.count_explained(explained, runner.host_for(5 * math.prod(explanation.shape[:2])))
        self._counts = drift_counts.merge([self._counts, counts])

    def table(self) -> pd.DataFrame | None:
        """Return the table of `Explainer.drift` for the rows so far, or None if there were none."""
        return None if self._counts is None else _drift_table(self._fit, self._counts, None)
