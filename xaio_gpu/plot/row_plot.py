"""The waterfall of one row."""

from collections.abc import Hashable

import numpy as np

from ..common.figures import Figures, counted
from ..explainer import Explainer
from ..explanation.explanation import Explanation, name_of_row
from ..explanation.waterfall import Waterfall, ways
from ..report import theme
from ..report.theme import GREY, INK, TONES, Axes, as_text, short, tone_of
from .plot_inputs import Plottable, figures_for, rows_of, units

MAX_STEPS = 13


def _chosen_row(source: Plottable, row: int, row_id: Hashable) -> Explanation:
    if row_id is not None:
        return (source.sample(ids=[row_id]) if isinstance(source, Explainer) else rows_of(source).with_ids([row_id]))[0]
    explanation = rows_of(source)
    if not -len(explanation) <= row < len(explanation):
        raise ValueError(f"row is {row}, but there are {len(explanation):,} rows. Give a position, or id=.")
    return explanation[row]


def _draw(way: Waterfall, figures: Figures, ax: Axes | None) -> Axes:
    """The bars have their true lengths, and the figures are rounded so that they add up."""
    shown = way.as_shown(figures)
    names = [step.name for step in way.steps]
    pushes = [step.push for step in way.steps]
    texts = [figures.number(step.push, "+") for step in shown.steps]
    colours = [TONES[tone_of(push)] for push in pushes]
    totals = [("overall", way.base, ":"), ("model" if way.support is None else "expected", way.expected, "--")]
    if way.actual is not None and shown.actual is not None:
        names.append("not explained")
        pushes.append(way.actual - way.expected)
        texts.append(figures.number(shown.actual - shown.expected, "+"))
        colours.append(GREY)
        totals.append(("actual", way.actual, "-"))
    ends = way.base + np.cumsum([0, *pushes])
    lines = np.arange(len(pushes))
    extent = float(np.ptp(ends)) or 1.0

    ax = theme.axes(ax, len(names) + 1, 9)
    ax.barh(lines, pushes, 0.68, ends[:-1], color=colours)
    ax.vlines(ends[1:-1], lines[:-1] + 0.34, lines[:-1] + 0.66, INK, linewidth=0.8)
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    for line, text in enumerate(texts):
        right = max(ends[line], ends[line + 1])
        ax.annotate(text, (right, line), (4, 0), textcoords="offset points", va="center", color=INK, bbox=backing)
    for word, value, style in totals:
        ax.axvline(value, color=INK, linestyle=style, linewidth=0.9, zorder=0, label=f"{word}: {figures.mean(value)}")
    ax.set_xlim(ends.min() - 0.05 * extent, ends.max() + 0.16 * extent)
    theme.spell_ticks(ax.xaxis, is_chance=figures.is_chance, unit="%" if figures.is_chance else "")
    theme.name_lines(ax, names, width=30)
    position = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0, "borderpad": 0.2, "columnspacing": 1}
    ax.legend(ncols=3, frameon=False, handlelength=1.4, **position)
    return ax


def waterfall(
    source: Plottable, row: int = 0, target: Hashable | None = None, *, id: Hashable = None, ax: Axes | None = None
) -> Axes:
    """One row, from the base value through its Shapley values. The row is chosen by position, or by `id`.

    After a fit on Dask, a position counts among the rows of `sample_ids_to_display`.
    """
    one_row = _chosen_row(source, row, id)
    form = one_row.target
    position = int(one_row.classes[0]) if target is None and len(form.names) > 2 else form.position(target)
    way = ways(one_row, [position])[position][0]
    if len(way.steps) > MAX_STEPS:
        way = way.merging({step.feature for step in way.steps[MAX_STEPS - 1 :]})
    rest = 0 if way.actual is None else way.actual - way.expected
    ax = _draw(way, figures_for(form, way.expected - way.base, rest, *(step.push for step in way.steps)), ax)
    support = "" if way.support is None else f"; support: {counted(way.support, 'row')}"
    theme.titled(ax, "", f"pushes in {units(form)}{support}")
    title = f"{short(form.title(position), 30, 1)}, for row {short(name_of_row(one_row), 20, 1)}"
    ax.set_title(title, loc="left", fontweight="bold", pad=24, **as_text())
    return ax
