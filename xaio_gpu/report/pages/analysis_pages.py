"""The pages of a gap and of drift. They hold no figure that rests on a few rows."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from ...analyses.drift import STABLE, drift_in_words
from ...analyses.gap.gap_result import Gap, is_clear
from ...common.figures import counted, in_a_list, share_in_words
from ...encoding.privacy import MIN_ROWS
from ..theme import tone_of
from . import components, html
from .components import Bar
from .html import Html, tag

Facts = Mapping[str, str | None]
GAP_METHOD = (
    "Make-up is the part of the gap that comes from the groups having different kinds of rows. It is shared among the "
    "columns by their Shapley values. What is left is the gap between rows that are alike in those columns. This is "
    "association, not cause. A likely range is a 95% interval."
)
DRIFT_METHOD = (
    f"PSI is the population stability index, over the fit's values or bins. Lenders take under {STABLE} for stable, "
    "and over 0.25 for a large shift. A column has drifted if its PSI is too high even without what chance adds to "
    "it. Each column is looked at by itself."
)


def gap_waterfall(gap: Gap) -> Html:
    """From nothing through each feature's mix and the remainder to the whole gap."""
    figures = gap.figures
    lines: list[Bar] = []
    reached = 0.0
    for name, size, (low, high) in gap.steps():
        doubt = "" if is_clear((low, high)) or figures.number(low) == figures.number(high) else " It may be chance."
        remark = f"Likely range: {figures.range(low, high, of_changes=True)}.{doubt}"
        lines.append(Bar(name, reached, reached + size, figures.change(size), tone_of(size), remark, mark=0))
        reached += size
    return components.bars([*lines, Bar("The whole gap", 0, gap.gap, figures.change(gap.gap), "size", mark=0)])


def _groups_compared(gap: Gap) -> Html:
    lines = [
        [
            name,
            f"{line.rows:,}",
            gap.mean_figures.mean(line.mean),
            f"{line.unmatched_rows:,}",
            f"{line.rows_without_target:,}",
        ]
        for name, line in zip(gap.groups_in_words, gap.groups.itertuples(), strict=True)
    ]
    heads = [
        "Group",
        "Rows",
        "Rate" if gap.figures.is_chance else "Average",
        "With no like",
        "With no target, left out",
    ]
    lone = gap.unmatched[gap.unmatched["rows"] >= MIN_ROWS]
    values = (f"{line.feature} is {line.value} ({counted(line.rows, 'row')})" for line in lone.itertuples())
    without_a_like = tag("p", f"Values with no like in the other group: {in_a_list(values)}.") if len(lone) else None
    return components.section("groups", "Which rows were compared?", components.table(heads, lines), without_a_like)


def write_gap(path: Path, gap: Gap, facts: Facts) -> None:
    """Raises ValueError if a group's mean would give its few rows away."""
    for name, rows in zip(gap.groups_in_words, gap.groups["rows"], strict=True):
        if rows < MIN_ROWS:
            raise ValueError(f"{name} in just {rows} rows, whose outcomes a report would give away. Leave it out.")
    opening, *others = gap.sentences
    where: html.Content = tag("p", "No group of rows differs from the others by more than chance.")
    if len(gap.segments):
        legend = f"Each group's gap between like and like, against {gap.figures.change(gap.remainder)} overall."
        where = components.segment_bars(gap.segments, gap.figures, legend)
    first, second = gap.groups_in_words
    html.write(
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
        components.section("segments", "Where does the rest sit?", where),
        _groups_compared(gap),
        components.record(facts, components.note(GAP_METHOD)),
    )


def write_drift(path: Path, table: pd.DataFrame, facts: Facts) -> None:
    """Of the table that `Explainer.drift` gave. Raises ValueError if the new rows are so few that they would show."""
    rows = int(table["rows"].iloc[0])
    if rows < MIN_ROWS:
        raise ValueError(f"There are just {counted(rows, 'new row')}, which a report would give away. Leave it out.")
    drifted = table["feature"][table["drifted"]]
    verb = "has" if len(drifted) == 1 else "have"
    finding = f"Of {counted(len(table), 'explained column')}, {in_a_list(drifted)} {verb} drifted."
    lines = [
        Bar(
            str(line.feature),
            0,
            line.psi,
            f"PSI {line.psi:.2f}",
            "alert" if line.drifted else "grey",
            "" if "has not drifted" in line.description else line.description,
            mark=STABLE,
        )
        for line in table.itertuples()
    ]
    shares = [
        [str(line.feature), *map(share_in_words, (line.missing, line.unseen, line.out_of_range))]
        for line in table.itertuples()
    ]
    html.write(
        path,
        "What has drifted?",
        components.lead(finding if len(drifted) else drift_in_words(table)[0], name="finding"),
        components.section(
            "shifts",
            "How far has each column shifted?",
            components.note(f"The new rows against the fitted ones. Up to the mark, at {STABLE}, a column is stable."),
            components.bars(lines),
        ),
        components.section(
            "odd",
            "How many new rows have odd values?",
            components.table(["Column", "Missing", "Never seen", "Out of range"], shares, stacks=False),
        ),
        components.record({"Rows compared": f"{rows:,}", **facts}, components.note(DRIFT_METHOD)),
    )
