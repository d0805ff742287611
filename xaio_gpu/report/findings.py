"""What a fit found, in plain words: how much it explains, and which features drive the target which way.

The report, the notebook display and the command all take their sentences from here.
"""

import itertools
import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..common.forking import cached_property
from ..common.formatting import NumberFormat, count_in_words, list_in_words, share_in_words
from ..common.stats import bonferroni_threshold, nonzero_divisor, normal_score
from ..encoding.privacy import MIN_ROWS
from ..encoding.target_form import TargetForm
from ..engine.table_engine import TableEngine
from ..explanation.levels import LevelDetail, fitted_levels
from ..results.fit_result import Fit
from ..results.global_tables import rank_descending
from ..selection.preparation import OUTLIERS_CAPPED
from .column_pictures import LIKE_FOR_LIKE, OWN_SHARE, Painter
from .drivers import MAX_LEVELS, Driver, DriverFindings

CLASS_RISK = 0.05  # of citing a feature for a class that it does not move
MAX_CURVE_FREEDOM = 9  # The effects of an amount are smoothed, so they hold no more noise than so many values.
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

        With three classes or more, a feature may bear on just some of them. Its effects on the others are then learnt
        along with those, noise and all. So, except in the class that it moves most, its effects must also pass a χ²
        test against the class's own variance p(1 − p).
        """
        if self._chance_levels is None or len(self.form.names) <= 2:
            return self.within_chance
        tables, engine = self.fit.global_tables, self.fit.engine
        variances = nonzero_divisor(np.abs(engine.base_values * (1 - engine.base_values)))
        mean_squares = math.pi / 2 * tables.summary.mean_absolute**2  # as [class, feature], if they are normal
        chi_squares = engine.rows * mean_squares / variances[:, None]
        freedom = [
            min(np.count_nonzero(rows) - 1, MAX_CURVE_FREEDOM if coding.amount_codes.size else math.inf)
            for coding, rows in zip(engine.codebook, tables.summary.frequency, strict=True)
        ]
        is_clear = normal_score(chi_squares[class_position], np.array(freedom)) > bonferroni_threshold(CLASS_RISK)
        is_clear |= chi_squares.argmax(axis=0) == class_position
        clear = set(itertools.compress(tables.feature_names, is_clear))
        clear = clear.union(*(family for family in self.fit.families() if not clear.isdisjoint(family)))
        return [name for name in self._chance_levels["feature"] if name not in clear or name in self.within_chance]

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

    def single_drivers(self, class_position: int) -> list[Driver]:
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

    @cached_property
    def _drivers_by_class(self) -> dict[int, list[Driver]]:
        return {}

    def _family_share(self, family: int, class_position: int) -> float:
        """Return the share of some near copies' importances that is left when their values are added, row by row."""
        engine = self.fit.engine
        assert isinstance(engine, TableEngine)
        return float(engine.figures.family_shares[family, 0 if self.form.mirrored else class_position])

    def drivers(self, class_position: int) -> list[Driver]:
        """Return `single_drivers`, with each family of near copies as one, under the name of its strongest."""
        if class_position not in self._drivers_by_class:
            merged = {driver.name: driver for driver in self.single_drivers(class_position)}
            for position, family in enumerate(self.fit.families()):
                members = [merged.pop(name) for name in list(merged) if name in family]
                if members:
                    share = self._family_share(position, class_position) if len(members) > 1 else 1
                    merged[members[0].name] = members[0]._replace(
                        importance=share * sum(member.importance for member in members),
                        copies=tuple(member.name for member in members[1:]),
                    )
            self._drivers_by_class[class_position] = sorted(
                merged.values(), key=lambda one: -np.float32(one.importance)
            )
        return self._drivers_by_class[class_position]

    def family_led_by(self, name: Hashable, class_position: int) -> list[Hashable]:
        """Return a column's name, followed by those of the near copies that are counted with it."""
        return [name, *next((driver.copies for driver in self.drivers(class_position) if driver.name == name), ())]

    @property
    def _shares_credit(self) -> bool:
        return self.fit.settings.engine_name != "direct"

    @property
    def _mean_name(self) -> str:
        """What the target's means are called. Where wild values were cut back, they are not plain averages."""
        return "rate" if self.number_format.is_chance else "trimmed average" if self.form.is_capped else "average"

    @property
    def _plain_name(self) -> str:
        return self._mean_name if self.form.is_capped else f"plain {self._mean_name}"

    def painter(self, class_position: int) -> Painter:
        return Painter(
            subject=f"The {self._mean_name} of {self.form.title(class_position)}",
            base=float(self.base_values[class_position]),
            number_format=self.number_format,
            plain_name=self._plain_name.capitalize(),
            effect_name=OWN_SHARE if self._shares_credit else LIKE_FOR_LIKE,
            min_rows=self._min_named_rows,
            min_span=float(self.fit.global_tables.summary.mean_absolute[class_position].max()),
        )

    def how_to_read(self) -> str:
        unit = ", in percentage points" if self.number_format.is_chance else ""
        effect = f"“{LIKE_FOR_LIKE}” is how far that value moves it when the other columns are equal{unit}."
        if self._shares_credit:
            effect = f"“{OWN_SHARE}” is how much of the difference this column is credited with{unit}."
        if self.fit.fitted_rows is None:
            return f"{effect} A saved fit holds no outcomes, so the plain figures are not shown."
        trimming = ", with a few wild values cut back" if self.form.is_capped else ""
        return f"Grey is the {self._plain_name} at each value{trimming}. {effect}"

    def key_figures(self, class_position: int) -> list[tuple[str, str]]:
        """Return the few figures that a page opens with, each with the words that say what it is."""
        title, drivers = self.form.title(class_position), self.drivers(class_position)
        base = self.number_format.mean(self.base_values[class_position])
        matter = sum(1 + len(driver.copies) for driver in drivers)
        figures = [
            (base, f"{self._mean_name}{' of' * self.number_format.is_chance} {title}"),
            (
                f"{matter:,} of {len(self.fit.global_tables.candidates):,}",
                f"columns {'matters' if matter == 1 else 'matter'}",
            ),
            (self._explained_share, "of the variation is explained"),
            (f"{self.fit.engine.rows:,}", "rows"),
        ]
        return [(text, meaning) for text, meaning in figures if text]

    @property
    def _explained_share(self) -> str:
        """The fidelity in words, or nothing if it is unknown."""
        percent = 100 * self.fit.diagnostics.fidelity.r2
        if math.isnan(percent):
            return ""
        return "under 1%" if percent < 1 else "over 99%" if 99 < percent < 100 - 1e-6 else f"{percent:.0f}%"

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
        subject = "This column explains" if n_features == 1 else f"These {count_in_words(n_features, 'column')} explain"
        classes = ", over all its classes," if len(self.form.names) > 2 else ""
        rows = "in this complete table" if self.fit.engine.is_exact else "on rows not seen before"
        sentence = f"{subject} {self._explained_share} of the variation in {self.form.title(None)}{classes} {rows}."
        if not math.isnan(auc) and self.fit.engine.base_values.min() < RARE_EVENT_RATE:
            ordering = f"A row that has the event is ranked above one that has not {auc:.0%} of the time"
            return f"{sentence} That measure is harsh on rare events. {ordering} (the area under the ROC curve)."
        if not math.isnan(deviance_explained) and self.form.kind == "numeric":
            deviance_share = share_in_words(max(deviance_explained, 0))
            return f"{sentence} Measured by Poisson deviance, which suits counts and sums, it is {deviance_share}."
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
