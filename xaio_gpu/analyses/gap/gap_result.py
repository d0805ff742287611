"""What `explain_gap` returns, and how it reads."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import pandas as pd

from ...common.figures import Figures, counted, in_a_list, share_in_words
from ...encoding.privacy import MIN_ROWS
from ...encoding.target_form import TargetForm

Interval = tuple[float, float]
MAX_NAMED = 3  # features, in the sentence
MANY_UNMATCHED = 0.1  # of the rows; the sentence says so before it splits the gap
MIN_REVERSAL = 0.1  # of the gap, that makes a paradox
SEPARATES = "too few rows have a like in the other group"
NO_ROOM = "there is no room, and other columns account for more"


def is_clear(interval: Interval) -> bool:
    """Whether it leaves out 0."""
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
        groups: group, rows, mean, unmatched_rows, unmatched_share, rows_without_target. Unmatched rows have no like in
            the other group.
        unmatched: feature, value, group, rows: the values that only one group has.
        left_out: The columns that could not be used, each with the reason.
        doubts: Of a fairness audit: a sentence on each column that may be the model's own output.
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
    doubts: Sequence[str] = ()

    @property
    def figures(self) -> Figures:
        """How its differences are spelt."""
        return Figures.for_sizes(
            self.target.units == "probability", self.gap, self.gap - self.remainder, *self.remainder_interval
        )

    @property
    def mean_figures(self) -> Figures:
        """How the groups' means are spelt."""
        figures = Figures.for_sizes(self.target.units == "probability", *self.groups["mean"])
        return figures._replace(decimals=max(figures.decimals, self.figures.decimals))

    def steps(self) -> list[tuple[str, float, Interval]]:
        """Each feature's mix and then the remainder, rounded so that they add up to the gap as `figures` spells it."""
        names = [*(f"Mix of {name}" for name in self.mix["feature"]), "Between like and like"]
        intervals = [*zip(self.mix["low"], self.mix["high"], strict=True), self.remainder_interval]
        remainder = self.figures.rounded(self.remainder)
        contributions = self.figures.adding_up(remainder, self.mix["contribution"].tolist(), self.gap)
        return list(zip(names, [*contributions, remainder], intervals, strict=True))

    def _with_interval(self, value: float, interval: Interval) -> str:
        low, high = (self.figures.number(end, "+") for end in interval)
        if low == high:
            return self.figures.change(value)
        return f"{self.figures.change(value)} ({low} to {high}{'' if is_clear(interval) else ', which may be chance'})"

    @property
    def groups_in_words(self) -> list[str]:
        """Such as "month is May"."""
        return [f"{self.by} is {'missing' if name is None else name}" for name in self.between]

    def _opening(self) -> str:
        first, second = self.groups_in_words
        figures = self.mean_figures
        before, after = map(figures.mean, self.groups["mean"])
        subject = f"The {'rate' if figures.is_chance else 'mean'} of {self.title}"
        gap = self._with_interval(self.gap, self.gap_interval)
        return f"{subject} is {after} where {second}, against {before} where {first}: a gap of {gap}."

    def _of_the_mix(self) -> str:
        if self.mix.empty:
            return f"No {'other ' if self.left_out else ''}column accounts for any of it by a difference in make-up."
        shown = self.mix.assign(contribution=[size for _, size, _ in self.steps()[:-1]])
        mix = self._with_interval(shown["contribution"].sum(), self.mix_interval)
        clear = shown[(shown["low"] > 0) | (shown["high"] < 0)].head(MAX_NAMED)
        sizes = (self.figures.number(size, "+") for size in clear["contribution"])
        named = ", ".join(f"{name} ({size})" for name, size in zip(clear["feature"], sizes, strict=True))
        if len(self.mix) == 1:
            opening = f"The mix of {self.mix['feature'][0]} accounts for {mix}."
        else:
            opening = f"The groups' make-up accounts for {mix}{f', most of all {named}' if named else ''}."
        remains = f"Between like and like, the gap is {self._with_interval(self.remainder, self.remainder_interval)}."
        is_reversed = is_clear(self.gap_interval) and self.remainder / self.gap < -MIN_REVERSAL
        if not is_reversed or not is_clear(self.remainder_interval):
            return f"{opening} {remains}"
        return f"{opening} {remains} So the gap turns round once like is compared with like: Simpson's paradox."

    def _of_the_unmatched(self) -> list[str]:
        rows = int(self.groups["unmatched_rows"].sum())
        if not rows:
            return []
        share = share_in_words(rows / self.groups["rows"].sum())
        largest = self.unmatched[self.unmatched["rows"] >= max(rows / 4, MIN_ROWS)].head(1)
        example = "".join(f", such as where {line.feature} is {line.value}" for line in largest.itertuples())
        return [
            f"{counted(rows, 'row')} ({share}) had no like in the other group{example}. The gap between like "
            "and like is measured without them, and whatever else sets them apart counts as make-up."
        ]

    def _of_the_left_out(self) -> list[str]:
        sentences = []
        for reason in dict.fromkeys(self.left_out.values()):
            names = [name for name, own in self.left_out.items() if own == reason]
            verb, whose = ("is", "its") if len(names) == 1 else ("are", "their")
            sentences.append(
                f"{in_a_list(names)} {verb} left out, since {reason}, so {whose} part of the gap is not told apart."
            )
        return sentences

    def _of_those_without_target(self) -> list[str]:
        lacking = self.groups["rows_without_target"]
        shares = lacking / (lacking + self.groups["rows"])
        parts = [
            f"{share_in_words(share)} of those where {group}"
            for share, group in zip(shares, self.groups_in_words, strict=True)
        ]
        return [f"Rows with no target are left out: {' and '.join(parts)}."] if lacking.any() else []

    @property
    def sentences(self) -> list[str]:
        """The gap and its split, in plain words. What limits the split is said before it."""
        split = [self._of_the_mix()]
        unmatched = self._of_the_unmatched()
        are_many = self.groups["unmatched_share"].mean() >= MANY_UNMATCHED
        body = [*unmatched, *split] if are_many else [*split, *unmatched]
        return [self._opening(), *self._of_those_without_target(), *self._of_the_left_out(), *self.doubts, *body]

    @property
    def sentence(self) -> str:
        """Those together, with the first segment."""
        return " ".join([*self.sentences, *self.segments["description"].head(1)])

    def __repr__(self) -> str:
        return self.sentence
