"""Refuses a fit that would take too long, before it starts."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..backends import Backend
from ..backends.arrays import Codes
from ..backends.game import MAX_FEATURES
from ..backends.work import max_worths
from ..common.errors import Option, OptionError

DEFAULT_MAX_WORK = 1e12


def check_width(number_of_features: int | None, candidates: int, forced: int, *, in_one_game: bool) -> None:
    """Raise ValueError if more features are asked for than can be explained exactly."""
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
    """The limit for one table."""

    max_work: float
    targets: int  # that need a solve
    records: int  # of the whole table

    def _work(self, features: Sequence[Codes], patterns: int) -> float:
        return max_worths([feature.size for feature in features], patterns, self.targets)

    def check_patterns(self, features: Sequence[Codes], patterns: int) -> None:
        """Raise ValueError if so many patterns of the whole table take too much. The best feature comes first."""
        work = self._work(features, patterns)
        if work > self.max_work:
            raise self._refusal(features, patterns, f"{work:.2g}")

    def check_records(self, features: Sequence[Codes], backend: Backend) -> None:
        """The same, if these lines of the table already take too much. They are counted in ever longer heads."""
        given = features[0].values.size
        if self._work(features, given) <= self.max_work:
            return
        head = self._rows_allowed(len(features)) + 1
        while head < given:
            heads = [feature._replace(values=feature.values[:head]) for feature in features]
            index, _ = backend.number(backend.pack(heads))
            work = self._work(features, index.size)
            if work > self.max_work:
                raise self._refusal(features, index.size + self.records - head, f"at least {work:.2g}")
            head *= 2

    def _rows_allowed(self, width: int) -> int:
        return int(self.max_work / self.targets / 2**width)

    def _refusal(self, features: Sequence[Codes], max_patterns: int, work: str) -> ValueError:
        levels = [feature.size for feature in features]
        width = len(levels)
        widths = [m for m in range(1, width) if max_worths(levels[:m], max_patterns, self.targets) <= self.max_work]
        rows = self._rows_allowed(width)
        remedy: list[str | Option] = ["Raise "]
        if widths:
            remedy = [Option("number_of_features", max(widths)), f" would fit, as would {rows:,} rows; or raise "]
        return OptionError(
            f"Explaining {width} features of these {self.records:,} rows exactly takes {work} worths, past ",
            Option("max_work"),
            f"={self.max_work:.2g}. ",
            *remedy,
            Option("max_work"),
            ".",
        )
