"""The translation of the surrogate's axes, which read the sample, into axes over inputs, which any row has."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..encoding.cycles import CYCLES
from ..kernels.packed_tables import TableAxis
from ..surrogate.axes import GRID, Axis, codes_of
from ..surrogate.sample import Candidate
from .inputs import FineInput, read_inputs

# Means that need not be exact are taken over this many of the sample's records, which are in a random order.
RECORDS_FOR_MEANS = 2**13


class FeatureMapping(NamedTuple):
    """The correspondence between an explained feature's codes and one of the sample's columns."""

    column: int  # the column's position in the sample
    examples: Candidate  # that column, with one record for each of the feature's codes
    codes: np.ndarray  # [record of the sample]: the feature's code


class InputLayout:
    """The inputs that some axes need. The features' own codes are numbered first, and then the fine inputs.

    Args:
        mappings: One for each explained feature.
        candidates: The sample's columns.

    Attributes:
        inputs: The fine inputs. A feature has at most one grid, with the thresholds of all its axes.
        codes: The codes of the sample's first `RECORDS_FOR_MEANS` records, as [input, record].
    """

    def __init__(
        self, mappings: Sequence[FeatureMapping], candidates: Sequence[Candidate], axes: Iterable[Axis], host: Backend
    ) -> None:
        self._mappings = mappings
        self._feature_of = {mapping.column: feature for feature, mapping in enumerate(mappings)}
        self._input_of: dict[tuple[int, str], int] = {}  # by feature and `Axis.part`
        self.inputs: list[FineInput] = []
        needed: dict[tuple[int, str], list[np.ndarray]] = {}
        for axis in filter(self._needs_fine_input, axes):
            thresholds = needed.setdefault((self._feature_of[axis.column], axis.part), [])
            if axis.thresholds is not None:
                thresholds.append(axis.thresholds)
        for (feature, part), thresholds in sorted(needed.items()):
            self._input_of[feature, part] = len(mappings) + len(self.inputs)
            if part == GRID:
                self.inputs.append(FineInput(feature, None, np.unique(np.hstack(thresholds))))
            else:
                self.inputs.append(FineInput(feature, part))

        def amounts_of(feature: int) -> np.ndarray:
            amounts = candidates[mappings[feature].column].amounts
            assert amounts is not None
            return amounts.values[:RECORDS_FOR_MEANS]

        fine_codes = [codes.values for codes in read_inputs(self.inputs, amounts_of, host)]
        self.codes = stack_codes([*(mapping.codes[:RECORDS_FOR_MEANS] for mapping in mappings), *fine_codes])

    def _needs_fine_input(self, axis: Axis) -> bool:
        """Return whether an axis is finer than its feature's codes. A cut-off is not, since it is an edge of a bin."""
        examples = self._mappings[self._feature_of[axis.column]].examples
        return axis.part in CYCLES or (axis.part == GRID and examples.has_many_amounts)

    def player_of(self, axis: Axis) -> int:
        """Return the player that owns an axis: the input of its calendar cycle if it has one, and else its feature."""
        feature = self._feature_of[axis.column]
        return self._input_of[feature, axis.part] if axis.part in CYCLES else feature

    def table_axis(self, axis: Axis) -> TableAxis:
        """Return an axis with the same levels, which it finds from the codes of an input."""
        feature = self._feature_of[axis.column]
        input_number = self._input_of.get((feature, axis.part), feature)
        if axis.part in CYCLES:
            return TableAxis(input_number, axis.level_of, axis.size)
        examples = self._mappings[feature].examples
        if input_number != feature:
            thresholds = self.inputs[input_number - len(self._mappings)].thresholds
            assert examples.amounts is not None
            assert thresholds is not None
            examples = replace(examples, amounts=examples.amounts._replace(values=least_amounts(thresholds, 1)))
        return TableAxis(input_number, axis.level_of[codes_of(axis.part, axis.thresholds, examples)], axis.size)


def least_amounts(thresholds: np.ndarray, other_codes: int) -> np.ndarray:
    """Return the least amount of each interval between the thresholds, and then NaN for each of the other codes."""
    return np.concatenate([[-np.inf], thresholds, np.full(other_codes, np.nan)])


def stack_codes(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return each input's codes stacked as [input, row], in int16 or int32, for which the kernels are compiled."""
    is_short = all(column.itemsize <= 2 or column.max(initial=0) < 2**15 for column in columns)
    return np.stack(columns, dtype=np.int16 if is_short else np.int32, casting="unsafe")
