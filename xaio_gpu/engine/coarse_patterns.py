"""The fitted rows as patterns of a few features' codes, whichever engine explained them."""

from functools import partial

import numpy as np

from ..backends import Backend, Runner
from ..backends.arrays import Array, Codes
from ..counting.coded_rows import CodedRows
from ..counting.patterns import Patterns
from ..counting.row_steps import map_rows, summarise_rows
from ..tables.source import KeptReader
from .fitted_engine import FittedEngine
from .pattern_engine import PatternEngine


def _number_inputs(sizes: dict[int, int], rows: CodedRows, backend: Backend) -> tuple[Codes, Patterns]:
    """Return the pattern of each column of the rows' `inputs`, and the patterns. `sizes` has each feature's levels."""
    assert rows.kept.inputs is not None
    inputs = rows.kept.inputs.on(backend)
    return Patterns.number([Codes(inputs[feature], size) for feature, size in sizes.items()], backend)


def _distinct_patterns(sizes: dict[int, int], rows: CodedRows, backend: Backend) -> Patterns:
    return _number_inputs(sizes, rows, backend)[1]


def _with_patterns(rows: CodedRows, by_input: Array, backend: Backend) -> CodedRows:
    """Return the rows with other patterns, which are given for each column of their `inputs`."""
    own = rows.kept.pattern
    return rows.replace(pattern=backend.take(by_input, own.on(backend)) if own else by_input, inputs=None)


def _among_own_patterns(sizes: dict[int, int], rows: CodedRows, backend: Backend) -> tuple[Patterns, CodedRows]:
    """Return a partition's patterns, and its rows with their positions among those."""
    numbers, patterns = _number_inputs(sizes, rows, backend)
    return patterns, _with_patterns(rows, numbers.values, backend)


def _among_all_patterns(sizes: dict[int, int], patterns: Patterns, rows: CodedRows, backend: Backend) -> CodedRows:
    """Return a partition's rows with their positions among the patterns of the whole table."""
    numbers, own_patterns = _number_inputs(sizes, rows, backend)
    positions = patterns.pattern_index.positions(own_patterns.codes)
    return _with_patterns(rows, backend.look_up(positions, numbers), backend)


def as_patterns(
    engine: FittedEngine, rows: KeptReader[CodedRows], features: list[int], runner: Runner
) -> tuple[np.ndarray, KeptReader[CodedRows]]:
    """Return codes[feature, pattern] of some features, and the rows with their positions among those patterns.

    The rows stay where they lie, and may be condensed. LIDE's patterns are used as they are, so several of them may
    agree on all of these features.
    """
    if isinstance(engine, PatternEngine):
        return engine.codes[features], rows
    sizes = {feature: engine.codebook[feature].labels.size for feature in features}
    if numbered := map_rows(rows, partial(_among_own_patterns, sizes), runner).data_in_memory:
        patterns, renumbered = numbered
        return patterns.codes, KeptReader.in_memory(renumbered)
    patterns = summarise_rows(rows, partial(_distinct_patterns, sizes), Patterns.merge, runner)
    return patterns.codes, map_rows(rows, partial(_among_all_patterns, sizes, patterns), runner)
