"""Refuses a fit that would take too long, before it starts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes, to_host
from ..backends.game import MAX_FEATURES
from ..backends.work import heard_share, most_worths
from ..options import Option, OptionError
from ..passes.patterns import distinct_rows

DEFAULT_MAX_WORK = 1e12
DOUBT = 2  # An estimate from some of the rows refuses a fit only if it is so many times the limit.


def check_width(number_of_features: int, candidates: int, forced: int) -> None:
    """Raise ValueError if more features are asked for than can be explained exactly."""
    if forced > number_of_features:
        raise OptionError(
            Option("always_include"),
            f" has {forced} features, but ",
            Option("number_of_features"),
            f" is {number_of_features}. Raise it.",
        )
    if min(number_of_features, candidates) > MAX_FEATURES:
        raise OptionError(
            Option("number_of_features", number_of_features),
            f" is past the limit of {MAX_FEATURES}: each feature doubles the coalitions. "
            f"Set it to {MAX_FEATURES} or fewer; the best of the {candidates} candidates are then selected.",
        )


@dataclass(frozen=True)
class WorkLimit:
    """The limit for one table."""

    max_work: float
    targets: int  # that need a solve
    lines: int  # of the whole table
    least_cohort: float | None  # the rows below which a cohort is left to the prior; None if there is none

    def _work(self, features: Sequence[Codes], rows: np.ndarray) -> float:
        most = most_worths([feature.size for feature in features], rows.size, self.targets)
        if self.least_cohort is None or most <= self.max_work:
            return most
        share = heard_share([feature.values for feature in features], rows, self.least_cohort)
        return min(most, self.targets * rows.size * 2 ** len(features) * share)

    def check_patterns(self, features: Sequence[Codes], rows: np.ndarray) -> None:
        """Raise ValueError if the whole table's patterns, with so many rows each, take too much. Best feature first."""
        work = self._work(features, rows)
        if work > self.max_work:
            raise self._refusal(features, rows.size, f"{'about ' if self.least_cohort else ''}{work:.2g}")

    def check_lines(self, features: Sequence[Codes], backend: Backend) -> None:
        """The same, if these lines of the table already take too much. They are counted in ever longer heads."""
        given = features[0].values.size
        if most_worths([feature.size for feature in features], given, self.targets) <= self.max_work:
            return
        head = self._rows_allowed(len(features)) + 1
        while head < given:
            heads = [feature._replace(values=feature.values[:head]) for feature in features]
            index, patterns = distinct_rows(heads, backend)
            work = self._work(patterns, to_host(backend.tally(index)))
            if work > self.max_work * (DOUBT if self.least_cohort else 1):
                raise self._refusal(features, index.size + self.lines - head, f"at least {work:.2g}")
            head *= 2

    def _rows_allowed(self, width: int) -> int:
        return int(self.max_work / self.targets / 2**width)

    def _refusal(self, features: Sequence[Codes], most_patterns: int, work: str) -> ValueError:
        levels = [feature.size for feature in features]
        width = len(levels)
        widths = [m for m in range(1, width) if most_worths(levels[:m], most_patterns, self.targets) <= self.max_work]
        rows = self._rows_allowed(width)
        remedy: list[str | Option] = ["Raise "]
        if widths:
            remedy = [Option("number_of_features", max(widths)), f" would fit, as would {rows:,} rows; or raise "]
        return OptionError(
            f"Explaining {width} features of these {self.lines:,} rows exactly takes {work} worths, past ",
            Option("max_work"),
            f"={self.max_work:.2g}. ",
            *remedy,
            Option("max_work"),
            ".",
        )
