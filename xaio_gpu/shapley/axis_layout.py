"""Lays the surrogate's axes, which read a sample's columns, over the inputs, which any row has."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends import PLAIN
from ..encoding.cycles import CYCLES
from ..kernels.packed_tables import TableAxis
from ..surrogate.axes import GRID, Axis, codes_of
from ..surrogate.sample import Candidate
from .inputs import FineInput, read_inputs


class FeatureMapping(NamedTuple):
    """How an explained feature's codes go with one of the sample's columns."""

    column: int
    examples: Candidate  # a line for each of the feature's codes
    codes: np.ndarray  # the feature's code in each of the sample's lines


class InputLayout:
    """The inputs that some axes need.

    Attributes:
        inputs: Those beside the features' own codes.
        codes: [input, line of the sample], with the features' own first.
    """

    def __init__(self, ties: Sequence[FeatureMapping], candidates: Sequence[Candidate], axes: Iterable[Axis]) -> None:
        self._ties = ties
        self._feature_of = {tie.column: feature for feature, tie in enumerate(ties)}
        self._source_of: dict[tuple[int, str], int] = {}
        self.inputs: list[FineInput] = []
        finer: dict[tuple[int, str], list[np.ndarray]] = {}
        for axis in filter(self._needs_an_input, axes):
            found = finer.setdefault((self._feature_of[axis.column], axis.part), [])
            if axis.thresholds is not None:
                found.append(axis.thresholds)
        for (feature, part), thresholds in sorted(finer.items()):
            self._source_of[feature, part] = len(ties) + len(self.inputs)
            if part == GRID:
                self.inputs.append(FineInput(feature, None, np.unique(np.hstack(thresholds))))
            else:
                self.inputs.append(FineInput(feature, part))

        def amounts_of(feature: int) -> np.ndarray:
            amounts = candidates[ties[feature].column].amounts
            assert amounts is not None
            return amounts.values

        others = [codes.values for codes in read_inputs(self.inputs, amounts_of, PLAIN)]
        self.codes = stacked([*(tie.codes for tie in ties), *others])

    def _needs_an_input(self, axis: Axis) -> bool:
        amounts = self._ties[self._feature_of[axis.column]].examples.amounts
        return axis.part in CYCLES or (axis.part == GRID and amounts is not None and not amounts.is_listed)

    def player_of(self, axis: Axis) -> int:
        """Return the feature that an axis reads, or else the input of its cycle."""
        feature = self._feature_of[axis.column]
        return self._source_of[feature, axis.part] if axis.part in CYCLES else feature

    def laid(self, axis: Axis) -> TableAxis:
        """Return the same axis, by the codes of an input."""
        feature = self._feature_of[axis.column]
        source = self._source_of.get((feature, axis.part), feature)
        if axis.part in CYCLES:
            return TableAxis(source, axis.level_of, axis.size)
        examples = self._ties[feature].examples
        if source != feature:
            thresholds = self.inputs[source - len(self._ties)].thresholds
            assert examples.amounts is not None
            assert thresholds is not None
            examples = replace(examples, amounts=examples.amounts._replace(values=least_amounts(thresholds, 1)))
        return TableAxis(source, axis.level_of[codes_of(axis.part, axis.thresholds, examples)], axis.size)


def least_amounts(thresholds: np.ndarray, others: int) -> np.ndarray:
    """Return the least amount of each stretch between the thresholds, and then NaN for so many other codes."""
    return np.concatenate([[-np.inf], thresholds, np.full(others, np.nan)])


def stacked(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return codes[input, row], in one of the two types that the kernels are compiled for."""
    is_short = all(column.itemsize <= 2 or column.max(initial=0) < 2**15 for column in columns)
    return np.stack(columns, dtype=np.int16 if is_short else np.int32, casting="unsafe")
