"""The report's single rows. Their words and figures are made here for every class, and report.js shows the chosen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...common.figures import counted, in_a_list
from ...common.forking import cached_property
from ...encoding.privacy import MIN_ROWS
from ...explanation.explanation import Explanation
from ...explanation.waterfall import Waterfall, ways
from ..findings import Findings
from ..theme import tone_of
from . import components
from .components import Bar, ChartScale
from .html import Html, clipped, tag

MAX_ROWS = 1000
BY_ID = "To get a row that is not here, make the report again with its id: ids=[…] in Python, or --report-ids."

RowData = dict[str, object]


def even_sample(explanation: Explanation, size: int) -> Explanation:
    """So many of its rows, in their order and in the classes' ratios."""
    by_class = np.argsort(explanation.classes, kind="stable")
    picks = np.linspace(0, len(explanation), min(size, len(explanation)), endpoint=False).astype(int)
    return explanation[np.sort(by_class[picks])]


@dataclass(frozen=True)
class ShownRows:
    """Real ones, or anonymous examples."""

    findings: Findings
    rows: Explanation
    positions: Sequence[int]  # of the classes
    are_new: bool

    @cached_property
    def _ways(self) -> dict[int, list[Waterfall]]:
        return ways(self.rows, self.positions)

    @cached_property
    def _with_verdicts(self) -> list[int]:
        """A new row that is blank has none."""
        return np.flatnonzero(pd.notna(self.rows.data).any(axis=1) | (not self.are_new)).tolist()

    @cached_property
    def _doubtful(self) -> dict[int, set[str]]:
        return {position: set(map(str, self.findings.doubtful_for(position))) for position in self.positions}

    @cached_property
    def _has_outcomes(self) -> bool:
        return any(way.actual is not None for way in self._ways[self.positions[0]])

    @property
    def _heads(self) -> list[str]:
        return [*["Actual"] * self._has_outcomes, "Expected", "Main reason"]

    def _waterfall(self, way: Waterfall) -> list[Bar]:
        """A class's actual outcome is no figure, so only an amount's has a step."""
        figures = self.findings.figures

        def total(name: str, value: float) -> Bar:
            return Bar(name, value, value, figures.mean(value), "total")

        lines = [total("Overall", way.base)]
        for step in way.steps:
            tone = "grey" if step.feature is None else tone_of(step.push)
            lines.append(Bar(step.name, lines[-1].end, lines[-1].end + step.push, figures.change(step.push), tone))
        lines.append(total("Expected for such a row", way.expected))
        if way.actual is None or self.findings.form.kind == "classes":
            return lines
        rest = figures.change(way.actual - way.expected)
        return [*lines, Bar("Not explained", way.expected, way.actual, rest, "grey"), total("Actual", way.actual)]

    def _way(self, exact: Waterfall, position: int, outcome: str | None, values: list[str]) -> RowData:
        findings = self.findings
        figures = findings.figures
        way = exact.merging(self._doubtful[position]).as_shown(figures)
        title = findings.form.title(position)
        sentence = way.sentence(title, figures)
        if way.actual is not None:
            outcome = outcome or figures.mean(way.actual)
            sentence += f" The actual {'outcome' if findings.form.kind == 'classes' else title} was {outcome}."
        lines = self._waterfall(way)
        scale = ChartScale.of(lines)
        positions = {name: j for j, name in enumerate(values)}
        reason = "".join(step.name for step in way.reasons(figures)[:1])
        actual = "unknown" if way.actual is None else outcome
        return {
            "cells": [*[actual] * self._has_outcomes, figures.mean(way.expected), clipped(reason)],
            "sentence": clipped(sentence),
            "steps": [
                [positions.get(bar.name, bar.name), bar.figure, bar.tone, *scale.stretch(bar.start, bar.end)]
                for bar in lines
            ],
        }

    def _support(self, rows: int | None) -> str:
        what = (
            "the rarest of the values that count here"
            if self.findings.fit.engine.fit_info.tables
            else "all these values"
        )
        if self.findings.is_anonymous and (rows or 0) < MIN_ROWS:
            return f"Under {MIN_ROWS} fitted rows have {what}."
        return f"{counted(rows or 0, 'fitted row')} {'has' if rows == 1 else 'have'} {what}."

    def _row(self, row: int, name: str, winner: int) -> RowData:
        form = self.findings.form
        first = self._ways[self.positions[0]][row]
        has_class = first.actual is not None and form.kind == "classes"
        outcome = [form.title(winner), *[str(form.names[winner])] * (not form.is_yes_or_no)] if has_class else []
        values = [step.name for step in first.steps]
        return {
            "name": clipped(name),
            "values": list(map(clipped, values)),
            "fields": list(map(clipped, [name, *outcome, *(step.value for step in first.steps), *values])),
            "support": self._support(first.support),
            "ways": {
                position: self._way(self._ways[position][row], position, outcome[0] if has_class else None, values)
                for position in self.positions
            },
        }

    def data(self) -> RowData:
        """For the script."""
        rows = self.rows
        if not len(rows):
            return {"rows": [], "cells": []}
        names = [f"Example {row + 1}" for row in range(len(rows))] if self.findings.is_anonymous else rows.ids.tolist()
        winners = rows.classes.tolist()
        searched = f"The search covers {in_a_list(rows.feature_names, 24)}."
        return {
            "rows": [self._row(row, str(names[row]), winners[row]) for row in self._with_verdicts],
            "cells": self._heads,
            "elsewhere": f"{self._what_they_are} {searched} {BY_ID}",
        }

    @property
    def _what_they_are(self) -> str:
        fitted = self.findings.fit.engine.rows
        if self.findings.is_anonymous:
            return "These are anonymous examples: combinations of values, with no id and no actual outcome."
        if self.are_new:
            blank = len(self.rows) - len(self._with_verdicts)
            left_out = f" Left out for being blank: {blank:,}." if blank else ""
            return f"This page holds {len(self._with_verdicts):,} of the new rows.{left_out}"
        if self.findings.fit.engine.count_name is not None:
            return f"This page holds {len(self.rows):,} of the table's lines, which each stand for several rows."
        amount = "all" if len(self.rows) == fitted else f"a sample of {len(self.rows):,} of"
        return f"This page holds {amount} the {fitted:,} rows."

    def section(self) -> Html | None:
        """With a table for the script to fill."""
        if not len(self.rows):
            return None
        findings = self.findings
        subject = "chance of " if findings.figures.is_chance else ""
        meanings = {
            position: f" “Expected” is the {subject}{findings.form.title(position)} that a row's values suggest."
            for position in self.positions
        }
        expected = (tag("span", meaning, data_class=str(position)) for position, meaning in meanings.items())
        heads = (tag("th", text, scope="col") for text in ["Example" if findings.is_anonymous else "Id", *self._heads])
        hint = "a value" if findings.is_anonymous else "an id or a value"
        search = tag("input", id="search", type="search", placeholder=hint, autocomplete="off")
        return components.section(
            "rows",
            "How does it add up for a single row?",
            tag("p", self._what_they_are, expected),
            tag("noscript", "Single rows need JavaScript. The page fetches nothing."),
            tag(
                "div",
                components.note(
                    "Choose a row, by a click or the arrow keys. Put commas between several things to find."
                ),
                tag("label", "Find ", search),
                class_="controls",
            ),
            tag("p", id="found", role="status"),
            tag("table", tag("thead", tag("tr", heads)), tag("tbody"), id="rows"),
            tag("p", tag("button", id="more", type="button", hidden=True), class_="controls"),
        )
