"""What `explain_gap` returns, and how it reads."""

from collections.abc import Hashable
from dataclasses import dataclass

import pandas as pd

from ..prepare.target_form import TargetForm
from .figures import Figures, share_in_words

Interval = tuple[float, float]
MOST_NAMED = 3  # features, in the sentence


def _is_clear(interval: Interval) -> bool:
    return interval[0] > 0 or interval[1] < 0


@dataclass(frozen=True, repr=False, eq=False)
class Gap:
    """Why the second group's mean differs from the first's. Every interval is at 95%.

    Attributes:
        gap: The second group's mean less the first's.
        mix: feature, contribution, low, high: what comes from the groups' different make-up, the largest first.
        remainder: What is left between like and like. With the contributions, it adds up to the gap.
        segments: Where the remainder sits, as `Explainer.segments` gives them. `mean` is the difference between like
            and like there, `overall` is the remainder, and `contribution` is the segment's part of it.
        groups: group, rows, mean, unmatched_rows, unmatched_share. Unmatched rows have no like in the other group.
        unmatched: feature, value, group, rows: the values that only one group has.
        left_out: The columns that could not be used, each with the reason.
    """

    by: Hashable
    between: tuple[Hashable, Hashable]
    target: TargetForm
    title: str  # of the class or the amount
    gap: float
    gap_interval: Interval
    mix: pd.DataFrame
    mix_interval: Interval  # of the sum of the contributions
    remainder: float
    remainder_interval: Interval
    segments: pd.DataFrame
    groups: pd.DataFrame
    unmatched: pd.DataFrame
    left_out: dict[Hashable, str]

    @property
    def figures(self) -> Figures:
        """How its differences are spelt."""
        return Figures.for_sizes(
            self.target.units == "probability", self.gap, self.gap - self.remainder, *self.remainder_interval
        )

    def _with_interval(self, value: float, interval: Interval) -> str:
        low, high = (self.figures.number(end, "+") for end in interval)
        return f"{self.figures.change(value)} ({low} to {high}{'' if _is_clear(interval) else ', which may be chance'})"

    def _opening(self) -> str:
        first, second = (f"{self.by} is {'missing' if name is None else name}" for name in self.between)
        figures = Figures.for_sizes(self.target.units == "probability", *self.groups["mean"])
        figures = figures._replace(decimals=max(figures.decimals, self.figures.decimals))
        before, after = map(figures.mean, self.groups["mean"])
        subject = f"The {'rate' if figures.is_chance else 'mean'} of {self.title}"
        gap = self._with_interval(self.gap, self.gap_interval)
        return f"{subject} is {after} where {second}, against {before} where {first}: a gap of {gap}."

    def _of_the_mix(self) -> str:
        if self.mix.empty:
            return "No column accounts for any of it by a difference in make-up."
        mix = self._with_interval(self.gap - self.remainder, self.mix_interval)
        clear = self.mix[(self.mix["low"] > 0) | (self.mix["high"] < 0)].head(MOST_NAMED)
        sizes = (self.figures.number(size, "+") for size in clear["contribution"])
        named = ", ".join(f"{name} ({size})" for name, size in zip(clear["feature"], sizes, strict=True))
        if len(self.mix) == 1:
            opening = f"The mix of {self.mix['feature'][0]} accounts for {mix}."
        else:
            opening = f"The groups' make-up accounts for {mix}{f', most of all {named}' * bool(named)}."
        remains = f"Between like and like, the gap is {self._with_interval(self.remainder, self.remainder_interval)}."
        is_reversed = _is_clear(self.gap_interval) and self.remainder * self.gap < 0
        if not is_reversed or not _is_clear(self.remainder_interval):
            return f"{opening} {remains}"
        return f"{opening} {remains} So the gap turns round once like is compared with like: Simpson's paradox."

    def _of_the_unmatched(self) -> list[str]:
        rows = int(self.groups["unmatched_rows"].sum())
        if not rows:
            return []
        share = share_in_words(rows / self.groups["rows"].sum())
        largest = self.unmatched[self.unmatched["rows"] >= rows / 4].head(1)
        example = "".join(f", such as where {line.feature} is {line.value}" for line in largest.itertuples())
        return [
            f"{rows:,} row{'s' * (rows > 1)} ({share}) had no like in the other group{example}. The gap between like "
            "and like is measured without them, and whatever else sets them apart counts as make-up."
        ]

    @property
    def sentence(self) -> str:
        """All of it in plain words, with the first segment."""
        left_out = [f"{name} is left out: {reason}." for name, reason in self.left_out.items()]
        where = self.segments["description"].head(1)
        return " ".join([self._opening(), self._of_the_mix(), *where, *self._of_the_unmatched(), *left_out])

    def __repr__(self) -> str:
        return self.sentence
