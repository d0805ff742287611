"""The charts of `display.charts` on Matplotlib's axes. Pages draw the same descriptions."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..display.charts import TOTAL, BarChart, Chart, CurveChart, GridChart, GroupedBars
from ..display.scales import Scale
from ..display.theme import GREY, INK, TONES
from . import drawing
from .drawing import Axes, shorten, text_style

FAINT = "#E3E3E3"
HISTOGRAM_HEIGHT = 0.14  # as a share of the curves' range
NOTE_CHARACTERS_PER_INCH = 14


def _set_ticks(axis: Any, scale: Scale) -> None:
    axis.set_ticks([value for value, _ in scale.ticks], [text for _, text in scale.ticks], **text_style())


def _write_figure(ax: Axes, text: str, x: float, y: float, size: float = 10) -> None:
    ax.annotate(text, (x, y), (5, 0), textcoords="offset points", va="center", color=INK, fontsize=size, **text_style())


def _finish_bars(ax: Axes, scale: Scale, names: Sequence[str], longest_figure: int) -> None:
    """Set the axes of horizontal bars, with room for the figures at their right."""
    ax.set_xlim(scale.low, scale.high + (scale.high - scale.low) * (0.04 + 0.02 * longest_figure))
    _set_ticks(ax.xaxis, scale)
    ax.grid(axis="x", color=FAINT)
    ax.set_axisbelow(True)
    ax.spines["left"].set_visible(False)
    drawing.label_rows(ax, names, width=36)


def _draw_bar_chart(chart: BarChart, ax: Axes | None) -> Axes:
    bars = chart.bars
    ax = drawing.prepare_axes(ax, len(bars), width=9)
    for y, bar in enumerate(bars):
        if bar.tone == TOTAL:
            ax.plot([bar.end] * 2, [y - 0.38, y + 0.38], color=INK, linewidth=2.5, clip_on=False)
        else:
            ax.barh(y, bar.end - bar.start, 0.68, bar.start, color=TONES[bar.tone], alpha=0.6 if bar.is_part else 1)
        interval = bar.interval if bar.interval and bar.interval[0] <= bar.interval[1] else ()
        if interval:
            ax.plot(interval, [y, y], color=INK, linewidth=1, label="_interval")
        if bar.mark is not None:
            ax.plot([bar.mark] * 2, [y - 0.5, y + 0.5], color=INK, linewidth=1.2, label="_mark")
        _write_figure(
            ax, bar.figure, max(bar.start, bar.end, *interval, bar.start if bar.mark is None else bar.mark), y
        )
    _finish_bars(ax, chart.scale, [bar.name for bar in bars], max((len(bar.figure) for bar in bars), default=0))
    if any(bar.is_part for bar in bars):
        for label, bar in zip(ax.get_yticklabels(), bars, strict=True):
            label.set_fontweight("normal" if bar.is_part else "bold")
    return ax


def _add_legend(ax: Axes, *handles: Any) -> None:
    legend = ax.legend(*handles, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderaxespad=0.1)
    for text in legend.get_texts():
        text.set(**text_style())


def _draw_grouped_bars(chart: GroupedBars, ax: Axes | None) -> Axes:
    from matplotlib.patches import Patch

    ax = drawing.prepare_axes(ax, len(chart.names) + 1, width=9, row_height=0.2 + 0.17 * len(chart.series))
    height = 0.8 / len(chart.series)
    for number, series in enumerate(chart.series):
        y = np.arange(len(chart.names)) - 0.4 + (number + 0.5) * height
        ends = np.nan_to_num(series.values, nan=chart.origin)
        colours = [TONES[tone] for tone in series.tones or [series.tone]]
        ax.barh(y, ends - chart.origin, 0.9 * height, chart.origin, color=colours)
        for text, end, row in zip(series.figures, ends, y, strict=True):
            _write_figure(ax, text, max(end, chart.origin), row, size=8)
    ax.axvline(chart.origin, color=INK, linewidth=0.8)
    names = [f"{name} ({size})" for name, size in zip(chart.names, chart.sizes, strict=False)] or chart.names
    _finish_bars(ax, chart.scale, names, max(len(text) for series in chart.series for text in series.figures))
    keys = [Patch(facecolor=TONES["up" if series.tones else series.tone]) for series in chart.series]
    _add_legend(ax, keys, [shorten(series.name, 36, 1) for series in chart.series])
    return ax


def _draw_curve_chart(chart: CurveChart, ax: Axes | None) -> Axes:
    ax = drawing.prepare_axes(ax, rows=8)
    joined, apart = slice(chart.joined), slice(chart.joined, None)
    for series in chart.series:
        colour = TONES[series.tone]
        ax.plot(chart.positions[joined], series.values[joined], color=colour, linewidth=2, label=series.name)
        ax.scatter(chart.positions[apart], series.values[apart], color=colour, marker="_", s=120, linewidths=2)
    span = chart.scale.high - chart.scale.low
    floor = chart.scale.low - span * (HISTOGRAM_HEIGHT + 0.04)
    for (left, right), density in zip(chart.extents, chart.densities, strict=False):
        ax.bar(
            left, density * span * HISTOGRAM_HEIGHT, right - left, floor, align="edge", color=FAINT, ec=FAINT, lw=1.5
        )
    if chart.origin is not None:
        ax.axhline(chart.origin, color=GREY, linestyle="--", linewidth=0.9)
    ax.set(xlim=chart.x_scale[:2], ylim=(floor, chart.scale.high + 0.04 * span))
    _set_ticks(ax.xaxis, chart.x_scale)
    _set_ticks(ax.yaxis, chart.scale)
    ax.grid(axis="y", color=FAINT)
    ax.set_axisbelow(True)
    _add_legend(ax)
    return ax


def _draw_grid_chart(chart: GridChart, ax: Axes | None) -> Axes:
    ax = drawing.prepare_axes(ax, len(chart.row_names) + 1, width=9, row_height=0.55)
    for y, cells in enumerate(chart.cells):
        for x, cell in enumerate(cells):
            ax.barh(y, 0.97, 0.94, x - 0.485, color=TONES[cell.tone], alpha=0.06 + 0.6 * cell.strength**0.7)
            text = "\n".join(filter(None, [cell.figure, cell.remark]))
            ax.text(x, y, text, ha="center", va="center", color=INK, fontsize=9, **text_style())
    ax.set_xticks(range(len(chart.column_names)), [shorten(name, 14) for name in chart.column_names], **text_style())
    ax.tick_params(top=False, bottom=False, labeltop=True, labelbottom=False)
    ax.set_xlim(-0.5, len(chart.column_names) - 0.5)
    ax.spines[:].set_visible(False)
    drawing.label_rows(ax, chart.row_names)
    return ax


def draw(chart: Chart, ax: Axes | None) -> Axes:
    """Draw a chart on `ax`, or else on a new figure, with its note below it. Return the axes."""
    note, y_label = chart.note, ""
    if isinstance(chart, BarChart):
        ax = _draw_bar_chart(chart, ax)
    elif isinstance(chart, GroupedBars):
        ax = _draw_grouped_bars(chart, ax)
    elif isinstance(chart, CurveChart):
        ax = _draw_curve_chart(chart, ax)
    else:
        assert isinstance(chart, GridChart)
        ax = _draw_grid_chart(chart, ax)
        note, y_label = f"Across: {shorten(chart.column_title, 40, 1)}. {note}", shorten(chart.row_title, 30, 1)
    inches = ax.get_position().width * ax.figure.get_figwidth()
    width = math.floor(inches * NOTE_CHARACTERS_PER_INCH * (1 if isinstance(chart, CurveChart) else 0.8))
    drawing.set_titles(ax, "", textwrap.fill(note, max(width, 20), max_lines=4, placeholder=" …"), y_label)
    ax.xaxis.label.set_fontsize(9)
    ax.set_title(
        shorten(chart.title, 70, 1), loc="left", fontweight="bold", pad=24 if ax.get_legend() else 8, **text_style()
    )
    return ax
