"""The figures of a sum of tables that are estimated on the learner's sample, and that only some results need."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends import NUMPY
from ..common.forking import cached_property
from ..common.stats import nonzero_divisor
from ..shapley.table_sum import TableSum
from ..shapley.typical_rows import typical_rows
from ..surrogate.families import find_families
from ..surrogate.main_effects import PreparedColumn
from ..surrogate.sample import Sample


class SavedFigures(NamedTuple):
    """Figures that are already computed, as a saved file or a pickle holds them."""

    pair_importance: np.ndarray  # for each of `TableSum.pairs`, its mean absolute interaction
    typical_inputs: np.ndarray  # [input, row]: typical rows, which a report shows in place of real ones
    families: Sequence[Sequence[int]]  # the sets of near copies among the features, of which two or more have an effect
    family_shares: np.ndarray  # [family, target]: the share of its members' importances that does not cancel out


@dataclass(frozen=True)
class SampleFigures:
    """The fields of `SavedFigures`, each computed from the sample when it is first read."""

    tables: TableSum
    sample: Sample
    columns: Sequence[int]  # each feature's position among the sample's columns
    columns_with_effects: frozenset[int]
    inputs: np.ndarray  # [input, record], for the sample's first records
    worths: np.ndarray  # [record]: those records' worths for the first target
    level_rows: Sequence[np.ndarray]  # per feature, [code]: the number of fitted rows

    @cached_property
    def pair_importance(self) -> np.ndarray:
        return self.tables.pair_sizes(self.inputs, self.sample.weights[: self.worths.size], NUMPY)

    @cached_property
    def typical_inputs(self) -> np.ndarray:
        return typical_rows(self.tables, self.inputs, self.worths, self.level_rows)

    @cached_property
    def families(self) -> list[list[int]]:
        columns = [PreparedColumn(position, self.sample) for position in self.columns]
        families = find_families(columns, self.sample, amounts_as_labels=True)
        sharing = [family for family in families if len(self.columns_with_effects.intersection(family)) > 1]
        return [[self.columns.index(position) for position in family] for family in sharing]

    @cached_property
    def family_shares(self) -> np.ndarray:
        tables, records = self.tables, self.worths.size
        shares = np.ones((len(self.families), len(tables.link_base)))
        if self.families:
            weighted = tables.solve(self.inputs, slice(0, records), NUMPY).values * self.sample.weights[:records]
            for position, family in enumerate(self.families):
                values = weighted[np.isin(tables.solved_features, family)]
                shares[position] = np.abs(values.sum(axis=0)).sum(axis=1) / nonzero_divisor(np.abs(values).sum((0, 2)))
        return shares

    def __reduce__(self) -> tuple[type[SavedFigures], tuple[object, ...]]:
        """Pickle the figures, and not the sample of raw values behind them."""
        return SavedFigures, (self.pair_importance, self.typical_inputs, self.families, self.family_shares)
