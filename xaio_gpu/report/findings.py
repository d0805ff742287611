"""What a fit found, in plain words: how much it explains, and which features drive the target which way."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.figures import Figures, counted, in_a_list, share_in_words
from ..common.forking import cached_property
from ..encoding.privacy import MIN_ROWS
from ..encoding.target_form import TargetForm
from ..engine.table_engine import TableEngine
from ..explanation.levels import FeatureLevels, LevelDetail, fitted_levels
from ..results.fit_result import Fit
from ..results.global_tables import descending
from ..selection.preparation import WINSORISED

MAX_CELLS = 24  # per feature
MAX_LEADERS = 3
MIN_BY_ITSELF = 0.25  # of a feature's mean push, that some value must push one way
MIN_ON_A_SLOPE = 3  # levels
RARE_EVENT = 0.1  # its chance


class Driver(NamedTuple):
    """A feature whose effect is more than chance."""

    name: Hashable
    size: float  # of its mean push
    levels: FeatureLevels


@dataclass(frozen=True)
class Findings:
    """Of one fit. A `position` is that of a class."""

    fit: Fit
    is_anonymous: bool = True

    @property
    def form(self) -> TargetForm:
        """The target's."""
        return self.fit.engine.target

    @cached_property
    def chance(self) -> pd.DataFrame | None:
        """The table of chance levels at the usual risk, or None if the fit has none."""
        return self.fit.chance_level()

    @cached_property
    def doubtful(self) -> list[Hashable]:
        """The explained features whose importance could be noise."""
        return self.fit.features_within_chance()

    def doubtful_for(self, position: int) -> list[Hashable]:
        """Of several classes, a feature may bear on just some. A class's noise grows with its own spread."""
        if self.chance is None or len(self.form.names) <= 2:
            return self.doubtful
        overall = self.fit.overall
        rates = self.fit.engine.base_values
        spreads = np.sqrt(np.abs(rates * (1 - rates)))
        sizes = dict(zip(overall.feature_names, overall.summary.mean_size[position], strict=True))
        levels = zip(
            self.chance["feature"], self.chance["chance_level"] * spreads[position] / spreads.mean(), strict=True
        )
        return [name for name, level in levels if name in self.doubtful or sizes[name] <= level]

    @property
    def has_findings(self) -> bool:
        """If it has none, nothing is ranked."""
        return len(self.doubtful) < len(self.fit.engine.codebook)

    @property
    def is_winsorised(self) -> bool:
        """Whether wild targets count as the nearest of the others."""
        return any(line.role == "target" and WINSORISED in line.detail for line in self.fit.preparation)

    @property
    def rare_classes(self) -> list[int]:
        """Of three or more, those whose names must not show."""
        rows = self.fit.engine.base_values * self.fit.engine.rows
        may_hide = self.hides_rare_values and self.form.labelled and rows.size > 2
        return np.flatnonzero(may_hide & (rows < MIN_ROWS - 0.5) & (rows < rows.max())).tolist()

    @property
    def hides_rare_values(self) -> bool:
        """Those of a truth table are no one's."""
        return self.is_anonymous and not (self.fit.engine.is_exact and self.form.kind == "classes")

    @property
    def hides_targets(self) -> bool:
        """Whether the figures for a rare value would be those of its own rows, and must not show."""
        return self.hides_rare_values and self.fit.engine.holds_targets

    @cached_property
    def figures(self) -> Figures:
        """They show the leading feature's mean push, and the rate of a rare class."""
        summary = self.fit.overall.summary
        is_chance = self.form.units == "probability"
        figures = Figures.for_sizes(is_chance, summary.mean_size.max())
        rate = float(self.fit.engine.base_values[self.form.position(None)])
        return figures.showing(min(rate, 1 - rate)) if is_chance and len(self.form.names) <= 2 else figures

    def drivers(self, position: int) -> list[Driver]:
        """The strongest first."""
        overall = self.fit.overall
        named_from = MIN_ROWS if self.hides_rare_values else 1
        min_rows = MIN_ROWS if self.hides_targets else 1
        levels = fitted_levels(self.fit, position, LevelDetail(MAX_CELLS, named_from, min_rows))
        sizes = overall.summary.mean_size[position]
        order, _ = descending(sizes, overall.summary.tolerance, dense=False)
        found = (Driver(overall.feature_names[j], float(sizes[j]), levels[overall.feature_names[j]]) for j in order)
        doubtful = self.doubtful_for(position)
        return [driver for driver in found if driver.name not in doubtful]

    def overall(self, position: int) -> str:
        """The base value, and whatever sets it apart from the table's plain mean."""
        engine = self.fit.engine
        how = f" weighted by {engine.weight_name}," if engine.weight_name is not None else ""
        how += " with a few wild values cut back," if self.is_winsorised else ""
        figure = f"{self.form.title(position)} is {self.figures.mean(engine.base_values[position])}."
        return f"Overall,{how} the chance of {figure}" if self.figures.is_chance else f"On average,{how} {figure}"

    def nothing_found(self) -> str:
        """For a fit with no findings."""
        return f"Nothing in this table explains {self.form.title(None)} more than chance would, so nothing is ranked."

    def leaders(self, drivers: list[Driver]) -> str:
        """It follows the sentence on the base value."""
        if not drivers:
            return "No column tells more about it than chance would."
        names = in_a_list(driver.name for driver in drivers[:MAX_LEADERS])
        return f"It depends {'most ' if len(drivers) > 1 else ''}on {names}."

    def fidelity(self) -> str:
        """It counts all the features that are used, since even a doubtful one has a part in it."""
        fidelity, deviance_explained, auc = self.fit.diagnostics.fidelity
        width = int(self.fit.engine.is_used.sum())
        if math.isnan(fidelity):
            return "This saved fit does not say how much its columns explain, or whether that is more than chance."
        percent = 100 * max(fidelity, 0)
        share = "under 1%" if percent < 1 else "over 99%" if 99 < percent < 100 - 1e-6 else f"{percent:.0f}%"
        subject = "This column explains" if width == 1 else f"These {counted(width, 'column')} explain"
        classes = ", over all its classes," if len(self.form.names) > 2 else ""
        rows = "in this complete table" if self.fit.engine.is_exact else "on rows not seen before"
        sentence = f"{subject} {share} of the variation in {self.form.title(None)}{classes} {rows}."
        if auc == auc and self.fit.engine.base_values.min() < RARE_EVENT:
            return f"{sentence} That is a harsh measure of a rare event: the area under the ROC curve is {auc:.2f}."
        if deviance_explained == deviance_explained and self.form.kind == "numeric":
            return f"{sentence} Of the Poisson deviance, it is {share_in_words(max(deviance_explained, 0))}."
        return sentence

    def of_the_families(self) -> list[str]:
        """A sentence for each."""
        return [
            f"{in_a_list(family)} are near copies of each other, and share their credit."
            for family in self.fit.families()
        ]

    def of_the_doubtful(self, doubtful: list[Hashable]) -> list[str]:
        """A sentence, if there are any."""
        verb = "adds" if len(doubtful) == 1 else "add"
        return [f"What {in_a_list(doubtful, 24)} {verb} could be chance."] if doubtful else []

    def _slope(self, driver: Driver, position: int) -> list[str]:
        levels = driver.levels
        changes = np.diff([self.figures.rounded(mean) for mean in levels.means[position, : levels.ordered]])
        is_steady = (
            levels.ordered >= MIN_ON_A_SLOPE and np.count_nonzero(changes) > 1 and changes.min() * changes.max() >= 0
        )
        return [f"{'Rises' if changes.sum() > 0 else 'Falls'} as {driver.name} grows."] * bool(is_steady)

    def _cycles(self, name: Hashable) -> list[str]:
        engine = self.fit.engine
        if not isinstance(engine, TableEngine):
            return []
        tables = engine.tables
        for feature, sources in tables.cycles.items():
            if engine.codebook[feature].name == name:
                trend = ["trend"] * any(feature in game.owners for game in tables.games)
                cycles = [tables.inputs[source - tables.width].cycle for source in sources]
                return [f"It acts through its {in_a_list([*trend, *cycles])}."]
        return []

    def direction(self, driver: Driver, position: int) -> str:
        """The named values that push most each way, with their shares, since the strongest may be rare."""
        levels = driver.levels
        named = np.flatnonzero(levels.are_named & (levels.rows >= (MIN_ROWS if self.hides_rare_values else 1)))
        cycles = self._cycles(driver.name)
        if np.abs(levels.means[position]).max() < MIN_BY_ITSELF * driver.size:
            return " ".join(cycles) or "Which way a value pushes depends on the other columns."
        sentences = [*cycles, *self._slope(driver, position)]
        for word, sign in (("Up", 1), ("Down", -1)) if named.size else ():
            level = named[np.argmax(sign * levels.means[position, named])]
            push = levels.means[position, level]
            if sign * self.figures.rounded(push) > 0:
                share = share_in_words(levels.rows[level] / levels.rows.sum())
                value = f"{driver.name} is {levels.words[level]}"
                sentences.append(f"{word} most when {value} ({self.figures.change(push)}; {share} of rows).")
        return " ".join(sentences)
