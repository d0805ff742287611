"""The pass over a fit's rows for its pictures: the mean target and the mean effect at each value of some columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends import Backend, Hardware, Runner
from ..backends.arrays import Codes
from ..common.stats import nonzero_divisor
from ..counting.coded_rows import CodedRows
from ..counting.row_steps import summarise_rows
from ..encoding.fixed_point import FixedPoint
from ..engine.table_engine import TableEngine
from ..engine.table_results import of_patterns
from ..results.fit_result import Fit
from ..tables.group_sums import group_sums, merge_sums
from .fitted_columns import ColumnLocation, target_addends
from .moments import FLOAT_HEADROOM, moment_scale
from .segments.fit_segments import hardware_for
from .value_sums import ValueSummer


class MeansRequest(NamedTuple):
    """What is wanted at each value of one column, or at each pair of values of two, for one class."""

    class_position: int
    columns: tuple[ColumnLocation, ...]
    features: tuple[int, ...] = ()  # the used features whose Shapley values make the effect; none for the residual


class ValueMeans(NamedTuple):
    """The answer to a request. Each array has an axis for each of its columns, and means are in the target's units."""

    rows: np.ndarray
    weight_sum: np.ndarray
    plain: np.ndarray  # the mean target
    effect: np.ndarray | None  # None for two columns, and under LIDE


@dataclass(frozen=True, eq=False)
class _PartitionSummer:
    """The summing of one partition."""

    requests: Sequence[MeansRequest]
    fixed_point: FixedPoint
    summer: ValueSummer | None

    @property
    def classes(self) -> list[int]:
        return sorted({request.class_position for request in self.requests})

    @property
    def first_slots(self) -> dict[tuple[ColumnLocation, tuple[int, ...]], int]:
        """The slot of code 0 for each sum of Shapley values. Slot 0 takes the values that no one wants."""
        wanted = list(dict.fromkeys((columns[0], features) for _, columns, features in self.requests if features))
        return dict(zip(wanted, np.cumsum([1, *(column.size for column, _ in wanted)]).tolist(), strict=False))

    def _solve(self, summer: ValueSummer, rows: CodedRows, backend: Backend) -> tuple[list, np.ndarray]:
        kept, solved = rows.kept, summer.tables.solved_features
        assert kept.inputs is not None
        keys = [Codes(backend.xp.zeros(rows.records, np.int8), 1)]
        tallies = [np.zeros((len(solved), 2), np.int64)]
        for (column, features), first_slot in self.first_slots.items():
            lines = list(map(solved.index, features))
            if all(slots[lines].any() for slots in tallies):  # A feature has only one key in each tally.
                tallies.append(0 * tallies[0])
            next(slots for slots in tallies if not slots[lines].any())[lines] = len(keys), first_slot
            keys.append(column.codes(rows, backend))
        pattern, counts, weights = (array and array.on(backend) for array in (kept.pattern, kept.counts, kept.weights))
        inputs = of_patterns(kept.inputs.on(backend), pattern, backend)
        return summer.solve(inputs, keys, tallies, self.classes, (counts, weights), backend)

    def __call__(self, rows: CodedRows, backend: Backend) -> list[np.ndarray]:
        """Return the sums of the Shapley values, and then each request's rows, weight, target and any worth."""
        worths, value_sums = self._solve(self.summer, rows, backend) if self.summer else ([], np.zeros(0, np.int64))
        sums = {}
        for line, class_position in enumerate(self.classes):
            addends = target_addends(rows, class_position, self.fixed_point, backend)
            values = [addends.counts, *addends.weights_and_totals()]
            of_worths = addends._replace(target=worths[line]).weights_and_totals()[1:] if worths else []
            for request in (request for request in self.requests if request.class_position == class_position):
                keys = [column.codes(rows, backend) for column in request.columns]
                needs_worths = len(keys) == 1 and not request.features
                sums[request] = group_sums(keys, values + of_worths * needs_worths, None, backend)
        return [value_sums, *(sums[request] for request in self.requests)]


def value_means(fit: Fit, requests: Sequence[MeansRequest], hardware: Hardware) -> dict[MeansRequest, ValueMeans]:
    """Answer some requests in one pass over the fitted rows."""
    if not requests:
        return {}
    fitted_rows = fit.require_fitted_rows()
    fixed_point, engine = fitted_rows.fixed_point, fit.engine
    step = _PartitionSummer(
        requests, fixed_point, ValueSummer(engine.tables, fixed_point) if isinstance(engine, TableEngine) else None
    )
    with Runner(hardware_for(fitted_rows, hardware)) as runner:
        value_sums, *by_request = summarise_rows(fitted_rows.watched, step, merge_sums, runner)
    form = fixed_point.form
    origin, scale = (form.low, form.scale) if form.kind == "numeric" else (0.0, 1.0)
    first_slots = step.first_slots
    answers = {}
    for request, (rows, weight_sum, total, *worths) in zip(requests, by_request, strict=True):
        divisor = nonzero_divisor(weight_sum)
        effect = scale * (total - worths[0]) / divisor if worths else None
        if request.features and step.summer:
            first = first_slots[request.columns[0], request.features]
            sums = value_sums[step.classes.index(request.class_position), first : first + rows.size]
            effect = scale * step.summer.in_weights(sums) / divisor * (moment_scale(fixed_point) / FLOAT_HEADROOM)
        answers[request] = ValueMeans(rows, weight_sum, origin + scale * total / divisor, effect)
    return answers
