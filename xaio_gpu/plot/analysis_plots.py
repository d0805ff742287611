"""The plots of segments, of a gap, and of drift."""

import numpy as np
import pandas as pd

from ..analyses.drift import STABLE
from ..analyses.gap.gap_result import Gap
from ..common.figures import Figures, counted
from ..report import theme
from ..report.theme import DOWN, GREY, INK, PINK, SIZE, UP, Axes, short
from .plot_inputs import MAX_FEATURES

_WHISKERS = {"fmt": "none", "ecolor": INK, "capsize": 3, "linewidth": 1}


def _check_columns(table: object, column: str, method: str) -> None:
    if not isinstance(table, pd.DataFrame) or column not in table:
        raise TypeError(f"This is not a table from {method}. Pass what that returned.")


def _label_bars(ax: Axes, texts: list[str], ends: np.ndarray) -> None:
    """To the right of each bar and its whisker."""
    for line, (text, end) in enumerate(zip(texts, ends, strict=True)):
        ax.annotate(text, (end, line), (5, 0), textcoords="offset points", va="center", color=INK, **theme.as_text())
    ax.use_sticky_edges = False
    ax.margins(x=0.22)


def _whiskers(ax: Axes, low: np.ndarray, high: np.ndarray) -> None:
    ax.errorbar((low + high) / 2, range(low.size), xerr=(high - low) / 2, **_WHISKERS)


def segments(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A bar from the overall mean to each segment's, with its interval. It takes a gap's segments too."""
    _check_columns(table, "conditions", "segments()")
    table = table.head(MAX_FEATURES)
    ax = theme.axes(ax, len(table), width=9.5, line_height=0.65)
    if table.empty:
        ax.set(xticks=[], yticks=[])
        return theme.titled(ax, "No segment stands out")
    mean, overall, low, high = (table[name].to_numpy() for name in ("mean", "overall", "low", "high"))
    ax.barh(range(len(table)), mean - overall, 0.6, overall, color=np.where(mean > overall, UP, DOWN))
    _whiskers(ax, low, high)
    lines = np.arange(len(table))
    ax.vlines(overall, lines - 0.5, lines + 0.5, INK, linewidth=0.8)
    is_a_gap = "contribution" in table
    figures = Figures.for_sizes(table["units"].iloc[0] == "probability", *mean)
    spelled = figures.change if is_a_gap else figures.mean
    sizes = [
        f"{'about ' if one.is_cautious else ''}{spelled(one.mean)} ({counted(one.rows, 'row')})"
        for one in table.itertuples()
    ]
    theme.spell_ticks(ax.xaxis, is_chance=figures.is_chance, unit="%" if figures.is_chance and not is_a_gap else "")
    _label_bars(ax, sizes, np.maximum(high, overall))
    has_one_class = table["target"].nunique() == 1
    names = table["where"] if has_one_class else table["title"] + ": " + table["where"]
    theme.name_lines(ax, list(names), width=44, lines=3)
    ax.spines["left"].set_visible(False)
    subject = short(table["title"].iloc[0], 40, 1) if has_one_class else "each class"
    if is_a_gap:
        return theme.titled(
            ax, f"Where the gap in {subject} sits", "the gap between like and like, with its 95% interval"
        )
    return theme.titled(ax, f"Where {subject} stands out", "mean, from the overall one, with its 95% interval")


def gap(result: Gap, *, ax: Axes | None = None) -> Axes:
    """A waterfall from the first group's mean to the second's: each feature's mix, and then the remainder."""
    if not isinstance(result, Gap):
        raise TypeError(f"Cannot plot a {type(result).__name__} as a gap. Pass what explain_gap returned.")
    figures = result.figures
    mix = result.mix
    steps = np.append(mix["contribution"], result.remainder)
    low = np.append(mix["low"], result.remainder_interval[0])
    high = np.append(mix["high"], result.remainder_interval[1])
    starts = np.append(np.cumsum(steps) - steps, 0)
    steps, low, high = (
        np.append(steps, result.gap),
        np.append(low, result.gap_interval[0]),
        np.append(high, result.gap_interval[1]),
    )
    starts, steps, low, high = (part * (100 if figures.is_chance else 1) for part in (starts, steps, low, high))
    ax = theme.axes(ax, steps.size, width=9.0)
    colours = [*np.where(steps[:-1] > 0, UP, DOWN), SIZE]
    ax.barh(range(steps.size), steps, 0.68, starts, color=colours)
    _whiskers(ax, starts + low, starts + high)
    names, shown, _ = zip(*result.steps(), strict=True)
    texts = [figures.number(step, "+") for step in [*shown, result.gap]]
    _label_bars(ax, texts, starts + np.maximum(high, 0))
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.spines["left"].set_visible(False)
    theme.name_lines(ax, [*names, "The whole gap"])
    first, second = (short(name, 20, 1) for name in result.between)
    title = f"Why {short(result.title, 30, 1)} differs: {short(result.by, 20, 1)} {second} less {first}"
    return theme.titled(ax, title, f"{'percentage points' if figures.is_chance else 'difference'}, with 95% intervals")


def drift(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A bar for each feature's PSI. Those that have drifted are in colour."""
    _check_columns(table, "psi", "drift()")
    table = table.head(MAX_FEATURES)
    psi = table["psi"].to_numpy()
    ax = theme.axes(ax, len(table))
    ax.barh(range(len(table)), psi, 0.68, color=np.where(table["drifted"], PINK, GREY))
    ax.axvline(STABLE, color=INK, linewidth=0.8, linestyle=":", label=f"stable below {STABLE}")
    texts = [
        f"{one:.2f}{', drifted' if drifted else ''}"
        for one, drifted in zip(psi, table["drifted"].tolist(), strict=True)
    ]
    _label_bars(ax, texts, psi)
    ax.set_xlim(0, 1.25 * max(psi.max(), STABLE))
    ax.legend(loc="lower right", frameon=False)
    theme.name_lines(ax, list(table["feature"]))
    title = "What has drifted" if table["drifted"].any() else "No explained feature has drifted"
    return theme.titled(ax, title, "population stability index (PSI)")
