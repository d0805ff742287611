"""The table of `Explainer.segments`, from the patterns of a fit's leading features."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...backends import Hardware, Runner
from ...common.errors import NotFittedError, Option, OptionError
from ...common.formatting import NumberFormat, share_in_words
from ...common.options import check_choice, check_positive_int
from ...encoding.codebook import Coding
from ...encoding.target_form import TargetForm
from ...engine.coarse_patterns import as_patterns
from ...reasons import conditions
from ...results.fit_result import Fit, FittedRows
from ...text.labels import MAX_FEW_LEVELS
from ..moments import Halves, mean_interval, sum_buckets
from ..target_class import find_class
from ..typed_table import typed_table
from .confirming import Segment, SegmentMean, confirm_segments
from .search import BoxSearch, SearchedFeature, check_depth

SIGNS_BY_DIRECTION = {"both": (1, -1), "high": (1,), "low": (-1,)}
DEFAULT_MIN_ROWS = 20  # A table that is too small for this `min_rows` gets no segments, rather than an error.
DEFAULT_SEARCHED_FEATURES = 8  # So many features are searched, unless the fit has a `number_of_features`.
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
    effort: float = 1.0  # The share of `MAX_BOXES` that is tried. With less, bins are merged sooner.

    @classmethod
    def of(cls, direction: str, max_conditions: int, min_rows: int, top: int, feature_count: int) -> "SearchOptions":
        """Return the options of a search of `feature_count` features, or raise ValueError for an invalid one."""
        max_conditions = check_positive_int("max_conditions", max_conditions)
        check_depth(max_conditions, feature_count)
        signs = SIGNS_BY_DIRECTION[check_choice("direction", direction, tuple(SIGNS_BY_DIRECTION))]
        return cls(signs, max_conditions, check_positive_int("min_rows", min_rows), check_positive_int("top", top))


class SearchSpace(NamedTuple):
    """The features and patterns in which segments are looked for."""

    codings: Sequence[Coding]
    codes: np.ndarray  # [feature, pattern]
    column_count: int  # the number of columns from which the features were selected
    redundancy: float  # the number of rows that hold one row's evidence

    def box_search(self, halves: Halves, options: SearchOptions, class_count: int = 1) -> BoxSearch:
        """Return the search of one class's moments. Its thresholds allow for `class_count` such searches."""
        pairs = zip(self.codings, self.codes, strict=True)
        features = [SearchedFeature(coding, codes, halves, options.min_rows) for coding, codes in pairs]
        return BoxSearch(
            features=features,
            halves=halves,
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


def _description(row: dict, form: TargetForm) -> str:
    """Return the sentence for a row of the segment table."""
    is_chance = form.units == "probability"
    is_high = row["mean"] > row["overall"]
    number_format = NumberFormat.for_sizes(is_chance, row["mean"], row["overall"])
    mean = number_format.mean(row["mean"])
    if row["is_cautious"]:
        mean = f"about {mean}"
    if is_chance:
        finding = f"{'more' if is_high else 'less'} likely: {mean}"
    else:
        finding = f"{'higher' if is_high else 'lower'}: {mean} on average"
    return (
        f"Where {row['where']} ({row['rows']:,} rows, {share_in_words(row['share'])}), {row['title']} is "
        f"{finding}, against {number_format.mean(row['overall'])} {form.mean_qualifier}."
    )


def _segments_of_class(
    fitted_rows: FittedRows,
    space: SearchSpace,
    options: SearchOptions,
    class_position: int,
    class_count: int,
    runner: Runner,
) -> list[tuple[float, dict]]:
    """Return the strength and the row of the table for each segment of one class, out of `class_count` searched."""
    fixed_point = fitted_rows.fixed_point
    form = fixed_point.form
    pattern_count = space.codes.shape[1]
    halves = sum_buckets(fitted_rows.rows, pattern_count, fixed_point, class_position, runner).halves(pattern_count)
    all_rows = halves.whole.summed()

    def in_units(scaled: float | np.ndarray) -> float:
        return form.low + form.scale * float(scaled) if form.kind == "numeric" else float(scaled)

    def measure(patterns: np.ndarray, uses_all_rows: bool, _threshold: float) -> SegmentMean:
        moments = (halves.whole if uses_all_rows else halves.held_out).take(patterns).summed()
        low, high = mean_interval(moments, space.redundancy, is_binary=fixed_point.is_binary)
        return SegmentMean(float(moments.mean), low, high, int(moments.rows))

    overall = in_units(all_rows.mean)
    scored = []
    for segment in confirm_segments(space.box_search(halves, options, class_count), options.top, measure):
        row = space.segment_row(segment, form, class_position, in_units)
        row["share"] = float(segment.inside.weight_sum / all_rows.weight_sum)
        row["overall"] = overall
        row["lift"] = row["mean"] / overall if overall > 0 else math.nan
        row["description"] = _description(row, form)
        scored.append((segment.strength, row))
    return scored


def _max_searched_features(fit: Fit) -> int:
    return min(len(fit.engine.codebook), fit.settings.number_of_features or DEFAULT_SEARCHED_FEATURES)


def searched_features(fit: Fit) -> list[int]:
    """Return the features with an effect, followed by others, which may still matter in one small corner.

    The others stay out if a feature with an effect is a date or has many labels. They could be traits of its values, as
    a shop's size is of the shop, and a test that counts rows would overstate the evidence for those.
    """
    engine = fit.engine
    features = np.flatnonzero(engine.is_used).tolist()
    codings = [engine.codebook[feature] for feature in features]
    if not any(coding.labels.size > MAX_FEW_LEVELS or coding.unit == "date" for coding in codings):
        features += np.flatnonzero(~engine.is_used).tolist()
    return features[: _max_searched_features(fit)]


def _hardware_for(fitted_rows: FittedRows, hardware: Hardware) -> Hardware:
    """Return the hardware that counts the fitted rows. Rows that have left the GPU, as at a fork, do not go back."""
    in_memory = fitted_rows.rows.data_in_memory
    is_on_host = in_memory is not None and not in_memory.is_on_device
    return replace(hardware, backend="cpu") if is_on_host and hardware.backend == "cuda" else hardware


def find_segments(
    fit: Fit,
    hardware: Hardware,
    target: Hashable | None,
    direction: str,
    max_conditions: int,
    min_rows: int,
    top: int,
    effort: float = 1.0,
) -> pd.DataFrame:
    """Return the table of `Explainer.segments`, which describes the arguments.

    With three classes or more and no `target`, the high segments of all the classes are ranked together. An `effort`
    below 1 tries only that share of the usual number of boxes.
    """
    fitted_rows = fit.fitted_rows
    if fitted_rows is None:
        raise NotFittedError("A saved file holds no row's target, so a loaded explainer has no segments. Fit again.")
    options = SearchOptions.of(direction, max_conditions, min_rows, top, _max_searched_features(fit))
    options = replace(options, effort=effort)
    engine = fit.engine
    form = engine.target
    if options.min_rows > max(engine.rows // 2, DEFAULT_MIN_ROWS):
        raise OptionError(
            Option("min_rows"),
            f" is {options.min_rows:,}, but a segment and the rest share {engine.rows:,} rows. Give at most half.",
        )
    classes = range(len(form.names)) if target is None and len(form.names) > 2 else [find_class(form, target)]
    if len(classes) > 1 and len(options.signs) > 1:  # Where one class is low, another is high.
        options = replace(options, signs=SIGNS_BY_DIRECTION["high"])

    features = searched_features(fit)
    codings = [engine.codebook[feature] for feature in features]
    scored = []
    with Runner(_hardware_for(fitted_rows, hardware)) as runner:
        codes, rows_by_pattern = as_patterns(engine, fitted_rows.rows, features, runner)
        fitted_rows = fitted_rows._replace(rows=rows_by_pattern)
        space = SearchSpace(codings, codes, len(fit.global_tables.candidates), fitted_rows.redundancy)
        for class_position in classes:
            scored += _segments_of_class(fitted_rows, space, options, class_position, len(classes), runner)
    scored.sort(key=lambda pair: -pair[0])
    return typed_table([row for _, row in scored[: options.top]], SEGMENT_DTYPES)


def no_segments_sentence(form: TargetForm) -> str:
    """Return the sentence that is shown in place of an empty segment table."""
    return f"No segment differs in {form.title(None)} by more than chance would."
