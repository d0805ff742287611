"""The page of a fairness audit, and its opening for a notebook. They hold no figure for under MIN_ROWS rows."""

import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ...analyses.fairness import causes, criteria
from ...analyses.fairness.audit_results import AuditResults
from ...analyses.fairness.group_table import FAILS
from ...analyses.gap import gap_charts
from ...analyses.gap.gap_result import Gap
from ...analyses.gap.gap_sentences import clear_causes
from ...common.formatting import share_in_words
from ...display import components, html
from ...display.charts import Bar, BarChart
from ...display.components import Section
from ...display.html import Content, tag
from ...display.html_charts import figure
from ...encoding.privacy import MIN_ROWS
from .. import amount_audit_text, fairness_charts, fairness_text
from ..fairness_charts import RATE_MEANINGS, figure_in_words

TITLE = "Does the decision treat groups alike?"
MAX_PROXIES = 5  # of each attribute
MIN_PROXY_STRENGTH = 0.005
MAX_MAKE_UP_CHARTS = 2  # for each gap
GRADING = (
    "Each test compares a group with all the other rows. Its grade goes by the gap: A+ up to 2 points, A to 5, B to 8, "
    "C to 15, D to 25, and E beyond."
)
_TESTS = {
    "independence": "Share that gets {outcome} (independence)",
    "separation": "Share that gets {outcome}, of those who truly should (separation)",
    "sufficiency": "Share that truly should get {outcome}, of those who do (sufficiency)",
}


def _of_leading_class(results: AuditResults, position: int) -> pd.DataFrame:
    table = results.groups_to_publish[position]
    return table[table["target_label"] == results.leading_class]


def _worst_row(results: AuditResults) -> pd.Series | None:
    """Return the row of the group table for the worst treated group of all attributes, or else for the widest gap."""
    rows = (causes.compared_row(results, name, None) for name in results.audit.request.attributes)
    gap = f"{results.audit.leading_figure}_gap"

    def badness(row: pd.Series) -> tuple:
        shortfall = -row["selection_rate_ratio"] if results.audit.has_verdicts else abs(row[gap])
        return row["four_fifths"] == FAILS, not row["too_small"], shortfall

    return max((row for row in rows if row is not None and not math.isnan(badness(row)[2])), key=badness, default=None)


def _gap_to_publish(results: AuditResults, row: pd.Series | None) -> Gap | None:
    if row is None or not results.can_explain_gaps or not row[f"{results.audit.leading_figure}_gap"]:
        return None
    gap = causes.explain_row(results, row)
    return gap if gap.groups["rows"].min() >= MIN_ROWS else None


def _cause_sentences(gap: Gap) -> list[str]:
    """Return what accounts for most of a gap, what remains, and any doubt about that."""
    widening = [cause for cause in clear_causes(gap) if cause.contribution * gap.gap > 0]
    sentences = ["No other column accounts for it."]
    if widening:
        name, size = widening[0].name, gap.number_format.change(widening[0].contribution)
        sentences = [f"Of the columns, {name} accounts for the largest part ({size})."]
    remainder = gap.with_interval(gap.remainder, gap.remainder_interval)
    return [*sentences, f"Between rows that are otherwise alike, the gap is {remainder}.", *gap.doubts]


def audit_opening(results: AuditResults) -> Content:
    """Return the worst treated group with its gap and its cause, and the chart of its attribute."""
    audit = results.audit
    headline = components.lead(fairness_text.headline(results), name="finding")
    assumption = components.note(fairness_text.outcome_for_readers(audit))
    worst = _worst_row(results)
    if worst is None:
        return headline, assumption
    table = _of_leading_class(results, list(audit.request.attributes).index(worst["attribute"]))
    reference = table[table["group"] == worst["reference"]].iloc[0]
    if not reference["is_shown"]:
        return headline, assumption
    leading, outcome = audit.leading_figure, audit.outcome_for_readers(results.leading_class)
    own, other = (figure_in_words(table, leading, row[leading]) for row in (worst, reference))
    group, other_group = (audit.group_for_readers(row["attribute"], row["group"]) for row in (worst, reference))
    meaning = f"mean {outcome}" if audit.amounts else f"get {outcome}"
    is_worst = audit.has_verdicts and worst[f"{leading}_gap"] < 0
    figures = [(group, "the worst treated group" if is_worst else "the group with the widest gap")]
    figures += [(own, f"{meaning} in that group"), (other, f"{meaning} where {other_group}")]
    gap = _gap_to_publish(results, worst)
    causes_text = None
    if gap:
        figures.append((gap.number_format.change(gap.remainder), "of the gap is left between like and like"))
        size = gap.with_interval(gap.gap, gap.gap_interval)
        causes_text = components.lead(f"Where {group}, the gap is {size}.", *_cause_sentences(gap), name="cause")
    chart = figure(fairness_charts.groups_chart(audit, [table], leading), name="worst")
    return components.key_figures(figures), causes_text, headline, assumption, chart


def _criteria_table(results: AuditResults, position: int) -> Content:
    """Return a row for each criterion, with its worst treated group."""
    audit, scores = results.audit, results.scores[position]
    rows = []
    for criterion in ["independence"] if audit.request.truth is None else _TESTS:
        nameable = scores[scores[f"{criterion}_evidence"] >= MIN_ROWS]
        worst = criteria.worst_row(nameable, criterion, results.leading_class)
        label = results.leading_class if worst is None else worst["target_label"]
        test = _TESTS[criterion].format(outcome=audit.outcome_for_readers(label))
        if worst is None:
            is_measured = scores[f"{criterion}_score"].notna().any()
            rows.append([test, "Too few rows to judge" if is_measured else "Not measurable", "", "", ""])
            continue
        grade = criteria.grade(worst[f"{criterion}_score"])
        doubt = "" if worst[f"{criterion}_is_significant"] or grade.startswith("A") else ", but it may be chance"
        rates = (share_in_words(worst[f"{criterion}_{part}"]) for part in ("rate", "rest"))
        rows.append(
            [
                test,
                audit.group_for_readers(audit.attributes[position].name, worst["sensitive_value"]),
                *rates,
                grade + doubt,
            ]
        )
    group = "Worst treated group" if audit.has_verdicts else "Widest gap"
    return components.note(GRADING), components.table(["Test", group, "In that group", "In the others", "Grade"], rows)


def _errors_table(results: AuditResults, table: pd.DataFrame) -> Content:
    """Return each group's error rates or errors, with their likely ranges."""
    meanings = dict(list(amount_audit_text.FIGURE_NAMES.items())[1:]) if results.audit.amounts else RATE_MEANINGS
    shown = table[table["is_shown"]]

    def cell(group: dict, name: str) -> str:
        value, low, high = (figure_in_words(shown, name, group[f"{name}{end}"]) for end in ("", "_low", "_high"))
        return "not measurable" if math.isnan(group[f"{name}_low"]) else f"{value} ({low} to {high})"

    rows = ([str(group["group"]), *(cell(group, name) for name in meanings)] for group in shown.to_dict("records"))
    outcome = results.audit.outcome_for_readers(results.leading_class)
    return tag("h3", f"How {'far off' if results.audit.amounts else 'often right'} is {outcome}?"), components.table(
        [str(table["attribute"].iloc[0]), *meanings.values()], rows
    )


def _proxy_content(name: str, proxies: pd.DataFrame) -> Content:
    """Return the columns that best predict the attribute `name`."""
    title = f"Which columns give {name} away?"
    strongest = proxies[proxies["strength"] >= MIN_PROXY_STRENGTH].head(MAX_PROXIES)
    if strongest.empty:
        return tag("p", f"No other column gives {name} away by itself.")
    bars = [Bar(str(column), 0, size, share_in_words(size), "size", mark=1) for _, column, size in strongest.to_numpy()]
    return figure(
        BarChart(title=title, note="A column that tells the group for certain has 100%.", bars=bars, is_chance=True)
    )


def _gap_content(gap: Gap) -> Content:
    findings = tag("ul", (tag("li", passage) for passage in gap.sentences))
    make_up = components.cards(gap_charts.make_up_charts(gap)[:MAX_MAKE_UP_CHARTS], "")
    return figure(gap_charts.split_chart(gap)), make_up, tag("details", tag("summary", "The gap in words"), findings)


def _attribute_content(results: AuditResults, position: int, proxies: pd.DataFrame) -> Iterator[Content]:
    audit = results.audit
    name = audit.attributes[position].name
    table = results.groups_to_publish[position]
    for _, of_class in list(table.groupby("outcome", sort=False))[: 1 if len(audit.classes.names) <= 2 else None]:
        if of_class["is_shown"].any():
            yield figure(fairness_charts.groups_chart(audit, [of_class], audit.leading_figure))
    yield components.paragraphs(fairness_text.unpredicted_sentences(audit, position))
    if audit.amounts:
        yield tag("p", " ".join(amount_audit_text.group_sentences(audit, table)))
    else:
        yield _criteria_table(results, position)
    if audit.request.truth is not None:
        yield _errors_table(results, _of_leading_class(results, position))
    if gap := _gap_to_publish(results, causes.compared_row(results, name, None)):
        yield _gap_content(gap)
    if len(own := proxies[[attribute == name for attribute in proxies["attribute"]]] if len(proxies) else proxies):
        yield _proxy_content(str(name), own)


def _intersections(results: AuditResults) -> Iterator[Content]:
    audit = results.audit
    for position, attributes in enumerate(results.crossed, len(audit.attributes)):
        table = _of_leading_class(results, position)
        grid = fairness_charts.intersection_grid(audit, attributes, results.all_crosstabs[position], table)
        if grid or table["is_shown"].any():
            yield figure(grid or fairness_charts.groups_chart(audit, [table], audit.leading_figure))


def write_fairness(path: Path, results: AuditResults, proxies: pd.DataFrame, source: str | None) -> None:
    """Write the page of an audit, from its results `to_publish`."""
    audit = results.audit
    sections = [
        Section(
            "attribute",
            f"How are the groups of {attribute.name} treated?",
            list(_attribute_content(results, j, proxies)),
            f"-{j}",
        )
        for j, attribute in enumerate(audit.attributes)
    ]
    if grids := list(_intersections(results)):
        sections.append(Section("intersections", "How are combinations of groups treated?", grids))
    notes = components.paragraphs(fairness_text.coverage_sentences(results))
    method = components.note(fairness_text.caution(audit), components.LIKELY_RANGE)
    sections.append(components.provenance(fairness_text.provenance_facts(results, source), notes, method))
    html.write_page(path, TITLE, components.body(audit_opening(results), sections))
