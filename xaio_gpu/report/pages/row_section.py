"""The report's section on single rows.

All its words and figures are made here, for every class. report.js only searches them, and shows the chosen ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...common.errors import Option, OptionError
from ...common.forking import cached_property
from ...common.formatting import count_in_words, list_in_words
from ...common.options import check_positive_int
from ...display import components
from ...display.components import Section
from ...display.html import Html, clipped, tag
from ...display.html_charts import left_and_width
from ...encoding.privacy import MIN_ROWS
from ...explanation.explanation import Explanation
from ...explanation.explanation_charts import waterfall_chart, with_few_steps
from ...explanation.waterfall import Waterfall, waterfalls
from ..drivers import DriverFindings
from ..findings import Findings

MAX_ROWS = 1000  # that one page can show
MISSING_ROW_HINT = "Whoever made this page can make it again with any row that is not here."

ScriptData = dict[str, object]
"""A JSON object for report.js."""


def checked_row_count(rows: int | None) -> int | None:
    """Return the number of rows that a user asked to show. Raise ValueError unless a page can show so many."""
    size = None if rows is None else check_positive_int("rows", rows)
    if size is not None and size > MAX_ROWS:
        raise ValueError(f"rows is {rows:,}, and a report shows at most {MAX_ROWS:,}. Give fewer.")
    return size


def check_shown(shown: Explanation) -> None:
    """Raise OptionError if the user's ids name more rows than a page can show."""
    if len(shown) > MAX_ROWS:
        raise OptionError(
            Option("ids"), f" names {len(shown):,} rows, and a report shows at most {MAX_ROWS:,}. Give fewer."
        )


def even_sample(explanation: Explanation, size: int) -> Explanation:
    """Return up to `size` of an explanation's rows, in their order, with each class in its own proportion."""
    by_class = np.argsort(explanation.classes, kind="stable")
    picks = np.linspace(0, len(explanation), min(size, len(explanation)), endpoint=False).astype(int)
    return explanation[np.sort(by_class[picks])]


@dataclass(frozen=True)
class ShownRows:
    """The single rows of a report, which are real rows or anonymous examples."""

    findings: DriverFindings
    rows: Explanation
    class_positions: Sequence[int]  # that the reader can choose
    rows_are_new: bool = False  # to a fit, which gives a blank one no verdict

    @cached_property
    def _waterfalls(self) -> dict[int, list[Waterfall]]:
        """Every row's waterfall, by class position."""
        return waterfalls(self.rows, self.class_positions)

    @cached_property
    def _rows_with_verdicts(self) -> list[int]:
        """The positions of the rows to list: all but the new rows that are blank."""
        if not self.rows_are_new:
            return list(range(len(self.rows)))
        return np.flatnonzero(pd.notna(self.rows.data).any(axis=1)).tolist()

    @cached_property
    def _within_chance(self) -> dict[int, set[str]]:
        """The names of the features that share one step of a waterfall, by class position."""
        return {position: set(map(str, self.findings.within_chance_for(position))) for position in self.class_positions}

    @cached_property
    def _has_outcomes(self) -> bool:
        """Whether any row's own target is known."""
        return any(waterfall.actual is not None for waterfall in self._waterfalls[self.class_positions[0]])

    @property
    def _headings(self) -> list[str]:
        """The headings of the table's columns, after the first, which names the row."""
        return ["Actual", "Expected", "Main reason"] if self._has_outcomes else ["Expected", "Main reason"]

    def _class_data(self, exact: Waterfall, class_position: int, outcome: str | None, values: list[str]) -> ScriptData:
        """Return one row's table cells, sentence and chart for one class.

        `outcome` is the row's actual class in words, if it has one. `values` are the row's features with their values,
        in words. To keep the page small, a step that is named by one of those holds only its position among them.
        """
        findings = self.findings
        number_format = findings.number_format
        waterfall = with_few_steps(exact.with_merged(self._within_chance[class_position])).rounded(number_format)
        title = findings.form.title(class_position)
        sentence = waterfall.sentence(title, number_format, findings.form.base_words)
        actual = "unknown"
        if waterfall.actual is not None:
            actual = outcome or number_format.mean(waterfall.actual)
            sentence += f" The actual {'outcome' if findings.form.kind == 'classes' else title} was {actual}."
        reasons = waterfall.reasons(number_format)
        cells = [number_format.mean(waterfall.worth), clipped(reasons[0].name) if reasons else ""]
        if self._has_outcomes:
            cells.insert(0, actual)
        chart = waterfall_chart(waterfall, findings.form, number_format)
        scale = chart.scale
        position_of = {name: position for position, name in enumerate(values)}
        steps = [
            [position_of.get(bar.name, bar.name), bar.figure, bar.tone, *left_and_width(scale, bar.start, bar.end)]
            for bar in chart.bars
        ]
        ticks = [[scale.at(value), text] for value, text in scale.ticks]
        return {"cells": cells, "sentence": clipped(sentence), "steps": steps, "ticks": ticks}

    def _support_sentence(self, rows: int | None) -> str:
        return ""

    def _row_data(self, row: int, name: str, winner: int) -> ScriptData:
        """Return what report.js needs of one row. `fields` are the texts by which a search finds it."""
        form = self.findings.form
        first = self._waterfalls[self.class_positions[0]][row]
        outcome = None
        fields = [name]
        if first.actual is not None and form.kind == "classes":
            outcome = form.title(winner)
            fields.append(outcome)
            if not form.is_yes_or_no:
                fields.append(str(form.names[winner]))
        values = [step.name for step in first.steps]
        fields += [*(step.value for step in first.steps), *values]
        return {
            "name": clipped(name),
            "values": list(map(clipped, values)),
            "fields": list(map(clipped, fields)),
            "support": self._support_sentence(first.support),
            "byClass": {
                position: self._class_data(self._waterfalls[position][row], position, outcome, values)
                for position in self.class_positions
            },
        }

    def script_data(self) -> ScriptData:
        """Return the rows for report.js, with the table's headings and the text for a search that finds too little."""
        rows = self.rows
        if not len(rows):
            return {"rows": [], "columns": []}
        names = [f"Example {row + 1}" for row in range(len(rows))] if self.findings.is_anonymous else rows.ids.tolist()
        winners = rows.classes.tolist()
        searched = f"The search covers {list_in_words(rows.feature_names, 24)}."
        return {
            "rows": [self._row_data(row, str(names[row]), winners[row]) for row in self._rows_with_verdicts],
            "columns": self._headings,
            "searchHint": f"{self._description} {searched} {MISSING_ROW_HINT}",
        }

    @property
    def _description(self) -> str:
        """The sentence that tells the reader which rows these are."""
        return f"This page holds {len(self.rows):,} of the explained rows."

    def warning(self) -> Html | None:
        """Return the warning for the top of a page that holds real rows."""
        text = "This page holds real rows, with their ids and any outcomes. Share it as you would the data."
        return tag("p", text, class_="warning") if len(self.rows) and not self.findings.is_anonymous else None

    def sections(self) -> list[Section]:
        """Return the one section, with an empty table for report.js to fill, or none if there are no rows."""
        if not len(self.rows):
            return []
        findings = self.findings
        subject = "chance of " if findings.number_format.is_chance else ""
        meanings = {
            position: f" “Expected” is the {subject}{findings.form.title(position)} that a row's values suggest."
            for position in self.class_positions
        }
        expected = (tag("span", meaning, data_class=str(position)) for position, meaning in meanings.items())
        headings = (
            tag("th", text, scope="col") for text in ["Example" if findings.is_anonymous else "Id", *self._headings]
        )
        hint = "a value" if findings.is_anonymous else "an id or a value"
        search = tag("input", id="search", type="search", placeholder=hint, autocomplete="off")
        content = (
            tag("p", self._description, expected),
            tag("noscript", "Single rows need JavaScript. The page fetches nothing."),
            tag(
                "div",
                components.note("Choose a row with a click or the arrow keys. Separate search terms with commas."),
                tag("label", "Find ", search),
                class_="controls",
            ),
            tag("p", id="found", role="status"),
            tag("table", tag("thead", tag("tr", headings)), tag("tbody"), id="rows"),
            tag("p", tag("button", id="more", type="button", hidden=True), class_="controls"),
        )
        return [Section("rows", "How does it add up for a single row?", content)]


class FittedShownRows(ShownRows):
    """The single rows of a fit's report."""

    findings: Findings

    def _support_sentence(self, rows: int | None) -> str:
        has_surrogate = self.findings.fit.engine.fit_info.tables
        what = "the rarest of the values that count here" if has_surrogate else "all these values"
        if self.findings.is_anonymous and (rows or 0) < MIN_ROWS:
            return f"Under {MIN_ROWS} rows of the data have {what}."
        return f"{count_in_words(rows or 0, 'row')} of the data {'has' if rows == 1 else 'have'} {what}."

    @property
    def _description(self) -> str:
        fitted = self.findings.fit.engine.rows
        if self.findings.is_anonymous:
            return "These are anonymous examples: combinations of values, with no id and no actual outcome."
        if self.rows_are_new:
            blank = len(self.rows) - len(self._rows_with_verdicts)
            left_out = f" Left out for being blank: {blank:,}." if blank else ""
            return f"This page holds {len(self._rows_with_verdicts):,} of the new rows.{left_out}"
        if self.findings.fit.engine.count_name is not None:
            return (
                f"This page holds {len(self.rows):,} of the table's records, each of which may count as several rows."
            )
        amount = "all" if len(self.rows) == fitted else f"a sample of {len(self.rows):,} of"
        return f"This page holds {amount} the {fitted:,} rows."
