"""The charts of a fairness audit. They hold no figure for a group of under MIN_ROWS rows."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..analyses.fairness.audit import Audit, Crosstab
from ..analyses.fairness.criteria import TOO_SMALL
from ..analyses.fairness.group_table import FAILS, MAY_BE_CHANCE, REFERENCE
from ..analyses.fairness.rates import FOUR_FIFTHS, RATE_NAMES
from ..common.formatting import count_in_words, share_in_words
from ..display.charts import Bar, BarChart, GridCell, GridChart
from ..encoding.codebook import Coding
from ..encoding.privacy import MIN_ROWS
from ..text.labels import label_text
from .amount_audit_text import FIGURE_NAMES, figure_format

MAX_DRAWN_GROUPS = 40
MAX_GRID_COLUMNS = 6
HIDDEN_GROUPS = f"Groups of under {MIN_ROWS} rows are not shown, nor are any that would give them away."
RATE_MEANINGS = {
    "true_positive_rate": "Share that gets it, of those who truly should",
    "false_positive_rate": "Share that gets it, of those who should not",
    "precision": "Share that truly should, of those who get it",
}
_VERDICTS = {
    REFERENCE: "The group that the others are compared with.",
    FAILS: "Under four fifths of the reference group's rate.",
    MAY_BE_CHANCE: "Under four fifths of the reference group's rate, but that may be chance.",
    TOO_SMALL: "Too small to judge.",
}


def figure_in_words(groups: pd.DataFrame, figure: str, value: float) -> str:
    """Return one value of a column of the table of groups as text."""
    if math.isnan(value):
        return "not measurable"
    return share_in_words(value) if figure in RATE_NAMES else figure_format(groups, figure).mean(value)


def _tone(group: dict, figure: str) -> str:
    if figure != "selection_rate":
        return "grey" if group["too_small"] else "size"
    verdict = group["four_fifths"]
    return "alert" if verdict == FAILS else "grey" if verdict == MAY_BE_CHANCE or group["too_small"] else "size"


def groups_chart(audit: Audit, tables: Sequence[pd.DataFrame], figure: str) -> BarChart:
    """Return a bar for each group, the lowest of each attribute first. The tables are to publish, and of one class."""
    bars = []
    for table in tables:
        shown = table[table["is_shown"]].nlargest(max(MAX_DRAWN_GROUPS // len(tables), 2), "rows")
        reference = shown[figure][shown["four_fifths"] == REFERENCE]
        mark = FOUR_FIFTHS * reference.iloc[0] if figure == "selection_rate" and len(reference) else None
        for group in shown.sort_values(figure, kind="stable").to_dict("records"):
            value = group[figure]
            verdict = _VERDICTS.get(group["four_fifths"], "") if figure == "selection_rate" else ""
            bars.append(
                Bar(
                    name=audit.group_for_readers(group["attribute"], group["group"]),
                    start=0,
                    end=0 if math.isnan(value) else value,
                    figure=figure_in_words(shown, figure, value),
                    tone=_tone(group, figure),
                    remark=f"{count_in_words(group['rows'], 'row')}. {verdict}".strip(),
                    interval=(group[f"{figure}_low"], group[f"{figure}_high"]),
                    mark=mark,
                )
            )
    outcome = audit.outcome_for_readers(tables[0]["target_label"].iloc[0])
    titles = {
        "selection_rate": f"Share of each group that gets {outcome}",
        **{name: f"{outcome}: {meaning.lower()}" for name, meaning in RATE_MEANINGS.items()},
        **{name: f"{meaning} of {outcome}, by group" for name, meaning in FIGURE_NAMES.items()},
        "true_mean": f"Mean of {audit.request.truth}, by group",
    }
    notes = ["A thin line is the likely range."]
    notes += ["The mark is at four fifths of the reference group's rate."] * any(bar.mark is not None for bar in bars)
    notes += [HIDDEN_GROUPS] * (not all(table["is_shown"][table["rows"] > 0].all() for table in tables))
    notes += ["Only the largest groups are drawn."] * (len(bars) < sum(sum(table["is_shown"]) for table in tables))
    return BarChart(title=titles[figure], note=" ".join(notes), bars=bars, is_chance=figure in RATE_NAMES)


def _value_in_words(coding: Coding, code: int) -> str:
    return coding.bin_words.get(coding.labels[code]) or label_text(coding.labels[code])


def intersection_grid(
    audit: Audit, attributes: Sequence[int], crosstab: Crosstab, table: pd.DataFrame
) -> GridChart | None:
    """Return the grid of an intersection's leading figure, or None unless it is of two attributes, and fits a page."""
    sizes = [len(audit.group_codes(attribute)) for attribute in attributes]
    if len(attributes) != 2 or min(sizes) > MAX_GRID_COLUMNS or max(sizes) > MAX_DRAWN_GROUPS:
        return None
    figure = audit.leading_figure
    groups = table.to_dict("records")
    shown = table[table["is_shown"]]
    low, span = shown[figure].min(), np.ptp(shown[figure]) if len(shown) else 0

    def cell(group: dict) -> GridCell:
        text, rows = figure_in_words(shown, figure, group[figure]), count_in_words(group["rows"], "row")
        if audit.has_verdicts:
            fails = group["four_fifths"] == FAILS
            return GridCell(text, "alert", 1.0, f"{rows}, too low") if fails else GridCell(text, remark=rows)
        return GridCell(text, "grey", (group[figure] - low) / span if span else 0.0, rows)

    order = [0, 1] if sizes[0] >= sizes[1] else [1, 0]
    pairs = zip(*(crosstab.codes[side].tolist() for side in order), strict=True)
    cells = {pair: cell(group) for pair, group in zip(pairs, groups, strict=False) if group["is_shown"]}
    down, across = (
        [code for code in audit.group_codes(attributes[j]) if any(code == pair[side] for pair in cells)]
        for side, j in enumerate(order)
    )
    if not cells:
        return None
    first, second = (audit.attributes[attributes[side]].coding for side in order)
    outcome = audit.outcome_for_readers(groups[0]["target_label"])
    notes = [f"The mean of {outcome}." if audit.amounts else f"The share that gets {outcome}."]
    if (shown["four_fifths"] == FAILS).any():
        notes.append("“Too low” is under four fifths of the best treated combination's rate.")
    notes += [HIDDEN_GROUPS] * (len(shown) < len(table))
    return GridChart(
        title=f"{first.name} and {second.name}",
        note=" ".join(notes),
        row_title=str(first.name),
        column_title=str(second.name),
        row_names=[_value_in_words(first, code) for code in down],
        column_names=[_value_in_words(second, code) for code in across],
        cells=[[cells.get((row, column), GridCell("–")) for column in across] for row in down],
    )
