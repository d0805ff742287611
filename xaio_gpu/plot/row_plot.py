"""The waterfall of one row."""

from collections.abc import Hashable

import numpy as np

from ..common.formatting import NumberFormat, count_in_words
from ..explainer import Explainer
from ..explanation.explanation import Explanation, name_of_row
from ..explanation.waterfall import Waterfall, waterfalls
from ..report.theme import GREY, INK, TONES, tone_of
from . import drawing
from .drawing import Axes, shorten, text_style
from .plot_inputs import Plottable, explanation_of, number_format_for, push_units

MAX_STEPS = 13  # Beyond these, the weakest features share the last step.


def _chosen_row(source: Plottable, row: int, row_id: Hashable) -> Explanation:
    """Return the explanation of the row with this id or, if that is None, of the row at this position."""
    if row_id is not None:
        if isinstance(source, Explainer):
            return source.sample(ids=[row_id])[0]
        return explanation_of(source).with_ids([row_id])[0]
    explanation = explanation_of(source)
    if not -len(explanation) <= row < len(explanation):
        raise ValueError(f"row is {row}, but there are {len(explanation):,} rows. Give a position, or id=.")
    return explanation[row]


def _draw_waterfall(exact: Waterfall, base_words: str, number_format: NumberFormat, ax: Axes | None) -> Axes:
    """Draw a row's steps. The bars have their true lengths, and their numbers are rounded so that they add up."""
    rounded = exact.rounded(number_format)
    names = [step.name for step in exact.steps]
    pushes = [step.push for step in exact.steps]
    texts = [number_format.number(step.push, "+") for step in rounded.steps]
    colours = [TONES[tone_of(push)] for push in pushes]
    totals = [(base_words, exact.base, ":"), ("model" if exact.support is None else "expected", exact.worth, "--")]
    if exact.actual is not None and rounded.actual is not None:
        names.append("not explained")
        pushes.append(exact.actual - exact.worth)
        texts.append(number_format.number(rounded.actual - rounded.worth, "+"))
        colours.append(GREY)
        totals.append(("actual", exact.actual, "-"))
    ends = exact.base + np.cumsum([0, *pushes])
    y = np.arange(len(pushes))
    extent = float(np.ptp(ends)) or 1.0

    ax = drawing.prepare_axes(ax, len(names) + 1, width=9)
    ax.barh(y, pushes, height=0.68, left=ends[:-1], color=colours)
    ax.vlines(ends[1:-1], y[:-1] + 0.34, y[:-1] + 0.66, INK, linewidth=0.8)
    background = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    for row, text in enumerate(texts):
        right = max(ends[row], ends[row + 1])
        ax.annotate(text, (right, row), (4, 0), textcoords="offset points", va="center", color=INK, bbox=background)
    for word, value, style in totals:
        label = f"{word}: {number_format.mean(value)}"
        ax.axvline(value, color=INK, linestyle=style, linewidth=0.9, zorder=0, label=label)
    ax.set_xlim(ends.min() - 0.05 * extent, ends.max() + 0.16 * extent)
    drawing.format_ticks(ax.xaxis, is_chance=number_format.is_chance, unit="%" if number_format.is_chance else "")
    drawing.label_rows(ax, names, width=30)
    placement = {
        "loc": "lower left",
        "bbox_to_anchor": (0, 1),
        "borderaxespad": 0,
        "borderpad": 0.2,
        "columnspacing": 1,
    }
    ax.legend(ncols=3, frameon=False, handlelength=1.4, **placement)
    return ax


def waterfall(
    source: Plottable, row: int = 0, target: Hashable | None = None, *, id: Hashable = None, ax: Axes | None = None
) -> Axes:
    """Plot one row's explanation, as steps from the base value through its Shapley values to what is expected.

    If the row's own target is known, a last grey step shows the residual.

    Args:
        source: A fitted Explainer, or an Explanation.
        row: The row's position. After a fit on Dask or in batches, it counts among those of `sample_ids_to_display`.
        target: The class to draw. By default, the "yes" of two classes. Of more, it is the row's own class, or its
            likeliest one if it has none.
        id: The row's id, instead of its position.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    one_row = _chosen_row(source, row, id)
    form = one_row.target
    class_position = int(one_row.classes[0]) if target is None and len(form.names) > 2 else form.class_position(target)
    chart = waterfalls(one_row, [class_position])[class_position][0]
    if len(chart.steps) > MAX_STEPS:
        chart = chart.with_merged({step.feature for step in chart.steps[MAX_STEPS - 1 :]})
    residual = 0 if chart.actual is None else chart.actual - chart.worth
    number_format = number_format_for(form, chart.worth - chart.base, residual, *(step.push for step in chart.steps))
    ax = _draw_waterfall(chart, form.base_words, number_format, ax)
    support = "" if chart.support is None else f"; support: {count_in_words(chart.support, 'row')}"
    drawing.set_titles(ax, "", f"pushes in {push_units(form)}{support}")
    title = f"{shorten(form.title(class_position), 30, 1)}, for row {shorten(name_of_row(one_row), 20, 1)}"
    ax.set_title(title, loc="left", fontweight="bold", pad=24, **text_style())
    return ax
