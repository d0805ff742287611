"""What has drifted: each feature's new rows beside the fit's, by counts that add up over parts of a feed."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backends import Hardware, Runner
from ..common.figures import Figures, in_a_list, share_in_words
from ..common.stats import bonferroni_threshold, g_statistic, normal_score
from ..encoding.codebook import Coding
from ..encoding.target_form import TargetForm
from ..encoding.value_states import ValueState
from ..explanation.explanation import Explanation, explained_of
from ..reasons.phrases import phrase
from ..results import drift_counts
from ..results.drift_counts import UNIT_BITS, DriftCounts
from ..results.fit_result import Fit
from ..results.new_rows import NewRows
from ..tables.table import EMPTY, AnyTable, Table, is_partitioned
from .segments.segment_table import as_table, class_position

STABLE = 0.1  # A lower PSI is no drift, as lenders reckon.
RISK = 0.001  # that a fresh sample of the fit's population shows any, beyond that
MIN_EXPECTED = 5  # rows; smaller values count as one
GROWTH = 3  # times its expected rows, and those few more, that keep such a value apart
MOSTLY_KNOWN = 0.75  # of the new rows; with fewer, a feature's worth says little
NO_ROWS = 0.5  # stands for none, of which there is no logarithm
TOO_FEW = "the new rows are too few to tell whether it has drifted"
COLUMN_TYPES = {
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
    """One feature's shares by cell in the fit and now, and how many rows of evidence each has."""

    before: np.ndarray
    after: np.ndarray
    rows_before: float
    rows_after: float

    def pooled(self) -> "_ShareComparison":
        """With the small fitted values as one, unless they have grown. The last two cells are what the fit lacks."""
        rows = min(self.rows_before, self.rows_after)
        has_grown = self.after * rows >= GROWTH * self.before * rows + MIN_EXPECTED
        is_small = (self.before * rows < MIN_EXPECTED) & ~has_grown
        is_small[-2:] = False
        before, after = (np.append(shares[is_small].sum(), shares[~is_small]) for shares in (self.before, self.after))
        return self._replace(before=before, after=after)

    @property
    def psi(self) -> float:
        """The population stability index. A cell that is empty on one side has half a row there."""
        is_used = (self.before > 0) | (self.after > 0)
        before = np.where(self.before > 0, self.before, np.minimum(NO_ROWS / self.rows_before, self.after))[is_used]
        after = np.where(self.after > 0, self.after, np.minimum(NO_ROWS / self.rows_after, self.before))[is_used]
        return float(((after - before) * np.log(after / before)).sum())

    def is_drift(self, features: int) -> bool:
        """Whether the PSI is too high even without what chance adds to it, and a G-test finds the shift real."""
        counts = np.array([self.before * self.rows_before, self.after * self.rows_after])
        statistic, freedom = g_statistic(counts)
        by_chance = freedom * (1 / self.rows_before + 1 / self.rows_after)
        is_real = normal_score(statistic, freedom) > bonferroni_threshold(RISK, features)
        return bool(is_real and self.psi - by_chance >= STABLE)


def _shares(weight_sums: np.ndarray, total: int) -> np.ndarray:
    return np.array([weight_sum / total for weight_sum in weight_sums])


class _DriftMeasures:
    """Of a fit and the tally of all its new rows."""

    def __init__(self, fit: Fit, new: DriftCounts) -> None:
        self._fit = fit
        self._engine = engine = fit.engine
        self._new = new
        self._total = sum(new.cells[0])
        self._rows_after = self._total**2 / (new.squares << UNIT_BITS)
        # A saved fit does not hold its squared weights, so they are taken to be as uneven as the new rows'.
        self._rows_before = engine.rows * (self._rows_after / new.rows if engine.weight_name else 1)

    def comparison(self, feature: int) -> _ShareComparison:
        before = np.append(self._engine.rows_by_code(feature, weighted=self._new.is_weighted), [0, 0])
        after = _shares(self._new.cells[feature], self._total)
        return _ShareComparison(before / before.sum(), after, self._rows_before, self._rows_after)

    def worth_shifts(self, feature: int, before: np.ndarray) -> np.ndarray:
        """[target]: from each value's change in share, and its mean Shapley value in the fit."""
        change = _shares(self._new.as_fitted[feature][:-1], self._total) - before[:-2]
        return (self._fit.overall.summary.mean_by_level[feature] * change).sum(axis=1)

    def unknown_share(self, feature: int) -> float:
        return self._new.as_fitted[feature][-1] / self._total

    def odd_shares(self, feature: int) -> dict[str, float]:
        shares = _shares(self._new.states[feature], self._total)
        return {
            "missing": shares[ValueState.MISSING],
            "unseen": shares[ValueState.UNSEEN],
            "out_of_range": shares[ValueState.BEYOND],
        }


def _largest_change(coding: Coding, comparison: _ShareComparison, odd_shares: dict[str, float]) -> str:
    before, after = comparison.before, comparison.after
    cell = int(np.argmax(after - before))
    size = coding.labels.size
    if cell < size:
        what = phrase(coding, coding.labels[cell])
    elif cell == size and odd_shares["missing"] > after[cell] / 2 and None not in coding.labels.tolist():
        what = phrase(coding, None)
    else:
        what = f"it {('has a value that the fit never saw', 'is out of range')[cell - size]}"
    return f"{what} in {share_in_words(after[cell])} of the new rows, against {share_in_words(before[cell])} in the fit"


def _moved(shift: float, unknown: float, form: TargetForm, position: int) -> str:
    """`unknown` is the share of the new rows whose value counts as none that was fitted."""
    if unknown > 1 - MOSTLY_KNOWN:
        return (
            f"In {share_in_words(unknown)} of the new rows, it no longer tells anything about {form.title(position)}."
        )
    is_chance = form.units == "probability"
    if abs(shift) < 5e-4 * (1 if is_chance else (form.high - form.low) / 10):
        return f"In all, its shift hardly moves what is expected of {form.title(position)}."
    subject = f"the chance of {form.title(position)}" if is_chance else f"the expected {form.title(position)}"
    change = Figures(is_chance, int(is_chance)).showing(shift).change(abs(shift), "")
    return f"In all, its shift {'raises' if shift > 0 else 'lowers'} {subject} by {change}."


def drift_table(fit: Fit, new: DriftCounts | None, target: Hashable | None) -> pd.DataFrame:
    """The worst first. Of three classes or more, unless one is named, each line has the one that moved most."""
    if new is None or not sum(new.cells[0]):
        raise ValueError(EMPTY)
    engine = fit.engine
    form = engine.target
    comparer = _DriftMeasures(fit, new)
    lines: list[dict] = []
    for feature, coding in enumerate(engine.codebook):
        if coding.name in new.absent:
            continue
        comparison = comparer.comparison(feature)
        pooled = comparison.pooled()
        shifts = comparer.worth_shifts(feature, comparison.before)
        position = int(np.abs(shifts).argmax()) if target is None and shifts.size > 2 else class_position(form, target)
        drifted = pooled.is_drift(len(engine.codebook))
        description = f"{coding.name} has not drifted (PSI {pooled.psi:.2f})."
        if drifted:
            change = _largest_change(coding, comparison, comparer.odd_shares(feature))
            moved = _moved(shifts[position], comparer.unknown_share(feature), form, position)
            description = f"{coding.name} has drifted (PSI {pooled.psi:.2f}): {change}. {moved}"
        elif pooled.before[0] > MOSTLY_KNOWN:
            description = f"{coding.name}: {TOO_FEW}."
        elif pooled.psi >= STABLE:
            description = f"{coding.name} has a PSI of {pooled.psi:.2f}, which chance could give in so few rows."
        line = {
            "feature": coding.name,
            "psi": pooled.psi,
            "worth_shift": shifts[position],
            "drifted": drifted,
            "rows": new.rows,
        }
        lines.append(line | comparer.odd_shares(feature) | {"target": form.names[position], "description": description})
    return as_table(sorted(lines, key=lambda line: (not line["drifted"], -line["psi"])), COLUMN_TYPES)


def drift_in_words(table: pd.DataFrame) -> list[str]:
    """A sentence for each feature that has drifted, or one for none."""
    checked = table["feature"][~table["description"].str.endswith(f"{TOO_FEW}.")]
    nothing = f"No explained feature has drifted. Checked: {in_a_list(checked, 24)}."
    return table["description"][table["drifted"]].tolist() or [
        nothing if len(checked) else "The new rows are too few to tell."
    ]


def measure_drift(
    current_fit: Callable[[], Fit], df: AnyTable, target: Hashable | None, hardware: Hardware
) -> pd.DataFrame:
    """Return the drift table of some new rows: one table, a Dask DataFrame, or an iterator of tables.

    Args:
        current_fit: Returns the fit. It is asked again for each table of an iterator, since the reader of a file
            may learn how that file spells its values as it goes.
    """
    fit = current_fit()
    class_position(fit.engine.target, target)
    if is_partitioned(df):
        from ..explanation.lazy import drift_tally

        return drift_table(fit, drift_tally(df, fit.engine, hardware), target)
    tally = None
    with Runner(hardware) as runner:
        for part in df if isinstance(df, Iterator) else [df]:
            new_rows = NewRows.of(Table.of_new_rows(part), current_fit().engine, id_choice=False)
            tally = drift_counts.merge([tally, new_rows.drift(runner)])
    return drift_table(fit, tally, target)


class DriftMonitor:
    """The drift of the new rows that an explainer explains, at little cost beyond that."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._tally: drift_counts.DriftCounts | None = None

    def add(self, explanation: Explanation) -> None:
        """Take in some more rows."""
        explained = explained_of(explanation)
        if explained.input_rows is None or explained.input_rows.as_fitted is None:  # It has no rows.
            return
        codes = explained.patterns.codes
        tally = drift_counts.tally(
            explained.codebook,
            explained.rows,
            codes,
            explained.input_rows.as_fitted,
            explained.input_rows.states,
            explained.input_rows.features,
        )
        self._tally = drift_counts.merge([self._tally, tally])

    def table(self) -> pd.DataFrame | None:
        """As `Explainer.drift` gives it. None if there were no rows."""
        return self._tally and drift_table(self._fit, self._tally, None)
