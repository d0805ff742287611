"""Where a fit's coded rows hold each watched column, and their targets as addends."""

from dataclasses import dataclass, field

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes
from ..counting.coded_rows import CodedRows
from ..encoding.fixed_point import FixedPoint
from ..engine.fitted_engine import FittedEngine
from ..engine.pattern_engine import PatternEngine
from .moments import MomentAddends


@dataclass(frozen=True)
class ColumnLocation:
    """Where the fitted rows hold the codes of one column."""

    size: int  # its number of codes
    line: int
    is_further: bool = False  # whether it is a line of the rows' `further`, and not of their `inputs`
    pattern_codes: np.ndarray | None = field(default=None, compare=False)  # under LIDE: each of its patterns' code

    @classmethod
    def of_watched(cls, engine: FittedEngine, position: int) -> "ColumnLocation":
        """Return the location of one of the engine's `watched` columns, which must have more than one code."""
        coding, rows, _ = engine.watched[position]
        further = [column.coding.name for column in engine.further_columns if column.rows.size > 1]
        if coding.name in further:
            return cls(rows.size, further.index(coding.name), is_further=True)
        return cls(
            rows.size, position, pattern_codes=engine.codes[position] if isinstance(engine, PatternEngine) else None
        )

    def codes(self, rows: CodedRows, backend: Backend, new: np.ndarray | None = None) -> Codes:
        """Return each record's code or, if `new` is given, new[its code]."""
        kept = rows.kept
        lines = kept.further if self.is_further else kept.inputs
        codes = Codes(lines.on(backend)[self.line] if lines else backend.put(self.pattern_codes), self.size)
        if new is not None:
            codes = backend.recode(codes, new)
        return codes if self.is_further or not kept.pattern else backend.take_codes(codes, kept.pattern.on(backend))


def target_addends(rows: CodedRows, class_position: int, fixed_point: FixedPoint, backend: Backend) -> MomentAddends:
    """Return the addends of one class's target in some fitted rows."""
    kept = rows.kept
    assert kept.targets is not None
    target = fixed_point.scaled(kept.targets[class_position].on(backend), backend)
    weights, counts = (array and array.on(backend) for array in (kept.weights, kept.counts))
    return MomentAddends.of(target, weights, counts, fixed_point, backend)
