"""The bar plots of global importance: from a fit, from permutation, and from several methods side by side."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..common.formatting import NumberFormat
from ..compare import Study
from ..display.charts import Bar, BarChart
from ..encoding.target_form import TargetForm
from ..explainer import fit_of
from ..explanation.explanation import Explanation
from ..explanation.explanation_charts import ranking_chart
from ..models.study_display import methods_chart
from .chart_drawing import draw
from .drawing import Axes
from .plot_inputs import MAX_FEATURES, Plottable, target_form_of


def _ranking_table(source: Plottable, target: Hashable | None) -> pd.DataFrame:
    """Return each feature's importance. Only an explainer's ranking over all classes comes with chance levels."""
    if isinstance(source, Explanation):
        return source.global_importance(target=target)
    if target is not None:
        table = source.global_target_explainability
        return table[[name == target for name in table["target"]]]
    with_chance = fit_of(source).chance_level()
    return source.global_explainability if with_chance is None else with_chance


def _ranking_chart(title: str, table: pd.DataFrame, form: TargetForm | None) -> BarChart:
    """Return the chart of the leading features of a ranking, with any chance levels."""
    order = table["rank"] if "rank" in table else -table["importance"]
    table = table.iloc[np.argsort(order.to_numpy(), kind="stable")]
    chance_levels = table["chance_level"].tolist() if "chance_level" in table else None
    return ranking_chart(
        title, table["feature"].tolist(), table["importance"].tolist(), form, MAX_FEATURES, chance_levels
    )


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
        return draw(_ranking_chart("Importance", source, None), ax)
    form = target_form_of(source)
    class_position = None if target is None else form.class_position(target)
    return draw(_ranking_chart(f"What drives {form.title(class_position)}", _ranking_table(source, target), form), ax)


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
    number_format = NumberFormat.for_sizes(False, *table["importance"])
    bars = [
        Bar(str(name), 0, size, number_format.number(size), "size", interval=(size - std, size + std))
        for name, size, std in zip(table["feature"], table["importance"], table["std"], strict=True)
    ]
    note = f"How much {metric or 'the score'} worsens when the column is shuffled, give or take a standard deviation."
    return draw(BarChart(title="Permutation importance", note=note, bars=bars), ax)


def methods(study: Study, *, ax: Axes | None = None) -> Axes:
    """Plot the importances by several methods side by side, each as percentages of that method's total.

    Args:
        study: The result of `compare_importances`. The first 24 features are drawn.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    return draw(methods_chart(study), ax)
