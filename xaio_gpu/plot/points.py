"""The scatter plots, which have a point for each row: the beeswarm, and the dependence plot."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..display.theme import GREEN, GREY, INK, PINK, SIZE
from ..encoding.codebook import Coding
from ..encoding.score_bands import BandCoding
from ..explanation.explanation import Explanation
from ..explanation.levels import FeatureLevels
from . import drawing
from .drawing import Axes, ColourScale, shorten, text_style
from .plot_inputs import MAX_FEATURES, MAX_POINTS, Plottable, explanation_of, push_units

_POINT_STYLE = {"s": 10, "c": SIZE, "alpha": 0.4, "linewidths": 0, "rasterized": True}


def _rows_to_draw(explanation: Explanation) -> Explanation:
    """Return a sample of at most MAX_POINTS rows, the same at each call.

    Records with counts or weights are picked at even steps of their running total, so a heavy one may be drawn several
    times, and dense points mean common rows.
    """
    size = len(explanation)
    weights = explanation.weights
    if weights is None or not weights.any():
        return explanation[np.random.default_rng(0).choice(size, min(size, MAX_POINTS), replace=False)]
    ends = np.cumsum(weights)
    points = min(int(ends[-1]), MAX_POINTS) if weights.dtype.kind == "i" else MAX_POINTS
    return explanation[np.searchsorted(ends, (np.arange(points) + 0.5) * (ends[-1] / points))]


def _is_ordered(coding: Coding) -> bool:
    """Return whether a feature's values run from low to high."""
    return isinstance(coding, BandCoding) or (coding.unit is not None and not coding.is_pooled)


def _swarm_offsets(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return a vertical offset for each point, larger where the points are dense. The x axis runs from low to high."""
    slot = np.clip((values - low) / ((high - low) or 1) * 120, 0, 119).astype(int)
    neighbours = np.bincount(slot)[slot]
    return np.random.default_rng(0).uniform(-0.4, 0.4, values.size) * np.sqrt(neighbours / neighbours.max())


def _colours_by_rank(values: np.ndarray, colours: ColourScale) -> np.ndarray:
    """Return a colour for each value by its rank among the distinct ones, so that outliers do not use up the scale."""
    ranks = pd.Series(values).rank(method="dense").to_numpy()
    return colours.to_rgba((ranks - 1) / max(1, ranks.max(initial=1) - 1))


def _label_extremes(ax: Axes, y: int, levels: FeatureLevels, class_position: int, pushes: np.ndarray) -> None:
    """Write the level with the lowest mean push to the left of a feature's points, and the highest to the right."""
    if len(levels.labels) == 1:
        return
    means = levels.means[class_position]
    for level, end, side in ((means.argmin(), pushes.min(), -1), (means.argmax(), pushes.max(), 1)):
        style = {"ha": "left" if side > 0 else "right", "va": "center", "fontsize": 8, **text_style()}
        ax.annotate(shorten(levels.words[level], 20, 1), (end, y), (6 * side, 0), textcoords="offset points", **style)


def _mark_missing(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """Draw crosses for the rows in which a feature is missing. The legend gets one entry for all features."""
    is_first = not ax.get_legend_handles_labels()[0]
    ax.scatter(x, y, 12, INK, marker="x", linewidths=0.6, label="missing" if is_first else None)
    ax.legend(loc="lower right", frameon=False)


def _add_colour_bar(ax: Axes, colours: ColourScale) -> None:
    colour_bar = ax.figure.colorbar(colours, ax=ax, pad=0.01, aspect=40)
    colour_bar.set_ticks([0, 1], labels=["low", "high"])
    colour_bar.set_label("feature's value", labelpad=-12)
    colour_bar.outline.set_visible(False)


def beeswarm(source: Plottable, target: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the Shapley values of up to 24 features, with a point for each of up to 2,000 rows.

    A point's colour shows how high the feature's value is, and a cross marks a missing value. If a feature's values
    have no order, those that push lowest and highest are named at the two ends instead.

    Args:
        source: A fitted Explainer, or an Explanation.
        target: The class to draw. By default, the "yes" of two classes, or the first of more.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    drawn = _rows_to_draw(explanation_of(source, MAX_POINTS))
    form = drawn.target
    class_position = form.class_position(target)
    values = drawn.values[:, :, class_position]
    codebook = drawn.codebook
    order = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:MAX_FEATURES]
    ax = drawing.prepare_axes(ax, len(order), width=9, row_height=0.5)
    colours = drawing.colour_scale(0, 1, "#F0C6DD", PINK, "#3D1230")
    for rank, j in enumerate(order):
        x = values[:, j]
        y = rank + _swarm_offsets(x, values.min(), values.max())
        missing = pd.isna(drawn.data[:, j])
        if _is_ordered(codebook[j]):
            amounts = drawn.amounts(codebook[j].name)
            colour = _colours_by_rank((drawn.codes[:, j] if amounts is None else amounts)[~missing], colours)
        else:
            colour = np.array([GREEN])
            _label_extremes(ax, rank, drawn.levels(codebook[j].name, target), class_position, x)
        ax.scatter(x[~missing], y[~missing], 9, colour, alpha=0.7, linewidths=0, rasterized=True)
        if missing.any():
            _mark_missing(ax, x[missing], y[missing])
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.margins(x=0.2)
    drawing.format_ticks(ax.xaxis, is_chance=form.units == "probability")
    drawing.label_rows(ax, [codebook[j].name for j in order])
    if any(_is_ordered(codebook[j]) for j in order):
        _add_colour_bar(ax, colours)
    title = f"Every row's pushes on {shorten(form.title(class_position), 40, 1)}"
    return drawing.set_titles(ax, title, f"push ({push_units(form)})")


def _scatter_by_amount(ax: Axes, amounts: np.ndarray, pushes: np.ndarray, jitter: np.ndarray) -> None:
    """Draw the pushes against a feature's own numbers. Rows without a finite number go at the right, as crosses."""
    finite = np.isfinite(amounts)
    ax.scatter(amounts[finite], pushes[finite], **_POINT_STYLE)
    if not finite.all():
        span = float(np.ptp(amounts[finite])) or 1.0
        x = amounts[finite].max() + span * (0.1 + 0.02 * jitter[~finite])
        word = "missing" if np.isnan(amounts[~finite]).all() else "missing or infinite"
        ax.scatter(x, pushes[~finite], 12, INK, marker="x", linewidths=0.6, label=f"{word}, shown at the right")


def _draw_level_means(ax: Axes, levels: FeatureLevels, class_position: int) -> None:
    """Draw a short line at each level's mean push, and label the levels on the x axis."""
    ticks = np.arange(len(levels.labels))
    ax.hlines(levels.means[class_position], ticks - 0.36, ticks + 0.36, PINK, linewidth=2.5, label="mean")
    crowded = max(map(len, levels.words)) * ticks.size > 75
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(ticks, [shorten(label, 22, 1) for label in levels.words], **slant, **text_style())


def dependence(source: Plottable, feature: Hashable, target: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot one feature's Shapley values against its values, with a point for each of up to 2,000 rows.

    The x axis has the feature's categories or bins, each with a line at its mean push. For an Explanation by tree SHAP,
    a binned feature is plotted against its raw numbers instead.

    Args:
        source: A fitted Explainer, or an Explanation.
        feature: The name of an explained feature.
        target: The class to draw. By default, the "yes" of two classes, or the first of more.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    explanation = explanation_of(source, MAX_POINTS)
    drawn = _rows_to_draw(explanation)
    amounts = drawn.amounts(feature)
    j = drawn.feature_names.index(feature)
    form = drawn.target
    class_position = form.class_position(target)
    pushes = drawn.values[:, j, class_position]
    jitter = np.random.default_rng(0).uniform(-1, 1, len(drawn))

    ax = drawing.prepare_axes(ax, rows=8)
    if amounts is not None and drawn.codebook[j].edges is not None and np.isfinite(amounts).any():
        _scatter_by_amount(ax, amounts, pushes, jitter)
    else:
        levels = explanation.levels(feature, target)
        ax.scatter(levels.level_of_code[drawn.codes[:, j]] + 0.27 * jitter, pushes, **_POINT_STYLE)
        _draw_level_means(ax, levels, class_position)
    drawing.format_ticks(ax.yaxis, is_chance=form.units == "probability")
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    name = shorten(feature, 30, 1)
    title = f"How {name} moves {shorten(form.title(class_position), 30, 1)}"
    return drawing.set_titles(ax, title, name, f"push ({push_units(form)})")
