"""A `Gap` in words. No sentence quotes a value that under `MIN_ROWS` rows have."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from ...common.formatting import NumberFormat, count_in_words, list_in_words, share_in_words
from ...encoding.privacy import MIN_ROWS
from .estimates import may_be_chance

if TYPE_CHECKING:
    from .gap_result import Gap

SEPARATES_GROUPS = "it only tells the groups apart"  # in `Gap.left_out`; it completes "x is left out, since ..."
MAX_NAMED_FEATURES = 3  # in the sentence on the mix
MIN_NAMED_SHARE = 0.1  # A feature is named only if its contribution is this share of the largest.
MANY_UNMATCHED = 0.1  # From this share of unmatched rows on, they are mentioned before the split, not after it.
MIN_REVERSAL = 0.1  # A remainder of the opposite sign is a paradox only if it exceeds this share of the gap.
MIN_VOLUME_CHANGE = 0.05  # Beside the gap of two periods' means, a change in their rows is mentioned from this share.


def accounts_for_change(part: float, whole: float) -> bool:
    """Return whether a part's change leaves the rest with less of one than the whole, as an exchange would not."""
    return abs(whole - part) < abs(whole)


class Cause(NamedTuple):
    """A column of the mix, or some near copies that count as one."""

    name: str
    contribution: float
    row: Any  # of `Gap.mix`: the column's, or that of the copy which pushes furthest the way of their sum


def clear_causes(gap: "Gap") -> list[Cause]:
    """Return the parts of the mix that are beyond chance, the largest first. Near copies that cancel are one part."""
    rows = {row.feature: row for row in gap.mix.itertuples()}
    causes = []
    for family in gap.cancelling:
        members = [rows.pop(name) for name in family]
        total = sum(row.contribution for row in members)
        leader = max(members, key=lambda row: row.contribution * total)
        # Their errors cancel too, so the sum is taken to be as certain as its best known part.
        if abs(total) > min(row.high - row.contribution for row in members):
            others = [name for name in family if name != leader.feature]
            copies = "copy" if len(others) == 1 else "copies"
            causes.append(Cause(f"{leader.feature} with its near {copies} {list_in_words(others)}", total, leader))
    clear = (row for row in rows.values() if not may_be_chance((row.low, row.high)))
    causes += [Cause(str(row.feature), row.contribution, row) for row in clear]
    return sorted(causes, key=lambda cause: -abs(cause.contribution))


class GapWriter:
    """The writer of one gap's passages."""

    def __init__(self, gap: "Gap") -> None:
        self._gap = gap
        self._format = gap.number_format
        self._is_total = gap.measure == "total"

    def passages(self) -> list[str]:
        """Return all the passages in order."""
        gap = self._gap
        before_split = [
            self._headline(),
            *self._evidence(),
            *self._changes(),
            *self._largest_step(),
            *self._missing_targets(),
            *self._left_out(),
            *self._volume(),
        ]
        if gap.target.is_constant:
            return [*before_split, *gap.doubts]
        if gap.groups["unmatched_share"].mean() >= MANY_UNMATCHED:
            return [*before_split, *self._unmatched(), self._split(), *gap.doubts]
        return [*before_split, self._split(), *self._unmatched(), *gap.doubts]

    def _headline(self) -> str:
        gap = self._gap
        first, second = gap.groups_in_words
        first_figure, second_figure = map(gap.mean_format.mean, gap.groups[gap.measure])
        subject = f"The {gap.figure_name} of {gap.title}{f' to {gap.per}' if gap.figure_name == 'ratio' else ''}"
        size = gap.with_interval(gap.gap, gap.gap_interval)
        return f"{subject} is {second_figure} where {second}, against {first_figure} where {first}: a gap of {size}."

    def _evidence(self) -> list[str]:
        gap = self._gap
        if math.isnan(gap.gap_interval[0]):
            return ["Each row sums up others, so the table cannot show how much of that is chance."]
        return [f"The ranges allow for how the {gap.clusters} differ among themselves."] if gap.clusters else []

    def _are_too_few(self, rows: int) -> bool:
        """Return whether a figure of so many rows would give them away. The rows of a summary table are no secret."""
        return 0 < rows < MIN_ROWS and not math.isnan(self._gap.gap_interval[0])

    def _changes(self) -> list[str]:
        gap = self._gap
        passages = []
        for change in gap.changes.itertuples():
            number_format = NumberFormat.for_sizes(self._format.is_chance, change.inside, change.outside)
            number_format = number_format.with_digits_for(change.inside - change.outside)
            inside, outside = map(number_format.mean, (change.inside, change.outside))
            figure = f"the {'daily ' if self._is_total else ''}{gap.figure_name}"
            days = f"From {change.first_day} to {change.last_day}"
            days = f"On {change.first_day}" if change.first_day == change.last_day else days
            if self._are_too_few(gap.days["rows"][gap.days["day"].between(change.first_day, change.last_day)].sum()):
                passages.append(f"{days}, {figure} was unusual, but it rests on too few rows to be shown.")
            elif change.is_lasting and change.first_day != change.last_day:
                passages.append(f"A change began on {change.first_day}: {figure} is {inside} since, and was {outside}.")
            else:
                passages.append(f"{days}, {figure} was {inside}, against {outside} on the usual days.")
        return passages

    def _largest_step(self) -> list[str]:
        periods = self._gap.periods
        if periods.empty or not periods["gap"].abs().max() > 0:
            return []
        step = periods["step"][periods["gap"].abs().idxmax()]
        if step is None or self._are_too_few(step.groups["rows"].min()):
            return []
        name, size, _ = max(step.steps(), key=lambda part: part[1] * step.gap)
        part = "between like and like" if name == "Between like and like" else f"from the {name[0].lower()}{name[1:]}"
        return [
            f"Of the {len(periods) - 1} steps on the way, the largest is from {step.between[0]} to {step.between[1]}: "
            f"{step.with_interval(step.gap, step.gap_interval)}, with {step.number_format.change(size)} {part}."
        ]

    def _missing_targets(self) -> list[str]:
        groups = self._gap.groups
        missing = groups["rows_without_target"]
        if not missing.any():
            return []
        shares = missing / (missing + groups["rows"])
        pairs = zip(shares, self._gap.groups_in_words, strict=True)
        parts = [f"{share_in_words(share)} of those where {group}" for share, group in pairs]
        return [f"Rows with no target are left out: {' and '.join(parts)}."]

    def _left_out(self) -> list[str]:
        left_out = self._gap.left_out
        passages = []
        for reason in dict.fromkeys(left_out.values()):
            names = [name for name in left_out if left_out[name] == reason]
            verb = "is" if len(names) == 1 else "are"
            because = reason.replace("it", "each", 1) if len(names) > 1 and reason == SEPARATES_GROUPS else reason
            passages.append(f"{list_in_words(names)} {verb} left out, since {because}.")
        return passages

    def _volume(self) -> list[str]:
        """Return a passage on the change in volume: for a total, and for periods whose rows per day differ."""
        gap = self._gap
        groups = gap.groups
        first, second = groups["volume"]
        if not self._is_total:
            per_day = (groups["volume"] / groups.get("days", math.nan)).tolist()
            if not abs(per_day[1] / per_day[0] - 1) > max(MIN_VOLUME_CHANGE, 4 / math.sqrt(groups["rows"].min())):
                return []
        counts_rows = (groups["volume"] == groups["rows"]).all()
        noun = str(gap.per) if gap.per is not None else "rows" if counts_rows else "weight"
        decimals = 0 if min(first, second) >= 100 or counts_rows else 2
        text = f"from {first:,.{decimals}f} to {second:,.{decimals}f}"
        text = f"{noun} {'rose' if second > first else 'fell'} {text}" if first != second else f"{noun} did not change"
        if "days" in groups and groups["days"].nunique() > 1:
            text += ", with rows on {:,} days and then {:,}".format(*groups["days"])
        if self._is_total:
            text = f"Volume accounts for {gap.with_interval(gap.volume, gap.volume_interval)}: the {text}."
        else:
            text = f"The {text}, which only the total would show."
        if gap.volumes.empty:
            return [text]
        top = gap.volumes.iloc[0]
        is_private = counts_rows and max(top["first"], top["second"]) < MIN_ROWS
        if is_private or not accounts_for_change(top["second"] - top["first"], second - first):
            return [text]
        return [
            f"{text} Where {top['feature']} is {top['value']}, the change is from {top['first']:,.{decimals}f} to "
            f"{top['second']:,.{decimals}f}, and elsewhere from {first - top['first']:,.{decimals}f} to "
            f"{second - top['second']:,.{decimals}f}."
        ]

    def _make_up(self, row: Any) -> list[str]:
        """Return a sentence on how the groups differ in one feature, unless it would rest on a few rows."""
        gap = self._gap
        if row.value is None:
            return [f"The difference is spread over many values of {row.feature}."]
        rows = gap.groups["rows"] * [row.first_share, row.second_share]
        is_known = math.isnan(gap.gap_interval[0])
        if not is_known and rows.between(1e-9, MIN_ROWS - 1e-6).all():
            return []
        first, second = map(share_in_words, (row.first_share, row.second_share))
        if first == second:  # The groups differ in how it goes with another feature.
            return []
        group = gap.groups_in_words[1]
        return [f"{row.feature} is {row.value} in {second} of the rows where {group}, against {first}."]

    def _mix(self) -> list[str]:
        """Return the sentences on the mix. The causes that they name push the same way as the gap of the means."""
        gap = self._gap
        volume, remainder = (self._format.rounded(part) for part in (gap.volume, gap.remainder))
        total = gap.with_interval(self._format.rounded(gap.gap) - volume - remainder, gap.mix_interval)
        clear = clear_causes(gap)
        clear = [
            cause
            for cause in clear
            if abs(cause.contribution) >= MIN_NAMED_SHARE * abs(clear[0].contribution)
            and self._format.rounded(cause.contribution)
        ]
        if len(gap.mix) == 1:
            make_up = self._make_up(clear[0].row) if clear else []
            return [f"The mix of {gap.mix['feature'][0]} accounts for {total}.", *make_up]

        def listed(named: list[Cause]) -> str:
            return list_in_words(f"{cause.name} ({self._format.number(cause.contribution, '+')})" for cause in named)

        direction = gap.gap - gap.volume
        causes = [cause for cause in clear if cause.contribution * direction >= 0]
        offsets = [cause for cause in clear if cause.contribution * direction < 0][: MAX_NAMED_FEATURES - 1]
        sentences = [f"The groups' make-up accounts for {total}."]
        if causes:
            others = len(causes) - MAX_NAMED_FEATURES
            more = f", and {count_in_words(others, 'more column')} too" if others > 0 else ""
            sentences.append(f"The gap comes most of all from {listed(causes[:MAX_NAMED_FEATURES])}{more}.")
            if abs(gap.remainder) > abs(causes[0].contribution):
                sentences[-1] = f"Within that, the gap is widened by {listed(causes[:MAX_NAMED_FEATURES])}{more}."
        if offsets:
            sentences.append(f"{listed(offsets)} {'works' if len(offsets) == 1 else 'work'} against the gap.")
        largest = sorted([*causes[:2], *offsets[:1]], key=lambda cause: -abs(cause.contribution))[:2]
        return sentences + [sentence for cause in largest for sentence in self._make_up(cause.row)]

    def _split(self) -> str:
        gap = self._gap
        remainder = f"Between like and like, the gap is {gap.with_interval(gap.remainder, gap.remainder_interval)}."
        if gap.mix.empty:
            no_mix = f"No {'other ' if gap.left_out else ''}column accounts for any of it by a difference in make-up."
            return f"{no_mix} {remainder}" if self._is_total else no_mix
        sentences = [*self._mix(), remainder]
        is_clear = not may_be_chance(gap.gap_interval) and not may_be_chance(gap.remainder_interval)
        is_clear &= gap.groups["unmatched_share"].mean() < 1 / 2
        if is_clear and not self._is_total and gap.gap and gap.remainder / gap.gap < -MIN_REVERSAL:
            sentences.append("So the gap reverses once like is compared with like: Simpson's paradox.")
        return " ".join(sentences)

    def _unmatched(self) -> list[str]:
        gap = self._gap
        rows = int(gap.groups["unmatched_rows"].sum())
        if not rows:
            return []
        share = share_in_words(rows / gap.groups["rows"].sum())
        examples = gap.unmatched[gap.unmatched["rows"] >= max(rows / 4, MIN_ROWS)]
        example = f", mostly by {list_in_words(gap.separating)}" if gap.separating else ""
        if len(examples):
            example = f", such as where {examples['feature'].iloc[0]} is {examples['value'].iloc[0]}"
        return [
            f"{count_in_words(rows, 'row')} ({share}) had no counterpart in the other group{example}. "
            "The gap between like and like is measured without them, "
            "and whatever else sets them apart counts as make-up."
        ]
