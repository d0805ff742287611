"""The pages of a gap and of drift. They hold no figure that rests on under MIN_ROWS rows."""

from pathlib import Path

import pandas as pd

from ...analyses.drift.drift_result import STABLE_PSI, Drift
from ...analyses.gap.estimates import may_be_chance
from ...analyses.gap.gap_result import Gap
from ...common.formatting import NumberFormat, count_in_words, list_in_words, share_in_words
from ...encoding.privacy import MIN_ROWS
from ..theme import tone_of
from . import components, html
from .components import Bar, Facts
from .html import Html, tag

GAP_METHOD = (
    "Make-up is the part of the gap that comes from the groups having different kinds of rows. It is shared among the "
    "columns by their Shapley values. What is left is the gap between rows that are alike in those columns. This is "
    "association, not cause. A likely range is a 95% interval."
)
DRIFT_METHOD = (
    f"PSI is the population stability index, over a column's values or deciles. Lenders take under {STABLE_PSI} for "
    "stable, and over 0.25 for a large shift. A column has drifted if it has shifted by more than chance would, and "
    "either its PSI is too high or its shift moves the expected outcome."
)


def gap_waterfall(gap: Gap) -> Html:
    """Return a chart that leads from 0 through each feature's part of the mix, and the remainder, to the whole gap."""
    number_format = gap.number_format
    bars = []
    total = 0.0
    for name, size, (low, high) in gap.steps():
        remark = f"Likely range: {number_format.range(low, high, are_changes=True)}." if low <= high else ""
        if may_be_chance((low, high)) and number_format.number(low) != number_format.number(high):
            remark += " It may be chance."
        bars.append(Bar(name, total, total + size, number_format.change(size), tone_of(size), remark, mark=0))
        total += size
    bars.append(Bar("The whole gap", 0, gap.gap, number_format.change(gap.gap), "size", mark=0))
    return components.bar_chart(bars)


def _groups_section(gap: Gap) -> Html:
    """Return the section on the two groups' sizes and means, and on the values that only one of them has."""
    rows = [
        [
            name,
            f"{group.rows:,}",
            gap.mean_format.mean(getattr(group, gap.measure)),
            f"{group.unmatched_rows:,}",
            f"{group.rows_without_target:,}",
        ]
        for name, group in zip(gap.groups_in_words, gap.groups.itertuples(), strict=True)
    ]
    headings = [
        "Group",
        "Rows",
        "Total" if gap.measure == "total" else "Rate" if gap.number_format.is_chance else "Average",
        "With no counterpart",
        "With no target, left out",
    ]
    unmatched = gap.unmatched[gap.unmatched["rows"] >= MIN_ROWS]
    values = (
        f"{value.feature} is {value.value} ({count_in_words(value.rows, 'row')})" for value in unmatched.itertuples()
    )
    unmatched_note = None
    if len(unmatched):
        unmatched_note = tag("p", f"Values with no counterpart in the other group: {list_in_words(values)}.")
    return components.section("groups", "Which rows were compared?", components.table(headings, rows), unmatched_note)


def write_gap(path: Path, gap: Gap, facts: Facts) -> None:
    """Write the page of a gap. Raise ValueError if a group is so small that its mean would reveal its outcomes."""
    for name, rows in zip(gap.groups_in_words, gap.groups["rows"], strict=True):
        if rows < MIN_ROWS:
            raise ValueError(
                f"{name} in just {rows} rows, whose outcomes a report would give away. Run again without --report."
            )
    opening, *others = gap.sentences
    segments: html.Content = tag("p", "No group of rows differs from the others by more than chance.")
    if len(gap.segments):
        number_format = NumberFormat.for_sizes(gap.target.units == "probability", *gap.segments["mean"])
        overall = number_format.change(gap.segments["overall"].iloc[0])
        legend = f"Each group's gap between similar rows, against {overall} overall."
        segments = components.segment_bars(gap.segments, number_format, legend)
    first, second = gap.groups_in_words
    html.write_page(
        path,
        f"Why does {gap.title} differ by {gap.by}?",
        components.lead(opening, name="finding"),
        (tag("p", sentence) for sentence in others),
        components.section(
            "split",
            "What makes up the gap?",
            components.note(f"Orange raises {gap.title} where {second}, against where {first}. Blue lowers it."),
            gap_waterfall(gap),
        ),
        components.section("segments", "Where does the rest sit?", segments),
        _groups_section(gap),
        components.provenance(facts, components.note(GAP_METHOD)),
    )


def _column_sections(table: pd.DataFrame) -> list[Html]:
    """Return the sections on how far each column has shifted, and on its odd values."""
    bars = [
        Bar(
            str(row.feature),
            0,
            row.psi,
            f"PSI {row.psi:.2f}",
            "alert" if row.drifted else "grey",
            "" if "has not drifted" in row.description else row.description,
            mark=STABLE_PSI,
        )
        for row in table.itertuples()
    ]
    shares = [
        [str(row.feature), *map(share_in_words, (row.missing, row.unseen, row.out_of_range))]
        for row in table.itertuples()
    ]
    return [
        components.section(
            "shifts",
            "How far has each column shifted?",
            components.note(
                f"The new rows against the fitted ones. Up to the mark, at {STABLE_PSI}, a column is stable."
            ),
            components.bar_chart(bars),
        ),
        components.section(
            "odd",
            "How many new rows have odd values?",
            components.table(["Column", "Missing", "Never seen", "Out of range"], shares, stacks=False),
        ),
    ]


def write_drift(path: Path, drift: Drift, facts: Facts) -> None:
    """Write the page for a result of `Explainer.drift`. Raise ValueError if any group has under MIN_ROWS new rows."""
    rows = drift.totals["rows"]
    if rows.min() < MIN_ROWS:
        raise ValueError(
            f"There are just {count_in_words(rows.min(), 'new row')}{' in a group' if 'group' in drift else ''}, "
            "which a report would give away. Run again without --report."
        )
    table = drift[drift["psi"].notna()]
    drifted = table["feature"][table["drifted"]].unique()
    finding = drift.sentences[-1] if "group" not in drift else "No column has drifted in any group."
    if len(drifted):
        columns = count_in_words(table["feature"].nunique(), "column")
        finding = f"Of {columns}, {list_in_words(drifted)} {'has' if len(drifted) == 1 else 'have'} drifted."
    if "group" in drift:
        by_group = (tag("p", sentence) for sentence in drift.sentences)
        parts = [
            components.lead(finding, name="finding"),
            components.section("groups", "How does each group compare with the fit?", by_group),
        ]
    else:
        parts = [components.lead(drift["summary"].iloc[0], name="finding"), tag("p", finding), *_column_sections(table)]
    provenance = components.provenance({"Rows compared": f"{rows.sum():,}", **facts}, components.note(DRIFT_METHOD))
    html.write_page(path, "What has drifted?", *parts, provenance)
