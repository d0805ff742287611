"""Where the explained columns' amounts lie, so that new rows can be checked against it."""

from dataclasses import replace

import numpy as np

from ..backends.arrays import to_host
from ..prepare.codebook import Coding
from ..prepare.groups import Composite
from ..prepare.usual import span_of
from ..sources.base import Inquiry, Rehearsal, Source, add_up, ask
from ..sources.columns import Numbers
from .order import merge_distinct
from .scope import Scope, SeenColumn, View


def _count_magnitudes(seen: SeenColumn) -> tuple[np.ndarray, np.ndarray]:
    assert isinstance(seen.column, Numbers)
    rows = to_host(seen.backend.tally_magnitudes(seen.column.floats(seen.backend), seen.counts))
    return np.flatnonzero(rows), rows[rows > 0]


def _with_span(coding: Coding, scope: Scope) -> Inquiry[Coding]:
    if coding.edges is None or coding.unit is None or coding.usual is None:
        return coding
    view = View.of_amounts(scope, coding)
    magnitudes, rows = yield from ask(view, _count_magnitudes, merge_distinct)
    yield Rehearsal(scope, lambda kept: kept.partition.forget(coding.name), add_up)
    return replace(coding, usual=coding.usual._replace(span=span_of(magnitudes, rows, coding.unit, coding.usual.rows)))


def with_spans(source: Source, codebook: list[Coding], scope: Scope) -> list[Coding]:
    """The same codings, with a span for each binned column."""
    found = iter(source.answer_all([_with_span(part, scope) for coding in codebook for part in coding.members]))
    return [
        replace(coding, parts=[next(found) for _ in coding.parts]) if isinstance(coding, Composite) else next(found)
        for coding in codebook
    ]
