"""Plots, on Matplotlib (the extra `plot`). Each draws on `ax` or a new figure, returns the axes, and never shows it.

`source` is a fitted Explainer or any Explanation. `target` names a class; by default it is the "yes" of two, else the
first.
"""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from .explainer import Explainer
from .models.study import Study
from .prepare.features import MISSING
from .prepare.table import nearest_name
from .prepare.targets import TargetForm
from .results.explanation import Explanation
from .views import canvas, shapes
from .views.canvas import DOWN, GREEN, GREY, INK, PINK, UP, as_text, short

__all__ = ["beeswarm", "dependence", "heatmap", "importance", "methods", "permutation", "waterfall"]

Source = Explainer | Explanation
MOST_POINTS = 2000
MOST_FEATURES = 24


def _form(source: Source) -> TargetForm:
    if not isinstance(source, Explainer | Explanation):
        raise TypeError(f"Cannot plot a {type(source).__name__}. Pass an Explainer, or an Explanation in memory.")
    return source._fitted("A plot")[0].history.target if isinstance(source, Explainer) else source._target


def _rows(source: Source) -> Explanation:
    explanation = source.explain() if isinstance(source, Explainer) else source
    if not isinstance(explanation, Explanation):
        raise ValueError("This plot needs rows in memory. Pass explainer.explain(df.head(10_000)).")
    if not len(explanation):
        raise ValueError("The explanation has no rows, so there is nothing to plot.")
    return explanation


def _units(form: TargetForm) -> str:
    return f"units of {short(form.names[0], lines=1)}" if form.units == "target" else form.units


def _number(value: float, largest: float, sign: str = "") -> str:
    """With the decimals that give the largest number in a plot three digits."""
    if not 1e-5 < largest < 1e12:
        return f"{value:{sign}.3g}"
    return f"{value:{sign},.{max(0, 2 - math.floor(math.log10(largest)))}f}".replace("-", "−")


def _bars(ax: Any, names: Any, values: np.ndarray, clear_of: np.ndarray, colours: Any = DOWN, **more: Any) -> Any:
    ax = canvas.axes(ax, len(names))
    ax.barh(range(len(names)), values, 0.68, color=colours, **more)
    for line, (value, end) in enumerate(zip(values, np.maximum(clear_of, 0), strict=True)):
        text = _number(value, np.abs(values).max())
        ax.annotate(text, (end, line), (5, 0), textcoords="offset points", va="center", color=INK)
    ax.set_xlim(0, 1.15 * clear_of.max() if clear_of.max() > 0 else 1e-3)
    canvas.name_lines(ax, list(names))
    return ax


def importance(source: Source | pd.DataFrame, target: Hashable | None = None, *, ax: Any = None) -> Any:
    """Bars of global importance, over all classes or for one, or of any ranking. Marks a computed chance level."""
    chance, title, unit = None, "Importance", ""
    if isinstance(source, pd.DataFrame):
        if "std" in source:
            return permutation(source, ax=ax)
        table = source
    else:
        form = _form(source)
        place = None if target is None else form.place(target)
        title, unit = (
            f"What drives {short(form.title(place), 40, 1)}",
            f"mean size of a feature's push ({_units(form)})",
        )
        if isinstance(source, Explanation):
            table = source.global_importance()
            if place is not None:
                sizes = source._rows_per_pattern @ np.abs(source._patterns.values[:, :, place]) / max(1, len(source))
                table = pd.DataFrame({"feature": source.feature_names, "importance": sizes})
        elif place is None:
            table, chance = source.global_explainability, source._fitted("A plot")[1].get("chance_level")
        else:
            table = source.global_target_explainability
            table = table[table["target"] == form.names[place]]
    table = table if chance is None else chance
    order = table["rank"] if "rank" in table else -table["importance"]
    table = table.iloc[np.argsort(order.to_numpy(), kind="stable")[:MOST_FEATURES]]
    values = table["importance"].to_numpy()
    if "chance_level" not in table:
        return canvas.titled(_bars(ax, table["feature"], values, values), title, unit)
    levels = table["chance_level"].to_numpy()
    ax = _bars(ax, table["feature"], values, np.maximum(values, levels), np.where(table["above_chance"], DOWN, GREY))
    lines = np.arange(len(table))
    ax.vlines(levels, lines - 0.42, lines + 0.42, INK, linewidth=1.8, label="chance level")
    ax.legend(loc="lower right", frameon=False, handlelength=1)
    return canvas.titled(ax, title, unit)


def heatmap(source: Source, target: Hashable | None = None, *, ax: Any = None) -> Any:
    """A strip per feature and a cell per value: colour is its mean push, and width grows with its share of the rows."""
    form = _form(source)
    place = form.place(target)
    if isinstance(source, Explainer):
        strips = shapes.fitted_levels(source._fitted("A plot")[0].overall)
    else:
        names = _rows(source).global_importance()["feature"].head(MOST_FEATURES)
        strips = {name: shapes.explained_levels(source, source.feature_names.index(name)) for name in names}
    ax = canvas.axes(ax, len(strips), 12, 0.62)
    largest = max(np.abs(strip.means[place]).max() for strip in strips.values()) or 1.0
    colours = canvas.low_to_high(-largest, largest, "#F4F4F4")
    characters = ax.get_position().width * ax.figure.get_figwidth() * 14.5
    for line, strip in enumerate(strips.values()):
        shares = strip.rows / strip.rows.sum()
        least = min(0.1, 0.85 / shares.size)  # so that a rare value can still be read
        widths = least + (1 - least * shares.size) * shares
        lefts = np.cumsum(widths) - widths
        ax.barh(line, widths, 0.9, lefts, color=colours.to_rgba(strip.means[place]), edgecolor="white", linewidth=1.5)
        for label, left, width, share, mean in zip(
            strip.labels, lefts, widths, shares, strip.means[place], strict=True
        ):
            room, percent = max(3, int(width * characters)), "<1%" if share < 0.005 else f"{share:.0%}"
            push = _number(mean, largest * 10, "+")
            figures = f"{push} · {percent}" if len(push) + len(percent) + 3 <= room else f"{push}\n{percent}"
            ax.text(
                left + width / 2, line, f"{label if label == MISSING else short(label, room, 1)}\n{figures}",
                ha="center", va="center", fontsize=8, color="white" if abs(mean) > 0.7 * largest else INK, **as_text(),
            )  # fmt: skip
    canvas.name_lines(ax, list(strips))
    ax.set(xlim=(0, 1), xticks=[])
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(colours, ax=ax, pad=0.01, aspect=30)
    bar.set_label(f"mean push ({_units(form)})", **as_text())
    bar.outline.set_visible(False)
    title = f"How each value moves {short(form.title(place), 40, 1)}"
    return canvas.titled(ax, title, "each cell: value, mean push, share of rows")


def waterfall(source: Source, row: int = 0, target: Hashable | None = None, *, id: Any = None, ax: Any = None) -> Any:
    """One row, from the base value through its Shapley values. The row is chosen by position, or by `id`."""
    explanation = _rows(source)
    if id is not None:
        row = int(explanation._places([id])[0])
    if not -len(explanation) <= row < len(explanation):
        raise ValueError(f"row is {row}, but there are {len(explanation):,} rows. Give a position, or id=.")
    one, form = explanation._take(np.array([row])), explanation._target
    place = int(one._classes()[0]) if target is None and len(form.names) > 2 else form.place(target)
    way = shapes.steps(one, place)
    names = [
        f"{short(name, lines=1)}: {short(value, lines=1)}" for name, value in zip(way.features, way.values, strict=True)
    ]
    pushes = way.pushes
    if len(names) > 13:
        names, pushes = [*names[:12], f"{len(names) - 12} other features"], [*pushes[:12], sum(pushes[12:])]
    worth, colours = way.base + sum(pushes), [UP if push >= 0 else DOWN for push in pushes]
    if way.residual is not None:
        names, pushes, colours = [*names, "unexplained (residual)"], [*pushes, way.residual], [*colours, GREY]
    ends = way.base + np.cumsum([0, *pushes])
    lines, largest = np.arange(len(pushes)), float(np.ptp(ends)) or 1.0

    ax = canvas.axes(ax, len(names) + 1, 9)
    ax.barh(lines, pushes, 0.68, ends[:-1], color=colours)
    ax.vlines(ends[1:-1], lines[:-1] + 0.34, lines[:-1] + 0.66, INK, linewidth=0.8)
    for line, push in enumerate(pushes):
        end = max(ends[line], ends[line + 1])
        ax.annotate(
            _number(push, largest, "+"),
            (end, line),
            (4, 0),
            textcoords="offset points",
            va="center",
            color=INK,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
        )
    marks = [(way.base, "overall", ":"), (worth, "explained" if way.support is not None else "model", "--")]
    for value, word, style in marks:
        ax.axvline(
            value, color=INK, linestyle=style, linewidth=0.9, zorder=0, label=f"{word}: {_number(value, largest)}"
        )
    ax.set_xlim(ends.min() - 0.05 * largest, ends.max() + 0.16 * largest)
    canvas.name_lines(ax, names)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0, borderpad=0.2)
    support = "" if way.support is None else f"; support: {way.support:,} identical row{'s' * (way.support != 1)}"
    canvas.titled(ax, "", _units(form) + support)
    title = f"{short(form.title(place), 30, 1)}, for row {short(one.ids[0], 20, 1)}"
    ax.set_title(title, loc="left", fontweight="bold", pad=24, **as_text())
    return ax


def _some(explanation: Explanation) -> Explanation:
    size = len(explanation)
    return explanation._take(np.random.default_rng(0).choice(size, min(size, MOST_POINTS), replace=False))


def _swarm(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Offsets across a line that spread points wider where they are dense."""
    slot = np.clip((values - low) / ((high - low) or 1) * 120, 0, 119).astype(int)
    crowd = np.bincount(slot)[slot]
    return np.random.default_rng(0).uniform(-0.4, 0.4, values.size) * np.sqrt(crowd / crowd.max())


def beeswarm(source: Source, target: Hashable | None = None, *, ax: Any = None) -> Any:
    """Every feature's Shapley values, a point per row (at most 2,000), coloured by how high the feature's value is.

    Values with no order are named at the ends to which they push.
    """
    explanation = _rows(source)
    some, form = _some(explanation), explanation._target
    place = form.place(target)
    values = some.values[:, :, place]
    order = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:MOST_FEATURES]
    ax, ordered = canvas.axes(ax, len(order), 9, 0.5), False
    colours = canvas.low_to_high(0, 1, "#C9B9C4")
    for line, j in enumerate(order):
        known, codes = some._labels[j], some._patterns.codes[:, j]
        x, y = values[:, j], line + _swarm(values[:, j], values.min(), values.max())
        missing, colour = pd.isna(known)[codes], GREEN
        if shapes.is_ordered(some._codebook[j]):
            amounts = some._rows.amounts and some._rows.amounts[j]
            heights = pd.Series(codes if amounts is None else amounts)[~missing].rank(method="dense").to_numpy()
            colour, ordered = colours.to_rgba((heights - 1) / max(1, heights.max(initial=1) - 1)), True
        else:
            levels = shapes.explained_levels(some, j)
            for level, end, side in (
                (levels.means[place].argmin(), x.min(), -1),
                (levels.means[place].argmax(), x.max(), 1),
            ):
                ax.annotate(
                    short(levels.labels[level], 20, 1) * (len(levels.labels) > 1), (end, line), (6 * side, 0),
                    textcoords="offset points", ha="left" if side > 0 else "right", va="center", fontsize=8,
                    **as_text(),
                )  # fmt: skip
        ax.scatter(x[~missing], y[~missing], 9, colour, alpha=0.7, linewidths=0, rasterized=True)
        if missing.any():
            first = not ax.get_legend_handles_labels()[0]
            ax.scatter(x[missing], y[missing], 12, INK, marker="x", linewidths=0.6, label="missing" if first else None)
            ax.legend(loc="lower right", frameon=False)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.margins(x=0.2)
    canvas.name_lines(ax, [some.feature_names[j] for j in order])
    if ordered:
        bar = ax.figure.colorbar(colours, ax=ax, pad=0.01, aspect=40)
        bar.set_ticks([0, 1], labels=["low", "high"])
        bar.set_label("feature's value", labelpad=-12)
        bar.outline.set_visible(False)
    return canvas.titled(ax, f"Every row's pushes on {short(form.title(place), 40, 1)}", f"push ({_units(form)})")


def dependence(source: Source, feature: Hashable, target: Hashable | None = None, *, ax: Any = None) -> Any:
    """One feature's Shapley values against its values, a point per row (at most 2,000), with each value's mean."""
    explanation = _rows(source)
    if feature not in explanation.feature_names:
        raise ValueError(
            f"{feature!r} is not an explained feature. {nearest_name(feature, explanation.feature_names, 'features')}"
        )
    j, some, form = explanation.feature_names.index(feature), _some(explanation), explanation._target
    place, ax = form.place(target), canvas.axes(ax, 8)
    y, jitter = some.values[:, j, place], np.random.default_rng(0).uniform(-1, 1, len(some))
    amounts = some._rows.amounts and some._rows.amounts[j]
    points = {"s": 10, "alpha": 0.4, "linewidths": 0, "rasterized": True}
    if amounts is not None and some._codebook[j].edges is not None and np.isfinite(amounts).any():
        finite = np.isfinite(amounts)
        ax.scatter(amounts[finite], y[finite], c=DOWN, **points)
        if not finite.all():
            span = float(np.ptp(amounts[finite])) or 1.0
            x = amounts[finite].max() + span * (0.1 + 0.02 * jitter[~finite])
            word = "missing" if np.isnan(amounts[~finite]).all() else "missing or infinite"
            ax.scatter(x, y[~finite], 12, INK, marker="x", linewidths=0.6, label=f"{word}, shown at the right")
    else:
        levels = shapes.explained_levels(explanation, j)
        ax.scatter(levels.of_code[some._patterns.codes[:, j]] + 0.27 * jitter, y, c=DOWN, **points)
        places = np.arange(len(levels.labels))
        ax.hlines(levels.means[place], places - 0.36, places + 0.36, UP, linewidth=2.5, label="mean")
        slant = (
            {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
            if max(map(len, levels.labels)) * places.size > 75
            else {}
        )
        ax.set_xticks(places, [short(label, 22, 1) for label in levels.labels], **slant, **as_text())
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    name = short(feature, 30, 1)
    return canvas.titled(ax, f"How {name} moves {short(form.title(place), 30, 1)}", name, f"push ({_units(form)})")


def permutation(table: pd.DataFrame, metric: str | None = None, *, ax: Any = None) -> Any:
    """Bars of what `permutation_importance` returned, ± one standard deviation. `metric` picks one of several."""
    if "std" not in table:
        raise ValueError("This table is not from permutation_importance: it has no column std. Use plot.importance.")
    if "metric" in table:
        metric = str(table["metric"].iloc[0] if metric is None else metric.casefold())
        if metric not in set(table["metric"]):
            raise ValueError(f"metric is {metric!r}, but the table has {table['metric'].unique().tolist()}.")
        table = table[table["metric"] == metric]
    table = table.head(MOST_FEATURES)
    values, spread = table["importance"].to_numpy(), table["std"].to_numpy()
    ax = _bars(
        ax,
        table["feature"],
        values,
        values + spread,
        xerr=spread,
        error_kw={"ecolor": INK, "capsize": 3, "linewidth": 1},
    )
    ax.set_xlim(left=min(0, 1.1 * (values - spread).min()))
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.spines["left"].set_visible(False)
    return canvas.titled(
        ax, "Permutation importance", f"how much {metric or 'the score'} worsens when the column is shuffled"
    )


def methods(study: Study, *, ax: Any = None) -> Any:
    """The methods of `compare_importances` side by side, each as shares of its own total."""
    colours = {"permutation": DOWN, "impurity": UP, "shap": GREEN, "data_only": PINK}
    table = study.importances.set_index("feature")[list(colours)].dropna(axis=1, how="all")
    table = (100 * table / table.clip(lower=0).sum().replace(0, 1)).head(MOST_FEATURES)
    ax, height = canvas.axes(ax, len(table), line_height=0.6), 0.8 / table.shape[1]
    for place, method in enumerate(table):
        lines = np.arange(len(table)) - 0.4 + (place + 0.5) * height
        name = {"shap": "SHAP", "data_only": "data only"}.get(method, method)
        ax.barh(lines, table[method].fillna(0), height * 0.9, color=colours[method], label=name)
        for line in lines[table[method].isna()]:
            ax.annotate("left out", (0, line), (3, 0), textcoords="offset points", va="center", fontsize=7, color=INK)
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.spines["left"].set_visible(False)
    ax.legend(loc="lower right", frameon=False)
    canvas.name_lines(ax, list(table.index))
    title = "Where the methods disagree" if study.better_than_chance else "The model is no better than chance"
    return canvas.titled(ax, title, "share of the method's total importance (%)")
