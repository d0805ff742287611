"""`Gap`, the result of `explain_gap`."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...common.formatting import NumberFormat
from ...display import components, html
from ...encoding.target_form import TargetForm
from ...files import writing
from . import gap_page
from .estimates import Interval, may_be_chance
from .gap_sentences import GapWriter

MAX_STEPS = 8  # The columns of a waterfall beyond so many share one step.


@dataclass(frozen=True, repr=False, eq=False)
class Gap:
    """The difference in a mean, a ratio or a total between two groups, split into volume, mix and remainder.

    `explain_gap` and `Fairness.explain_gap` return one. Read `sentence` for the result in words, write its page
    with `report`, or draw it with `plot.gap`. All figures are in the target's units, so that a rate lies between 0 and
    1. Each interval is a (low, high) pair at 95%, and is NaN for a summary table.

    Attributes:
        by: The column that holds the groups.
        between: The first group and the second. Of many periods, they are the first and the last.
        target: The description of the target, with its classes and units.
        title: The class or amount that is compared, in words.
        measure: "mean" or "total".
        per: The column that the target is divided by, or None.
        weight: The column of weights, or None.
        gap: The second group's figure minus the first's. `volume`, the contributions and `remainder` add up to it.
        gap_interval: The interval of `gap`.
        volume: The part of a total's gap that comes from there being more rows, or fewer. It is 0 for a mean.
        volume_interval: The interval of `volume`.
        volumes: Whose volume changed, as a table of the `feature` that shows it best: each `value` with its volume in
            the `first` group and in the `second`, and its `contribution` to a total. It is empty if all changed alike.
        mix: The part of the gap that comes from the groups' different make-up, as a table of `feature`,
            `contribution`, `low` and `high`, the largest first. `value` is where the groups differ most in that
            feature, and `first_share` and `second_share` are its shares of their rows. These three are missing if the
            difference is spread over many values.
        cancelling: The sets of near copies whose contributions have opposite signs. The sentences give each set's sum.
        mix_interval: The interval of the sum of the contributions.
        remainder: The gap between rows with the same feature values, or "between like and like".
        remainder_interval: The interval of `remainder`.
        make_up: The groups side by side in the leading features of `mix`, and that of `volumes`: a table of `feature`,
            `value`, `first_share` and `second_share`.
        segments: The segments in which the remainder differs from what it is elsewhere, with the columns of
            `Explainer.segments`. Here `rows` are those that have a counterpart in the segment, `mean` is their own
            remainder, `overall` is that of all rows, and the further column `contribution` is their part of it.
        groups: A table of each `group`, with its `rows`, `mean`, `unmatched_rows`, `unmatched_share`,
            `rows_without_target`, `volume` and `total`, and the `days` of a period. Unmatched rows have no counterpart
            in the other group, so the remainder is measured without them.
        unmatched: The feature values that have no counterpart in the other group, as a table of `feature`, `value`,
            `group` and `rows`.
        separating: The columns that tell the groups apart best, and so leave rows with no counterpart.
        left_out: A dict from each column that could not be used to the reason.
        changes: The runs of days that stand out, as a table of `first_day`, `last_day`, `is_lasting`, and the figure
            `inside` the run and `outside` it, on the ordinary days of any longer run that it lies in. For a total, that
            figure is of an average day.
        days: If the groups are periods, a table of each `day` in them, with its `rows` and its `value`.
        periods: With three periods or more, a table of each `period`, with its `rows` and its `value`. The columns
            `gap`, `low`, `high`, `volume`, `mix` and `remainder` are of the step from the period before, and `step`
            holds that step's own `Gap`.
        clusters: What counts as the evidence in place of the rows, such as "61 days", or None.
        doubts: Warnings about the split.
        without: In a fairness audit, the gap again without the columns that `doubts` names. Otherwise None.
    """

    by: Hashable
    between: tuple[Hashable, Hashable]
    target: TargetForm
    title: str
    measure: str
    per: Hashable | None
    weight: Hashable | None
    gap: float
    gap_interval: Interval
    volume: float
    volume_interval: Interval
    volumes: pd.DataFrame
    mix: pd.DataFrame
    cancelling: list[list[Hashable]]
    mix_interval: Interval
    make_up: pd.DataFrame
    remainder: float
    remainder_interval: Interval
    segments: pd.DataFrame
    groups: pd.DataFrame
    unmatched: pd.DataFrame
    separating: list[Hashable]
    left_out: dict[Hashable, str]
    changes: pd.DataFrame
    days: pd.DataFrame
    periods: pd.DataFrame
    clusters: str | None
    doubts: Sequence[str] = ()
    without: "Gap | None" = None

    @property
    def sentence(self) -> str:
        """The whole result in words: `sentences` as one paragraph, followed by the strongest segment."""
        return " ".join([*self.sentences, *self.segments["description"].head(1)])

    @property
    def sentences(self) -> list[str]:
        """The gap and its split in words, as a list of short passages. Whatever limits the split comes before it."""
        return GapWriter(self).passages()

    def __repr__(self) -> str:
        return self.sentence

    def _repr_html_(self) -> str:
        findings = components.paragraphs(self.sentences[1:])
        return html.in_notebook(gap_page.page_title(self), gap_page.gap_opening(self), findings)

    def report(self, path: str | os.PathLike, *, source: str | None = None) -> None:
        """Write the result as one HTML page that works offline, and holds no figure for under 5 rows.

        Args:
            path: The file to write.
            source: A name for the data, which the page records.
        """
        writing.check_file(Path(path), [], "`report`")
        weight = None if self.weight is None else str(self.weight)
        gap_page.write_gap(Path(path), self, {"Data": source, "Weighted by": weight})

    @property
    def figure_name(self) -> str:
        """The name of the figure that is compared, such as "rate" or "total"."""
        if self.measure == "total":
            return "total" if self.target.units != "probability" else "count"
        return "ratio" if self.per is not None else "rate" if self._is_chance else "mean"

    @property
    def groups_in_words(self) -> list[str]:
        """The two groups as conditions, such as "month is May"."""
        return [f"{self.by} is {'missing' if name is None else name}" for name in self.between]

    @property
    def _is_chance(self) -> bool:
        return self.target.units == "probability" and self.measure == "mean"

    @property
    def number_format(self) -> NumberFormat:
        """The number format of the gap and its parts."""
        sizes = self.gap, self.volume, self.gap - self.volume - self.remainder, *self.remainder_interval, self.remainder
        return NumberFormat.for_sizes(self._is_chance, *sizes)

    @property
    def mean_format(self) -> NumberFormat:
        """The number format of the groups' own figures, with at least as many decimals as `number_format`."""
        number_format = NumberFormat.for_sizes(self._is_chance, *self.groups[self.measure])
        return number_format._replace(decimals=max(number_format.decimals, self.number_format.decimals))

    def with_interval(self, value: float, interval: Interval, *, doubts_chance: bool = True) -> str:
        """Return a part of the gap as text, followed by its interval if that is known and its ends differ."""
        number_format = self.number_format
        if not interval[0] < interval[1] or number_format.rounded(interval[0]) == number_format.rounded(interval[1]):
            return number_format.change(value)
        low, high = (number_format.number(end, "+") for end in interval)
        caveat = ", which may be chance" if doubts_chance and may_be_chance(interval) else ""
        return f"{number_format.change(value)} ({low} to {high}{caveat})"

    def steps(self) -> list[tuple[str, float, Interval]]:
        """Return the name, size and interval of each step of a waterfall: any volume, the mix, and the remainder.

        The smallest of many columns share a last step of the mix, whose interval is NaN. The sizes are rounded so that
        they add up to the gap as `number_format` shows it.
        """
        parts = self.unrounded_steps()
        remainder = self.number_format.rounded(self.remainder)
        sizes = self.number_format.round_to_add_up(remainder, [size for _, size, _ in parts[:-1]], self.gap)
        return [(name, size, interval) for (name, _, interval), size in zip(parts, [*sizes, remainder], strict=True)]

    def unrounded_steps(self) -> list[tuple[str, float, Interval]]:
        """Return the steps of `steps` with their exact sizes."""
        shown = len(self.mix) if len(self.mix) <= MAX_STEPS else MAX_STEPS - 1
        parts = [("Volume", self.volume, self.volume_interval)] if self.measure == "total" else []
        parts += [
            (f"Mix of {row.feature}", row.contribution, (row.low, row.high)) for row in self.mix[:shown].itertuples()
        ]
        if others := self.mix["contribution"][shown:].tolist():
            parts.append((f"Mix of {len(others)} other columns", sum(others), (float("nan"), float("nan"))))
        return [*parts, ("Between like and like", self.remainder, self.remainder_interval)]
