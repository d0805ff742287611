"""What workers do with a partition once the columns' codes are settled."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import backends
from ..applying import read_target
from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from ..engine import summary
from ..engine.history import History
from ..engine.patterns import distinct_rows
from ..engine.selection import histograms
from ..engine.solution import Solution
from ..engine.sums import FixedPoint
from ..prepare.codebook import Coding
from ..prepare.targets import TargetForm
from . import quantiles
from .passes import Part


def _targets(part: Part, form: TargetForm) -> tuple[list[np.ndarray], np.ndarray]:
    columns, winner = read_target(part.table, form, part.backend)
    assert columns is not None
    assert winner is not None
    return [part.only(column) for column in columns], np.maximum(part.only(winner), 0)


def target_values(form: TargetForm, target: int, part: Part) -> np.ndarray:
    """One target's column."""
    return _targets(part, form)[0][target].astype(np.float64)


def _codes(part: Part, codebook: Sequence[Coding]) -> list[Codes]:
    found = []
    for coding in codebook:
        codes, size = coding.apply(part.column(coding.name), part.backend)[0], coding.labels.size
        if codes.size > size and int(codes.values.max()) - codes.offset >= size:
            raise ValueError(
                f"Column {coding.name!r} changed between passes. Call persist() on the frame, or save it first."
            )
        found.append(codes._replace(size=size))
    return found


def count_values(part: Part, codebook: list[Coding], form: TargetForm, binned: tuple[int, np.ndarray] | None) -> Any:
    """Each candidate's rows by class, or by the bin of one target, and by code."""
    if not part.rows:
        return None
    backend, (columns, winner) = part.backend, _targets(part, form)
    strata = Codes(backend.put(winner), len(form.names))
    if binned:
        strata = backend.digitize(backend.put(columns[binned[0]].astype(np.float64)), binned[1])
    return histograms(_codes(part, codebook), strata, backend)


def _distinct_rows(columns: Sequence[Codes], backend: Backend) -> tuple[Codes, np.ndarray]:
    """Each row's pattern, and the patterns' codes [feature, pattern]."""
    index, per_pattern = distinct_rows(columns, backend)
    return index, np.stack([column.values for column in per_pattern])


def _solved(part: Part, fixed: FixedPoint) -> list[Array]:
    columns = _targets(part, fixed.form)[0][: 1 if fixed.form.mirrored else None]
    return [part.backend.put(column.astype(np.int8 if fixed.binary else np.float64, copy=False)) for column in columns]


def count_patterns(part: Part, codebook: list[Coding], fixed: FixedPoint) -> tuple[np.ndarray, np.ndarray] | None:
    """The codes, and [count and each sum, pattern]."""
    if not part.rows:
        return None
    index, codes = _distinct_rows(_codes(part, codebook), part.backend)
    sums = fixed.add_up(index, _solved(part, fixed), part.backend)
    return codes, np.vstack([to_host(part.backend.tally(index)), *sums])


def add_patterns(levels: list[int], parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Merge what `count_patterns` gave."""
    backend, (codes, sums) = backends.NumpyBackend(0), (np.hstack(side) for side in zip(*parts, strict=True))
    index, codes = _distinct_rows([*map(Codes, codes, levels)], backend)
    return codes, np.array([backend.tally(index, line) for line in sums])


def sum_importance(part: Part, history: History, solution: Solution, fixed: FixedPoint) -> list[np.ndarray] | None:
    """LIDE shares out each row's own residual, so with a target that is not 0/1 it needs the rows once more."""
    if not part.rows:
        return None
    index, codes = _distinct_rows(_codes(part, history.codebook), part.backend)
    rows, host = history.locate(codes.T)[to_host(index.values)], backends.NumpyBackend(0)
    entries = (
        summary.row_entries(solution, t, rows, fixed.form.scaled(to_host(y)), host)
        for t, y in enumerate(_solved(part, fixed))
    )
    return [summary.add_up(solution, target, one, fixed.rows, host) for target, one in enumerate(entries)]


def target_points(part: Part, readers: list[quantiles.Reader]) -> list[np.ndarray] | None:
    """First points for the targets' quantiles."""
    return (
        [quantiles.thinned(read(part), min(quantiles.POINTS, 2 + part.rows // 16)) for read in readers]
        if part.rows
        else None
    )
