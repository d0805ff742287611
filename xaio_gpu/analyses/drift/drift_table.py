"""The verdicts of drift for one group of new rows, from their sums."""

from collections.abc import Hashable

import numpy as np

from ...common.forking import cached_property
from ...common.formatting import NumberFormat, list_in_words, share_in_words
from ...common.stats import bonferroni_threshold, kish_rows
from ...encoding.privacy import MIN_ROWS
from ...results.drift_sums import DriftSums
from ...results.fit_result import Fit
from ...tables.exact_sums import UNIT_BITS, ratio
from .column_shift import STABLE_PSI, ColumnShift
from .drift_result import ColumnFinding
from .fit_check import FALSE_ALARM_RISK, FitCheck

MIN_MOVE = 0.1  # A move of the expected target matters from this share of a usual row's distance from the base value.
RISK_AMONG_MOVERS = 0.05  # of the G-test of a column that helps to move the expected target, once that has moved
MAX_UNKNOWN_SHARE = 0.25  # If more of the new rows count as no fitted value, the shift in worth means little.
MAX_NAMED_MOVERS = 3
MIN_ODD_SHARE = 0.01  # of the new rows, whose unknown targets show that the fit no longer holds


def _mean_values(fit: Fit, *, is_weighted: bool) -> np.ndarray:
    """Return the mean Shapley value of the fitted rows, as [feature, class]."""
    summary = fit.global_tables.summary
    weights = summary.weight_sum if is_weighted else summary.frequency
    pairs = zip(summary.mean_by_level, weights, strict=True)
    return np.array([(means * by_level).sum(axis=1) / by_level.sum() for means, by_level in pairs])


def worth_shifts(fit: Fit, sums: DriftSums, *, is_weighted: bool) -> np.ndarray:
    """Return each feature's mean Shapley value in the new rows, less that in the fitted rows, as [feature, class]."""
    form = fit.engine.target
    after = ratio(sums.values, sums.weight) * form.scale
    return (np.hstack([after, -after]) if form.mirrored else after) - _mean_values(fit, is_weighted=is_weighted)


class GroupDrift:
    """The drift of one group of new rows, for one class.

    Args:
        by: The column that makes the groups, or None. It differs from the fit in each group, which is not drift.
    """

    def __init__(self, fit: Fit, sums: DriftSums, class_position: int, by: Hashable, *, is_weighted: bool) -> None:
        engine = fit.engine
        summary = fit.global_tables.summary
        self._engine = engine
        self._sums = sums
        self._form = form = engine.target
        self._class = class_position
        self._by = by
        self._rows_after = kish_rows(sums.weight, sums.squared_weight << UNIT_BITS)
        # A saved fit does not hold its squared weights, so they are taken to be as uneven as the new rows'.
        self._rows_before = engine.rows * (self._rows_after / sums.rows if engine.weight_name else 1)
        self._columns = {
            coding.name: ColumnShift(
                coding,
                weight_sum if is_weighted else rows,
                sums.columns[coding.name],
                self._rows_before,
                self._rows_after,
            )
            for coding, rows, weight_sum in engine.watched
            if coding.name in sums.columns and sum(sums.columns[coding.name].cells) == sums.weight
        }
        shifts = worth_shifts(fit, sums, is_weighted=is_weighted)[:, class_position] * engine.is_used
        self._shifts = dict(zip((coding.name for coding in engine.codebook), shifts.tolist(), strict=True))
        self._total = float(shifts.sum())
        mean_values = _mean_values(fit, is_weighted=is_weighted)[:, class_position]
        self._before = float(engine.base_values[class_position] + mean_values.sum())
        usual_distances = np.sqrt((summary.mean_absolute**2).sum(axis=1))  # [class]
        self._min_moves = np.maximum(MIN_MOVE * usual_distances, summary.tolerance)
        self.usual_distance = float(usual_distances[class_position])
        self._is_large = abs(self._total) >= self._min_moves[class_position]

        solved = 0 if form.mirrored else class_position
        moments = ratio([sums.values[:, solved].sum(), sums.squared_worth[solved]], sums.weight)  # type: ignore[arg-type]
        variance = max((moments[1] - moments[0] ** 2) * form.scale**2, 2 * usual_distances[class_position] ** 2)
        error = np.sqrt(variance * (1 / self._rows_after + 1 / summary.frequency[0].sum()))
        self._has_moved = bool(self._is_large and abs(self._total) > bonferroni_threshold(FALSE_ALARM_RISK, 2) * error)
        is_chance = form.units == "probability"
        sizes = self._total, self._min_moves[class_position]
        self.number_format = NumberFormat(is_chance, int(is_chance)).with_digits_for(max(map(abs, sizes)))

    @property
    def subject(self) -> str:
        """The expected target, in words."""
        title = self._form.title(self._class)
        return f"the expected {'chance of ' if self.number_format.is_chance else ''}{title}"

    def _has_drifted(self, name: Hashable) -> bool:
        """Return whether a column has clearly shifted, and either by much or in a way that moves the target."""
        column = self._columns[name]
        shift = self._shifts.get(name, 0.0)
        min_move = self._min_moves[self._class]
        if name == self._by:
            return False
        is_clear = column.z_score > bonferroni_threshold(FALSE_ALARM_RISK, 2 * len(self._columns))
        if is_clear and ((column.excess_psi >= STABLE_PSI and not column.only_moves_on) or abs(shift) >= min_move):
            return True
        # Several small shifts may move the target together. Each that does its part has then drifted.
        fair_share = abs(self._total) / np.count_nonzero(list(self._shifts.values())) if self._has_moved else np.inf
        does_its_part = shift * np.sign(self._total) >= fair_share / 2
        return bool(does_its_part and column.z_score > bonferroni_threshold(RISK_AMONG_MOVERS))

    def _describe_effect(self, name: Hashable) -> str:
        """Return a sentence on how far a column's shift moves the expected target."""
        title = self._form.title(self._class)
        if name not in self._shifts or name in self._engine.unused_columns:
            return f"The fit gives it no effect on {title}."
        if (unknown_share := self._columns[name].unknown_share) > MAX_UNKNOWN_SHARE:
            return f"For {share_in_words(unknown_share)} of the new rows, it can no longer help to explain {title}."
        shift = self._shifts[name]
        if abs(shift) < self._min_moves[self._class] / 20:
            return f"That hardly moves {self.subject}."
        change = self.number_format.with_digits_for(shift).change(abs(shift), "")
        return f"That {'raises' if shift > 0 else 'lowers'} {self.subject} by {change}."

    @cached_property
    def findings(self) -> dict[Hashable, ColumnFinding]:
        """Each column's finding, by its name."""
        return {
            name: ColumnFinding(shift, self._describe_effect(name) if self._has_drifted(name) else None)
            for name, shift in self._columns.items()
        }

    def _column_row(self, name: Hashable) -> dict:
        column, effect = self.findings[name]
        drifted = effect is not None
        if drifted:
            description = f"{name} has drifted (PSI {column.psi:.2f}): {column.in_words()}. {effect}"
        elif name == self._by:
            description = f"{name} makes the groups."
        elif column.only_moves_on:
            description = f"{name} holds later dates, as new rows do."
        elif not column.has_enough_rows:
            description = f"{name}: the new rows are too few to tell whether it has drifted."
        elif column.psi >= STABLE_PSI:
            description = f"{name} has a PSI of {column.psi:.2f}, which chance could give in so few rows."
        else:
            description = f"{name} has not drifted (PSI {column.psi:.2f})."
        return {
            "feature": name,
            "psi": column.psi,
            "worth_shift": self._shifts.get(name, 0.0) + 0.0,
            **column.flagged_shares,
            "drifted": drifted,
            "description": description,
            "is_judged": drifted or column.has_enough_rows,
        }

    def _describe_total(self) -> str:
        """Return a sentence on the change in the expected target, which names the columns that moved it most."""
        number_format = self.number_format
        before, after = (number_format.rounded(mean) for mean in (self._before, self._before + self._total))
        subject = f"T{self.subject[1:]}"
        figures = f"{subject} is {number_format.mean(after)}, against {number_format.mean(before)} in the fit"
        if not self._has_moved:
            return f"{figures}, which {'may be chance' if self._is_large else 'is much the same'}."
        movers = sorted(self._shifts.items(), key=lambda pair: -abs(pair[1]))[:MAX_NAMED_MOVERS]
        parts = [
            f"{name} ({number_format.number(shift, '+')})"
            for name, shift in movers
            if abs(shift) >= abs(movers[0][1]) / 5
        ]
        return f"{figures}: {number_format.change(after - before)}, most of all from {list_in_words(parts)}."

    def _describe_odd_targets(self) -> str:
        odd = self._sums.odd_targets
        commonest = min(odd, key=lambda value: (value is None, -odd[value], str(value)))
        example = f", such as {commonest}" if odd[commonest] >= MIN_ROWS else ""
        share = share_in_words(sum(odd.values()) / self._sums.rows)
        finding = f"{self._form.title(None)} has a value that it does not know{example}"
        return f"The fit no longer holds: in {share} of the new rows, {finding}."

    def rows(self) -> list[dict]:
        """Return the rows of the table: the drifted columns first, and then by falling PSI.

        If the fit no longer holds, a row for the target comes before them all.
        """
        rows = sorted(map(self._column_row, self._columns), key=lambda row: (not row["drifted"], -row["psi"]))
        passages = [self._describe_total()]
        holds = None
        if residuals := self._sums.residuals:
            check = FitCheck(self._engine, residuals, self._rows_after / self._sums.rows, self._rows_before)
            holds, verdict = check.verdict(self._min_moves)
            passages.append(verdict)
        odd_rows = sum(self._sums.odd_targets.values())
        if odd_rows >= max(MIN_ROWS, MIN_ODD_SHARE * self._sums.rows):
            holds, passages[1:] = False, [self._describe_odd_targets()]
        if holds is False:
            no_figures = dict.fromkeys(["psi", "missing", "unseen", "out_of_range"], np.nan)
            findings = {"worth_shift": 0.0, "drifted": True, "description": passages[-1], "is_judged": True}
            rows.insert(0, {"feature": self._form.title(None), **no_figures, **findings})
        totals = {
            "rows": self._sums.rows,
            "target": self._form.names[self._class],
            "expected_before": self._before,
            "expected_after": self._before + self._total,
            "outcome_moved": self._has_moved,
            "fit_holds": holds,
            "summary": " ".join(passages),
        }
        return [row | totals for row in rows]
