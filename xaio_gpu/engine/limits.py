"""Refuses a fit that would take too long, before it starts."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..backends import Backend
from ..backends.arrays import Codes
from ..backends.game import MAX_FEATURES
from ..backends.work import most_worths

DEFAULT_MAX_WORK = 1e12


def check_width(number_of_features: int, candidates: int, forced: int) -> None:
    """Raise ValueError if more features are asked for than can be explained exactly."""
    if forced > number_of_features:
        raise ValueError(
            f"always_include has {forced} features, but number_of_features is {number_of_features}. Raise it."
        )
    if min(number_of_features, candidates) > MAX_FEATURES:
        raise ValueError(
            f"number_of_features={number_of_features} is past the limit of {MAX_FEATURES}: each feature doubles the "
            f"coalitions. Set it to {MAX_FEATURES} or fewer; the best of the {candidates} candidates are then selected."
        )


@dataclass(frozen=True)
class WorkLimit:
    """The limit for one table."""

    max_work: float
    targets: int  # that need a solve
    lines: int  # of the whole table

    def check(self, features: Sequence[Codes], backend: Backend) -> None:
        """Raise ValueError if these lines of the features, given best first, already take too much."""
        levels = [feature.size for feature in features]
        given = features[0].values.size
        if most_worths(levels, given, self.targets) <= self.max_work:
            return
        # Only repeated patterns can save this fit. Count them in ever longer heads, to refuse early.
        allowed = int(self.max_work / self.targets / 2 ** len(levels))
        head = allowed + 1
        while head < 2 * given:
            heads = [feature._replace(values=feature.values[:head]) for feature in features]
            patterns = backend.number(backend.pack(heads))[0].size
            if patterns > allowed:
                raise self._refusal(levels, patterns, self.lines - min(head, given), allowed)
            head *= 2

    def _refusal(self, levels: list[int], patterns: int, unseen_lines: int, allowed: int) -> ValueError:
        most = patterns + unseen_lines
        widths = [m for m in range(1, len(levels)) if most_worths(levels[:m], most, self.targets) <= self.max_work]
        remedy = (
            f"number_of_features={max(widths)} would fit, as would {allowed:,} rows; or raise" if widths else "Raise"
        )
        work = f"{most_worths(levels, most, self.targets):.2g}"
        return ValueError(
            f"Explaining {len(levels)} features of these {self.lines:,} rows exactly takes "
            f"{f'up to {work}' if unseen_lines else work} worths, past max_work={self.max_work:.2g}. {remedy} max_work."
        )
