"""What a fit found, in plain words: how much it explains, and which features drive the target which way.

The report, the notebook display and the command all take their sentences from here.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..common.forking import cached_property
from ..common.formatting import NumberFormat, count_in_words, list_in_words, share_in_words
from ..encoding.privacy import MIN_ROWS
from ..encoding.target_form import TargetForm
from ..engine.table_engine import TableEngine
from ..explanation.levels import LevelDetail, fitted_levels
from ..results.fit_result import Fit
from ..results.global_tables import rank_descending
from ..selection.preparation import OUTLIERS_CAPPED
from .drivers import MAX_LEVELS, Driver, DriverFindings

RARE_EVENT_RATE = 0.1  # If a class is rarer, the area under the ROC curve is given beside the fidelity.


@dataclass(frozen=True)
class Findings(DriverFindings):
    """What one fit found, as facts and as sentences.

    With `is_anonymous`, for readers who may not see the data, it names no value or class of under MIN_ROWS rows.
    """

    fit: Fit
    is_anonymous: bool = True

    @cached_property
    def form(self) -> TargetForm:
        """The description of the fit's target.

        A file of format 2 may say only in its preparation that outliers were capped, so `is_capped` is read from there.
        """
        is_capped = any(fate.role == "target" and OUTLIERS_CAPPED in fate.detail for fate in self.fit.preparation)
        return replace(self.fit.engine.target, is_capped=is_capped)

    @property
    def base_values(self) -> np.ndarray:
        return self.fit.engine.base_values

    @cached_property
    def _chance_levels(self) -> pd.DataFrame | None:
        """The table of chance levels at the usual risk, or None if the fit has none."""
        return self.fit.chance_level()

    @cached_property
    def within_chance(self) -> list[Hashable]:
        """The explained features whose importance could be noise."""
        return self.fit.features_within_chance()

    def within_chance_for(self, class_position: int) -> list[Hashable]:
        """Return the explained features whose importance for one class could be noise.

        With three classes or more, a feature may bear on just some of them. It then counts for a class only if its
        mean absolute value there exceeds its chance level times that class's √(p(1 − p)), over the mean of that root
        among the classes. That allows for a class's noise, which grows with its own spread.
        """
        table = self._chance_levels
        if table is None or len(self.form.names) <= 2:
            return self.within_chance
        tables = self.fit.global_tables
        rates = self.fit.engine.base_values
        spreads = np.sqrt(np.abs(rates * (1 - rates)))
        importances = dict(zip(tables.feature_names, tables.summary.mean_absolute[class_position], strict=True))
        thresholds = table["chance_level"] * spreads[class_position] / spreads.mean()
        return [
            name
            for name, threshold in zip(table["feature"], thresholds, strict=True)
            if name in self.within_chance or importances[name] <= threshold
        ]

    @property
    def beats_chance(self) -> bool:
        """Whether any feature is above its chance level. If none is, nothing is ranked."""
        return len(self.within_chance) < len(self.fit.engine.codebook)

    @property
    def rare_classes(self) -> list[int]:
        """The positions of the classes that have too few rows to be named. There are none among two classes."""
        rows = self.fit.engine.base_values * self.fit.engine.rows
        may_hide = self.hides_rare_values and self.form.has_label_column and rows.size > 2
        return np.flatnonzero(may_hide & (rows < MIN_ROWS - 0.5) & (rows < rows.max())).tolist()

    @property
    def hides_rare_values(self) -> bool:
        """Whether values of under MIN_ROWS rows must not be named. A truth table describes no one, so it hides none."""
        return self.is_anonymous and not (self.fit.engine.is_exact and self.form.kind == "classes")

    @property
    def hides_targets(self) -> bool:
        """Whether the figures for a rare value would reveal the targets of its own rows, and so must not be shown."""
        return self.hides_rare_values and self.fit.engine.holds_targets

    @cached_property
    def number_format(self) -> NumberFormat:
        """The number format, with enough decimals for the largest importance and for the rarer of two classes."""
        return self._format_for(self.fit.global_tables.summary.mean_absolute.max())

    def drivers(self, class_position: int) -> list[Driver]:
        """Return the features that beat chance for one class, the most important first."""
        tables = self.fit.global_tables
        names = tables.feature_names
        min_rows = MIN_ROWS if self.hides_targets else 1
        levels = fitted_levels(self.fit, class_position, LevelDetail(MAX_LEVELS, self._min_named_rows, min_rows))
        importances = tables.summary.mean_absolute[class_position]
        order, _ = rank_descending(importances, tables.summary.tolerance, dense=False)
        within_chance = self.within_chance_for(class_position)
        return [
            Driver(names[j], float(importances[j]), levels[names[j]]) for j in order if names[j] not in within_chance
        ]

    def base_value_sentence(self, class_position: int) -> str:
        """Return a sentence that gives the base value, and whatever sets it apart from the table's plain mean."""
        engine = self.fit.engine
        weighted = "" if engine.weight_name is None else f", weighted by {engine.weight_name}"
        caveats = weighted + self.form.mean_qualifier.removeprefix("overall")
        figure = f"{self.form.title(class_position)} is {self.number_format.mean(engine.base_values[class_position])}."
        if self.number_format.is_chance:
            return f"Overall{caveats}, the chance of {figure}"
        return f"On average{caveats}, {figure}"

    def nothing_found_sentence(self) -> str:
        """Return the sentence for a fit in which no feature beats chance."""
        return f"Nothing in this table explains {self.form.title(None)} more than chance would, so nothing is ranked."

    def fidelity_sentences(self) -> str:
        """Return how much of the target's variation is explained, with a second measure where R² alone misleads.

        All the features that are used are counted, since even one within chance has a part in the fidelity.
        """
        r2, deviance_explained, auc = self.fit.diagnostics.fidelity
        n_features = int(self.fit.engine.is_used.sum())
        if math.isnan(r2):
            return "This saved fit does not say how much its columns explain, or whether that is more than chance."
        percent = 100 * max(r2, 0)
        if percent < 1:
            share = "under 1%"
        elif 99 < percent < 100 - 1e-6:
            share = "over 99%"
        else:
            share = f"{percent:.0f}%"
        subject = "This column explains" if n_features == 1 else f"These {count_in_words(n_features, 'column')} explain"
        classes = ", over all its classes," if len(self.form.names) > 2 else ""
        rows = "in this complete table" if self.fit.engine.is_exact else "on rows not seen before"
        sentence = f"{subject} {share} of the variation in {self.form.title(None)}{classes} {rows}."
        if not math.isnan(auc) and self.fit.engine.base_values.min() < RARE_EVENT_RATE:
            return f"{sentence} That measure is harsh on rare events. The area under the ROC curve is {auc:.2f}."
        if not math.isnan(deviance_explained) and self.form.kind == "numeric":
            deviance_share = share_in_words(max(deviance_explained, 0))
            return f"{sentence} Measured by Poisson deviance, the share is {deviance_share}."
        return sentence

    def family_sentences(self) -> list[str]:
        """Return a sentence for each family of near copies."""
        return [
            f"{list_in_words(family)} are near copies of each other, and share their credit."
            for family in self.fit.families()
        ]

    def within_chance_sentences(self, features: list[Hashable]) -> list[str]:
        """Return one sentence that says these features may be noise, or none if there are no features."""
        if not features:
            return []
        effects = "effect" if len(features) == 1 else "effects"
        return [f"The {effects} of {list_in_words(features, 24)} could be due to chance."]

    def _cycle_sentences(self, name: Hashable) -> list[str]:
        """Return one sentence if the feature is a timestamp that acts through cycles, such as its hour or weekday."""
        engine = self.fit.engine
        if not isinstance(engine, TableEngine):
            return []
        tables = engine.tables
        for feature, sources in tables.cycles.items():
            if engine.codebook[feature].name == name:
                parts = [tables.inputs[source - tables.width].cycle for source in sources]
                if any(feature in game.owners for game in tables.games):
                    parts.insert(0, "trend")
                return [f"It acts through its {list_in_words(parts)}."]
        return []
