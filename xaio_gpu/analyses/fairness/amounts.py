"""The audit of a prediction that is an amount, such as a price: how it is recognised, and what is summed of it."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ...backends.arrays import Array, Codes, to_host
from ...common.errors import Option, OptionError
from ...encoding.codebook import Coding
from ...encoding.features import ColumnOptions, Feature
from ...encoding.fixed_point import FixedPoint
from ...encoding.target_form import TargetForm
from ...encoding.weights import Weighting
from ...profiling.feature_coding import CodingContext, decide_column
from ...profiling.scope import ColumnReader, KeptRows, ScopeReader
from ...profiling.target_totals import MinMax
from ...tables.column_forms import NumberColumn
from ...tables.source import PassPlan, request_pass
from ..moments import MomentAddends, Moments, moments_of

PREDICT_TYPES = ("auto", "classes", "numeric")
MEAN_NAMES = ("mean", "true_mean", "mean_error", "mean_absolute_error")  # All but the first need the truth.


def _floats(coding: Coding, rows: KeptRows) -> Array:
    """Return a column of amounts as float64, with NaN for missing."""
    kept = ColumnReader.of_amounts(rows.scope, coding).read(rows.partition)
    assert kept is not None
    assert isinstance(kept.column, NumberColumn)
    return rows.backend.convert(kept.column.values, np.float64)


class AmountExtent(NamedTuple):
    """What one pass shows of the predicted amounts, and of any true ones."""

    bounds: list[MinMax]  # of each column
    are_whole: bool  # whether every prediction is a whole number
    rows_with_truth: int
    exact_rows: int  # those whose prediction equals the truth

    def merged(self, other: "AmountExtent") -> "AmountExtent":
        return AmountExtent(
            [mine | theirs for mine, theirs in zip(self.bounds, other.bounds, strict=True)],
            self.are_whole and other.are_whole,
            self.rows_with_truth + other.rows_with_truth,
            self.exact_rows + other.exact_rows,
        )


def _extent_of_partition(codings: Sequence[Coding], rows: KeptRows) -> AmountExtent:
    backend = rows.backend
    columns = [_floats(coding, rows) for coding in codings]
    known = [NumberColumn(values).known_values(backend) for values in columns]

    def rows_where_equal(first: Array, second: Array) -> int:
        is_equal = backend.apply(np.equal, first, second)
        return int(to_host(backend.tally(Codes(is_equal.view(np.int8), 2), rows.counts))[1])

    return AmountExtent(
        [MinMax.of(values) if values.size else MinMax() for values in known],
        not known[0].size or backend.are_whole(known[0]),
        rows_where_equal(columns[1], columns[1]) if len(columns) > 1 else 0,
        rows_where_equal(*columns) if len(columns) > 1 else 0,
    )


def _extent(codings: Sequence[Coding], context: CodingContext) -> PassPlan[AmountExtent]:
    reader = ScopeReader(context.scope, [coding.name for coding in codings])
    return request_pass(reader, partial(_extent_of_partition, codings), partial(reduce, AmountExtent.merged))


def are_amounts(columns: Sequence[Hashable], context: CodingContext) -> PassPlan[bool]:
    """Return whether a prediction, and any truth after it, hold amounts and not classes or the scores of a class.

    Fractions are amounts, unless they may be probabilities. So are many whole numbers, unless most equal the truth.
    """
    codings = []
    for name in columns:
        feature = yield from decide_column(name, ColumnOptions(), context)
        if not isinstance(feature, Feature) or not feature.has_amounts or feature.coding.unit != "number":
            return False
        codings.append(feature.coding)
    truth = codings[1:]
    if truth and truth[0].edges is None and 0 < truth[0].amount_codes.size <= 2:
        return False
    extent = yield from _extent(codings, context)
    if extent.are_whole:
        return any(coding.edges is not None for coding in codings) and extent.exact_rows <= extent.rows_with_truth / 2
    return bool(truth) or not 0 <= extent.bounds[0].low <= extent.bounds[0].high <= 1


@dataclass(frozen=True)
class Amounts:
    """The sums of predicted amounts and their errors. Each of `MEAN_NAMES` has the six of `Moments`."""

    codings: Sequence[Coding]  # of the prediction, and of any truth
    fixed_points: Sequence[FixedPoint]  # of each of those, and last of both together, which suits their difference

    @classmethod
    def of(cls, codings: Sequence[Coding], context: CodingContext, weighting: Weighting | None) -> PassPlan["Amounts"]:
        """Find the columns' ranges. Raise ValueError if one is not finite."""
        extent = yield from _extent(codings, context)
        for coding, bounds in zip(codings, extent.bounds, strict=True):
            if bounds.low == -math.inf or bounds.high == math.inf:
                raise ValueError(f"Column {coding.name!r} holds an infinite amount. Replace it with a missing value.")

        def fixed_point(bounds: MinMax) -> FixedPoint:
            form = TargetForm("numeric", [], [codings[0].name])
            form = replace(form, low=bounds.low, high=bounds.high) if bounds.low <= bounds.high else form
            return FixedPoint(form, context.rows, False, weighting)

        return cls(codings, list(map(fixed_point, [*extent.bounds, reduce(MinMax.__or__, extent.bounds)])))

    def sums_by_cell(self, cell: Codes, rows: KeptRows) -> np.ndarray:
        """Return int64 [sum, cell]. A missing amount adds 0, since its cell is never among those of a mean."""
        backend = rows.backend
        *own, common = self.fixed_points
        amounts = [_floats(coding, rows) for coding in self.codings]
        columns = [fixed_point.form.scaled(values, backend) for fixed_point, values in zip(own, amounts, strict=True)]
        if len(amounts) > 1:
            error = backend.apply(np.divide, backend.apply(np.subtract, *amounts), common.form.scale)
            columns += [error, backend.apply(np.maximum, error, backend.apply(np.subtract, 0.0, error))]
        known = (backend.where(backend.apply(np.equal, values, values), values, 0.0) for values in columns)
        addends = (MomentAddends.of(values, rows.weights, rows.counts, common, backend) for values in known)
        return np.vstack([part.by_keys([cell]).sums for part in addends])

    def moments(self, name: str, sums: np.ndarray) -> tuple[Moments, float, float]:
        """Return the scaled moments of one of `MEAN_NAMES`, from `sums_by_cell`, and the scale and the origin."""
        position, size = MEAN_NAMES.index(name), len(Moments._fields)
        is_error = position >= len(self.codings)
        fixed_point = self.fixed_points[-1 if is_error else position]
        moments = moments_of(sums[size * position : size * (position + 1)], fixed_point)
        return moments, fixed_point.form.scale, 0.0 if is_error else fixed_point.form.low


def check_no_class_options(**options: object) -> None:
    """Raise ValueError if any of these options, which only classes can have, is given."""
    for name, value in options.items():
        if value is not None:
            raise OptionError("A numeric prediction has no classes. Leave out ", Option(name), ".")
