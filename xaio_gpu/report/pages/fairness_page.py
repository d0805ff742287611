"""The page of a fairness audit. It holds no figure of a group of a few rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ...analyses.gap.gap_result import Gap
from ...common.figures import counted, share_in_words
from ...encoding.privacy import MIN_ROWS
from . import components, html
from .analysis_pages import gap_waterfall
from .components import Bar
from .html import Content, Html, tag

MAX_PROXIES = 5  # of each attribute
FAINTEST_PROXY = 0.005
_ERROR_RATES = {
    "true_positive_rate": "True positive rate",
    "false_positive_rate": "False positive rate",
    "precision": "Precision",
}
_VERDICTS = {
    "reference": ("size", "The reference group."),
    "passes": ("size", "It passes the four-fifths rule."),
    "fails": ("alert", "It fails the four-fifths rule."),
    "may be chance": ("grey", "It is under four fifths, but that may be chance."),
    "too small": ("grey", "It is too small to judge."),
    "no verdict": ("size", ""),
}
METHOD = (
    "Independence compares how often a group gets a prediction with how often all other rows do. Separation does so "
    "among the rows that truly are of that class, and sufficiency compares how often the prediction is right. A grade "
    "goes by that gap: A+ up to 2 points, A to 5, B to 8, C to 15, D to 25, and E beyond. A likely range is a 95% "
    "interval."
)


class AuditedAttribute(NamedTuple):
    """An attribute, or an intersection of several."""

    paragraphs: list[str]
    groups: dict[str, pd.DataFrame]  # by the outcome, in words
    gap: Gap | None
    proxies: pd.DataFrame

    @property
    def name(self) -> str:
        """The attribute's."""
        return str(next(iter(self.groups.values()))["attribute"].iloc[0])


def _range(line: dict, name: str) -> str:
    return f"{share_in_words(line[f'{name}_low'])} to {share_in_words(line[f'{name}_high'])}"


def _selection(line: dict, four_fifths: float | None) -> Bar:
    tone, verdict = _VERDICTS.get(line["four_fifths"], ("grey", ""))
    rate = line["selection_rate"]
    remark = f"{counted(line['rows'], 'row')}. Likely range: {_range(line, 'selection_rate')}. {verdict}"
    interval = line["selection_rate_low"], line["selection_rate_high"]
    return Bar(str(line["group"]), 0, rate, share_in_words(rate), tone, remark, interval, four_fifths)


def _error_rate(line: dict, name: str) -> str:
    return "not measurable" if math.isnan(line[name]) else f"{share_in_words(line[name])} ({_range(line, name)})"


def _of_an_outcome(outcome: str, table: pd.DataFrame) -> Iterator[Content]:
    lines = table[table["is_shown"]].to_dict("records")
    if not lines:
        return
    mark = next((0.8 * line["selection_rate"] for line in lines if line["four_fifths"] == "reference"), None)
    notes = [] if mark is None else ["The mark is at four fifths of the reference group's rate."]
    if len(lines) < len(table):
        notes.append(f"Groups of under {MIN_ROWS} rows are not shown, nor are any that would give them away.")
    yield tag("h3", f"Who gets {outcome}?")
    yield components.note(*notes) if notes else None
    yield components.bars([_selection(line, mark) for line in lines])
    if "precision" in table:
        yield tag("h3", f"How often is {outcome} right?")
        cells = ([str(line["group"]), *(_error_rate(line, name) for name in _ERROR_RATES)] for line in lines)
        yield components.table(["Group", *_ERROR_RATES.values()], cells)


def _proxies(name: str, proxies: pd.DataFrame) -> Iterator[Content]:
    strongest = proxies[proxies["strength"] >= FAINTEST_PROXY].head(MAX_PROXIES)
    yield tag("h3", f"Which columns give {name} away?")
    if strongest.empty:
        yield tag("p", "No other column does, by itself.")
        return
    yield components.note("A column that tells the group for certain has 100%.")
    yield components.bars(
        [Bar(str(column), 0, size, share_in_words(size), "size", mark=1) for _, column, size in strongest.to_numpy()]
    )


def _section(audited: AuditedAttribute) -> Html:
    gap = audited.gap
    return components.section(
        "attribute",
        f"How are the groups of {audited.name} treated?",
        (tag("p", paragraph) for paragraph in audited.paragraphs),
        (_of_an_outcome(*pair) for pair in audited.groups.items()),
        [tag("h3", "Why is there a gap?"), tag("p", gap.sentence), gap_waterfall(gap)] if gap else None,
        _proxies(audited.name, audited.proxies) if len(audited.proxies) else None,
    )


def write(
    path: Path,
    opening: Sequence[str],
    attributes: Sequence[AuditedAttribute],
    notes: Sequence[str],
    facts: Mapping[str, str | None],
) -> None:
    """Write the page, in one step."""
    html.write(
        path,
        "Does the decision treat groups alike?",
        components.lead(opening[0], name="finding"),
        (tag("p", text) for text in opening[1:]),
        components.note(METHOD),
        map(_section, attributes),
        components.record(facts, (tag("p", text) for text in notes)),
    )
