"""The bar plots of global importance: from a fit, from permutation, and from several methods side by side."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..common.formatting import NumberFormat
from ..compare import Study
from ..explainer import fit_of
from ..explanation.explanation import Explanation
from ..models.ranks import METHOD_NAMES
from ..report.theme import GREEN, GREY, INK, PINK, SIZE, YELLOW
from . import drawing
from .drawing import Axes, shorten
from .plot_inputs import MAX_FEATURES, Plottable, push_units, target_form_of


def _draw_bars(
    ax: Axes | None, table: pd.DataFrame, ends: np.ndarray, is_chance: bool = False, **style: object
) -> Axes:
    """Draw a bar for each feature's importance, with its number to the right of its entry in `ends`.

    `style` is passed on to Matplotlib's `barh`.
    """
    values = table["importance"].to_numpy()
    ax = drawing.prepare_axes(ax, len(table))
    ax.barh(range(len(table)), values, height=0.68, **{"color": SIZE, **style})
    number_format = NumberFormat.for_sizes(is_chance, *values)
    for row, (value, end) in enumerate(zip(values, np.maximum(ends, 0), strict=True)):
        text = number_format.number(value)
        ax.annotate(text, (end, row), (5, 0), textcoords="offset points", va="center", color=INK)
    ax.set_xlim(0, 1.15 * ends.max() if ends.max() > 0 else 1e-3)
    drawing.format_ticks(ax.xaxis, is_chance=is_chance)
    drawing.label_rows(ax, list(table["feature"]))
    return ax


def _ranking_table(source: Plottable, target: Hashable | None) -> pd.DataFrame:
    """Return each feature's importance. Only an explainer's ranking over all classes comes with chance levels."""
    if isinstance(source, Explanation):
        return source.global_importance(target=target)
    if target is not None:
        table = source.global_target_explainability
        return table[[name == target for name in table["target"]]]
    with_chance = fit_of(source).chance_level()
    return source.global_explainability if with_chance is None else with_chance


def _draw_ranking(table: pd.DataFrame, ax: Axes | None, is_chance: bool = False) -> Axes:
    """Draw the leading features of a ranking. If it has chance levels, mark them, and grey out what is below them."""
    order = table["rank"] if "rank" in table else -table["importance"]
    table = table.iloc[np.argsort(order.to_numpy(), kind="stable")[:MAX_FEATURES]]
    values = table["importance"].to_numpy()
    if "chance_level" not in table:
        return _draw_bars(ax, table, values, is_chance)
    chance = table["chance_level"].to_numpy()
    ax = _draw_bars(ax, table, np.maximum(values, chance), is_chance, color=np.where(table["above_chance"], SIZE, GREY))
    y = np.arange(len(table))
    ax.vlines(chance, y - 0.42, y + 0.42, INK, linewidth=1.8, label="chance level")
    ax.legend(loc="lower right", frameon=False, handlelength=1)
    return ax


def importance(source: Plottable | pd.DataFrame, target: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the global importance of up to 24 features as bars, the most important first.

    For an Explainer with no `target`, each feature's chance level is marked, and a bar that does not pass it is grey.

    Args:
        source: A fitted Explainer, an Explanation, or any table with the columns `feature` and `importance`.
        target: The class whose importances are drawn. By default, they are averaged over all classes.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    if isinstance(source, pd.DataFrame):
        if "std" in source:
            return permutation(source, ax=ax)
        return drawing.set_titles(_draw_ranking(source, ax), "Importance")
    form = target_form_of(source)
    class_position = None if target is None else form.class_position(target)
    ax = _draw_ranking(_ranking_table(source, target), ax, is_chance=form.units == "probability")
    title = f"What drives {shorten(form.title(class_position), 40, 1)}"
    return drawing.set_titles(ax, title, f"mean size of a feature's push ({push_units(form)})")


def permutation(table: pd.DataFrame, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot permutation importances as bars, with whiskers of one standard deviation.

    Args:
        table: The result of `permutation_importance`. The first 24 features are drawn.
        metric: The metric to draw, if the table has several. By default, the first.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    if "std" not in table:
        raise ValueError("This table is not from permutation_importance: it has no column std. Use plot.importance.")
    if "metric" in table:
        metric = str(table["metric"].iloc[0] if metric is None else metric.casefold())
        if metric not in set(table["metric"]):
            raise ValueError(f"metric is {metric!r}, but the table has {table['metric'].unique().tolist()}.")
        table = table[table["metric"] == metric]
    table = table.head(MAX_FEATURES)
    values = table["importance"].to_numpy()
    std = table["std"].to_numpy()
    ax = _draw_bars(ax, table, values + std, xerr=std, error_kw={"ecolor": INK, "capsize": 3, "linewidth": 1})
    ax.set_xlim(left=min(0, 1.1 * (values - std).min()))
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.spines["left"].set_visible(False)
    x_label = f"how much {metric or 'the score'} worsens when the column is shuffled"
    return drawing.set_titles(ax, "Permutation importance", x_label)


def methods(study: Study, *, ax: Axes | None = None) -> Axes:
    """Plot the importances by several methods side by side, each as percentages of that method's total.

    Args:
        study: The result of `compare_importances`. The first 24 features are drawn.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    colours = {"permutation": SIZE, "impurity": YELLOW, "shap": GREEN, "data_only": PINK}
    table = study.importances.set_index("feature")[list(colours)].dropna(axis=1, how="all")
    table = (100 * table / table.clip(lower=0).sum().replace(0, 1)).head(MAX_FEATURES)
    ax = drawing.prepare_axes(ax, len(table), row_height=0.6)
    height = 0.8 / table.shape[1]
    for position, method in enumerate(table):
        y = np.arange(len(table)) - 0.4 + (position + 0.5) * height
        ax.barh(y, table[method].fillna(0), height * 0.9, color=colours[method], label=METHOD_NAMES[method])
        for y_left_out in y[table[method].isna()]:
            ax.annotate(
                "left out", (0, y_left_out), (3, 0), textcoords="offset points", va="center", fontsize=7, color=INK
            )
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.spines["left"].set_visible(False)
    ax.legend(loc="lower right", frameon=False)
    drawing.label_rows(ax, list(table.index))
    title = "Where the methods disagree" if study.better_than_chance else "The model is no better than chance"
    return drawing.set_titles(ax, title, "share of the method's total importance (%)")
