"""The search for segments in some patterns, and the table that lists them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...backends.algebra import Algebra
from ...common.errors import Option, OptionError
from ...common.options import check_choice, check_positive_int
from ...encoding.codebook import Coding
from ...encoding.target_form import TargetForm
from ...reasons import conditions
from ..moments import Halves
from .confirming import Segment
from .grouping import Grouping
from .search import BoxSearch, SearchedFeature

MAX_CONDITIONS = 6
SEARCHED_COLUMNS = (12, 32)  # the fewest and the most of the screened columns that are searched in full
SIGNS_BY_DIRECTION = {"both": (1, -1), "high": (1,), "low": (-1,)}
DEFAULT_MIN_ROWS = 20  # A table that is too small for this `min_rows` gets no segments, rather than an error.
SEGMENT_DTYPES = {
    "conditions": object,
    "rows": np.int64,
    "share": float,
    "mean": float,
    "lift": float,
    "low": float,
    "high": float,
    "overall": float,
    "measured_rows": np.int64,
    "is_cautious": bool,
    "plain_mean": float,
    "target": object,
    "units": object,
    "title": object,
    "where": object,
    "description": object,
}


@dataclass(frozen=True)
class SearchOptions:
    """The checked options of a search for segments."""

    signs: tuple[int, ...]  # 1 for high segments, −1 for low ones; the first sign wins a tie
    max_conditions: int
    min_rows: int
    top: int
    effort: float = 1.0  # The share of the usual boxes that is tried. With less, bins are merged sooner.

    @classmethod
    def of(cls, direction: str, max_conditions: int, min_rows: int, top: int) -> "SearchOptions":
        """Return the options of a search, or raise ValueError for an invalid one."""
        max_conditions = check_positive_int("max_conditions", max_conditions)
        if max_conditions > MAX_CONDITIONS:
            problem = f" is {max_conditions}, but the search is limited to {MAX_CONDITIONS} conditions. Give fewer."
            raise OptionError(Option("max_conditions"), problem)
        signs = SIGNS_BY_DIRECTION[check_choice("direction", direction, tuple(SIGNS_BY_DIRECTION))]
        return cls(signs, max_conditions, check_positive_int("min_rows", min_rows), check_positive_int("top", top))

    @property
    def column_count(self) -> int:
        """The number of the best screened columns to search. Each wanted segment may need another."""
        return int(np.clip(self.top + 2, *SEARCHED_COLUMNS))


class SearchSpace(NamedTuple):
    """The features and patterns in which segments are looked for."""

    codings: Sequence[Coding]
    groupings: Sequence[Grouping]
    codes: Sequence[np.ndarray]  # [feature][pattern]: any code of the pattern's group
    algebra: Algebra
    column_count: int  # the number of columns from which the features were selected
    redundancy: float  # the number of rows that hold one row's evidence

    def box_search(self, halves: Halves, options: SearchOptions, class_count: int = 1) -> BoxSearch:
        """Return the search of one class's moments. Its thresholds allow for `class_count` such searches."""
        pairs = zip(self.groupings, self.codes, strict=True)
        features = [SearchedFeature(grouping, codes, halves) for grouping, codes in pairs]
        return BoxSearch(
            features=features,
            halves=halves,
            algebra=self.algebra,
            redundancy=self.redundancy,
            min_rows=options.min_rows,
            max_depth=min(options.max_conditions, len(features)),
            signs=options.signs,
            column_count=self.column_count,
            class_count=class_count,
            effort=options.effort,
        )

    def segment_row(
        self, segment: Segment, form: TargetForm, class_position: int, in_units: Callable[[float | np.ndarray], float]
    ) -> dict:
        """Return the cells of a segment's row that `Explainer.segments` and `Gap.segments` compute alike.

        `in_units` converts a scaled mean to the target's units.
        """
        codings = [self.codings[j] for j in segment.box.coalition]
        codes = list(map(np.flatnonzero, segment.box.code_masks.values()))
        pairs = zip(codings, codes, strict=True)
        return {
            "conditions": {coding.name: conditions.condition_value(coding, met) for coding, met in pairs},
            "rows": int(segment.inside.rows),
            "mean": in_units(segment.measured.mean),
            "low": in_units(segment.measured.low),
            "high": in_units(segment.measured.high),
            "measured_rows": segment.measured.rows,
            "is_cautious": not segment.is_beyond_doubt,
            "plain_mean": in_units(segment.inside.mean),
            "target": form.names[class_position],
            "units": form.units,
            "title": form.title(class_position),
            "where": conditions.conditions_in_words(codings, codes),
        }
