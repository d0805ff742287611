"""The result of comparing several kinds of importance, as reports and plots take it."""

from collections.abc import Hashable
from dataclasses import dataclass

import pandas as pd

from ..display import components, html
from . import ranks, study_display
from .aliases import Model
from .column_tracing import final_estimator


@dataclass(frozen=True, repr=False)
class Comparison:
    """A model's held-out scores and its importances by several methods: a `Study` without its explainer.

    `Study` describes each field.
    """

    verdict: str
    better_than_chance: bool
    statistics: dict[str, float]
    per_class: pd.DataFrame | None
    importances: pd.DataFrame
    notes: list[str]
    model: Model
    _within_chance: list[Hashable]  # the features whose `data_only` importance could be noise
    _stand_ins: dict[Hashable, Hashable]  # the column that tells most about a feature, for each that has one
    _is_own_forest: bool

    @property
    def _ranks(self) -> pd.DataFrame:
        return ranks.as_ranks(self.importances, self._within_chance)

    @property
    def ranks(self) -> pd.DataFrame:
        """Each feature's rank by each method, as text: an ordinal such as "1st", "no effect" or "left out"."""
        return ranks.side_by_side(self._ranks)

    @property
    def methods(self) -> dict[str, str]:
        """A sentence on what each column of `ranks` measures, by the column's name."""
        return {ranks.METHOD_NAMES[method]: ranks.MEANINGS[method] for method in self._ranks}

    @property
    def disagreements(self) -> list[str]:
        """A paragraph for each leading feature that the methods rank far apart: its ranks, and the likely reason."""
        return ranks.disagreements(self._ranks, self.importances["why_no_data_only"], self._stand_ins)

    @property
    def disagreeing_ranks(self) -> dict[Hashable, list[str]]:
        """The columns of `ranks` that are far from permutation's, for each feature that has any."""
        return ranks.disagreeing_methods(self._ranks)

    @property
    def model_in_words(self) -> str:
        """A sentence on whose model was measured."""
        if self._is_own_forest:
            return "The model is a random forest of our own, trained on part of this table. It is not one that you use."
        return f"The model is your {type(final_estimator(self.model)).__name__}."

    def _repr_html_(self) -> str:
        findings = components.paragraphs(self.disagreements) if self.better_than_chance else None
        return html.in_notebook(study_display.TITLE, study_display.study_opening(self), findings)

    def __repr__(self) -> str:
        statistics = ", ".join(f"{name} {value:.3f}" for name, value in self.statistics.items())
        tables = [
            table.to_string(index=False, na_rep="") for table in (self.per_class, self.importances) if table is not None
        ]
        return "\n\n".join([self.verdict, statistics, *tables, "\n".join(self.notes)])
