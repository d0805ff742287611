"""The opening of a study's page and of its display in a notebook, and its charts."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from ..common.formatting import share_in_words
from ..display import components
from ..display.charts import GridCell, GridChart, GroupedBars, Series
from ..display.components import Section
from ..display.html import Content, tag
from ..display.html_charts import figure
from ..display.scales import number_scale
from .ranks import LEFT_OUT, METHOD_NAMES

if TYPE_CHECKING:
    from .comparison import Comparison

TITLE = "Which columns does a model rely on?"
MAX_COMPARED = 24
_TONES = {"permutation": "size", "impurity": "yellow", "shap": "green", "data_only": "alert"}
_SCORES = {
    "accuracy": "of the held-out rows get the right class",
    "r2": "of the variation in the held-out rows is explained",
}


def methods_chart(study: "Comparison") -> GroupedBars:
    """Return each method's importances side by side, as shares of that method's total."""
    table = study.importances.set_index("feature")[list(_TONES)].dropna(axis=1, how="all")
    table = (table / table.clip(lower=0).sum().replace(0, 1)).head(MAX_COMPARED)
    series = [
        Series(
            METHOD_NAMES[method],
            _TONES[method],
            shares.tolist(),
            [LEFT_OUT if np.isnan(share) else share_in_words(max(share, 0)) for share in shares],
        )
        for method, shares in table.items()
    ]
    return GroupedBars(
        title="Where the methods disagree" if study.better_than_chance else "The model is no better than chance",
        note="Each column's share of the method's total importance.",
        names=list(map(str, table.index)),
        series=series,
        scale=number_scale([0, *table.to_numpy().ravel()], is_chance=True),
    )


def _ranks_chart(study: "Comparison", max_rows: int) -> GridChart:
    """Return the grid of the ranks, in which those that disagree are marked. A column with any such is always shown."""
    ranks = study.ranks.set_index("feature")
    marked = study.disagreeing_ranks
    shown = [name for position, name in enumerate(ranks.index) if position < max_rows or name in marked]

    def cell(text: str, method: str, disagreeing: Collection[str]) -> GridCell:
        return GridCell(text, "alert", 0.7, "disagrees") if method in disagreeing else GridCell(text)

    return GridChart(
        title="Each column's rank by each method",
        note="A marked rank is far from the rank by permutation.",
        row_title="Column",
        column_title="Method",
        row_names=list(map(str, shown)),
        column_names=list(ranks.columns),
        cells=[
            [cell(text, method, marked.get(name, ())) for method, text in zip(ranks.columns, texts, strict=True)]
            for name, texts in zip(ranks.index, ranks.to_numpy().tolist(), strict=True)
            if name in shown
        ],
    )


def study_opening(study: "Comparison", max_rows: int = 10) -> Content:
    """Return whose model it is, its key figures, the verdict, and the grid of the ranks."""
    figures = [
        (share_in_words(max(study.statistics[name], 0)), words)
        for name, words in _SCORES.items()
        if name in study.statistics
    ]
    if study.better_than_chance:
        figures.append((str(study.ranks["feature"].iloc[0]), "is what the model can least do without"))
        figures.append((f"{len(study.disagreeing_ranks):,}", "leading columns are ranked far apart"))
    return (
        components.lead(study.model_in_words, name="model"),
        components.key_figures(figures),
        components.lead(study.verdict, name="verdict"),
        components.note(
            "That score would be 1 for a perfect model. Held-out rows are those that it did not learn from."
        ),
        figure(_ranks_chart(study, max_rows), name="study") if study.better_than_chance else None,
    )


def study_sections(study: "Comparison") -> list[Section]:
    """Return the sections that follow the opening."""
    if not study.better_than_chance:
        return []
    disagreements = tag("ul", (tag("li", sentence) for sentence in study.disagreements))
    return [
        Section("disagreements", "Where do the methods disagree?", disagreements),
        Section("methods", "What does each method measure?", components.definitions(study.methods.items())),
    ]
