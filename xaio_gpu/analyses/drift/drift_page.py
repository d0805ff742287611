"""The page of drift, which holds no figure that rests on under MIN_ROWS rows, and its opening for a notebook."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...common.formatting import count_in_words, list_in_words, share_in_words
from ...display import components, html
from ...display.components import Facts, Section
from ...display.html import Content
from ...display.html_charts import figure
from ...encoding.privacy import MIN_ROWS
from . import drift_charts

if TYPE_CHECKING:
    from .drift_result import Drift

TITLE = "What has drifted?"
THE_FIT = "“The fit” is the pattern that was learnt from the earlier rows, and “expected” is what it gives."
METHOD = (
    "A column has drifted if it has shifted by more than chance would, and either the shift is large or it moves the "
    "expected outcome."
)
MAX_DRAWN_COLUMNS = 100
_ODD_VALUES = {"missing": "Missing", "unseen": "Never seen before", "out_of_range": "Far out of range"}
_IS_OFF = {True: "No sign", False: "Yes", None: "Unknown"}  # by `fit_holds`


def _drifted_sentence(drift: "Drift") -> str:
    columns = drift[drift["psi"].notna()]
    drifted = columns["feature"][columns["drifted"]].unique()
    if not len(drifted):
        return "No column has drifted." if columns["is_judged"].any() else "The new rows are too few to tell."
    return f"{list_in_words(drifted)} {'has' if len(drifted) == 1 else 'have'} drifted."


def drift_opening(drift: "Drift") -> Content:
    """Return the key figures, the finding, and the chart of the change in the expected target."""
    context, totals = drift.context, drift.totals
    number_format = context.number_format
    columns = drift[drift["psi"].notna()]
    moves = (totals["expected_after"] - totals["expected_before"]).abs()
    furthest = totals.loc[moves.where(totals["rows"] >= MIN_ROWS, -1).idxmax()]
    before, after = map(number_format.rounded, furthest[["expected_before", "expected_after"]])
    where = f", where {context.by} is {furthest['group']}" if "group" in totals else ""
    figures = [
        (number_format.change(after - before), f"{'largest ' * bool(where)}change in {context.subject}{where}"),
        (f"{number_format.mean(before)} → {number_format.mean(after)}", "before, and in the new rows"),
        (
            f"{columns['feature'][columns['drifted']].nunique():,} of {columns['feature'].nunique():,}",
            "columns have drifted",
        ),
    ]
    if verdicts := set(totals["fit_holds"]) - {None}:
        meaning = "that the fit is off" if all(verdicts) else f"the fit is off{' in some group' * bool(where)}"
        figures.append((_IS_OFF[all(verdicts)], meaning))
    return (
        components.key_figures(figures),
        components.lead(
            f"{furthest['group']}: {furthest['summary']}" if where else furthest["summary"],
            _drifted_sentence(drift),
            name="finding",
        ),
        components.note(THE_FIT),
        figure(drift_charts.outcome_chart(drift), name="outcome"),
    )


def _groups_table(drift: "Drift") -> Content:
    drifted = drift[drift["drifted"] & drift["psi"].notna()]
    rows = (
        [
            "missing" if total.group is None else str(total.group),
            f"{total.rows:,}",
            drift.context.number_format.mean(total.expected_after),
            _IS_OFF[total.fit_holds],
            list_in_words(drifted["feature"][[group == total.group for group in drifted["group"]]]) or "None",
        ]
        for total in drift.totals.itertuples()
    )
    return components.table([str(drift.context.by), "Rows", "Expected", "Is the fit off?", "Drifted"], rows)


def _sections(drift: "Drift") -> Iterator[Section]:
    table = drift[drift["psi"].notna() & drift["feature"].map(lambda name: name != drift.context.by)]
    note = "The share of the rows that has each value."
    if "group" in drift:
        yield Section("groups", "How does each group compare?", _groups_table(drift))
        table = table.sort_values(["drifted", "psi"], ascending=False, kind="stable").drop_duplicates("feature")
        note += " Each column is shown in the group in which it has shifted most."
    charts = drift_charts.before_and_after_charts(drift, table[:MAX_DRAWN_COLUMNS])
    shown = int(min(max(table["drifted"].sum(), 2), components.MAX_OPEN_CARDS))
    yield Section(
        "columns",
        "How has each column changed?",
        [components.note(note), components.cards(charts, "More columns", shown)],
    )
    yield Section(
        "shifts", "How far has each column shifted?", figure(drift_charts.scores_chart(drift), with_title=False)
    )
    odd = table[table[list(_ODD_VALUES)].any(axis=1)]
    if len(odd) and "group" not in drift:
        shares = [[str(name), *map(share_in_words, own)] for name, *own in odd[["feature", *_ODD_VALUES]].to_numpy()]
        yield Section(
            "odd", "How many new rows have odd values?", components.table(["Column", *_ODD_VALUES.values()], shares)
        )


def write_drift(path: Path, drift: "Drift", facts: Facts) -> None:
    """Write the page of drift. Raise ValueError if any group has under MIN_ROWS new rows."""
    rows = drift.totals["rows"]
    if rows.min() < MIN_ROWS:
        raise ValueError(
            f"{'A group' if 'group' in drift else 'The table'} has just {count_in_words(rows.min(), 'new row')}, "
            "which a report would give away. Compare more rows at a time."
        )
    provenance = components.provenance({"Rows compared": f"{rows.sum():,}", **facts}, components.note(METHOD))
    html.write_page(path, TITLE, components.body(drift_opening(drift), [*_sections(drift), provenance]))
