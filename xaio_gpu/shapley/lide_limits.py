"""Checks that refuse a fit before it starts, if it has too many features or would take LIDE too long."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..backends import Backend
from ..backends.arrays import Codes
from ..backends.game import MAX_FEATURES
from ..backends.work import max_worths
from ..common.errors import Option, OptionError

DEFAULT_MAX_WORK = 1e12  # A unit of work is one worth that has to be computed.


def check_feature_count(number_of_features: int | None, candidates: int, forced: int, *, in_one_game: bool) -> None:
    """Raise OptionError if `number_of_features` is too low for the forced features, or too high for LIDE.

    Args:
        candidates: The number of columns to select from.
        forced: The number of features in `always_include`.
        in_one_game: Whether all features play in one game, as they do under LIDE.
    """
    if number_of_features is None:
        return
    if forced > number_of_features:
        raise OptionError(
            Option("always_include"),
            f" has {forced} features, but ",
            Option("number_of_features"),
            f" is {number_of_features}. Raise it.",
        )
    if in_one_game and min(number_of_features, candidates) > MAX_FEATURES:
        raise OptionError(
            Option("number_of_features", number_of_features),
            f" is past LIDE's limit of {MAX_FEATURES}: each feature doubles the coalitions. "
            f"Set it to {MAX_FEATURES} or fewer; the best of the {candidates} candidates are then selected.",
        )


@dataclass(frozen=True)
class WorkLimit:
    """The option `max_work`, applied to one table. The checks take the features' codes, with the best feature first."""

    max_work: float
    targets: int  # the number of targets that need a solve
    records: int  # the number of records in the whole table

    def _work(self, features: Sequence[Codes], patterns: int) -> float:
        return max_worths([feature.size for feature in features], patterns, self.targets)

    def check_patterns(self, features: Sequence[Codes], patterns: int) -> None:
        """Raise OptionError if the whole table, which has this many patterns, takes too much work."""
        work = self._work(features, patterns)
        if work > self.max_work:
            raise self._refusal(features, patterns, f"{work:.3g}")

    def check_records(self, features: Sequence[Codes], backend: Backend) -> None:
        """Raise OptionError if some of the table's records already take too much work.

        The patterns are counted in prefixes that double in length, so that a refusal comes early.
        """
        records = features[0].values.size
        if self._work(features, records) <= self.max_work:
            return
        length = self._max_rows(len(features)) + 1
        while length < records:
            prefixes = [feature._replace(values=feature.values[:length]) for feature in features]
            patterns, _ = backend.factorize(backend.pack(prefixes))
            work = self._work(features, patterns.size)
            if work > self.max_work:
                raise self._refusal(features, patterns.size + self.records - length, f"at least {work:.3g}")
            length *= 2

    def _max_rows(self, feature_count: int) -> int:
        """Return how many rows are within the limit, even if they all differ."""
        return int(self.max_work / self.targets / 2**feature_count)

    def _refusal(self, features: Sequence[Codes], max_patterns: int, work: str) -> OptionError:
        """Return the error, which says how many features or rows would be within the limit."""
        count = len(features)
        allowed_counts = [m for m in range(1, count) if self._work(features[:m], max_patterns) <= self.max_work]
        remedy: list[str | Option] = ["Raise "]
        if allowed_counts:
            remedy = ["Set ", Option("number_of_features", max(allowed_counts))]
            if (rows := self._max_rows(count)) > 1:
                remedy.append(f", use at most {rows:,} rows")
            remedy.append(", or raise ")
        return OptionError(
            f"LIDE needs {work} units of work for {count} features and {self.records:,} rows, which is past ",
            Option("max_work"),
            f"={self.max_work:.3g}. ",
            *remedy,
            Option("max_work"),
            ".",
        )
