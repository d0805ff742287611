"""The plots of segments, of a gap, and of drift."""

import numpy as np
import pandas as pd

from ..analyses.drift.drift_result import STABLE_PSI
from ..analyses.gap.gap_result import Gap
from ..common.formatting import NumberFormat, count_in_words
from ..report.theme import DOWN, GREY, INK, PINK, SIZE, UP
from . import drawing
from .drawing import Axes, shorten
from .plot_inputs import MAX_FEATURES

_WHISKER_STYLE = {"fmt": "none", "ecolor": INK, "capsize": 3, "linewidth": 1}


def _check_table(table: object, column: str, method: str) -> None:
    """Raise TypeError unless this is a table with `column`, by which the result of `method` is recognised."""
    if not isinstance(table, pd.DataFrame) or column not in table:
        raise TypeError(f"This is not a table from {method}. Pass what that returned.")


def _label_bars(ax: Axes, texts: list[str], ends: np.ndarray) -> None:
    """Write a text beside each bar, to the right of its entry in `ends`."""
    for row, (text, end) in enumerate(zip(texts, ends, strict=True)):
        ax.annotate(
            text, (end, row), (5, 0), textcoords="offset points", va="center", color=INK, **drawing.text_style()
        )
    ax.use_sticky_edges = False
    ax.margins(x=0.22)


def _draw_whiskers(ax: Axes, low: np.ndarray, high: np.ndarray) -> None:
    ax.errorbar((low + high) / 2, range(low.size), xerr=(high - low) / 2, **_WHISKER_STYLE)


def segments(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot segments, each as a bar from the overall mean to its own, with its 95% interval.

    Args:
        table: The result of `Explainer.segments`, or a gap's `segments`. The first 24 are drawn.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    _check_table(table, "conditions", "segments()")
    table = table.head(MAX_FEATURES)
    ax = drawing.prepare_axes(ax, len(table), width=9.5, row_height=0.65)
    if table.empty:
        ax.set(xticks=[], yticks=[])
        return drawing.set_titles(ax, "No segment stands out")
    mean, overall, low, high = (table[name].to_numpy() for name in ("mean", "overall", "low", "high"))
    y = np.arange(len(table))
    ax.barh(y, mean - overall, height=0.6, left=overall, color=np.where(mean > overall, UP, DOWN))
    _draw_whiskers(ax, low, high)
    ax.vlines(overall, y - 0.5, y + 0.5, INK, linewidth=0.8)
    is_gap = "contribution" in table
    number_format = NumberFormat.for_sizes(table["units"].iloc[0] == "probability", *mean)
    format_mean = number_format.change if is_gap else number_format.mean
    texts = [
        f"{'about ' if segment.is_cautious else ''}{format_mean(segment.mean)} ({count_in_words(segment.rows, 'row')})"
        for segment in table.itertuples()
    ]
    unit = "%" if number_format.is_chance and not is_gap else ""
    drawing.format_ticks(ax.xaxis, is_chance=number_format.is_chance, unit=unit)
    _label_bars(ax, texts, np.maximum(high, overall))
    has_one_class = table["target"].nunique() == 1
    names = table["where"] if has_one_class else table["title"] + ": " + table["where"]
    drawing.label_rows(ax, list(names), width=44, lines=3)
    ax.spines["left"].set_visible(False)
    subject = shorten(table["title"].iloc[0], 40, 1) if has_one_class else "each class"
    if is_gap:
        title, x_label = f"Where the gap in {subject} sits", "the gap between similar rows"
    else:
        title, x_label = f"Where {subject} stands out", "each segment's mean, drawn from the overall mean"
    return drawing.set_titles(ax, title, f"{x_label}, with its 95% interval")


def gap(result: Gap, *, ax: Axes | None = None) -> Axes:
    """Plot the gap between two groups as a waterfall, with 95% intervals.

    There is a bar for any volume, for each feature's part of the mix, for the remainder, and for the whole gap.

    Args:
        result: The result of `explain_gap`.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    if not isinstance(result, Gap):
        raise TypeError(f"Cannot plot a {type(result).__name__} as a gap. Pass what explain_gap returned.")
    number_format = result.number_format
    _, sizes, intervals = zip(*result.unrounded_steps(), strict=True)
    parts = np.array(sizes)
    starts = np.append(np.cumsum(parts) - parts, 0) * number_format.scale
    steps = np.append(parts, result.gap) * number_format.scale
    low, high = np.array([*intervals, result.gap_interval]).T * number_format.scale
    ax = drawing.prepare_axes(ax, steps.size, width=9.0)
    colours = [*np.where(steps[:-1] > 0, UP, DOWN), SIZE]
    ax.barh(range(steps.size), steps, height=0.68, left=starts, color=colours)
    _draw_whiskers(ax, starts + low, starts + high)
    names, rounded_steps, _ = zip(*result.steps(), strict=True)
    texts = [number_format.number(step, "+") for step in [*rounded_steps, result.gap]]
    _label_bars(ax, texts, starts + np.fmax(high, np.maximum(steps, 0)))
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.spines["left"].set_visible(False)
    drawing.label_rows(ax, [*names, "The whole gap"])
    first, second = (shorten(name, 20, 1) for name in result.between)
    title = f"Why {shorten(result.title, 30, 1)} differs: {shorten(result.by, 20, 1)} {second} minus {first}"
    units = "percentage points" if number_format.is_chance else "difference"
    return drawing.set_titles(ax, title, f"{units}, with 95% intervals")


def drift(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot each feature's population stability index (PSI) as a bar, in colour if the feature has drifted.

    Args:
        table: The result of `Explainer.drift`. The first 24 columns are drawn or, by group, the 24 worst.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    _check_table(table, "psi", "drift()")
    table = table[table["psi"].notna()]
    if "group" in table:
        table = table.sort_values(["drifted", "psi"], ascending=False, kind="stable")
        table = table.assign(feature=table["group"].map(str) + ": " + table["feature"].map(str))
    table = table.head(MAX_FEATURES)
    psi = table["psi"].to_numpy()
    ax = drawing.prepare_axes(ax, len(table))
    ax.barh(range(len(table)), psi, height=0.68, color=np.where(table["drifted"], PINK, GREY))
    ax.axvline(STABLE_PSI, color=INK, linewidth=0.8, linestyle=":", label=f"stable below {STABLE_PSI}")
    texts = [
        f"{value:.2f}{', drifted' if drifted else ''}"
        for value, drifted in zip(psi, table["drifted"].tolist(), strict=True)
    ]
    _label_bars(ax, texts, psi)
    ax.set_xlim(0, 1.25 * max(psi.max(), STABLE_PSI))
    ax.legend(loc="lower right", frameon=False)
    drawing.label_rows(ax, list(table["feature"]))
    title = "What has drifted" if table["drifted"].any() else "No column has drifted"
    return drawing.set_titles(ax, title, "population stability index (PSI)")
