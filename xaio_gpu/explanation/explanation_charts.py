"""The charts that every explanation has, the ranking and a row's waterfall, and its display in a notebook."""

from collections.abc import Hashable, Sequence

import numpy as np

from ..common.formatting import NumberFormat, count_in_words, list_in_words
from ..display import components, html
from ..display.charts import TOTAL, Bar, BarChart
from ..display.html_charts import figure
from ..display.theme import tone_of
from ..encoding.target_form import TargetForm
from .explanation import Explanation, name_of_row
from .waterfall import Waterfall, waterfalls

MAX_RANKED = 10  # the bars of an opening's ranking
MAX_STEPS = 13  # Beyond these, the weakest features share the last step of a waterfall.


def units_in_words(form: TargetForm) -> str:
    """Return the units of a Shapley value, such as "percentage points"."""
    if form.units == "probability":
        return "percentage points"
    return f"units of {form.names[0]}" if form.units == "target" else form.units


def ranking_chart(
    title: str,
    names: Sequence[Hashable],
    importances: Sequence[float],
    form: TargetForm | None,
    max_bars: int = MAX_RANKED,
    chance_levels: Sequence[float] | None = None,
) -> BarChart:
    """Return a bar for each of the first features. One that does not pass its chance level is grey."""
    number_format = NumberFormat.for_sizes(form is not None and form.units == "probability", *importances)
    marks = [None] * len(names) if chance_levels is None else chance_levels
    bars = [
        Bar(
            str(name),
            0,
            size,
            number_format.change(size, ""),
            "size" if mark is None or size > mark else "grey",
            mark=mark,
        )
        for name, size, mark in zip(names[:max_bars], importances, marks, strict=False)
    ]
    notes = [f"How far the column moves a row on average, up or down, in {units_in_words(form)}."] if form else []
    notes += ["Chance could reach the mark."] * (chance_levels is not None)
    notes += [f"Not shown: {len(names) - max_bars:,} weaker ones."] * (len(names) > max_bars)
    return BarChart(title=title, note=" ".join(notes), bars=bars, is_chance=number_format.is_chance, are_changes=True)


def with_few_steps(waterfall: Waterfall) -> Waterfall:
    """Return the waterfall with its weakest features merged, if it has too many."""
    if len(waterfall.steps) <= MAX_STEPS:
        return waterfall
    return waterfall.with_merged({step.feature for step in waterfall.steps[MAX_STEPS - 1 :]})


def waterfall_chart(rounded: Waterfall, form: TargetForm, number_format: NumberFormat, title: str = "") -> BarChart:
    """Return the chart of a rounded waterfall. An actual class is no figure, so only other targets get a residual."""

    def total(name: str, value: float) -> Bar:
        return Bar(name, value, value, number_format.mean(value), TOTAL)

    bars = [total(form.base_words.capitalize(), rounded.base)]
    for step in rounded.steps:
        tone = "grey" if step.feature is None else tone_of(step.push)
        bars.append(Bar(step.name, bars[-1].end, bars[-1].end + step.push, number_format.change(step.push), tone))
    bars.append(total("The model's output" if rounded.support is None else "Expected for such a row", rounded.worth))
    if rounded.actual is not None and form.kind != "classes":
        residual = number_format.change(rounded.actual - rounded.worth)
        bars += [Bar("Not explained", rounded.worth, rounded.actual, residual, "grey"), total("Actual", rounded.actual)]
    return BarChart(title=title, bars=bars, is_chance=number_format.is_chance)


def row_chart(row: Explanation, target: Hashable | None = None) -> tuple[BarChart, str]:
    """Return the waterfall of one row, and its sentence.

    By default it is of the "yes" of two classes. Of more, it is of the row's own class, or else its likeliest.
    """
    form = row.target
    position = int(row.classes[0]) if target is None and len(form.names) > 2 else form.class_position(target)
    exact = waterfalls(row, [position])[position][0]
    exact = with_few_steps(exact.with_merged({step.feature for step in exact.steps if not step.push}))
    residual = 0 if exact.actual is None or form.kind == "classes" else exact.actual - exact.worth
    sizes = exact.worth - exact.base, residual, *(step.push for step in exact.steps)
    number_format = NumberFormat.for_sizes(form.units == "probability", *sizes)
    rounded = exact.rounded(number_format)
    chart = waterfall_chart(rounded, form, number_format, f"{form.title(position)}, for row {name_of_row(row)}")
    return chart, rounded.sentence(form.title(position), number_format, form.base_words)


def notebook_display(explanation: Explanation) -> str:
    """Return one row as its waterfall, or several as their key figures and their ranking."""
    form = explanation.target
    if len(explanation) == 1:
        chart, sentence = row_chart(explanation)
        return html.in_notebook(chart.title, components.lead(sentence), figure(chart, with_title=False))
    title = f"Explanation of {form.title(None)} in {count_in_words(len(explanation), 'row')}"
    if not len(explanation):
        return html.in_notebook(title)
    position = form.class_position(None) if len(form.names) <= 2 else int(explanation.base_values.argmax())
    base = explanation.base_values[position]
    mean = np.average(explanation.worth[:, position], weights=explanation.weights)
    number_format = NumberFormat.for_sizes(form.units == "probability", base, mean)
    ranking = explanation.global_importance().query("importance > 0")
    figures = [
        (number_format.mean(mean), f"is expected for {form.title(position)} in these rows"),
        (number_format.mean(base), form.base_words),
        (f"{len(ranking):,} of {len(explanation.feature_names):,}", "columns move these rows"),
    ]
    if ranking.empty:
        return html.in_notebook(title, components.key_figures(figures))
    chart = ranking_chart("", ranking["feature"].tolist(), ranking["importance"].tolist(), form)
    finding = components.lead(f"These rows are moved most by {list_in_words(ranking['feature'][:3])}.")
    return html.in_notebook(title, components.key_figures(figures), finding, figure(chart, with_title=False))
