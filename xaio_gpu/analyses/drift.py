"""What has drifted: each feature's new rows beside the fit's, by counts that add up over parts of a feed."""

from collections.abc import Collection, Hashable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backends import PLAIN
from ..backends.arrays import Codes
from ..passes.rows import Rows
from ..prepare.codebook import Coding
from ..prepare.target_form import TargetForm
from ..prepare.usual import State
from ..results.arrival import RowStates
from ..results.figures import Figures, in_a_list, share_in_words
from ..results.fitted import Fit
from ..results.phrases import phrase
from ..sources.base import add_up
from ..sources.columns import objects
from ..sources.table import EMPTY
from ..stats import likelihood_ratio, normal_score
from .segments import as_table, class_place

STABLE = 0.1  # A lower PSI is no drift, as lenders reckon.
RISK = 0.001  # that a fresh sample of the fit's population shows any, beyond that
FEWEST_EXPECTED = 5  # rows; smaller values count as one
GROWTH = 3  # times its expected rows, and those few more, that keep such a value apart
MOSTLY_KNOWN = 0.75  # of the new rows; with fewer, a feature's worth says little
NO_ROWS = 0.5  # stands for none, of which there is no logarithm
TOO_FEW = "the new rows are too few to tell whether it has drifted"
WEIGHT_BITS = 24  # of a weight, that count
UNIT_BITS = 720  # A weight of 1 is 2 to this power, so that even the square of the least is a whole number.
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


class Tally(NamedTuple):
    """Of new rows. Its sums are Python's integers, which add up exactly whatever the weights."""

    rows: int
    is_weighted: bool
    squares: int  # the sum of the squared weights
    cells: list[np.ndarray]  # per feature, the mass of each fitted code, of other values, and of those out of range
    as_fitted: list[np.ndarray]  # per feature, the mass that counts as each fitted code, and as none
    states: list[np.ndarray]  # per feature, the mass in each State
    absent: frozenset[Hashable]  # the features that the rows lack, since they add nothing


def merge(tallies: Sequence[Tally | None]) -> Tally | None:
    """Of several parts of one table. That of a part with no rows is None."""
    if not any(tallies):
        return None
    rows, is_weighted, squares, *by_feature, absent = zip(*filter(None, tallies), strict=True)
    cells, as_fitted, states = ([add_up(list(parts)) for parts in zip(*lists, strict=True)] for lists in by_feature)
    return Tally(sum(rows), any(is_weighted), sum(squares), cells, as_fitted, states, frozenset().union(*absent))


class _Lines(NamedTuple):
    """Lines that are alike in pattern and in their weight's power of two, merged where nothing else is needed."""

    pattern: np.ndarray
    factors: np.ndarray  # int64: the rows, times the weights' mantissas
    power: np.ndarray  # the place of that in `units`
    units: np.ndarray  # Python's integers

    @classmethod
    def of(cls, rows: Rows, weights: np.ndarray | None) -> "_Lines":
        if weights is None:
            return cls(rows.pattern, rows.rows_per_line(), np.zeros(rows.lines, np.int8), objects([1 << UNIT_BITS]))
        mantissas, exponents = np.frexp(weights)
        powers, power = np.unique(exponents + UNIT_BITS - WEIGHT_BITS, return_inverse=True)
        factors = np.rint(mantissas * 2**WEIGHT_BITS).astype(np.int64) * rows.rows_per_line()
        return cls(rows.pattern, factors, power, objects([1 << bits for bits in powers.tolist()]))

    def merged(self, patterns: int) -> "_Lines":
        powers = self.units.size
        keys = self.pattern if powers == 1 else self.pattern.astype(np.int64) * powers + self.power
        factors = PLAIN.tally(Codes(keys, patterns * powers), self.factors)
        used = np.flatnonzero(factors)
        return _Lines(used // powers, factors[used], used % powers, self.units)

    def take(self, lines: np.ndarray) -> "_Lines":
        return _Lines(self.pattern[lines], self.factors[lines], self.power[lines], self.units)

    def mass_by(self, keys: np.ndarray, size: int) -> np.ndarray:
        """From a key for each line."""
        powers = self.units.size
        sums = PLAIN.tally(Codes(keys.astype(np.int64) * powers + self.power, size * powers), self.factors)
        return sums.reshape(size, powers).astype(object) @ self.units


def _states_of(coding: Coding, flagged: Sequence[RowStates]) -> np.ndarray | None:
    """[line]: a group's state is the oddest of its columns'. None if no line is odd."""
    names = {coding.name, *(member.name for member in coding.members)}
    own = [states for column, states in flagged if column.name in names]
    return np.maximum.reduce(own) if own else None


def tally(
    codebook: Sequence[Coding],
    rows: Rows,
    codes: np.ndarray,
    as_fitted: np.ndarray,
    flagged: Sequence[RowStates],
    present: Collection[Hashable],
) -> Tally | None:
    """From each pattern's codes, and the fitted codes that they count as, or −1. `present` are the rows' columns."""
    if not rows.lines:
        return None
    lines = _Lines.of(rows, rows.weights)
    merged = lines.merged(len(codes))
    cells, counted, states = [], [], []
    for feature, coding in enumerate(codebook):
        size = coding.labels.size
        cell_of = np.minimum(codes[:, feature].astype(np.intp), size)
        by_cell = merged.mass_by(cell_of[merged.pattern], size + 2)
        by_state = np.zeros(len(State), object)
        if (state := _states_of(coding, flagged)) is not None:
            odd = np.flatnonzero(state >= State.MISSING)
            by_state = lines.take(odd).mass_by(state[odd], len(State))
            beyond = lines.take(odd[state[odd] == State.BEYOND])
            by_cell -= beyond.mass_by(cell_of[beyond.pattern], size + 2)
            by_cell[-1] = by_state[State.BEYOND]
        cells.append(by_cell)
        counted.append(merged.mass_by(as_fitted[merged.pattern, feature].astype(np.intp) % (size + 1), size + 1))
        states.append(by_state)
    squared = merged if rows.weights is None else _Lines.of(rows, rows.weights**2)
    squares = squared.mass_by(np.zeros(squared.pattern.size, np.int8), 1)[0]
    absent = frozenset(one.name for one in codebook if all(part.name not in present for part in (one, *one.members)))
    return Tally(int(rows.rows_per_line().sum()), rows.weights is not None, squares, cells, counted, states, absent)


class _Comparison(NamedTuple):
    """One feature's shares by cell in the fit and now, and how many rows of evidence each has."""

    before: np.ndarray
    after: np.ndarray
    rows_before: float
    rows_after: float

    def pooled(self) -> "_Comparison":
        """With the small fitted values as one, unless they have grown. The last two cells are what the fit lacks."""
        rows = min(self.rows_before, self.rows_after)
        has_grown = self.after * rows >= GROWTH * self.before * rows + FEWEST_EXPECTED
        is_small = (self.before * rows < FEWEST_EXPECTED) & ~has_grown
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
        statistic, freedom = likelihood_ratio(counts)
        by_chance = freedom * (1 / self.rows_before + 1 / self.rows_after)
        is_real = normal_score(statistic, freedom) > -NormalDist().inv_cdf(RISK / features)
        return bool(is_real and self.psi - by_chance >= STABLE)


def _shares(masses: np.ndarray, total: int) -> np.ndarray:
    return np.array([mass / total for mass in masses])


class _Comparer:
    """Of a fit and the tally of all its new rows."""

    def __init__(self, fit: Fit, new: Tally) -> None:
        self._fit = fit
        self._history = history = fit.history
        self._new = new
        self._total = sum(new.cells[0])
        self._rows_after = self._total**2 / (new.squares << UNIT_BITS)
        # A saved fit does not hold its squared weights, so they are taken to be as uneven as the new rows'.
        self._rows_before = history.rows * (self._rows_after / new.rows if history.weight_name else 1)

    def comparison(self, feature: int) -> _Comparison:
        before = np.append(self._history.rows_by_code(feature, weighted=self._new.is_weighted), [0, 0])
        after = _shares(self._new.cells[feature], self._total)
        return _Comparison(before / before.sum(), after, self._rows_before, self._rows_after)

    def worth_shifts(self, feature: int, before: np.ndarray) -> np.ndarray:
        """[target]: from each value's change in share, and its mean Shapley value in the fit."""
        change = _shares(self._new.as_fitted[feature][:-1], self._total) - before[:-2]
        return (self._fit.overall.summary.mean_by_level[feature] * change).sum(axis=1)

    def unknown_share(self, feature: int) -> float:
        return self._new.as_fitted[feature][-1] / self._total

    def odd_shares(self, feature: int) -> dict[str, float]:
        shares = _shares(self._new.states[feature], self._total)
        return {"missing": shares[State.MISSING], "unseen": shares[State.UNSEEN], "out_of_range": shares[State.BEYOND]}


def _largest_change(coding: Coding, comparison: _Comparison, odd_shares: dict[str, float]) -> str:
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


def _moved(shift: float, unknown: float, form: TargetForm, place: int) -> str:
    """`unknown` is the share of the new rows whose value counts as none that was fitted."""
    if unknown > 1 - MOSTLY_KNOWN:
        return f"In {share_in_words(unknown)} of the new rows, it no longer tells anything about {form.title(place)}."
    is_chance = form.units == "probability"
    if abs(shift) < 5e-4 * (1 if is_chance else (form.high - form.low) / 10):
        return f"In all, its shift hardly moves what is expected of {form.title(place)}."
    subject = f"the chance of {form.title(place)}" if is_chance else f"the expected {form.title(place)}"
    change = Figures(is_chance, int(is_chance)).showing(shift).change(abs(shift), "")
    return f"In all, its shift {'raises' if shift > 0 else 'lowers'} {subject} by {change}."


def drift_table(fit: Fit, new: Tally | None, target: Hashable | None) -> pd.DataFrame:
    """The worst first. Of three classes or more, unless one is named, each line has the one that moved most."""
    if new is None or not sum(new.cells[0]):
        raise ValueError(EMPTY)
    history = fit.history
    form = history.target
    comparer = _Comparer(fit, new)
    lines: list[dict] = []
    for feature, coding in enumerate(history.codebook):
        if coding.name in new.absent:
            continue
        comparison = comparer.comparison(feature)
        pooled = comparison.pooled()
        shifts = comparer.worth_shifts(feature, comparison.before)
        place = int(np.abs(shifts).argmax()) if target is None and shifts.size > 2 else class_place(form, target)
        drifted = pooled.is_drift(len(history.codebook))
        description = f"{coding.name} has not drifted (PSI {pooled.psi:.2f})."
        if drifted:
            change = _largest_change(coding, comparison, comparer.odd_shares(feature))
            moved = _moved(shifts[place], comparer.unknown_share(feature), form, place)
            description = f"{coding.name} has drifted (PSI {pooled.psi:.2f}): {change}. {moved}"
        elif pooled.before[0] > MOSTLY_KNOWN:
            description = f"{coding.name}: {TOO_FEW}."
        elif pooled.psi >= STABLE:
            description = f"{coding.name} has a PSI of {pooled.psi:.2f}, which chance could give in so few rows."
        line = {
            "feature": coding.name,
            "psi": pooled.psi,
            "worth_shift": shifts[place],
            "drifted": drifted,
            "rows": new.rows,
        }
        lines.append(line | comparer.odd_shares(feature) | {"target": form.names[place], "description": description})
    return as_table(sorted(lines, key=lambda line: (not line["drifted"], -line["psi"])), COLUMN_TYPES)


def drift_in_words(table: pd.DataFrame) -> list[str]:
    """A sentence for each feature that has drifted, or one for none."""
    checked = table["feature"][~table["description"].str.endswith(f"{TOO_FEW}.")]
    nothing = f"No explained feature has drifted. Checked: {in_a_list(checked, 24)}."
    return table["description"][table["drifted"]].tolist() or [
        nothing if len(checked) else "The new rows are too few to tell."
    ]
