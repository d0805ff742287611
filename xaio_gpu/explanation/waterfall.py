"""A row's way from the base value to what is expected of it: the numbers and the words of a waterfall."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ..common.figures import Figures, counted, in_a_list
from ..reasons.phrases import value_in_words
from .explanation import Explanation, explained_of

MAX_CITED = 2  # reasons, in a sentence


class WaterfallStep(NamedTuple):
    """One feature's push, or that of several."""

    feature: str | None  # None for several
    value: str
    push: float

    @property
    def name(self) -> str:
        """In words."""
        return self.value if self.feature is None else f"{self.feature} is {self.value}"


class Waterfall(NamedTuple):
    """Its steps are the largest first."""

    base: float
    steps: list[WaterfallStep]
    actual: float | None
    support: int | None

    @property
    def expected(self) -> float:
        """Where the steps lead."""
        return self.base + sum(step.push for step in self.steps)

    def merging(self, features: Collection[str | None]) -> "Waterfall":
        """With those as one last step."""
        kept = [step for step in self.steps if step.feature not in features]
        pushes = [step.push for step in self.steps if step.feature in features]
        return (
            self._replace(steps=[*kept, WaterfallStep(None, counted(len(pushes), "other column"), sum(pushes))])
            if pushes
            else self
        )

    def as_shown(self, figures: Figures) -> "Waterfall":
        """Rounded, so that it adds up in these figures."""
        pushes = figures.adding_up(self.base, [step.push for step in self.steps], self.expected)
        steps = [step._replace(push=push) for step, push in zip(self.steps, pushes, strict=True)]
        actual = None if self.actual is None else figures.rounded(self.actual)
        return Waterfall(figures.rounded(self.base), steps, actual, self.support)

    def reasons(self, figures: Figures) -> list[WaterfallStep]:
        """The strongest single features that push the way the row goes."""
        change = figures.rounded(self.expected - self.base)
        return [step for step in self.steps if step.feature is not None and step.push * change > 0][:MAX_CITED]

    def sentence(self, title: str, figures: Figures) -> str:
        """Of a way as it is shown. `title` is that of the class or the amount."""
        change = figures.rounded(self.expected - self.base)
        overall = figures.mean(self.base)
        if figures.is_chance:
            subject, lower, higher, same = title, "less likely", "more likely", "as likely"
        else:
            subject, lower, higher, same = f"The expected {title}", "lower", "higher", "the same"
        if not change:
            return f"{subject} is {same} as overall ({overall})."
        opening = (
            f"{subject} is {higher if change > 0 else lower} ({figures.mean(self.expected)}, against {overall} overall)"
        )
        reasons = self.reasons(figures)
        if not reasons:
            return f"{opening}."
        leads = max(self.steps, key=lambda step: step.push * change).feature is not None
        cited = in_a_list(f"{step.name} ({figures.change(step.push)})" for step in reasons)
        return f"{opening}, {'mainly' if leads else 'partly'} because {cited}."


def _values_in_words(rows: Explanation) -> list[list[str]]:
    """[feature][row]. A model saw a number itself, and not its bin."""
    explained = explained_of(rows)
    found: list[list[str]] = []
    for coding, values in zip(rows.codebook, rows.data.T.tolist(), strict=True):
        has_numbers = rows.amounts(coding.name) is not None
        words = {
            value: f"{value:,.6g}" if has_numbers and value is not None else value_in_words(coding, value)
            for value in set(values)
        }
        if rows.support is not None:
            words |= {value: f"{words[value]} (never seen)" for value in set(words) - set(coding.labels.tolist())}
        cycles = explained.cycle_words(len(found))
        in_cycles = [None] * len(values) if cycles is None else cycles[explained.rows.pattern].tolist()
        found.append([cycle or words[value] for cycle, value in zip(in_cycles, values, strict=True)])
    return found


def ways(rows: Explanation, targets: Collection[int]) -> dict[int, list[Waterfall]]:
    """For each of these classes, every row's."""
    names = list(map(str, rows.feature_names))
    words = _values_in_words(rows)
    values = rows.values
    residual = rows.residual
    support = rows.support
    found: dict[int, list[Waterfall]] = {}
    for target in targets:
        base = float(rows.base_values[target])
        pushes = values[:, :, target]
        actual = base + pushes.sum(axis=1) + (np.nan if residual is None else residual[:, target])
        orders = np.argsort(-np.abs(pushes), axis=1, kind="stable").tolist()
        found[target] = [
            Waterfall(
                base=base,
                steps=[WaterfallStep(names[j], words[j][row], own[j]) for j in order],
                actual=None if math.isnan(actual[row]) else float(actual[row]),
                support=None if support is None else int(support[row]),
            )
            for row, (own, order) in enumerate(zip(pushes.tolist(), orders, strict=True))
        ]
    return found
