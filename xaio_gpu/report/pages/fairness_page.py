"""The page of a fairness audit. It holds no figure for a group of under MIN_ROWS rows."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ...analyses.fairness.criteria import TOO_SMALL
from ...analyses.fairness.group_table import FAILS, MAY_BE_CHANCE, NO_VERDICT, PASSES, REFERENCE
from ...analyses.fairness.rates import FOUR_FIFTHS
from ...analyses.gap.gap_result import Gap
from ...common.formatting import count_in_words, share_in_words
from ...encoding.privacy import MIN_ROWS
from ..amount_audit_text import FIGURE_NAMES, figure_format
from . import components, html
from .analysis_pages import gap_waterfall
from .components import Bar, Facts
from .html import Content, Html, tag

MAX_PROXIES = 5  # of each attribute
MIN_PROXY_STRENGTH = 0.005
_ERROR_RATES = {
    "true_positive_rate": "True positive rate",
    "false_positive_rate": "False positive rate",
    "precision": "Precision",
}
# The tone of a group's bar and the sentence below it, for each verdict of the four-fifths rule.
_VERDICTS = {
    REFERENCE: ("size", "The reference group."),
    PASSES: ("size", "It passes the four-fifths rule."),
    FAILS: ("alert", "It fails the four-fifths rule."),
    MAY_BE_CHANCE: ("grey", "It is under four fifths, but that may be chance."),
    TOO_SMALL: ("grey", "It is too small to judge."),
    NO_VERDICT: ("size", ""),
}
HIDDEN_GROUPS = f"Groups of under {MIN_ROWS} rows are not shown, nor are any that would give them away."
GRADING = (
    "Independence compares how often a group gets a prediction with how often all other rows do. Separation does so "
    "among the rows that truly are of that class, and sufficiency compares how often the prediction is right. A grade "
    "goes by that gap: A+ up to 2 points, A to 5, B to 8, C to 15, D to 25, and E beyond."
)


class AuditedAttribute(NamedTuple):
    """What the page shows about one attribute, or about an intersection of several."""

    paragraphs: list[str]
    groups: dict[str, pd.DataFrame]  # the table of groups for each outcome, by that outcome in words
    gap: Gap | None  # the split of a gap between its groups' selection rates, if one was made
    proxies: pd.DataFrame

    @property
    def name(self) -> str:
        """The name of the attribute or intersection."""
        return str(next(iter(self.groups.values()))["attribute"].iloc[0])


def _interval_text(group: dict, name: str) -> str:
    return f"{share_in_words(group[f'{name}_low'])} to {share_in_words(group[f'{name}_high'])}"


def _selection_bar(group: dict, four_fifths: float | None) -> Bar:
    """Return the bar of a group's selection rate, with a mark at the rate `four_fifths`."""
    tone, verdict = _VERDICTS.get(group["four_fifths"], ("grey", ""))
    rate = group["selection_rate"]
    rows = count_in_words(group["rows"], "row")
    remark = f"{rows}. Likely range: {_interval_text(group, 'selection_rate')}. {verdict}"
    interval = group["selection_rate_low"], group["selection_rate_high"]
    return Bar(str(group["group"]), 0, rate, share_in_words(rate), tone, remark, interval, four_fifths)


def _error_rate_text(group: dict, name: str) -> str:
    if math.isnan(group[name]):
        return "not measurable"
    return f"{share_in_words(group[name])} ({_interval_text(group, name)})"


def _amount_content(name: str, table: pd.DataFrame) -> Iterator[Content]:
    """Yield the groups' means of the prediction `name` and, if the true amounts are known, their errors."""
    shown = table[table["is_shown"]]
    formats = {figure: figure_format(shown, figure) for figure in FIGURE_NAMES if figure in table}
    groups = shown.to_dict("records")

    def likely_range(group: dict, figure: str) -> str:
        return formats[figure].range(group[f"{figure}_low"], group[f"{figure}_high"])

    def bar(group: dict) -> Bar:
        remark = f"{count_in_words(group['rows'], 'row')}. Likely range: {likely_range(group, 'mean')}."
        text, tone = formats["mean"].mean(group["mean"]), "grey" if group["too_small"] else "size"
        return Bar(str(group["group"]), 0, group["mean"], text, tone, remark, (group["mean_low"], group["mean_high"]))

    def cell(group: dict, figure: str) -> str:
        if math.isnan(group[f"{figure}_low"]):
            return "not measurable"
        return f"{formats[figure].mean(group[figure])} ({likely_range(group, figure)})"

    yield tag("h3", f"What is the mean of {name}?")
    if len(shown) < len(table):
        yield components.note(HIDDEN_GROUPS)
    yield components.bar_chart(list(map(bar, groups)))
    if of_truth := list(formats)[1:]:
        yield tag("h3", f"How far off is {name}?")
        cells = ([str(group["group"]), *(cell(group, figure) for figure in of_truth)] for group in groups)
        yield components.table(["Group", *map(FIGURE_NAMES.__getitem__, of_truth)], cells)


def _outcome_content(outcome: str, table: pd.DataFrame) -> Iterator[Content]:
    """Yield the groups' selection rates for one outcome and, if the true classes are known, their error rates."""
    groups = table[table["is_shown"]].to_dict("records")
    if not groups:
        return
    if "mean" in table:
        yield from _amount_content(outcome, table)
        return
    mark = next((FOUR_FIFTHS * group["selection_rate"] for group in groups if group["four_fifths"] == REFERENCE), None)
    notes = []
    if mark is not None:
        notes.append("The mark is at four fifths of the reference group's rate.")
    if len(groups) < len(table):
        notes.append(HIDDEN_GROUPS)
    yield tag("h3", f"Who gets {outcome}?")
    if notes:
        yield components.note(*notes)
    yield components.bar_chart([_selection_bar(group, mark) for group in groups])
    if "precision" in table:
        yield tag("h3", f"How often is {outcome} right?")
        cells = ([str(group["group"]), *(_error_rate_text(group, name) for name in _ERROR_RATES)] for group in groups)
        yield components.table(["Group", *_ERROR_RATES.values()], cells)


def _proxy_content(name: str, proxies: pd.DataFrame) -> Iterator[Content]:
    """Yield the columns that best predict the attribute `name`."""
    strongest = proxies[proxies["strength"] >= MIN_PROXY_STRENGTH].head(MAX_PROXIES)
    yield tag("h3", f"Which columns give {name} away?")
    if strongest.empty:
        yield tag("p", "No other column does, by itself.")
        return
    yield components.note("A column that tells the group for certain has 100%.")
    yield components.bar_chart(
        [Bar(str(column), 0, size, share_in_words(size), "size", mark=1) for _, column, size in strongest.to_numpy()]
    )


def _attribute_section(audited: AuditedAttribute) -> Html:
    gap = audited.gap
    return components.section(
        "attribute",
        f"How are the groups of {audited.name} treated?",
        (tag("p", paragraph) for paragraph in audited.paragraphs),
        (_outcome_content(*pair) for pair in audited.groups.items()),
        [tag("h3", "Why is there a gap?"), tag("p", gap.sentence), gap_waterfall(gap)] if gap else None,
        _proxy_content(audited.name, audited.proxies) if len(audited.proxies) else None,
    )


def write_fairness(
    path: Path, opening: Sequence[str], attributes: Sequence[AuditedAttribute], notes: Sequence[str], facts: Facts
) -> None:
    """Write the page of an audit.

    The first paragraph of `opening` is the headline. `notes` and `facts` go in the last section.
    """
    has_grades = not any("mean" in table for table in attributes[0].groups.values())
    html.write_page(
        path,
        "Does the decision treat groups alike?",
        components.lead(opening[0], name="finding"),
        (tag("p", text) for text in opening[1:]),
        components.note(*[GRADING] * has_grades, "A likely range is a 95% interval."),
        map(_attribute_section, attributes),
        components.provenance(facts, (tag("p", text) for text in notes)),
    )
