"""The features that drive a target, in plain words, whether a fit or a model found them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ..common.formatting import NumberFormat, list_in_words, share_in_words
from ..display.charts import BarChart
from ..encoding.privacy import MIN_ROWS
from ..encoding.target_form import TargetForm
from ..explanation.explanation_charts import ranking_chart
from ..explanation.levels import FeatureLevels
from .column_pictures import Painter

MAX_LEVELS = 24  # that are shown of one feature
MAX_LEADERS = 3  # features, in the sentence on what the target depends on
MIN_DIRECTED_SHARE = 0.25  # A feature has a direction only if a level's mean push is this share of its importance.
MIN_TREND_LEVELS = 3  # that must be in order for a feature to be said to rise or fall


class Driver(NamedTuple):
    """A feature whose effect is more than chance."""

    name: Hashable
    importance: float  # its mean absolute push on one class
    levels: FeatureLevels
    copies: tuple[Hashable, ...] = ()  # its near copies, whose importance is part of its own

    @property
    def title(self) -> str:
        """Its name, with any near copies."""
        if len(self.copies) > 1:
            return f"{self.name} and {len(self.copies)} near copies"
        return f"{self.name} and {self.copies[0]}" if self.copies else str(self.name)


class DriverFindings(ABC):
    """The facts and the sentences that the reports of a fit and of a model share."""

    is_anonymous: bool  # whether the readers may not see the data

    @property
    @abstractmethod
    def form(self) -> TargetForm:
        """The description of the target."""

    @property
    @abstractmethod
    def base_values(self) -> np.ndarray:
        """The base value of each class."""

    @property
    @abstractmethod
    def number_format(self) -> NumberFormat:
        """The format of means and pushes."""

    @abstractmethod
    def drivers(self, class_position: int) -> list[Driver]:
        """Return the features that move one class, the most important first."""

    @property
    def positive_class(self) -> int:
        """The position of the "yes" of two classes."""
        return self.form.class_position(None)

    @property
    def default_class(self) -> int:
        """The position of the class that is shown first: the "yes" of two, or the commonest of more."""
        return int(self.base_values.argmax()) if len(self.form.names) > 2 else self.positive_class

    @abstractmethod
    def painter(self, class_position: int) -> Painter:
        """Return what draws the columns' pictures for one class."""

    @abstractmethod
    def how_to_read(self) -> str:
        """Return the sentences that say what the two series of a column's picture are."""

    def ranking(self, class_position: int, drivers: list[Driver]) -> BarChart:
        """Return the chart of the leading drivers."""
        title = f"What moves {self.form.title(class_position)} most"
        return ranking_chart(title, [one.title for one in drivers], [one.importance for one in drivers], self.form)

    @property
    def hides_rare_values(self) -> bool:
        """Whether values of under MIN_ROWS rows must not be named."""
        return self.is_anonymous

    @property
    def rare_classes(self) -> list[int]:
        """The positions of the classes that have too few rows to be named."""
        return []

    def within_chance_for(self, class_position: int) -> list[Hashable]:
        """Return the features that are no drivers of one class."""
        return []

    @property
    def _min_named_rows(self) -> int:
        return MIN_ROWS if self.hides_rare_values else 1

    def _format_for(self, largest_importance: float) -> NumberFormat:
        is_chance = self.form.units == "probability"
        number_format = NumberFormat.for_sizes(is_chance, largest_importance)
        rate = float(self.base_values[self.form.class_position(None)])
        if is_chance and len(self.form.names) <= 2:
            return number_format.with_digits_for(min(rate, 1 - rate))
        return number_format

    def leaders_sentence(self, drivers: list[Driver]) -> str:
        """Return a sentence that names the leading features. It is written to follow `base_value_sentence`."""
        if not drivers:
            return "No column tells more about it than chance would."
        names = list_in_words(
            f"{driver.name} (with its near {'copy' if len(driver.copies) == 1 else 'copies'})"
            if driver.copies
            else driver.name
            for driver in drivers[:MAX_LEADERS]
        )
        return f"It depends {'most ' if len(drivers) > 1 else ''}on {names}."

    def _trend_sentences(self, driver: Driver, class_position: int) -> list[str]:
        """Return one sentence if the push, as shown, only rises or only falls with the amount, in two steps or more."""
        levels = driver.levels
        if levels.amount_levels < MIN_TREND_LEVELS:
            return []
        pushes = levels.means[class_position, : levels.amount_levels]
        changes = np.diff([self.number_format.rounded(push) for push in pushes])
        if np.count_nonzero(changes) > 1 and changes.min() * changes.max() >= 0:
            return [f"{'Rises' if changes.sum() > 0 else 'Falls'} as {driver.name} grows."]
        return []

    def _cycle_sentences(self, name: Hashable) -> list[str]:
        return []

    def remark(self, driver: Driver, class_position: int, *, has_plain_means: bool) -> str:
        """Return what a driver's picture does not say by itself."""
        if driver.copies:
            return f"Near copies, which are counted with it: {list_in_words(driver.copies)}."
        is_undirected = np.abs(driver.levels.means[class_position]).max() < MIN_DIRECTED_SHARE * driver.importance
        return self.direction_sentences(driver, class_position) if is_undirected or not has_plain_means else ""

    def direction_sentences(self, driver: Driver, class_position: int) -> str:
        """Return which way a feature pushes: its cycles, its trend, and the named values that push most each way.

        Each value comes with its share of the rows, since the strongest may be rare.
        """
        levels = driver.levels
        pushes = levels.means[class_position]
        sentences = self._cycle_sentences(driver.name)
        if levels.rows.size == 1:
            return " ".join(sentences) or "Its values are too rare to tell apart here."
        if np.abs(pushes).max() < MIN_DIRECTED_SHARE * driver.importance:
            return " ".join(sentences) or "Which way a value moves it depends on the other columns."
        sentences += self._trend_sentences(driver, class_position)
        named = np.flatnonzero(levels.are_named & (levels.rows >= self._min_named_rows))
        if not named.size:
            return " ".join(sentences)
        for word, sign in (("Up", 1), ("Down", -1)):
            level = named[np.argmax(sign * pushes[named])]
            if sign * self.number_format.rounded(pushes[level]) > 0:
                share = share_in_words(levels.rows[level] / levels.rows.sum())
                value = f"{driver.name} is {levels.words[level]}"
                push = self.number_format.change(pushes[level])
                sentences.append(f"{word} most when {value} ({push}; {share} of rows).")
        return " ".join(sentences)
