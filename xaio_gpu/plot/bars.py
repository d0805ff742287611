"""Rankings as bars."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..common.figures import Figures
from ..compare import Study
from ..explainer import fit_of
from ..explanation.explanation import Explanation
from ..models.ranks import NAMES
from ..report import theme
from ..report.theme import GREEN, GREY, INK, PINK, SIZE, YELLOW, Axes, short
from .plot_inputs import MAX_FEATURES, Plottable, target_of, units


def _bars(ax: Axes | None, table: pd.DataFrame, clear_of: np.ndarray, is_chance: bool = False, **style: object) -> Axes:
    """A bar for each feature's importance, with its number to the right of `clear_of`."""
    values = table["importance"].to_numpy()
    ax = theme.axes(ax, len(table))
    ax.barh(range(len(table)), values, 0.68, **{"color": SIZE, **style})
    figures = Figures.for_sizes(is_chance, *values)
    for line, (value, end) in enumerate(zip(values, np.maximum(clear_of, 0), strict=True)):
        text = figures.number(value)
        ax.annotate(text, (end, line), (5, 0), textcoords="offset points", va="center", color=INK)
    ax.set_xlim(0, 1.15 * clear_of.max() if clear_of.max() > 0 else 1e-3)
    theme.spell_ticks(ax.xaxis, is_chance=is_chance)
    theme.name_lines(ax, list(table["feature"]))
    return ax


def _ranking(source: Plottable, target: Hashable | None) -> pd.DataFrame:
    if isinstance(source, Explanation):
        return source.global_importance(target=target)
    if target is not None:
        table = source.global_target_explainability
        return table[[name == target for name in table["target"]]]
    with_chance = fit_of(source).chance_level()
    return source.global_explainability if with_chance is None else with_chance


def _ranked_bars(table: pd.DataFrame, ax: Axes | None, is_chance: bool = False) -> Axes:
    order = table["rank"] if "rank" in table else -table["importance"]
    table = table.iloc[np.argsort(order.to_numpy(), kind="stable")[:MAX_FEATURES]]
    values = table["importance"].to_numpy()
    if "chance_level" not in table:
        return _bars(ax, table, values, is_chance)
    chance = table["chance_level"].to_numpy()
    ax = _bars(ax, table, np.maximum(values, chance), is_chance, color=np.where(table["above_chance"], SIZE, GREY))
    lines = np.arange(len(table))
    ax.vlines(chance, lines - 0.42, lines + 0.42, INK, linewidth=1.8, label="chance level")
    ax.legend(loc="lower right", frameon=False, handlelength=1)
    return ax


def importance(source: Plottable | pd.DataFrame, target: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
    """Bars of global importance, over all classes or for one, or of any ranking. Marks an explainer's chance level."""
    if isinstance(source, pd.DataFrame):
        return permutation(source, ax=ax) if "std" in source else theme.titled(_ranked_bars(source, ax), "Importance")
    form = target_of(source)
    position = None if target is None else form.position(target)
    title = f"What drives {short(form.title(position), 40, 1)}"
    return theme.titled(
        _ranked_bars(_ranking(source, target), ax, form.units == "probability"),
        title,
        f"mean size of a feature's push ({units(form)})",
    )


def permutation(table: pd.DataFrame, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Bars of what `permutation_importance` returned, ± one standard deviation. `metric` picks one of several."""
    if "std" not in table:
        raise ValueError("This table is not from permutation_importance: it has no column std. Use plot.importance.")
    if "metric" in table:
        metric = str(table["metric"].iloc[0] if metric is None else metric.casefold())
        if metric not in set(table["metric"]):
            raise ValueError(f"metric is {metric!r}, but the table has {table['metric'].unique().tolist()}.")
        table = table[table["metric"] == metric]
    table = table.head(MAX_FEATURES)
    values = table["importance"].to_numpy()
    spread = table["std"].to_numpy()
    ax = _bars(ax, table, values + spread, xerr=spread, error_kw={"ecolor": INK, "capsize": 3, "linewidth": 1})
    ax.set_xlim(left=min(0, 1.1 * (values - spread).min()))
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.spines["left"].set_visible(False)
    meaning = f"how much {metric or 'the score'} worsens when the column is shuffled"
    return theme.titled(ax, "Permutation importance", meaning)


def methods(study: Study, *, ax: Axes | None = None) -> Axes:
    """The methods of `compare_importances` side by side, each as shares of its own total."""
    colours = {"permutation": SIZE, "impurity": YELLOW, "shap": GREEN, "data_only": PINK}
    table = study.importances.set_index("feature")[list(colours)].dropna(axis=1, how="all")
    table = (100 * table / table.clip(lower=0).sum().replace(0, 1)).head(MAX_FEATURES)
    ax = theme.axes(ax, len(table), line_height=0.6)
    height = 0.8 / table.shape[1]
    for position, method in enumerate(table):
        lines = np.arange(len(table)) - 0.4 + (position + 0.5) * height
        ax.barh(lines, table[method].fillna(0), height * 0.9, color=colours[method], label=NAMES[method])
        for line in lines[table[method].isna()]:
            ax.annotate("left out", (0, line), (3, 0), textcoords="offset points", va="center", fontsize=7, color=INK)
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.spines["left"].set_visible(False)
    ax.legend(loc="lower right", frameon=False)
    theme.name_lines(ax, list(table.index))
    title = "Where the methods disagree" if study.better_than_chance else "The model is no better than chance"
    return theme.titled(ax, title, "share of the method's total importance (%)")
