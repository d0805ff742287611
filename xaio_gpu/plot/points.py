"""Plots with a point for each row."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..encoding.codebook import Coding
from ..encoding.score_bands import BandCoding
from ..explanation.explanation import Explanation
from ..explanation.levels import FeatureLevels
from ..report import theme
from ..report.theme import GREEN, GREY, INK, PINK, SIZE, Axes, ColourScale, as_text, short
from .plot_inputs import MAX_FEATURES, MAX_POINTS, Plottable, rows_of, units

_FAINT = {"s": 10, "c": SIZE, "alpha": 0.4, "linewidths": 0, "rasterized": True}


def _some(explanation: Explanation) -> Explanation:
    """The rows to draw. Counted and weighted ones are drawn at even steps of their total, so dense means common."""
    size = len(explanation)
    weights = explanation.weights
    if weights is None or not weights.any():
        return explanation[np.random.default_rng(0).choice(size, min(size, MAX_POINTS), replace=False)]
    ends = np.cumsum(weights)
    points = min(int(ends[-1]), MAX_POINTS) if weights.dtype.kind == "i" else MAX_POINTS
    return explanation[np.searchsorted(ends, (np.arange(points) + 0.5) * (ends[-1] / points))]


def _is_ordered(coding: Coding) -> bool:
    """Whether a feature's values run from low to high."""
    return isinstance(coding, BandCoding) or (coding.unit is not None and not coding.pooled)


def _swarm(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Offsets across a line that spread points wider where they are dense."""
    slot = np.clip((values - low) / ((high - low) or 1) * 120, 0, 119).astype(int)
    crowd = np.bincount(slot)[slot]
    return np.random.default_rng(0).uniform(-0.4, 0.4, values.size) * np.sqrt(crowd / crowd.max())


def _colours_by_height(values: np.ndarray, colours: ColourScale) -> np.ndarray:
    heights = pd.Series(values).rank(method="dense").to_numpy()
    return colours.to_rgba((heights - 1) / max(1, heights.max(initial=1) - 1))


def _name_the_ends(ax: Axes, line: int, levels: FeatureLevels, position: int, pushes: np.ndarray) -> None:
    if len(levels.labels) == 1:
        return
    means = levels.means[position]
    for level, end, side in ((means.argmin(), pushes.min(), -1), (means.argmax(), pushes.max(), 1)):
        style = {"ha": "left" if side > 0 else "right", "va": "center", "fontsize": 8, **as_text()}
        ax.annotate(short(levels.words[level], 20, 1), (end, line), (6 * side, 0), textcoords="offset points", **style)


def _mark_missing(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    is_first = not ax.get_legend_handles_labels()[0]
    ax.scatter(x, y, 12, INK, marker="x", linewidths=0.6, label="missing" if is_first else None)
    ax.legend(loc="lower right", frameon=False)


def _add_colour_bar(ax: Axes, colours: ColourScale) -> None:
    bar = ax.figure.colorbar(colours, ax=ax, pad=0.01, aspect=40)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("feature's value", labelpad=-12)
    bar.outline.set_visible(False)


def beeswarm(source: Plottable, target: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
    """Every feature's Shapley values, a point per row (at most 2,000), coloured by how high the feature's value is.

    Values with no order are named at the ends to which they push.
    """
    some = _some(rows_of(source, MAX_POINTS))
    form = some.target
    position = form.position(target)
    values = some.values[:, :, position]
    codebook = some.codebook
    order = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:MAX_FEATURES]
    ax = theme.axes(ax, len(order), 9, 0.5)
    colours = theme.colour_scale(0, 1, "#F0C6DD", PINK, "#3D1230")
    for line, j in enumerate(order):
        x = values[:, j]
        y = line + _swarm(x, values.min(), values.max())
        missing = pd.isna(some.data[:, j])
        if _is_ordered(codebook[j]):
            amounts = some.amounts(codebook[j].name)
            colour = _colours_by_height((some.codes[:, j] if amounts is None else amounts)[~missing], colours)
        else:
            colour = np.array([GREEN])
            _name_the_ends(ax, line, some.levels(codebook[j].name, target), position, x)
        ax.scatter(x[~missing], y[~missing], 9, colour, alpha=0.7, linewidths=0, rasterized=True)
        if missing.any():
            _mark_missing(ax, x[missing], y[missing])
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.margins(x=0.2)
    theme.spell_ticks(ax.xaxis, is_chance=form.units == "probability")
    theme.name_lines(ax, [codebook[j].name for j in order])
    if any(_is_ordered(codebook[j]) for j in order):
        _add_colour_bar(ax, colours)
    return theme.titled(ax, f"Every row's pushes on {short(form.title(position), 40, 1)}", f"push ({units(form)})")


def _against_amounts(ax: Axes, amounts: np.ndarray, pushes: np.ndarray, jitter: np.ndarray) -> None:
    finite = np.isfinite(amounts)
    ax.scatter(amounts[finite], pushes[finite], **_FAINT)
    if not finite.all():
        span = float(np.ptp(amounts[finite])) or 1.0
        x = amounts[finite].max() + span * (0.1 + 0.02 * jitter[~finite])
        word = "missing" if np.isnan(amounts[~finite]).all() else "missing or infinite"
        ax.scatter(x, pushes[~finite], 12, INK, marker="x", linewidths=0.6, label=f"{word}, shown at the right")


def _mark_levels(ax: Axes, levels: FeatureLevels, position: int) -> None:
    ticks = np.arange(len(levels.labels))
    ax.hlines(levels.means[position], ticks - 0.36, ticks + 0.36, PINK, linewidth=2.5, label="mean")
    crowded = max(map(len, levels.words)) * ticks.size > 75
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(ticks, [short(label, 22, 1) for label in levels.words], **slant, **as_text())


def dependence(source: Plottable, feature: Hashable, target: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
    """One feature's Shapley values against its values, a point per row (at most 2,000), with each value's mean."""
    explanation = rows_of(source, MAX_POINTS)
    some = _some(explanation)
    amounts = some.amounts(feature)
    j = some.feature_names.index(feature)
    form = some.target
    position = form.position(target)
    pushes = some.values[:, j, position]
    jitter = np.random.default_rng(0).uniform(-1, 1, len(some))

    ax = theme.axes(ax, 8)
    if amounts is not None and some.codebook[j].edges is not None and np.isfinite(amounts).any():
        _against_amounts(ax, amounts, pushes, jitter)
    else:
        levels = explanation.levels(feature, target)
        ax.scatter(levels.of_code[some.codes[:, j]] + 0.27 * jitter, pushes, **_FAINT)
        _mark_levels(ax, levels, position)
    theme.spell_ticks(ax.yaxis, is_chance=form.units == "probability")
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    name = short(feature, 30, 1)
    return theme.titled(ax, f"How {name} moves {short(form.title(position), 30, 1)}", name, f"push ({units(form)})")
