"""The numbers and the words of a waterfall, which leads from the base value to one row's worth."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ..common.formatting import NumberFormat, count_in_words, list_in_words
from ..reasons.phrases import value_in_words
from .explanation import Explanation, explained_of

MAX_CITED = 2  # the most reasons in a sentence


class WaterfallStep(NamedTuple):
    """The push of one feature, or of several that are merged."""

    feature: str | None  # None for several
    value: str  # the feature's value in words or, for several, their number
    push: float
    columns: int = 1

    @property
    def name(self) -> str:
        """The step in words, such as "gender is male" or "3 other columns"."""
        return self.value if self.feature is None else f"{self.feature} is {self.value}"


class Waterfall(NamedTuple):
    """One row's steps from the base value to its worth for one class, largest first."""

    base: float
    steps: list[WaterfallStep]
    actual: float | None  # the row's target, if it has one
    support: int | None

    @property
    def worth(self) -> float:
        """The row's worth: the base value plus all the pushes."""
        return self.base + sum(step.push for step in self.steps)

    def with_merged(self, features: Collection[str | None]) -> "Waterfall":
        """Return the waterfall with the steps of these features merged into one last step."""
        joined = [step for step in self.steps if step.feature in features]
        if not joined:
            return self
        kept = [step for step in self.steps if step.feature not in features]
        columns = sum(step.columns for step in joined)
        merged = WaterfallStep(
            None, count_in_words(columns, "other column"), sum(step.push for step in joined), columns
        )
        return self._replace(steps=[*kept, merged])

    def rounded(self, number_format: NumberFormat) -> "Waterfall":
        """Return the waterfall rounded to the precision of `number_format`, so that the printed numbers add up."""
        pushes = number_format.round_to_add_up(self.base, [step.push for step in self.steps], self.worth)
        steps = [step._replace(push=push) for step, push in zip(self.steps, pushes, strict=True)]
        actual = None if self.actual is None else number_format.rounded(self.actual)
        return Waterfall(number_format.rounded(self.base), steps, actual, self.support)

    def reasons(self, number_format: NumberFormat) -> list[WaterfallStep]:
        """Return the strongest steps of single features that push in the row's overall direction."""
        change = number_format.rounded(self.worth - self.base)
        return [step for step in self.steps if step.feature is not None and step.push * change > 0][:MAX_CITED]

    def sentence(self, title: str, number_format: NumberFormat, base_words: str) -> str:
        """Return a sentence about a rounded waterfall. `title` names the class or the numeric target."""
        change = number_format.rounded(self.worth - self.base)
        overall = number_format.mean(self.base)
        if number_format.is_chance:
            subject, lower, higher, same = title, "less likely", "more likely", "as likely"
        else:
            subject, lower, higher, same = f"The expected {title}", "lower", "higher", "the same"
        if not change:
            return f"{subject} is {same} as {base_words} ({overall})."
        comparison = higher if change > 0 else lower
        opening = f"{subject} is {comparison} ({number_format.mean(self.worth)}, against {overall} {base_words})"
        reasons = self.reasons(number_format)
        if not reasons:
            return f"{opening}."
        cites_strongest = max(self.steps, key=lambda step: step.push * change).feature is not None
        cited = list_in_words(f"{step.name} ({number_format.change(step.push)})" for step in reasons)
        return f"{opening}, {'mainly' if cites_strongest else 'partly'} because {cited}."


def _values_in_words(rows: Explanation) -> list[list[str]]:
    """Return each value in words, as [feature][row]. Where the row's own value is known, it is not told by its bin."""
    explained = explained_of(rows)
    by_feature: list[list[str]] = []
    for feature, (coding, values) in enumerate(zip(rows.codebook, rows.data.T.tolist(), strict=True)):
        has_numbers = rows.amounts(coding.name) is not None
        words = {
            value: f"{value:,.6g}" if has_numbers and value is not None else value_in_words(coding, value)
            for value in set(values)
        }
        if rows.support is not None:
            words |= {value: f"{words[value]} (never seen)" for value in set(words) - set(coding.labels.tolist())}
        cycles = explained.cycle_words(feature)
        in_cycles = [None] * len(values) if cycles is None else cycles[explained.rows.pattern].tolist()
        own = [None] * len(values) if has_numbers else explained.own_texts(feature)
        triples = zip(in_cycles, own, values, strict=True)
        by_feature.append(
            [cycle or (words[value] if text is None or value is None else text) for cycle, text, value in triples]
        )
    return by_feature


def waterfalls(rows: Explanation, targets: Collection[int]) -> dict[int, list[Waterfall]]:
    """Return every row's waterfall, for each of the classes at these positions."""
    names = list(map(str, rows.feature_names))
    words = _values_in_words(rows)
    values = rows.values
    residual = rows.residual
    support = rows.support
    by_target: dict[int, list[Waterfall]] = {}
    for target in targets:
        base = float(rows.base_values[target])
        pushes = values[:, :, target]
        actual = base + pushes.sum(axis=1) + (np.nan if residual is None else residual[:, target])
        orders = np.argsort(-np.abs(pushes), axis=1, kind="stable").tolist()
        by_target[target] = [
            Waterfall(
                base=base,
                steps=[WaterfallStep(names[j], words[j][row], row_pushes[j]) for j in order],
                actual=None if math.isnan(actual[row]) else float(actual[row]),
                support=None if support is None else int(support[row]),
            )
            for row, (row_pushes, order) in enumerate(zip(pushes.tolist(), orders, strict=True))
        ]
    return by_target
