"""`Explainer.segments`: the passes that screen a fit's columns and count the patterns of the best, and the table."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from ...backends import Backend, Hardware, Runner
from ...backends.arrays import Codes
from ...common.errors import NotFittedError, Option, OptionError
from ...common.formatting import NumberFormat, share_in_words
from ...counting.coded_rows import CodedRows
from ...counting.row_steps import summarise_rows
from ...encoding.fixed_point import FixedPoint
from ...encoding.target_form import TargetForm
from ...results.fit_result import Fit, FittedRows
from ...tables.group_sums import GroupSums, group_sums, merge_sums
from ...tables.source import add_up
from ..fitted_columns import ColumnLocation, target_addends
from ..moments import FLOAT_HEADROOM, MomentAddends, PatternBuckets, mean_interval, moment_scale, moments_of
from ..target_class import find_class
from ..typed_table import typed_table
from . import screening
from .confirming import SegmentMean, confirm_segments
from .grouping import Grouping
from .screening import ScreenedColumn
from .segment_table import DEFAULT_MIN_ROWS, SEGMENT_DTYPES, SIGNS_BY_DIRECTION, SearchOptions, SearchSpace


@dataclass(frozen=True)
class _ClassPasses:
    """The steps that sum one class's target over a partition of the fitted rows."""

    fixed_point: FixedPoint
    class_position: int

    def _addends(self, rows: CodedRows, backend: Backend) -> MomentAddends:
        return target_addends(rows, self.class_position, self.fixed_point, backend)

    def by_code(self, columns: Sequence[ColumnLocation], rows: CodedRows, backend: Backend) -> list[np.ndarray]:
        """Return the six sums of `Moments` over all rows, and then each column's weight and target total by code."""
        addends = self._addends(rows, backend)
        overall = addends.by_keys([Codes(backend.xp.zeros(rows.records, np.int8), 1)]).sums
        values = addends.weights_and_totals()
        return [overall, *(group_sums([column.codes(rows, backend)], values, None, backend) for column in columns)]

    def by_pair(
        self, columns: Sequence[tuple[ColumnLocation, Grouping]], rows: CodedRows, backend: Backend
    ) -> np.ndarray:
        """Return the `pair_sums` of some columns' groups."""
        groups = [column.codes(rows, backend, grouping.groups) for column, grouping in columns]
        return screening.pair_sums(groups, self._addends(rows, backend).weights_and_totals(), backend)

    def by_bucket(
        self, columns: Sequence[tuple[ColumnLocation, Grouping]], rows: CodedRows, backend: Backend
    ) -> GroupSums:
        """Return the six sums of `Moments` for each pattern of some columns' groups, and each bucket."""
        addends = self._addends(rows, backend)
        groups = [column.codes(rows, backend, grouping.groups) for column, grouping in columns]
        return addends.by_keys([*groups, addends.buckets()])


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


class _FitSearch:
    """The search of one fit's rows, in every watched column that varies and is not a trait."""

    def __init__(self, fit: Fit, fitted_rows: FittedRows, options: SearchOptions, runner: Runner) -> None:
        self._fitted_rows = fitted_rows
        self._options = options
        self._runner = runner
        engine = fit.engine
        self._rows = engine.rows
        self._codings, self._groupings, self._locations = [], [], []
        for feature, (coding, rows, _) in enumerate(engine.watched):
            if rows.size < 2 or coding.name in fitted_rows.traits:
                continue
            self._codings.append(coding)
            self._groupings.append(Grouping.of(coding, rows, options.min_rows))
            self._locations.append(ColumnLocation.of_watched(engine, feature))

    def _screen(self, passes: _ClassPasses) -> dict[int, Grouping]:
        """Return the positions of the columns to search in full, the most promising first, each with its groups."""
        rows, _, fixed_point, redundancy, _ = self._fitted_rows
        overall, *by_code = summarise_rows(rows, partial(passes.by_code, self._locations), merge_sums, self._runner)
        noise = (
            moments_of(overall, fixed_point).summed().noise * redundancy * moment_scale(fixed_point) / FLOAT_HEADROOM
        )
        columns = [ScreenedColumn(grouping, sums) for grouping, sums in zip(self._groupings, by_code, strict=True)]
        paired = screening.best_alone(columns, noise)
        if not paired:
            return {}
        coarse = [(self._locations[j], columns[j].for_pairs()) for j in paired]
        by_pair = summarise_rows(rows, partial(passes.by_pair, coarse), add_up, self._runner)
        ranking = screening.rank_columns([columns[j] for j in paired], by_pair, noise)
        best = [paired[rank] for rank in ranking[: self._options.column_count]]
        return dict(zip(best, screening.within_pattern_limit([columns[j] for j in best], self._rows), strict=False))

    def segments_of_class(self, class_position: int, class_count: int) -> list[tuple[float, dict]]:
        """Return the strength and the row of the table for each segment of one class, out of `class_count` searched."""
        rows, _, fixed_point, redundancy, _ = self._fitted_rows
        form = fixed_point.form
        passes = _ClassPasses(fixed_point, class_position)
        chosen = self._screen(passes)
        if not chosen:
            return []
        located = [(self._locations[j], grouping) for j, grouping in chosen.items()]
        by_bucket = summarise_rows(rows, partial(passes.by_bucket, located), GroupSums.merge, self._runner)
        groups, buckets = PatternBuckets.of(by_bucket, fixed_point)
        halves = buckets.halves()
        space = SearchSpace(
            codings=[self._codings[j] for j in chosen],
            groupings=list(chosen.values()),
            codes=[grouping.examples[line] for grouping, line in zip(chosen.values(), groups, strict=True)],
            algebra=self._runner.host_for(100 * groups[0].size).algebra,
            column_count=len(self._codings),
            redundancy=redundancy,
        )
        all_rows = halves.whole.summed()

        def in_units(scaled: float | np.ndarray) -> float:
            return form.low + form.scale * float(scaled) if form.kind == "numeric" else float(scaled)

        def measure(patterns: np.ndarray, uses_all_rows: bool, _threshold: float) -> SegmentMean:
            moments = (halves.whole if uses_all_rows else halves.held_out).take(patterns).summed()
            low, high = mean_interval(moments, redundancy, is_binary=fixed_point.is_binary)
            return SegmentMean(float(moments.mean), low, high, int(moments.rows))

        overall = in_units(all_rows.mean)
        search = space.box_search(halves, self._options, class_count)
        scored = []
        for segment in confirm_segments(search, self._options.top, measure):
            row = space.segment_row(segment, form, class_position, in_units)
            row["share"] = float(segment.inside.weight_sum / all_rows.weight_sum)
            row["overall"] = overall
            row["lift"] = row["mean"] / overall if overall > 0 else math.nan
            row["description"] = _description(row, form)
            scored.append((segment.strength, row))
        return scored


def hardware_for(fitted_rows: FittedRows, hardware: Hardware) -> Hardware:
    """Return the hardware that counts the fitted rows. Rows that have left the GPU, as at a fork, do not go back."""
    in_memory = fitted_rows.watched.data_in_memory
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
    options = replace(SearchOptions.of(direction, max_conditions, min_rows, top), effort=effort)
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

    with Runner(hardware_for(fitted_rows, hardware)) as runner:
        search = _FitSearch(fit, fitted_rows, options, runner)
        scored = [pair for position in classes for pair in search.segments_of_class(position, len(classes))]
    scored.sort(key=lambda pair: -pair[0])
    return typed_table([row for _, row in scored[: options.top]], SEGMENT_DTYPES)


def no_segments_sentence(form: TargetForm) -> str:
    """Return the sentence that is shown in place of an empty segment table."""
    return f"No segment differs in {form.title(None)} by more than chance would."
