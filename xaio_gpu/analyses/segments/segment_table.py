"""Which segments stand out: the table, from a fit's patterns."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...common.errors import NotFittedError, Option, OptionError
from ...common.figures import Figures, share_in_words
from ...common.options import one_of, positive
from ...encoding.codebook import Coding
from ...encoding.target_form import TargetForm
from ...engine.coarse_patterns import as_patterns
from ...reasons import conditions
from ...results.fit_result import Fit, FittedRows
from ...text.labels import FEW_LEVELS
from ..moments import Halves, count_parcels, interval
from . import search
from .confirming import Segment, SegmentMean, confirmed

SIGNS = {"both": (1, -1), "high": (1,), "low": (-1,)}
USUAL_ROWS = 20  # A table too small for segments of this size just has none.
MAX_SEARCHED = 8  # features
COLUMN_TYPES = {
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
    """The checked options of a search."""

    signs: tuple[int, ...]
    depth: int
    min_rows: int
    most: int
    effort: float = 1.0  # With less, ranges are made of coarser bins sooner.

    @classmethod
    def of(cls, direction: str, max_conditions: int, min_rows: int, top: int, features: int) -> "SearchOptions":
        """Raises ValueError for one that is wrong."""
        depth = positive("max_conditions", max_conditions)
        search.check_depth(depth, features)
        signs = SIGNS[one_of("direction", direction, tuple(SIGNS))]
        return cls(signs, depth, positive("min_rows", min_rows), positive("top", top))


class SearchSpace(NamedTuple):
    """What is searched."""

    codings: Sequence[Coding]
    codes: np.ndarray  # [feature, pattern]
    columns: int  # from which the features were selected
    redundancy: float  # the rows that hold one row's evidence

    def search(self, halves: Halves, wish: SearchOptions, targets: int = 1) -> search.BoxSearch:
        """Of one target, out of so many."""
        pairs = zip(self.codings, self.codes, strict=True)
        features = [search.SearchedFeature(coding, codes, halves, wish.min_rows) for coding, codes in pairs]
        depth = min(wish.depth, len(features))
        return search.BoxSearch(
            features, halves, self.redundancy, wish.min_rows, depth, wish.signs, self.columns, targets, wish.effort
        )

    def describe(self, segment: Segment) -> tuple[dict[Hashable, Hashable], str]:
        """Its conditions as a dict, and in words."""
        met = {j: np.flatnonzero(mask) for j, mask in segment.box.conditions.items()}
        by_name = {self.codings[j].name: conditions.as_value(self.codings[j], codes) for j, codes in met.items()}
        return by_name, conditions.in_words([self.codings[j] for j in met], list(met.values()))


def as_table(lines: Sequence[dict], types: dict = COLUMN_TYPES) -> pd.DataFrame:
    """With its columns and their types, even if it is empty."""
    return pd.DataFrame({name: pd.Series([line[name] for line in lines], dtype=kind) for name, kind in types.items()})


def _sentence(line: dict, form: TargetForm) -> str:
    is_chance = form.units == "probability"
    figures = Figures.for_sizes(is_chance, line["mean"], line["overall"])
    ways = ("less likely", "more likely") if is_chance else ("lower", "higher")
    about = "about " if line["is_cautious"] else ""
    return (
        f"Where {line['where']} ({line['rows']:,} rows, {share_in_words(line['share'])}), {line['title']} is "
        f"{ways[line['mean'] > line['overall']]}: {about}{figures.mean(line['mean'])}"
        f"{'' if is_chance else ' on average'}, against {figures.mean(line['overall'])} {form.overall}."
    )


def _lines(
    fitted_rows: FittedRows, ground: SearchSpace, wish: SearchOptions, position: int, targets: int
) -> list[tuple[float, dict]]:
    """Of one class, each with its strength."""
    fixed = fitted_rows.fixed
    form = fixed.form
    halves = count_parcels(fitted_rows.rows, fixed, position).halves(ground.codes.shape[1])
    everyone = halves.whole.summed()

    def in_units(scaled: float | np.ndarray) -> float:
        return form.low + form.span * float(scaled) if form.kind == "numeric" else float(scaled)

    def measure(patterns: np.ndarray, is_whole: bool, _bar: float) -> SegmentMean:
        moments = (halves.whole if is_whole else halves.confirming).take(patterns).summed()
        low, high = interval(moments, ground.redundancy, is_binary=fixed.binary)
        return SegmentMean(float(moments.mean), low, high, int(moments.rows))

    lines = []
    for segment in confirmed(ground.search(halves, wish, targets), wish.most, measure):
        by_name, where = ground.describe(segment)
        mean = in_units(segment.measured.mean)
        overall = in_units(everyone.mean)
        line = {
            "conditions": by_name,
            "rows": int(segment.inside.rows),
            "share": float(segment.inside.weight_sum / everyone.weight_sum),
            "mean": mean,
            "lift": mean / overall if overall > 0 else math.nan,
            "low": in_units(segment.measured.low),
            "high": in_units(segment.measured.high),
            "overall": overall,
            "measured_rows": segment.measured.rows,
            "is_cautious": not segment.is_beyond_doubt,
            "plain_mean": in_units(segment.inside.mean),
            "target": form.names[position],
            "units": form.units,
            "title": form.title(position),
            "where": where,
        }
        lines.append((segment.strength, line | {"description": _sentence(line, form)}))
    return lines


def class_position(form: TargetForm, name: Hashable | None) -> int:
    """Of a class in any spelling; by default, the "yes". Raises ValueError if there is none such."""
    found = None if name is None else form.find(name)
    return form.position(name) if found is None else found


def max_searched(fit: Fit) -> int:
    """Return in how many of the leading features segments are looked for."""
    return min(len(fit.engine.codebook), fit.settings.number_of_features or MAX_SEARCHED)


def _searched(fit: Fit) -> list[int]:
    """Return the features with an effect, and then others, which may still matter in one small corner.

    No others join many labels or a date. They could be traits of those, which rows alone cannot judge.
    """
    engine = fit.engine
    used, idle = (np.flatnonzero(mask).tolist() for mask in (engine.is_used, ~engine.is_used))
    codings = [engine.codebook[feature] for feature in used]
    has_groups = any(coding.labels.size > FEW_LEVELS or coding.unit == "date" for coding in codings)
    return (used if has_groups else used + idle)[: max_searched(fit)]


def find_segments(
    fit: Fit, target: Hashable | None, direction: str, max_conditions: int, min_rows: int, top: int, effort: float = 1.0
) -> pd.DataFrame:
    """Return the table of `Explainer.segments`, which describes the arguments.

    With three classes or more and no `target`, the high segments of all the classes are ranked together. An `effort`
    below 1 cuts the search short in that ratio.
    """
    fitted_rows = fit.fitted_rows
    if fitted_rows is None:
        raise NotFittedError("A saved file holds no row's target, so a loaded explainer has no segments. Fit again.")
    wish = replace(SearchOptions.of(direction, max_conditions, min_rows, top, max_searched(fit)), effort=effort)
    engine = fit.engine
    form = engine.target
    rows = engine.rows
    if wish.min_rows > max(rows // 2, USUAL_ROWS):
        raise OptionError(
            Option("min_rows"),
            f" is {wish.min_rows:,}, but a segment and the rest share {rows:,} rows. Give at most half.",
        )
    positions = range(len(form.names)) if target is None and len(form.names) > 2 else [class_position(form, target)]
    if len(positions) > 1 and len(wish.signs) > 1:  # Where one class is rare, another is common.
        wish = replace(wish, signs=SIGNS["high"])
    features = _searched(fit)
    codes, by_pattern = as_patterns(engine, fitted_rows.rows, features)
    fitted_rows = fitted_rows._replace(rows=by_pattern)
    ground = SearchSpace(
        [engine.codebook[feature] for feature in features], codes, len(fit.overall.candidates), fitted_rows.redundancy
    )
    scored = [line for position in positions for line in _lines(fitted_rows, ground, wish, position, len(positions))]
    if len(positions) > 1:
        scored.sort(key=lambda pair: -pair[0])
    return as_table([line for _, line in scored[: wish.most]])


def nothing_stands_out(form: TargetForm) -> str:
    """For an empty table."""
    return f"No segment differs in {form.title(None)} by more than chance would."
