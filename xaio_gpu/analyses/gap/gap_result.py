"""`Gap`, the result of `explain_gap`, and its sentences."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import pandas as pd

from ...common.formatting import NumberFormat, count_in_words, list_in_words, share_in_words
from ...encoding.privacy import MIN_ROWS
from ...encoding.target_form import TargetForm

Interval = tuple[float, float]
MAX_NAMED_FEATURES = 3  # in the sentence on the mix
MANY_UNMATCHED = 0.1  # From this share of unmatched rows on, they are mentioned before the split, not after it.
MIN_REVERSAL = 0.1  # A remainder of the opposite sign is a paradox only if it exceeds this share of the gap.

# The reasons in `Gap.left_out`. Each completes "x is left out, since ...".
SEPARATES_GROUPS = "too few rows would have a counterpart in the other group"
NO_ROOM = "only a limited number of columns can be studied, and others account for more"


def excludes_zero(interval: Interval) -> bool:
    return interval[0] > 0 or interval[1] < 0


@dataclass(frozen=True, repr=False, eq=False)
class Gap:
    """The difference between two groups' mean targets, split into the mix and the remainder.

    `explain_gap` and `Fairness.explain_gap` return one. Read `sentence` for the result in words, or draw it with
    `plot.gap`. All figures are in the target's units, so that a rate lies between 0 and 1. Each interval is a
    (low, high) pair at 95%.

    Attributes:
        by: The column that holds the groups.
        between: The first group and the second.
        target: The description of the target, with its classes and units.
        title: The class or amount that is compared, in words.
        gap: The second group's mean minus the first's.
        gap_interval: The interval of `gap`.
        mix: The part of the gap that comes from the groups' different make-up, as a table of `feature`,
            `contribution`, `low` and `high`, the largest first. Small features may share a row, named like "a + b".
        mix_interval: The interval of the sum of the contributions.
        remainder: The gap between rows with the same feature values, or "between like and like". The contributions
            and the remainder add up to the gap.
        remainder_interval: The interval of `remainder`.
        segments: The segments in which the remainder differs from what it is elsewhere, with the columns of
            `Explainer.segments`. Here `mean` is the segment's own remainder, `overall` is the whole remainder, and
            the further column `contribution` is `share` times `mean`.
        groups: A table of each `group`, with its `rows`, `mean`, `unmatched_rows`, `unmatched_share` and
            `rows_without_target`. Unmatched rows have no counterpart in the other group, so the remainder is measured
            without them.
        unmatched: The feature values that have no counterpart in the other group, as a table of `feature`, `value`,
            `group` and `rows`.
        left_out: A dict from each column that could not be used to the reason.
        doubts: In a fairness audit, a warning for each column that was kept but may be the model's own output.
    """

    by: Hashable
    between: tuple[Hashable, Hashable]
    target: TargetForm
    title: str
    gap: float
    gap_interval: Interval
    mix: pd.DataFrame
    mix_interval: Interval
    remainder: float
    remainder_interval: Interval
    segments: pd.DataFrame
    groups: pd.DataFrame
    unmatched: pd.DataFrame
    left_out: dict[Hashable, str]
    doubts: Sequence[str] = ()

    @property
    def sentence(self) -> str:
        """The whole result in words: `sentences` as one paragraph, followed by the strongest segment."""
        return " ".join([*self.sentences, *self.segments["description"].head(1)])

    @property
    def sentences(self) -> list[str]:
        """The gap and its split in words, as a list of short passages. Whatever limits the split comes before it."""
        before_split = [
            self._describe_gap(),
            *self._describe_missing_targets(),
            *self._describe_left_out(),
            *self.doubts,
        ]
        if self.groups["unmatched_share"].mean() >= MANY_UNMATCHED:
            return [*before_split, *self._describe_unmatched(), self._describe_split()]
        return [*before_split, self._describe_split(), *self._describe_unmatched()]

    def __repr__(self) -> str:
        return self.sentence

    @property
    def groups_in_words(self) -> list[str]:
        """The two groups as conditions, such as "month is May"."""
        return [f"{self.by} is {'missing' if name is None else name}" for name in self.between]

    @property
    def number_format(self) -> NumberFormat:
        """The number format of the gap and its parts."""
        sizes = self.gap, self.gap - self.remainder, *self.remainder_interval
        return NumberFormat.for_sizes(self.target.units == "probability", *sizes)

    @property
    def mean_format(self) -> NumberFormat:
        """The number format of the groups' means, with at least as many decimals as `number_format`."""
        number_format = NumberFormat.for_sizes(self.target.units == "probability", *self.groups["mean"])
        return number_format._replace(decimals=max(number_format.decimals, self.number_format.decimals))

    def steps(self) -> list[tuple[str, float, Interval]]:
        """Return the name, size and interval of each step of a waterfall: the contributions, and then the remainder.

        The sizes are rounded so that they add up to the gap as `number_format` shows it.
        """
        names = [*(f"Mix of {name}" for name in self.mix["feature"]), "Between like and like"]
        intervals = [*zip(self.mix["low"], self.mix["high"], strict=True), self.remainder_interval]
        remainder = self.number_format.rounded(self.remainder)
        contributions = self.number_format.round_to_add_up(remainder, self.mix["contribution"].tolist(), self.gap)
        return list(zip(names, [*contributions, remainder], intervals, strict=True))

    def _with_interval(self, value: float, interval: Interval) -> str:
        """Return a difference as text, followed by its interval unless both ends round to the same figure."""
        low, high = (self.number_format.number(end, "+") for end in interval)
        if low == high:
            return self.number_format.change(value)
        caveat = "" if excludes_zero(interval) else ", which may be chance"
        return f"{self.number_format.change(value)} ({low} to {high}{caveat})"

    def _describe_gap(self) -> str:
        first, second = self.groups_in_words
        number_format = self.mean_format
        first_mean, second_mean = map(number_format.mean, self.groups["mean"])
        subject = f"The {'rate' if number_format.is_chance else 'mean'} of {self.title}"
        gap = self._with_interval(self.gap, self.gap_interval)
        return f"{subject} is {second_mean} where {second}, against {first_mean} where {first}: a gap of {gap}."

    def _describe_mix(self) -> str:
        """Return a sentence on the sum of the contributions, which names the largest of those that are significant."""
        rounded = self.mix.assign(contribution=[size for _, size, _ in self.steps()[:-1]])
        total = self._with_interval(rounded["contribution"].sum(), self.mix_interval)
        if len(self.mix) == 1:
            return f"The mix of {self.mix['feature'][0]} accounts for {total}."
        significant = rounded[(rounded["low"] > 0) | (rounded["high"] < 0)].head(MAX_NAMED_FEATURES)
        if significant.empty:
            return f"The groups' make-up accounts for {total}."
        pairs = zip(significant["feature"], significant["contribution"], strict=True)
        named = ", ".join(f"{name} ({self.number_format.number(size, '+')})" for name, size in pairs)
        return f"The groups' make-up accounts for {total}, most of all {named}."

    def _describe_split(self) -> str:
        if self.mix.empty:
            return f"No {'other ' if self.left_out else ''}column accounts for any of it by a difference in make-up."
        remainder = self._with_interval(self.remainder, self.remainder_interval)
        text = f"{self._describe_mix()} Between like and like, the gap is {remainder}."
        is_reversed = excludes_zero(self.gap_interval) and self.remainder / self.gap < -MIN_REVERSAL
        if is_reversed and excludes_zero(self.remainder_interval):
            text += " So the gap reverses once like is compared with like: Simpson's paradox."
        return text

    def _describe_unmatched(self) -> list[str]:
        rows = int(self.groups["unmatched_rows"].sum())
        if not rows:
            return []
        share = share_in_words(rows / self.groups["rows"].sum())
        examples = self.unmatched[self.unmatched["rows"] >= max(rows / 4, MIN_ROWS)]
        example = ""
        if len(examples):
            example = f", such as where {examples['feature'].iloc[0]} is {examples['value'].iloc[0]}"
        return [
            f"{count_in_words(rows, 'row')} ({share}) had no counterpart in the other group{example}. "
            "The gap between like and like is measured without them, "
            "and whatever else sets them apart counts as make-up."
        ]

    def _describe_left_out(self) -> list[str]:
        passages = []
        for reason in dict.fromkeys(self.left_out.values()):
            names = [name for name in self.left_out if self.left_out[name] == reason]
            verb, whose = ("is", "Its") if len(names) == 1 else ("are", "Their")
            passages.append(
                f"{list_in_words(names)} {verb} left out, since {reason}. "
                f"{whose} part of the gap is not shown separately."
            )
        return passages

    def _describe_missing_targets(self) -> list[str]:
        missing = self.groups["rows_without_target"]
        if not missing.any():
            return []
        shares = missing / (missing + self.groups["rows"])
        parts = [
            f"{share_in_words(share)} of those where {group}"
            for share, group in zip(shares, self.groups_in_words, strict=True)
        ]
        return [f"Rows with no target are left out: {' and '.join(parts)}."]
